#include "flotilla/trainer/data/row_index.h"

#include <fcntl.h>

#include "flotilla/trainer/data/line_source.h"
#include "flotilla/trainer/storage/file.h"

namespace flotilla {
namespace {

// Appends `count` bytes of the file, which had them when it was listed.
void append_bytes(const File& file, uint64_t offset, size_t count, std::string& text) {
  text.resize(text.size() + count);
  const std::span<char> added = std::span(text).last(count);
  if (file.read_at(offset, std::as_writable_bytes(added)) != count) {
    fail(ErrorCode::kBadData, "{} shrank while it was being read", quote(file.path().native()));
  }
  expect_plain_text({added.data(), count}, file.path().native());
}

int64_t line_number_at(const std::string& path, uint64_t offset) {
  const File file(path, O_RDONLY);
  std::vector<char> chunk(size_t{1} << 20);
  int64_t number = 1;
  char previous = '\0';
  for (uint64_t at = 0; at < offset; at += chunk.size()) {
    chunk.resize(std::min<uint64_t>(chunk.size(), offset - at));
    file.read_at(at, std::as_writable_bytes(std::span(chunk)));
    for (const char c : chunk) {
      if (c == '\r' || (c == '\n' && previous != '\r')) ++number;
      previous = c;
    }
  }
  return number;
}

// The last position whose entry is at most `value`.
int64_t position_of(const std::vector<int64_t>& firsts, int64_t value) {
  return std::ranges::upper_bound(firsts, value) - firsts.begin() - 1;
}

}  // namespace

RowIndex::RowIndex(std::vector<InputFile> files, IsRow is_row, Share share, const Gather& gather,
                   uint64_t block_bytes)
    : files_(std::move(files)), is_row_(std::move(is_row)), block_bytes_(block_bytes) {
  for (const InputFile& file : files_) {
    first_blocks_.push_back(first_blocks_.back() + (file.size + block_bytes - 1) / block_bytes);
  }
  const int64_t blocks = first_blocks_.back();
  std::vector<int64_t> counts;
  for (int64_t block = share.begin(blocks); block < share.end(blocks); ++block) {
    counts.push_back(read_block(block, [](std::string_view, Origin) {}));
  }
  if (gather) counts = gather(counts);
  if (std::ssize(counts) != blocks) fail(ErrorCode::kBadData, "not every trainer counted its rows");
  for (const int64_t count : counts) first_rows_.push_back(first_rows_.back() + count);
}

uint64_t RowIndex::byte_count() const {
  uint64_t total = 0;
  for (const InputFile& file : files_) total += file.size;
  return total;
}

void RowIndex::read(int64_t first, int64_t end, const Visit& visit) const {
  while (first < end) {
    const int64_t block = position_of(first_rows_, first);
    int64_t number = first_rows_[block];
    read_block(block, [&](std::string_view row, Origin origin) {
      if (number >= first && number < end) visit(row, origin);
      ++number;
    });
    first = first_rows_[block + 1];
    if (number != first) {
      fail(ErrorCode::kBadData, "{} changed while it was being read",
           quote(files_[position_of(first_blocks_, block)].path));
    }
  }
}

std::string RowIndex::describe(Origin origin) const {
  const std::string& path = files_[origin.file].path;
  return fmt::format("{}, line {}", printable(path), line_number_at(path, origin.offset));
}

// Returns the number of rows. A line that starts in the block is followed past its end.
int64_t RowIndex::read_block(int64_t block, const Visit& visit) const {
  constexpr uint64_t kOverrunBytes = 4096;
  const size_t file_number = position_of(first_blocks_, block);
  const InputFile& input = files_[file_number];
  const File file(input.path, O_RDONLY);
  const uint64_t begin = (block - first_blocks_[file_number]) * block_bytes_;
  uint64_t offset = std::min(begin + block_bytes_, input.size);

  // The text starts one byte before the block, which shows whether a line starts with it.
  std::string text(begin == 0 ? 1 : 0, '\n');
  const uint64_t first = begin == 0 ? 0 : begin - 1;
  append_bytes(file, first, offset - first, text);
  const size_t own = text.size();
  int64_t rows = 0;
  for (size_t start = find_line_end(text, 0) + 1; start < own;) {
    size_t end = find_line_end(text, start);
    while (end == text.size() && offset < input.size && end - start <= kLongestLine) {
      const uint64_t count = std::min(kOverrunBytes, input.size - offset);
      append_bytes(file, offset, count, text);
      offset += count;
      end = find_line_end(text, end);
    }
    if (end - start > kLongestLine) fail_long_line(input.path);
    const std::string_view line = std::string_view(text).substr(start, end - start);
    if (!line.empty() && is_row_(line)) {
      visit(line, {file_number, begin + start - 1});
      ++rows;
    }
    start = end + 1;
  }
  return rows;
}

}  // namespace flotilla
