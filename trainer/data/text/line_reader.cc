#include "flotilla/trainer/data/text/line_reader.h"

#include <algorithm>

#include "flotilla/runtime/base/fail.h"
#include "flotilla/trainer/data/bytes/byte_stream.h"
#include "flotilla/trainer/data/files/input_files.h"

namespace flotilla {
namespace {

// Returns the position of the first CR or LF from `from` on, or the text's size. It searches a
// short stretch at a time, because one of the two characters may not be in the text at all.
size_t find_line_end(std::string_view text, size_t from) {
  constexpr size_t kStretch = 1024;
  for (; from < text.size(); from += kStretch) {
    const std::string_view ahead = text.substr(from, kStretch);
    const size_t line_feed = ahead.find('\n');
    const size_t end = std::min(line_feed, ahead.substr(0, line_feed).find('\r'));
    if (end != std::string_view::npos) return from + end;
  }
  return text.size();
}

}  // namespace

std::string describe_line(std::string_view name, int64_t number) {
  return fmt::format("{}, line {}", printable(name), number);
}

LineReader open_lines(const std::string& path, const DataFiles& files) {
  return {open_bytes(path, files), display_name(path)};
}

LineReader::LineReader(std::unique_ptr<ByteSource> stream, std::string name, TextPosition start)
    : stream_(std::move(stream)), name_(std::move(name)), at_end_(false), position_(start) {}

LineReader::LineReader(std::string text, std::string name)
    : name_(std::move(name)), buffer_(std::move(text)), at_end_(true) {}

std::optional<std::string_view> LineReader::next() {
  const std::optional<LineLength> measured = measure_line(0);
  if (!measured) return std::nullopt;
  const std::string_view line = std::string_view(buffer_).substr(start_, measured->text);
  start_ += measured->with_ending;
  position_.offset += measured->with_ending;
  ++position_.lines_before;
  return without_byte_order_mark(line);
}

LineReader LineReader::preview(int count) {
  constexpr size_t kEnoughBytes = 1 << 20;
  size_t length = 0;
  for (int left = count; left > 0 && (length < kEnoughBytes || left + 2 > count);) {
    const std::optional<LineLength> measured = measure_line(length);
    if (!measured) break;
    length += measured->with_ending;
    if (measured->text != 0) --left;
  }
  LineReader copy(buffer_.substr(start_, length), name_);
  copy.position_ = position_;
  return copy;
}

// Measures the line that starts `skip` bytes after the next one does, reading more of the stream if
// need be. Returns nothing at the end of the text.
std::optional<LineReader::LineLength> LineReader::measure_line(size_t skip) {
  for (size_t length = 0;;) {
    length = find_line_end(std::string_view(buffer_).substr(start_ + skip), length);
    if (length > kLongestLine) {
      fail(ErrorCode::kBadData, "{} has a line longer than the limit of {} MiB{}", quote(name_),
           kLongestLine >> 20, skip == 0 ? fmt::format(": line {}", line_number() + 1) : "");
    }
    const std::string_view ending = std::string_view(buffer_).substr(start_ + skip + length, 2);
    // A CR at the end of the buffer may be the first half of a CRLF.
    if ((ending.empty() || ending == "\r") && !at_end_) {
      at_end_ = !read_more();
      continue;
    }
    if (length == 0 && ending.empty()) return std::nullopt;
    const size_t ending_length = ending == "\r\n" ? 2 : std::min<size_t>(ending.size(), 1);
    return LineLength{length, length + ending_length};
  }
}

// Drops the lines already returned and appends a chunk. Returns false at the end of the stream. The
// buffer grows only for long lines, because a shuffle has many readers open at once.
bool LineReader::read_more() {
  constexpr size_t kChunkBytes = 16 << 10;
  buffer_.erase(0, std::exchange(start_, 0));
  const size_t kept = buffer_.size();
  buffer_.resize(kept < kChunkBytes / 2 ? kChunkBytes : kept + kChunkBytes);
  buffer_.resize(kept + stream_->read(std::span(buffer_).subspan(kept)));
  if (buffer_.find('\0', kept) != std::string::npos) {
    fail(ErrorCode::kBadData,
         "{} is not text, since it has NUL bytes; if it is UTF-16, save it as UTF-8; if it is a "
         "spreadsheet, export it; and for tar, ORC, Avro or another packing, see --pipe-command",
         quote(name_));
  }
  return buffer_.size() != kept;
}

}  // namespace flotilla
