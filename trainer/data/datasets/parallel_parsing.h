// Parses a pass's batches on several threads, for when one cannot keep up with the training.
#pragma once

#include <functional>
#include <map>

#include "flotilla/trainer/data/datasets/batch_queue.h"
#include "flotilla/trainer/data/rows/file_rows.h"

namespace flotilla {

// Threads take turns to call `next_row` for a batch's rows, parse them side by side, and push the
// batches in order. So the batches are those that one thread would make, provided that no bad row
// is to be skipped: the first one throws, once all batches before it have been pushed.
//
// It returns at the end of the rows or when the queue is cancelled, with the counts of the labels.
std::map<std::string, int64_t> parse_batches_in_parallel(
    const std::function<std::optional<RawRow>()>& next_row, const ReadingPlan& plan,
    int64_t batch_size, int threads, BatchQueue& queue);

}  // namespace flotilla
