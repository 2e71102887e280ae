#include <benchmark/benchmark.h>

#include "flotilla/bench/parts/clicks.h"
#include "flotilla/trainer/data/dataset.h"
#include "flotilla/trainer/data/rows/row_parser.h"

namespace flotilla {
namespace {

// Measures the way from a file's bytes to labels, numbers and hashed ids.
void parse_criteo(benchmark::State& state) {
  const Clicks& clicks = Clicks::shared();
  const ReadingPlan plan{SchemaAccess::of(clicks.schema)};
  RowParser parser(plan);
  Row row;
  while (state.KeepRunning()) {
    for (FileRows rows(clicks.files, plan); const std::optional<RawRow> text = rows.next();)
      parser.parse(*text, row);
  }
  state.SetBytesProcessed(state.iterations() * clicks.bytes);
}
BENCHMARK(parse_criteo)->UseRealTime()->Unit(benchmark::kMillisecond);

// Measures a dataset's whole pass, which also shuffles the rows, scales them and makes batches.
void read_criteo_batches(benchmark::State& state) {
  const Clicks& clicks = Clicks::shared();
  QueueDataset dataset(clicks.schema,
                       {.files = clicks.files, .batch_size = kBatchSize, .shuffle_buffer = 8192});
  dataset.row_count();
  while (state.KeepRunning()) dataset.for_each_batch([](const Batch&) {});
  state.SetBytesProcessed(state.iterations() * clicks.bytes);
}
BENCHMARK(read_criteo_batches)->UseRealTime()->Unit(benchmark::kMillisecond);

}  // namespace
}  // namespace flotilla
