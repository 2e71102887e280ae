// The reader of saved models, and whatever program it lets through.
#include "flotilla/flotilla.h"
#include "flotilla/tests/fuzz/harness.h"

namespace flotilla::fuzz {

std::vector<std::string> seeds() {
  return {read_whole(FLOTILLA_STORED "/version-1/model/model.flotilla")};
}

void try_input(std::string_view input) {
  write_whole(scratch() / "model.flotilla", input);
  Predictor(scratch()).predict({"1,2.5,red,s1", "0,,blue,s99"});
}

}  // namespace flotilla::fuzz
