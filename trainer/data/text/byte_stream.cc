#include "flotilla/trainer/data/text/byte_stream.h"

#include <fcntl.h>
#include <unistd.h>
#include <zlib.h>

#include "flotilla/runtime/base/fail.h"
#include "flotilla/runtime/os/file.h"
#include "flotilla/trainer/data/files/input_files.h"
#include "flotilla/trainer/data/text/pipe_command.h"

namespace flotilla {

ByteStream::ByteStream(const std::string& path, const std::string& pipe_command, uint64_t offset,
                       const std::stop_token& stop)
    : name_(path == "-" ? "standard input" : path), file_(nullptr, gzclose) {
  std::optional<File> opened;
  if (path != "-") opened.emplace(is_url(path) ? "/dev/null" : path, O_RDONLY);
  int source = opened ? opened->descriptor() : STDIN_FILENO;
  if (offset != 0 && lseek(source, static_cast<off_t>(offset), SEEK_SET) < 0)
    fail_io("cannot read", name_);
  if (!pipe_command.empty()) {
    command_ = std::make_unique<PipeCommand>(pipe_command, path, source, stop);
    source = command_->output();
  }
  file_.reset(gzdopen(fcntl(source, F_DUPFD_CLOEXEC, 0), "rb"));
  if (!file_) fail_io("cannot read", name_);
}

ByteStream::~ByteStream() = default;

bool ByteStream::is_plain_file() const { return !command_ && gzdirect(file_.get()) != 0; }

size_t ByteStream::read(std::span<char> buffer) {
  const int count = gzread(file_.get(), buffer.data(), buffer.size());
  int status = Z_OK;
  gzerror(file_.get(), &status);
  if (status == Z_ERRNO) fail_io("cannot read", name_);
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
