#include "flotilla/runtime/parallel/batch_pieces.h"

#include <algorithm>

#include "flotilla/runtime/base/share.h"
#include "flotilla/runtime/tensor/tensor_access.h"

namespace flotilla {
namespace {

Tensor examples_of(const Tensor& tensor, int64_t first, int64_t end) {
  if (tensor.offsets().empty()) return slice_rows(tensor, first, end - first);
  std::vector<int64_t> offsets(tensor.offsets().begin() + first,
                               tensor.offsets().begin() + end + 1);
  const int64_t base = offsets.front();
  for (int64_t& offset : offsets) offset -= base;
  Tensor piece = slice_rows(tensor, base, offsets.back());
  piece.set_offsets(std::move(offsets));
  return piece;
}

}  // namespace

std::vector<Feed> split_feed(Feed feed, const BlockDesc& block, int places) {
  const auto unsplit = [&feed] {
    std::vector<Feed> pieces;
    pieces.push_back(std::move(feed));
    return pieces;
  };
  if (places == 1) return unsplit();
  Names to_split;
  int64_t examples = 0;
  for (const auto& [name, tensor] : feed) {
    if (!has_any_rows(var_in(block, name).shape) || !tensor.defined()) continue;
    // One example may be there to be broadcast against the other inputs' many.
    if (example_count(tensor) == 1) return unsplit();
    if (!to_split.empty() && example_count(tensor) != examples) {
      fail_argument("the feed cannot be split: {} has {} examples, but {} has {}",
                    quote(to_split.front()), examples, quote(name), example_count(tensor));
    }
    examples = example_count(tensor);
    to_split.push_back(name);
  }
  std::vector<Feed> pieces(std::clamp<int64_t>(examples, 1, places), feed);
  for (int i = 0; pieces.size() > 1 && i < std::ssize(pieces); ++i) {
    const Share share{i, static_cast<int>(pieces.size())};
    for (const std::string& name : to_split) {
      pieces[i][name] = examples_of(feed.at(name), share.begin(examples), share.end(examples));
    }
  }
  return pieces;
}

Feed join_feeds(const std::vector<Feed>& pieces, const BlockDesc& block) {
  Feed whole = pieces.front();
  for (auto& [name, tensor] : whole) {
    const VarDesc& var = var_in(block, name);
    std::vector<const Tensor*> parts;
    for (const Feed& piece : pieces) {
      const Tensor& part = *parts.emplace_back(&piece.at(name));
      expect_tensor(part, var.dtype, var.shape, "the feed " + quote(name));
      if (has_any_rows(var.shape) || have_same_bits(part, tensor)) continue;
      fail_argument(
          "this run needs the places' feeds as one batch, but {} has a fixed number of rows; "
          "declare "
          "it with -1, or call run_unmerged",
          quote(name));
    }
    if (has_any_rows(var.shape)) tensor = join_rows(parts);
  }
  return whole;
}

Tensor join_rows(const std::vector<const Tensor*>& pieces) {
  const Tensor& first = *pieces.front();
  if (pieces.size() == 1) return first;
  Shape shape = first.shape();
  shape.at(0) = kUnknownDim;
  for (const Tensor* piece : pieces)
    expect_tensor(*piece, first.dtype(), shape, "each place's rows");
  shape[0] = 0;
  std::vector<int64_t> offsets;
  for (const Tensor* piece : pieces) {
    if (!offsets.empty()) offsets.pop_back();
    for (const int64_t offset : piece->offsets()) offsets.push_back(shape[0] + offset);
    shape[0] += row_count(*piece);
  }
  Tensor whole;
  auto to = overwrite_bytes(whole, first.dtype(), shape).begin();
  for (const Tensor* piece : pieces) to = std::ranges::copy(bytes_of(*piece), to).out;
  whole.set_offsets(std::move(offsets));
  return whole;
}

}  // namespace flotilla
