#include <benchmark/benchmark.h>

#include "flotilla/deploy/cli/allocator.h"

int main(int argc, char** argv) {
  flotilla::keep_freed_memory();
  benchmark::Initialize(&argc, argv);
  if (benchmark::ReportUnrecognizedArguments(argc, argv)) return 2;
  benchmark::RunSpecifiedBenchmarks();
}
