#include "flotilla/fleet/job/follow/row_sample.h"

#include "flotilla/runtime/base/cancellation.h"
#include "flotilla/runtime/base/random.h"
#include "flotilla/trainer/data/files/input_files.h"
#include "flotilla/trainer/data/rows/bad_rows.h"
#include "flotilla/trainer/data/rows/row_profiler.h"

namespace flotilla::job {
namespace {

constexpr size_t kFirstRows = 10'000;
constexpr size_t kSampledRows = 2048;

}  // namespace

RowSample sample_first_rows(const DataFiles& files, const DataSchema& schema, int64_t max_bad_rows,
                            bool is_held_out) {
  const ReadingPlan plan{SchemaAccess::of(schema)};
  RowParser parser(plan);
  BadRows bad_rows(max_bad_rows, /*is_quiet=*/true);
  FileRows rows(files, plan);
  RowSample sample{quote(display_name(files.paths.front())), {}, is_held_out};
  for (Row row; const std::optional<RawRow> raw = rows.next();) {
    if (bad_rows.parse(parser, *raw, row)) sample.rows.push_back(row);
    if (sample.rows.size() == kFirstRows) break;
  }
  return sample;
}

RowSample check_and_sample(const DataFiles& files, const DataSchema& schema, int64_t max_bad_rows,
                           const DriftCheck& drift) {
  const ReadingPlan plan{SchemaAccess::of(schema)};
  RowParser parser(plan);
  RowProfiler profiler(plan.schema);
  parser.set_profiler(&profiler);
  BadRows bad_rows(max_bad_rows, /*is_quiet=*/true);
  FileRows rows(files, plan);
  RowSample sample{quote(display_name(files.paths.front()))};
  const std::shared_ptr<const Cancellation> cancellation = Cancellation::of_this_thread();
  const Random random(0);
  uint64_t count = 0;
  for (Row row; const std::optional<RawRow> raw = rows.next();) {
    if (!bad_rows.parse(parser, *raw, row)) continue;
    // Each row so far has the same chance to be in the sample.
    const uint64_t place = count < kSampledRows ? count : random.bits(count) % (count + 1);
    if (count++ < kSampledRows) sample.rows.emplace_back();
    if (place < kSampledRows) sample.rows[place] = row;
    if (cancellation && count % kSampledRows == 0) cancellation->check();
  }
  if (count == 0) fail_no_rows(files);
  drift.check(profiler.profiles(), sample.source);
  return sample;
}

}  // namespace flotilla::job
