#include "flotilla/trainer/data/bytes/byte_stream.h"

#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include "flotilla/runtime/base/log.h"
#include "flotilla/trainer/data/bytes/compression.h"
#include "flotilla/trainer/data/bytes/pipe_command.h"
#include "flotilla/trainer/data/files/file_listing.h"
#include "flotilla/trainer/data/files/input_files.h"

namespace flotilla {
namespace {

class ExtentSource : public ByteSource {
 public:
  // If `listing` is not null, the extent is a whole listed file, whose version is checked.
  ExtentSource(Extent extent, uint64_t offset, std::shared_ptr<FileListing> listing)
      : extent_(std::move(extent)), position_(offset), listing_(std::move(listing)) {}

  std::optional<Extent> extent() const override { return extent_; }

 private:
  size_t read_more(std::span<char> buffer) override {
    const size_t count = extent_.read_at(position_, buffer);
    position_ += count;
    if (cancellation_) cancellation_->check();
    // This comes after the read, so that it covers the bytes that were read.
    if (listing_) listing_->versions().expect_unchanged(*extent_.file);
    return count;
  }

  Extent extent_;
  uint64_t position_;
  std::shared_ptr<FileListing> listing_;
  std::shared_ptr<const Cancellation> cancellation_ = Cancellation::of_this_thread();
};

// Reads the standard input, a named pipe, or the output of a pipe command.
class StreamSource : public ByteSource {
 public:
  StreamSource(const std::string& path, const std::string& command, const std::stop_token& stop)
      : name_(display_name(path)) {
    if (path != "-")
      descriptor_ = file_.emplace(is_url(path) ? "/dev/null" : path, O_RDONLY).descriptor();
    if (!command.empty()) descriptor_ = command_.emplace(command, path, descriptor_, stop).output();
  }

 private:
  size_t read_more(std::span<char> buffer) override {
    if (command_) wait_for_command();
    const ssize_t count = TEMP_FAILURE_RETRY(::read(descriptor_, buffer.data(), buffer.size()));
    if (count < 0) fail_io("cannot read", name_);
    if (command_ && count == 0) command_->expect_success();
    return count;
  }

  // The warnings come after 10, 20, 40 ... seconds.
  void wait_for_command() const {
    constexpr int kLongestSeconds = 3600;
    pollfd output{descriptor_, POLLIN, 0};
    for (int waited = 0, seconds = 10; poll(&output, 1, seconds * 1000) == 0;) {
      waited += seconds;
      seconds = std::min(waited, kLongestSeconds);
      log(LogLevel::kWarning, "waiting for the pipe command to give rows of {}, for {} s so far",
          quote(name_), waited);
    }
  }

  std::string name_;
  std::optional<File> file_;
  std::optional<PipeCommand> command_;
  int descriptor_ = STDIN_FILENO;
};

std::unique_ptr<ByteSource> open_stream(const std::string& path, const std::string& command,
                                        const std::stop_token& stop) {
  return decompressed(std::make_unique<StreamSource>(path, command, stop), display_name(path));
}

// Returns the listing's copy of a command's output. If there is none, it is made from `open`'s
// bytes. Another process may have run the command already, and has then given the hash of its
// output.
Extent kept_output(const std::string& path, FileListing& listing,
                   const std::function<std::unique_ptr<ByteSource>()>& open) {
  return listing.copy_of(path, [&](Spool& spool) {
    const uint64_t start = spool.size();
    open()->copy_to(spool);
    listing.versions().expect_hash(path, hash_whole_extent(spool.from(start)), /*is_piped=*/true);
  });
}

// Passes a command's output on, and at its end gives the listing a copy.
class KeepingSource : public ByteSource {
 public:
  KeepingSource(std::string path, const DataFiles& files, const std::stop_token& stop)
      : path_(std::move(path)),
        listing_(files.listing),
        output_(open_stream(path_, files.pipe_command, stop)) {}

 private:
  size_t read_more(std::span<char> buffer) override {
    const size_t count = output_->read(buffer);
    so_far_.append({buffer.data(), count});
    if (count == 0) kept_output(path_, *listing_, [&] { return open_extent(so_far_.from(0)); });
    return count;
  }

  std::string path_;
  std::shared_ptr<FileListing> listing_;
  std::unique_ptr<ByteSource> output_;
  Spool so_far_;
};

}  // namespace

std::unique_ptr<ByteSource> stream_bytes(const std::string& path, const DataFiles& files,
                                         const std::stop_token& stop) {
  if (!files.listing || files.pipe_command.empty() || files.listing->copy_of(path))
    return open_bytes(path, files, 0, stop);
  return std::make_unique<KeepingSource>(path, files, stop);
}

std::unique_ptr<ByteSource> open_bytes(const std::string& path, const DataFiles& files,
                                       uint64_t offset, const std::stop_token& stop) {
  const bool is_piped = !files.pipe_command.empty();
  if (files.listing && (is_piped || path == kTableInMemory)) {
    const auto run = [&] { return open_stream(path, files.pipe_command, stop); };
    return open_extent(kept_output(path, *files.listing, run), offset);
  }
  if (is_piped || !can_read_again(path)) return open_stream(path, files.pipe_command, stop);
  auto file =
      std::make_unique<ExtentSource>(Extent::of_whole(File(path, O_RDONLY)), offset, files.listing);
  if (offset != 0) return file;
  return decompressed(std::move(file), display_name(path));
}

std::unique_ptr<ByteSource> open_extent(Extent extent, uint64_t offset) {
  return std::make_unique<ExtentSource>(std::move(extent), offset, nullptr);
}

}  // namespace flotilla
