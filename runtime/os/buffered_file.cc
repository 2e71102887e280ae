#include "flotilla/runtime/os/buffered_file.h"

#include <fcntl.h>

#include <algorithm>
#include <cstring>

#include "flotilla/runtime/os/background_thread.h"

namespace flotilla {

BufferedFile::BufferedFile(const std::filesystem::path& path, PendingFile::Folders above,
                           Cache cache)
    : file_(path, above), cache_(cache) {}

void BufferedFile::write(std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    const size_t count = std::min(bytes.size(), kBlockBytes - filled_);
    std::memcpy(&filling_->bytes[filled_], bytes.data(), count);
    bytes = bytes.subspan(count);
    filled_ += count;
    if (filled_ == kBlockBytes) start_block();
  }
}

void BufferedFile::commit() {
  finish_block();
  // Only whole blocks can go past the cache.
  if (cache_ == Cache::kBypass && leaving_) set_direct(false);
  file_.write(std::span(filling_->bytes).first(filled_));
  file_.commit();
}

void BufferedFile::start_block() {
  finish_block();
  if (!leaving_) {
    leaving_ = std::make_unique_for_overwrite<Block>();
    if (cache_ == Cache::kBypass) set_direct(true);
  }
  std::swap(filling_, leaving_);
  filled_ = 0;
  written_ = run_in_background([this] {
    file_.write(leaving_->bytes);
    file_.start_writing_back();
  });
}

void BufferedFile::finish_block() {
  if (written_.valid()) written_.get();
}

// A file system that cannot bypass its cache refuses this, which costs only speed.
void BufferedFile::set_direct(bool is_direct) const {
  fcntl(file_.descriptor(), F_SETFL, is_direct ? O_DIRECT : 0);
}

}  // namespace flotilla
