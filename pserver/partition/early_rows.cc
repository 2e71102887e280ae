#include "flotilla/pserver/partition/early_rows.h"

#include <cstring>
#include <utility>

#include "flotilla/pserver/protocol/payload.h"
#include "flotilla/runtime/base/fail.h"
#include "flotilla/runtime/base/profiled_span.h"
#include "flotilla/runtime/tensor/tensor_access.h"

namespace flotilla {
namespace {

// Returns the rows of an answer's look-ups, which follow its dense blocks.
std::span<const Tensor> rows_in(const Message& answer, const proto::Read& asked) {
  return std::span(answer.tensors).subspan(asked.dense_size(), asked.lookups_size());
}

// Appends the positions of the rows that differ, and then those rows as they are now.
void append_changes(const Tensor& before, const Tensor& now, std::vector<Tensor>& tensors) {
  const size_t bytes = row_bytes(now);
  const std::byte* old_row = bytes_of(before).data();
  const std::byte* new_row = bytes_of(now).data();
  std::vector<int64_t> positions;
  Tensor changed;
  std::byte* to = overwrite_bytes(changed, now.dtype(), now.shape()).data();
  for (int64_t row = 0; row < row_count(now); ++row, old_row += bytes, new_row += bytes) {
    if (std::memcmp(old_row, new_row, bytes) == 0) continue;
    positions.push_back(row);
    std::memcpy(std::exchange(to, to + bytes), new_row, bytes);
  }
  tensors.push_back(Tensor::from({std::ssize(positions)}, positions));
  tensors.push_back(slice_rows(changed, 0, std::ssize(positions)));
}

}  // namespace

Message EarlyRows::answer(const Message& request, const Reader& read) {
  const proto::Read& asked = request.envelope.read();
  if (asked.corrects_rows()) return corrections(request, read);
  Message answer = read(request);
  if (asked.is_early()) {
    request_ = request;
    const std::span<const Tensor> rows = rows_in(answer, asked);
    rows_.assign(rows.begin(), rows.end());
  }
  return answer;
}

Message EarlyRows::corrections(const Message& request, const Reader& read) {
  if (!request_) fail(ErrorCode::kBadData, "a Read corrects rows that were not read early");
  Message again = *std::move(request_);
  request_.reset();
  proto::Read asked = request.envelope.read();
  asked.mutable_lookups()->Swap(again.envelope.mutable_read()->mutable_lookups());
  asked.clear_corrects_rows();
  *again.envelope.mutable_read() = asked;
  const Message whole = read(again);

  const ProfiledSpan span("(comparing rows)");
  Message answer{whole.envelope,
                 {whole.tensors.begin(), whole.tensors.begin() + asked.dense_size()}};
  const std::vector<Tensor> before = std::exchange(rows_, {});
  for (size_t i = 0; i < before.size(); ++i)
    append_changes(before[i], rows_in(whole, asked)[i], answer.tensors);
  return answer;
}

}  // namespace flotilla
