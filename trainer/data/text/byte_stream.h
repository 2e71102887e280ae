#pragma once

#include <memory>
#include <span>
#include <stop_token>
#include <string>

struct gzFile_s;  // NOLINT(readability-identifier-naming): the library's name.

namespace flotilla {

class PipeCommand;

// The bytes of a file, or of what a pipe command makes of it, unpacked if they are gzip.
class ByteStream {
 public:
  // "-" is the standard input. An `offset` is only for a stream that is_plain_file.
  ByteStream(const std::string& path, const std::string& pipe_command, uint64_t offset = 0,
             const std::stop_token& stop = {});
  ~ByteStream();

  // For messages.
  const std::string& name() const { return name_; }

  bool is_plain_file() const;

  // Returns 0 only at a proper end: damaged gzip and a failed command throw.
  size_t read(std::span<char> buffer);

 private:
  std::string name_;
  std::unique_ptr<PipeCommand> command_;
  std::unique_ptr<gzFile_s, int (*)(gzFile_s*)> file_;
  bool is_empty_ = true;
};

}  // namespace flotilla
