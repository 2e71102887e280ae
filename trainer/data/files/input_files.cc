#include "flotilla/trainer/data/files/input_files.h"

#include <fcntl.h>
#include <glob.h>

#include <algorithm>
#include <filesystem>
#include <set>

#include "flotilla/runtime/base/fail.h"
#include "flotilla/runtime/base/hash.h"
#include "flotilla/runtime/os/file.h"
#include "flotilla/trainer/data/files/file_listing.h"

namespace flotilla {
namespace {

namespace fs = std::filesystem;

std::vector<std::string> matches_of(const std::string& pattern) {
  if (pattern == "-" || is_url(pattern) || fs::exists(pattern)) return {pattern};
  glob_t found = {};
  glob(pattern.c_str(), GLOB_NOSORT | GLOB_TILDE, nullptr, &found);
  std::vector<std::string> matches(found.gl_pathv, found.gl_pathv + found.gl_pathc);
  globfree(&found);
  std::ranges::sort(matches);
  return matches;
}

// Appends the path, or for a folder the files in it and in its subfolders.
void add_path(const std::string& path, std::vector<std::string>& paths) {
  if (path == "-" || !fs::is_directory(path)) {
    paths.push_back(path);
    return;
  }
  for (const char* log : {"_delta_log", ".hoodie"}) {
    if (!fs::exists(fs::path(path) / log)) continue;
    fail(ErrorCode::kConfiguration,
         "{} has {}, so some of its files may hold rows that were deleted; export the table as "
         "plain Parquet",
         quote(path), log);
  }
  std::set<std::string> entries;
  for (const fs::directory_entry& entry : fs::directory_iterator(path)) {
    const std::string name = entry.path().filename();
    if (!name.starts_with('_') && !name.starts_with('.')) entries.insert(entry.path());
  }
  for (const std::string& entry : entries) add_path(entry, paths);
}

uint64_t size_of(const std::string& path) {
  return has_no_file(path) ? 0 : File(path, O_RDONLY).size();
}

}  // namespace

std::string display_name(const std::string& path) {
  if (path == kTableInMemory) return "the table in memory";
  return path == "-" ? "standard input" : without_secrets(path);
}

void fail_no_rows(const DataFiles& files) {
  std::string where;
  if (!files.paths.empty()) where = " in " + quote(display_name(files.paths.front()));
  if (files.paths.size() > 1)
    where += fmt::format(", nor in the rest of its {} files", files.paths.size());
  fail(ErrorCode::kBadData, "the data has no rows{}", where);
}

bool can_read_again(const std::string& path) {
  return has_no_file(path) || (path != "-" && fs::is_regular_file(path));
}

std::string file_identity(const std::string& path) {
  return has_no_file(path) ? path : fs::canonical(path).string();
}

bool is_url(std::string_view path) {
  const size_t end = path.find("://");
  return end != std::string_view::npos && end != 0 && path.find('/') > end;
}

DataFiles expand_paths(const DataFiles& files) try {
  if (files.listing) return files;
  DataFiles expanded{{}, files.pipe_command};
  for (const std::string& pattern : files.paths) {
    if (is_url(pattern) && files.pipe_command.empty()) {
      fail(ErrorCode::kConfiguration,
           "{} is not on this machine; give a pipe command that prints it, in which \"$1\" is the "
           "path",
           quote(pattern));
    }
    const size_t before = expanded.paths.size();
    for (const std::string& match : matches_of(pattern)) add_path(match, expanded.paths);
    if (expanded.paths.size() == before)
      fail(ErrorCode::kConfiguration, "there is no file at {}", quote(pattern));
  }
  return expanded;
} catch (const fs::filesystem_error& error) {
  fail(ErrorCode::kIo, "cannot read {}: {}", quote(error.path1().native()), error.code().message());
}

DataFiles list_files(const DataFiles& files) {
  if (files.listing) return files;
  DataFiles listed = expand_paths(files);
  std::set<std::string> seen;
  for (const std::string& path : listed.paths) {
    if (!can_read_again(path)) {
      fail(ErrorCode::kConfiguration,
           "{} is not a regular file; training reads its data more than once, so save it first",
           quote(path));
    }
    if (!seen.insert(file_identity(path)).second) {
      fail(ErrorCode::kConfiguration, "the file {} is given twice", quote(path));
    }
  }
  listed.listing = std::make_shared<FileListing>(files.paths, listed.paths);
  return listed;
}

uint64_t fingerprint_of(const DataFiles& files, double budget_bytes) {
  constexpr uint64_t kSampleBytes = 64 << 10;
  double total = 0;
  for (const std::string& path : files.paths) total += static_cast<double>(size_of(path));
  const auto stride = static_cast<uint64_t>(kSampleBytes * std::max(1.0, total / budget_bytes));

  uint64_t hash = hash_text(files.pipe_command);
  std::vector<std::byte> sample(kSampleBytes);
  for (const std::string& path : files.paths) {
    if (has_no_file(path)) {
      hash = hash_text(path, hash);
      continue;
    }
    const File file(path, O_RDONLY);
    const uint64_t size = file.size();
    hash = hash_bytes(&size, sizeof size, hash);
    for (uint64_t offset = 0; offset < size; offset += stride) {
      hash = hash_bytes(sample.data(), file.read_at(offset, sample), hash);
    }
  }
  return hash;
}

}  // namespace flotilla
