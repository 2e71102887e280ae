#include "flotilla/trainer/data/text/text_file_writer.h"

#include <absl/strings/ascii.h>
#include <fcntl.h>
#include <zlib.h>

#include "flotilla/runtime/base/fail.h"

namespace flotilla {
namespace {

std::string extension_of(const std::filesystem::path& path) {
  return absl::AsciiStrToLower(path.extension().native());
}

std::filesystem::path checked_name(const std::filesystem::path& path) {
  for (const char* other : {".bz2", ".lz4", ".parquet", ".tar", ".tgz", ".xz", ".zip", ".zst"}) {
    if (extension_of(path) != other) continue;
    fail(ErrorCode::kConfiguration,
         "{} would hold plain text; only a name that ends in .gz is packed", quote(path.native()));
  }
  return path;
}

}  // namespace

TextFileWriter::TextFileWriter(const std::filesystem::path& path)
    : path_(checked_name(path)),
      file_(path),
      // These modes stand for the fastest packing, and for none.
      packer_(gzdopen(fcntl(file_.descriptor(), F_DUPFD_CLOEXEC, 0),
                      extension_of(path) == ".gz" ? "wb1" : "wbT"),
              gzclose) {
  if (!packer_) fail_io("cannot write", path_.native());
}

void TextFileWriter::write(std::string_view text) {
  if (gzfwrite(text.data(), 1, text.size(), packer_.get()) != text.size())
    fail_io("cannot write", path_.native());
}

void TextFileWriter::commit() {
  if (gzclose(packer_.release()) != Z_OK) fail_io("cannot write", path_.native());
  file_.commit();
}

}  // namespace flotilla
