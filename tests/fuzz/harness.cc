// libFuzzer's entry points.
#include "flotilla/tests/fuzz/harness.h"

#include <google/protobuf/stubs/logging.h>
#include <unistd.h>

#include <fstream>
#include <sstream>

#include "flotilla/runtime/error.h"
#include "flotilla/runtime/log_level.h"

namespace flotilla::fuzz {

const std::filesystem::path& scratch() {
  struct Folder {
    Folder() { create_directory(path); }
    ~Folder() {
      std::error_code ignored;
      remove_all(path, ignored);
    }

    std::filesystem::path path =
        std::filesystem::temp_directory_path() / ("flotilla-fuzz-" + std::to_string(getpid()));
  };
  static const Folder folder;
  return folder.path;
}

std::string read_whole(const std::filesystem::path& path) {
  std::ostringstream text;
  text << std::ifstream(path).rdbuf();
  return text.str();
}

// A file that is truncated and written again is flushed to the disk by some file systems.
void write_whole(const std::filesystem::path& path, std::string_view bytes) {
  remove(path);
  std::ofstream(path) << bytes;
}

}  // namespace flotilla::fuzz

// NOLINTBEGIN(readability-identifier-naming)

// If the last argument is a folder, it is the corpus, and gets the seeds.
extern "C" int LLVMFuzzerInitialize(const int* count, char*** arguments) {
  flotilla::set_log_level("off");
  google::protobuf::SetLogHandler(nullptr);
  const std::filesystem::path corpus = (*arguments)[*count - 1];
  if (!is_directory(corpus)) return 0;
  int number = 0;
  for (const std::string& seed : flotilla::fuzz::seeds())
    flotilla::fuzz::write_whole(corpus / ("seed-" + std::to_string(number++)), seed);
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* bytes, size_t size) try {
  flotilla::fuzz::try_input({reinterpret_cast<const char*>(bytes), size});
  return 0;
} catch (const flotilla::Error&) {
  return 0;
}

// NOLINTEND(readability-identifier-naming)
