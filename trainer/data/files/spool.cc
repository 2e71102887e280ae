#include "flotilla/trainer/data/files/spool.h"

#include <unistd.h>

#include <algorithm>

#include "flotilla/runtime/base/environment.h"
#include "flotilla/runtime/base/fail.h"

namespace flotilla {

Extent Extent::of_whole(File file) {
  const uint64_t size = file.size();
  return {std::make_shared<File>(std::move(file)), 0, size};
}

size_t Extent::read_at(uint64_t at, std::span<char> buffer) const {
  if (at >= size) return 0;
  const size_t count = std::min<uint64_t>(buffer.size(), size - at);
  return file->read_at(offset + at, std::as_writable_bytes(buffer.first(count)));
}

void ExtentReader::refill(size_t size) {
  constexpr size_t kChunkBytes = 16 << 10;
  if (const size_t wanted = std::max(size, kChunkBytes); buffer_.size() != wanted)
    buffer_ = std::vector<char>(wanted);
  unread_ = {buffer_.data(), extent_.read_at(offset_, buffer_)};
  if (unread_.size() < size) fail(ErrorCode::kIo, "a temporary file has been cut short");
}

File make_spool_file() {
  if (const std::optional<std::string> chosen = environment("TMPDIR"))
    return File::temporary(*chosen);
  for (const char* folder : {"/var/tmp", "/tmp"}) {
    if (access(folder, W_OK) == 0) return File::temporary(folder);
  }
  return File::temporary(".");
}

void Spool::append(std::string_view bytes) {
  constexpr size_t kPendingBytes = 256 << 10;
  if (pending_.size() + bytes.size() >= kPendingBytes) flush();
  if (bytes.size() >= kPendingBytes) {
    write(bytes);
  } else {
    pending_ += bytes;
  }
}

Extent Spool::from(uint64_t offset) {
  flush();
  return {file_, offset, written_ - offset};
}

void Spool::flush() {
  write(pending_);
  pending_.clear();
}

void Spool::write(std::string_view bytes) try {
  if (!file_) file_ = std::make_shared<File>(make_spool_file());
  file_->write(std::as_bytes(std::span(bytes)));
  written_ += bytes.size();
} catch (const Error& error) {
  fail(error.code(), "{}; TMPDIR chooses the folder for temporary copies of the data",
       error.what());
}

}  // namespace flotilla
