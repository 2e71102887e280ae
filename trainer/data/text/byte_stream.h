#pragma once

#include <memory>
#include <optional>
#include <span>
#include <stop_token>
#include <string>

#include "flotilla/runtime/base/cancellation.h"
#include "flotilla/runtime/os/file.h"
#include "flotilla/trainer/data/data_files.h"

struct gzFile_s;  // NOLINT(readability-identifier-naming): the library's name.

namespace flotilla {

class PipeCommand;

// Returns what messages call the file at this path.
std::string display_name(const std::string& path);

// Reads the bytes of a file, or the output of a pipe command on that file, and unpacks them if they
// are gzip. It owns the file and the command. Only one thread may use it.
class ByteStream {
 public:
  // The path is one of `files`, which give the pipe command and the version to expect. The path "-"
  // is the standard input. Only a plain file can start at an `offset`. A request through `stop`
  // kills the command, which ends a waiting `read`, and so does the cancellation of the thread's
  // job.
  explicit ByteStream(std::string path, const DataFiles& files = {}, uint64_t offset = 0,
                      const std::stop_token& stop = {});
  ~ByteStream();

  const std::string& name() const { return name_; }

  // Returns whether the bytes come straight from the file, with neither gzip nor a command.
  bool is_plain_file() const;

  // Returns how many bytes it read, which is 0 only at a proper end. Throws if the gzip is damaged,
  // the command has failed, or the bytes are not those of the version that was listed.
  size_t read(std::span<char> buffer);

 private:
  size_t read_unchecked(std::span<char> buffer);
  void read_block();

  std::string path_;
  std::string name_;
  std::shared_ptr<FileVersions> versions_;
  std::shared_ptr<const Cancellation> cancellation_ = Cancellation::of_this_thread();
  std::optional<File> file_;  // It is unset for the standard input and for a URL.
  std::unique_ptr<PipeCommand> command_;
  std::unique_ptr<gzFile_s, int (*)(gzFile_s*)> unpacker_;
  bool is_empty_ = true;  // Whether no byte has been read yet.

  // A command's output is checked a block at a time, before any of that block is given out.
  std::string block_;
  size_t given_of_block_ = 0;
  size_t blocks_read_ = 0;
};

}  // namespace flotilla
