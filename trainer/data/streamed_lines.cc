#include "flotilla/trainer/data/streamed_lines.h"

#include <fcntl.h>
#include <unistd.h>

namespace flotilla {

std::optional<std::string_view> StreamedLines::next() {
  for (size_t searched = 0;;) {
    const size_t end = find_line_end(buffer_, start_ + searched);
    if (end - start_ > kLongestLine) fail_long_line(name());
    if (end == buffer_.size() && (!at_end_ || start_ == end)) {
      searched = end - start_;
      if (!read_more()) return std::nullopt;
      continue;
    }
    const std::string_view line = std::string_view(buffer_).substr(start_, end - start_);
    const bool completes_crlf = after_carriage_return_ && line.empty() && buffer_[end] == '\n';
    after_carriage_return_ = buffer_[end] == '\r';
    start_ = std::min(end + 1, buffer_.size());
    if (completes_crlf) continue;
    ++line_number_;
    return line;
  }
}

std::string StreamedLines::where() const {
  return fmt::format("{}, line {}", printable(name()), line_number_);
}

// Returns false when there are no more paths.
bool StreamedLines::read_more() {
  constexpr size_t kChunkBytes = 64 << 10;
  if (at_end_) {
    if (opened_ == paths_.size()) return false;
    const std::string& path = paths_[opened_++];
    file_.reset();
    if (path != "-") file_.emplace(path, O_RDONLY);
    line_number_ = 0;
    after_carriage_return_ = false;
  }
  buffer_.erase(0, std::exchange(start_, 0));
  const size_t kept = buffer_.size();
  buffer_.resize(kept + kChunkBytes);
  const ssize_t count = TEMP_FAILURE_RETRY(
      read(file_ ? file_->descriptor() : STDIN_FILENO, &buffer_[kept], kChunkBytes));
  if (count < 0) fail_io("cannot read", name());
  buffer_.resize(kept + count);
  expect_plain_text(std::string_view(buffer_).substr(kept), name());
  at_end_ = count == 0;
  return true;
}

std::string StreamedLines::name() const {
  return file_ ? file_->path().string() : "standard input";
}

}  // namespace flotilla
