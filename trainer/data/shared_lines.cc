#include "flotilla/trainer/data/shared_lines.h"

#include <fcntl.h>

#include <algorithm>

#include "flotilla/trainer/storage/file.h"

namespace flotilla {
namespace {

// The order of std::shuffle differs between standard libraries.
template <typename T>
void shuffle(std::vector<T>& items, const Random& random) {
  for (size_t i = items.size(); i > 1; --i) std::swap(items[i - 1], items[random.bits(i) % i]);
}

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

}  // namespace

SharedLines::SharedLines(std::vector<InputFile> files, Share share, std::optional<Random> shuffle,
                         uint64_t piece_bytes)
    : files_(std::move(files)), shuffle_(shuffle) {
  uint64_t total = 0;
  for (const InputFile& file : files_) total += file.size;
  const auto boundary = [&](uint64_t index) {
    return total / share.count * index + std::min(index, total % share.count);
  };
  uint64_t base = 0;
  for (size_t f = 0; f < files_.size(); base += files_[f++].size) {
    const uint64_t end = std::min(boundary(share.index + 1), base + files_[f].size);
    for (uint64_t at = std::max(boundary(share.index), base); at < end; at += piece_bytes) {
      pieces_.push_back({f, at - base, std::min(at + piece_bytes, end) - base});
    }
  }
  if (shuffle_) flotilla::shuffle(pieces_, *shuffle_);
}

std::optional<std::string_view> SharedLines::next() {
  while (next_line_ == lines_.size()) {
    if (window_start_ + texts_.size() == pieces_.size()) return std::nullopt;
    load_window();
  }
  const Line& line = lines_[next_line_++];
  return std::string_view(texts_[line.piece]).substr(line.start, line.length);
}

std::string SharedLines::where() const {
  const Line& line = lines_.at(next_line_ - 1);
  const Piece& piece = pieces_[window_start_ + line.piece];
  const std::string& path = files_[piece.file].path;
  return fmt::format("{}, line {}", printable(path),
                     line_number_at(path, piece.begin + line.start - 1));
}

void SharedLines::load_window() {
  window_start_ += texts_.size();
  texts_.resize(std::min(shuffle_ ? kWindowPieces : 1, pieces_.size() - window_start_));
  lines_.clear();
  next_line_ = 0;
  for (uint32_t slot = 0; slot < texts_.size(); ++slot) load_piece(slot);
  if (shuffle_) shuffle(lines_, shuffle_->fork(window_start_));
}

void SharedLines::load_piece(uint32_t slot) {
  constexpr uint64_t kOverrunBytes = 4096;
  const Piece& piece = pieces_[window_start_ + slot];
  const InputFile& input = files_[piece.file];
  const File file(input.path, O_RDONLY);
  std::string& text = texts_[slot];
  text.assign(piece.begin == 0 ? 1 : 0, '\n');
  const uint64_t first = piece.begin == 0 ? 0 : piece.begin - 1;
  append_bytes(file, first, piece.end - first, text);

  // A line that starts in the piece is followed past its end.
  const size_t own = text.size();
  uint64_t offset = piece.end;
  for (size_t start = find_line_end(text, 0) + 1; start < own;) {
    size_t end = find_line_end(text, start);
    while (end == text.size() && offset < input.size && end - start <= kLongestLine) {
      const uint64_t count = std::min(kOverrunBytes, input.size - offset);
      append_bytes(file, offset, count, text);
      offset += count;
      end = find_line_end(text, end);
    }
    if (end - start > kLongestLine) fail_long_line(input.path);
    if (end > start) {
      lines_.push_back({slot, static_cast<uint32_t>(start), static_cast<uint32_t>(end - start)});
    }
    start = end + 1;
  }
}

}  // namespace flotilla
