#pragma once

#include <memory>
#include <span>
#include <stop_token>
#include <string>

struct gzFile_s;  // NOLINT(readability-identifier-naming): the library's name.

namespace flotilla {

class PipeCommand;

// Reads the bytes of a file, or the output of a pipe command on that file, and unpacks them if they
// are gzip. It owns the file and the command. Only one thread may use it.
class ByteStream {
 public:
  // The path "-" is the standard input, and `pipe_command` may be empty. Only a plain file can
  // start at an `offset`. A request through `stop` kills the command, which ends a waiting `read`.
  ByteStream(const std::string& path, const std::string& pipe_command, uint64_t offset = 0,
             const std::stop_token& stop = {});
  ~ByteStream();

  // Returns what messages call this stream.
  const std::string& name() const { return name_; }

  // Returns whether the bytes come straight from the file, with neither gzip nor a command.
  bool is_plain_file() const;

  // Returns how many bytes it read, which is 0 only at a proper end. Throws if the gzip is damaged
  // or the command has failed.
  size_t read(std::span<char> buffer);

 private:
  std::string name_;
  std::unique_ptr<PipeCommand> command_;
  std::unique_ptr<gzFile_s, int (*)(gzFile_s*)> file_;
  bool is_empty_ = true;  // Whether no byte has been read yet.
};

}  // namespace flotilla
