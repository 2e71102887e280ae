// Stands in for libFuzzer in ordinary builds. It tries each seed once, so that a fuzzer whose seeds
// no longer suit the code fails a test.
#include <iostream>

#include "flotilla/tests/fuzz/harness.h"

int main() try {
  for (const std::string& seed : flotilla::fuzz::seeds()) flotilla::fuzz::try_input(seed);
  return 0;
} catch (const std::exception& error) {
  std::cerr << "a seed was refused: " << error.what() << '\n';
  return 1;
}
