#include "flotilla/runtime/os/folder_lock.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <fstream>
#include <map>
#include <random>

#include "flotilla/runtime/base/fail.h"
#include "flotilla/runtime/base/hash.h"
#include "flotilla/runtime/base/log.h"
#include "flotilla/runtime/os/background_thread.h"

namespace flotilla {
namespace {

constexpr std::string_view kHeartbeatPrefix = ".lock-";
constexpr std::chrono::seconds kHeartbeatPeriod{1};
constexpr std::chrono::seconds kLongestSilence{6};
constexpr std::chrono::milliseconds kWatchingPeriod{200};

// Returns nothing if the file is gone.
std::optional<std::string> first_line_of(const std::filesystem::path& path) {
  std::ifstream file(path);
  std::string line;
  std::getline(file, line);
  return file.is_open() ? std::optional(line) : std::nullopt;
}

// Processes that reach the file through the same mount of the same kernel get the same prefix, and
// `flock` works between them if it works at all.
std::string heartbeat_prefix_for(const File& lock_file) {
  struct stat status = {};
  if (fstat(lock_file.descriptor(), &status) != 0)
    fail_io("cannot read", lock_file.path().native());
  const std::string boot = first_line_of("/proc/sys/kernel/random/boot_id").value_or("");
  return fmt::format("{}{:016x}-", kHeartbeatPrefix, hash_text(boot, status.st_dev));
}

[[noreturn]] void fail_in_use(const std::filesystem::path& folder) {
  fail(ErrorCode::kConfiguration, "another job is using {}", quote(folder.native()));
}

}  // namespace

FolderLock::FolderLock(const std::filesystem::path& folder, uint64_t group)
    : folder_(folder),
      group_suffix_(group == 0 ? "" : fmt::format("-of-{:016x}", group)),
      lock_file_(folder / ".lock", O_RDWR | O_CREAT) {
  const bool has_flock = flock(lock_file_.descriptor(), LOCK_EX | LOCK_NB) == 0;
  const bool is_shared = !has_flock && errno == EWOULDBLOCK;
  if (is_shared && heartbeats_of_group().empty()) fail_in_use(folder_);

  // A free `flock` will say nothing of a process that did without it.
  const std::string prefix =
      is_shared ? std::string(kHeartbeatPrefix) : heartbeat_prefix_for(lock_file_);
  heartbeat_ = folder_ / fmt::format("{}{:08x}{}", prefix, std::random_device()(), group_suffix_);
  File(heartbeat_, O_WRONLY | O_CREAT | O_EXCL).sync();
  beating_ = repeat_in_background(kHeartbeatPeriod, [path = heartbeat_, beats = 0L]() mutable {
    // The file is opened anew because other machines see a write only after the close. This mode
    // does not make the file again if another process has removed it.
    std::fstream(path, std::ios::in | std::ios::out) << ++beats << '\n';
  });
  try {
    clear_other_heartbeats(has_flock ? std::optional(prefix) : std::nullopt);
  } catch (...) {
    release();
    throw;
  }
}

FolderLock::~FolderLock() { release(); }

void FolderLock::expect_held() const {
  if (first_line_of(heartbeat_)) return;
  fail(ErrorCode::kConfiguration,
       "another job has taken over {}, or the folder was removed, so this run ends",
       quote(folder_.native()));
}

void FolderLock::end_group() const {
  std::error_code ignored;
  for (const std::string& name : heartbeats_of_group())
    std::filesystem::remove(folder_ / name, ignored);
}

std::vector<std::string> FolderLock::heartbeats_of_group() const {
  std::vector<std::string> names = names_in_folder(folder_);
  std::erase_if(names, [&](const std::string& name) {
    return group_suffix_.empty() || !name.starts_with(kHeartbeatPrefix) ||
           !name.ends_with(group_suffix_);
  });
  return names;
}

// Throws if one of them changes. Those with `covered_prefix` are known to have no live owner.
void FolderLock::clear_other_heartbeats(const std::optional<std::string>& covered_prefix) const {
  std::error_code ignored;
  std::map<std::filesystem::path, std::optional<std::string>> watched;
  for (const std::string& name : names_in_folder(folder_)) {
    if (!name.starts_with(kHeartbeatPrefix) || name == heartbeat_.filename()) continue;
    if (!group_suffix_.empty() && name.ends_with(group_suffix_)) continue;
    if (covered_prefix && name.starts_with(*covered_prefix)) {
      std::filesystem::remove(folder_ / name, ignored);
    } else {
      watched[folder_ / name] = first_line_of(folder_ / name);
    }
  }
  if (watched.empty()) return;
  log(LogLevel::kInfo, "checking for {} s whether another job is still using {}",
      kLongestSilence.count(), quote(folder_.native()));
  const auto deadline = std::chrono::steady_clock::now() + kLongestSilence;
  while (!watched.empty() && std::chrono::steady_clock::now() < deadline) {
    std::this_thread::sleep_for(kWatchingPeriod);
    std::erase_if(watched, [&](const auto& entry) {
      const std::optional<std::string> beats = first_line_of(entry.first);
      if (beats && beats != entry.second) fail_in_use(folder_);
      return !beats;
    });
  }
  for (const auto& [path, beats] : watched) std::filesystem::remove(path, ignored);
}

void FolderLock::release() {
  beating_ = {};
  std::error_code ignored;
  std::filesystem::remove(heartbeat_, ignored);
}

}  // namespace flotilla
