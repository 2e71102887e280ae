#include "flotilla/trainer/data/input_files.h"

#include <fcntl.h>
#include <glob.h>

#include <algorithm>
#include <filesystem>
#include <set>

#include "flotilla/runtime/fail.h"
#include "flotilla/runtime/hash.h"
#include "flotilla/trainer/storage/file.h"

namespace flotilla {
namespace {

namespace fs = std::filesystem;

std::vector<std::string> matches_of(const std::string& pattern) {
  if (pattern == "-" || fs::exists(pattern)) return {pattern};
  glob_t found = {};
  glob(pattern.c_str(), GLOB_NOSORT | GLOB_TILDE, nullptr, &found);
  std::vector<std::string> matches(found.gl_pathv, found.gl_pathv + found.gl_pathc);
  globfree(&found);
  std::ranges::sort(matches);
  return matches;
}

void add_path(const std::string& path, std::vector<std::string>& paths) {
  if (path == "-" || !fs::is_directory(path)) {
    paths.push_back(path);
    return;
  }
  std::set<std::string> entries;
  for (const fs::directory_entry& entry : fs::directory_iterator(path)) {
    const std::string name = entry.path().filename();
    if (!name.starts_with('_') && !name.starts_with('.')) entries.insert(entry.path());
  }
  for (const std::string& entry : entries) add_path(entry, paths);
}

}  // namespace

std::vector<std::string> expand_paths(const std::vector<std::string>& patterns) try {
  std::vector<std::string> paths;
  for (const std::string& pattern : patterns) {
    const size_t before = paths.size();
    for (const std::string& match : matches_of(pattern)) add_path(match, paths);
    if (paths.size() == before)
      fail(ErrorCode::kConfiguration, "there is no file at {}", quote(pattern));
  }
  return paths;
} catch (const fs::filesystem_error& error) {
  fail(ErrorCode::kIo, "cannot read {}: {}", quote(error.path1().native()), error.code().message());
}

std::vector<InputFile> list_files(const std::vector<std::string>& patterns) {
  std::vector<InputFile> files;
  std::set<fs::path> seen;
  for (const std::string& path : expand_paths(patterns)) {
    if (path == "-" || !fs::is_regular_file(path)) {
      fail(ErrorCode::kConfiguration,
           "{} is not a regular file; training reads its data more than once, so save it first",
           quote(path));
    }
    if (!seen.insert(fs::canonical(path)).second) {
      fail(ErrorCode::kConfiguration, "the file {} is given twice", quote(path));
    }
    files.push_back({path, File(path, O_RDONLY).size()});
  }
  return files;
}

uint64_t fingerprint_of(const std::vector<InputFile>& files) {
  constexpr uint64_t kSampleBytes = 64 << 10;
  constexpr double kBudgetBytes = 256 << 20;
  double total = 0;
  for (const InputFile& file : files) total += static_cast<double>(file.size);
  const auto stride = static_cast<uint64_t>(kSampleBytes * std::max(1.0, total / kBudgetBytes));

  uint64_t hash = 0;
  std::vector<std::byte> sample(kSampleBytes);
  for (const InputFile& input : files) {
    hash = XXH3_64bits_withSeed(&input.size, sizeof input.size, hash);
    const File file(input.path, O_RDONLY);
    for (uint64_t offset = 0; offset < input.size; offset += stride) {
      hash = XXH3_64bits_withSeed(sample.data(), file.read_at(offset, sample), hash);
    }
  }
  return hash;
}

}  // namespace flotilla
