#include "flotilla/trainer/data/text/byte_stream.h"

#include <fcntl.h>
#include <unistd.h>
#include <zlib.h>

#include "flotilla/runtime/base/hash.h"
#include "flotilla/trainer/data/files/file_versions.h"
#include "flotilla/trainer/data/files/input_files.h"
#include "flotilla/trainer/data/text/pipe_command.h"

namespace flotilla {

std::string display_name(const std::string& path) {
  return path == "-" ? "standard input" : without_secrets(path);
}

ByteStream::ByteStream(std::string path, const DataFiles& files, uint64_t offset,
                       const std::stop_token& stop)
    : path_(std::move(path)),
      name_(display_name(path_)),
      versions_(files.versions),
      unpacker_(nullptr, gzclose) {
  std::optional<File> no_input;
  int source = STDIN_FILENO;
  if (is_url(path_)) {
    source = no_input.emplace("/dev/null", O_RDONLY).descriptor();
  } else if (path_ != "-") {
    source = file_.emplace(path_, O_RDONLY).descriptor();
  }
  if (offset != 0 && lseek(source, static_cast<off_t>(offset), SEEK_SET) < 0)
    fail_io("cannot read", name_);
  if (!files.pipe_command.empty()) {
    command_ = std::make_unique<PipeCommand>(files.pipe_command, path_, source, stop);
    source = command_->output();
  }
  unpacker_.reset(gzdopen(fcntl(source, F_DUPFD_CLOEXEC, 0), "rb"));
  if (!unpacker_) fail_io("cannot read", name_);
}

ByteStream::~ByteStream() = default;

bool ByteStream::is_plain_file() const { return !command_ && gzdirect(unpacker_.get()) != 0; }

size_t ByteStream::read(std::span<char> buffer) {
  if (!command_ || !versions_) return read_unchecked(buffer);
  if (blocks_read_ == 0 || given_of_block_ == kHashedBlockBytes) read_block();
  const size_t count = block_.copy(buffer.data(), buffer.size(), given_of_block_);
  given_of_block_ += count;
  return count;
}

void ByteStream::read_block() {
  block_.resize(kHashedBlockBytes);
  size_t filled = 0;
  for (size_t count = 1; count != 0 && filled < block_.size(); filled += count)
    count = read_unchecked(std::span(block_).subspan(filled));
  block_.resize(filled);
  given_of_block_ = 0;
  versions_->expect_block(path_, blocks_read_++, hash_text(block_));
}

size_t ByteStream::read_unchecked(std::span<char> buffer) {
  const int count = gzread(unpacker_.get(), buffer.data(), buffer.size());
  int status = Z_OK;
  gzerror(unpacker_.get(), &status);
  if (status == Z_ERRNO) fail_io("cannot read", name_);
  if (cancellation_) cancellation_->check();
  // This comes after the read, so that it covers the bytes that were read.
  if (versions_ && file_) versions_->expect_unchanged(*file_);
  if (command_ && (count == 0 || status == Z_BUF_ERROR)) command_->expect_success();
  // zlib takes an empty file for plain text, but an empty .gz file lacks even its gzip header.
  const bool is_empty_gzip = count == 0 && is_empty_ && is_plain_file() && name_.ends_with(".gz");
  const bool is_cut_short = status == Z_BUF_ERROR || is_empty_gzip;
  if (is_cut_short || status != Z_OK) {
    fail(ErrorCode::kBadData, "{} is gzip that {}", quote(name_),
         is_cut_short ? "has been cut short" : "is damaged");
  }
  is_empty_ = is_empty_ && count == 0;
  return count;
}

}  // namespace flotilla
