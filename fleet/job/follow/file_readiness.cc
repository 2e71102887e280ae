#include "flotilla/fleet/job/follow/file_readiness.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/vfs.h>

#include <algorithm>
#include <array>
#include <csignal>

namespace flotilla::job {
namespace {

constexpr double kSecondsWithNoWriter = 1;
constexpr double kSecondsWithUnseenWriters = 60;
constexpr double kSecondsWithUnendedLine = 30;

bool is_temporary_name(std::string_view name) {
  constexpr std::array kEndings = {".tmp",        ".temp",       ".part", ".partial",   ".filepart",
                                   ".crdownload", ".inprogress", ".swp",  "._COPYING_", "~"};
  return name.starts_with('.') || name.starts_with('_') ||
         std::ranges::any_of(kEndings, [&](const char* ending) { return name.ends_with(ending); });
}

void add_data_files(const std::filesystem::path& folder, std::vector<std::string>& paths) {
  std::vector<std::string> names = names_in_folder(folder);
  std::erase_if(names, is_temporary_name);
  std::ranges::sort(names);
  for (const std::string& name : names) {
    std::error_code gone;
    const std::filesystem::file_status status = std::filesystem::status(folder / name, gone);
    if (is_directory(status)) add_data_files(folder / name, paths);
    if (is_regular_file(status)) paths.push_back(folder / name);
  }
}

bool is_on_local_disk(const File& file) {
  constexpr int64_t kZfs = 0x2fc12fc1;
  constexpr std::array<int64_t, 7> kLocal = {EXT4_SUPER_MAGIC,
                                             XFS_SUPER_MAGIC,
                                             BTRFS_SUPER_MAGIC,
                                             F2FS_SUPER_MAGIC,
                                             TMPFS_MAGIC,
                                             OVERLAYFS_SUPER_MAGIC,
                                             kZfs};
  struct statfs system = {};
  return fstatfs(file.descriptor(), &system) == 0 && std::ranges::count(kLocal, system.f_type) != 0;
}

// Returns whether any process has the file open for writing, or nothing if that cannot be seen. The
// system refuses a lease for reading just when one has, but lets only the file's owner ask.
std::optional<bool> has_a_writer(const File& file) {
  // A writer that comes during the lease causes a signal. Unlike the usual one, this is ignored.
  if (!is_on_local_disk(file) || fcntl(file.descriptor(), F_SETSIG, SIGURG) != 0)
    return std::nullopt;
  if (fcntl(file.descriptor(), F_SETLEASE, F_RDLCK) != 0)
    return errno == EAGAIN ? std::optional(true) : std::nullopt;
  fcntl(file.descriptor(), F_SETLEASE, F_UNLCK);
  return false;
}

// Compressed files and tables end in numbers, which have zeros among their bytes. Their readers
// notice if they have been cut short.
bool ends_within_a_line(const File& file) {
  std::string tail(std::min<uint64_t>(file.size(), 64), '\0');
  file.read_at(file.size() - tail.size(), std::as_writable_bytes(std::span(tail)));
  const auto is_binary = [](unsigned char c) { return c == 0 || (c > 3 && c < '\t'); };
  return !tail.ends_with('\n') && !tail.ends_with('\r') && std::ranges::none_of(tail, is_binary);
}

}  // namespace

std::vector<std::string> data_files_in(const std::filesystem::path& folder) {
  std::vector<std::string> paths;
  add_data_files(folder, paths);
  return paths;
}

bool is_finished(const File& file, double unchanged_seconds, std::optional<double> settle) {
  const std::optional<bool> is_open = has_a_writer(file);
  if (file.size() == 0 || is_open.value_or(false)) return false;
  if (settle) return unchanged_seconds >= *settle;
  if (!is_open) return unchanged_seconds >= kSecondsWithUnseenWriters;
  return unchanged_seconds >=
         (ends_within_a_line(file) ? kSecondsWithUnendedLine : kSecondsWithNoWriter);
}

}  // namespace flotilla::job
