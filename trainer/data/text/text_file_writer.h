#pragma once

#include <memory>

#include "flotilla/runtime/os/file.h"

struct gzFile_s;  // NOLINT(readability-identifier-naming): the library's name.

namespace flotilla {

// Writes a text file, as gzip if its name ends in .gz. The file appears whole at `commit`, or else
// not at all.
class TextFileWriter {
 public:
  // Throws kConfiguration if the name promises another kind of packing.
  explicit TextFileWriter(const std::filesystem::path& path);

  void write(std::string_view text);
  void commit();

 private:
  std::filesystem::path path_;
  PendingFile file_;
  std::unique_ptr<gzFile_s, int (*)(gzFile_s*)> packer_;
};

}  // namespace flotilla
