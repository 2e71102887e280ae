#include "flotilla/fleet/job/follow/new_files.h"

#include <fcntl.h>

#include <algorithm>

#include "flotilla/fleet/job/follow/file_readiness.h"
#include "flotilla/runtime/base/fail.h"
#include "flotilla/runtime/base/log.h"
#include "flotilla/trainer/data/bytes/compression.h"
#include "flotilla/trainer/data/files/file_versions.h"

namespace flotilla::job {
namespace {

using Seconds = std::chrono::duration<double>;

// The log says why nothing happens once a file has waited this long.
constexpr double kSecondsBeforeNotice = 5;

double age_of(const FileStamp& stamp) {
  const auto now = std::chrono::system_clock::now().time_since_epoch();
  return Seconds(now - std::chrono::nanoseconds(stamp.modified)).count();
}

}  // namespace

NewFiles::NewFiles(std::filesystem::path folder, std::optional<double> settle)
    : folder_(std::move(folder)), settle_(settle) {}

void NewFiles::note_taken(const TakenFile& file) {
  taken_by_name_[file.name] = file;
  taken_by_hash_.emplace(file.hash, file.name);
  handled_[file.name] = {file.size, file.modified};
}

bool NewFiles::is_unchanged(const TakenFile& file) const {
  const std::filesystem::path path = folder_ / file.name;
  return is_regular_file(path) && hash_whole_file(File(path, O_RDONLY)) == file.hash;
}

std::optional<std::string> NewFiles::present_name_of(const TakenFile& file) const {
  if (is_unchanged(file)) return file.name;
  for (const std::filesystem::path path : data_files_in(folder_)) {
    const TakenFile moved{.name = path.lexically_relative(folder_), .hash = file.hash};
    const std::optional<FileStamp> stamp = FileStamp::of(path);
    if (stamp && stamp->size == file.size && is_unchanged(moved)) return moved.name;
  }
  return std::nullopt;
}

std::vector<std::string> NewFiles::list_finished() {
  std::vector<std::string> names;
  for (const std::filesystem::path path : data_files_in(folder_)) {
    const std::string name = path.lexically_relative(folder_);
    const std::optional<FileStamp> stamp = FileStamp::of(path);
    if (!stamp) continue;
    const auto handled = handled_.find(name);
    const bool is_handled =
        handled != handled_.end() && handled->second == std::pair(stamp->size, stamp->modified);
    if (!is_handled && is_ready(name, *stamp)) names.push_back(name);
  }
  std::erase_if(waiting_, [&](const auto& entry) { return !FileStamp::of(folder_ / entry.first); });
  return names;
}

bool NewFiles::is_ready(const std::string& name, const FileStamp& stamp) {
  Waiting& waiting = waiting_[name];
  if (std::exchange(waiting.stamp, stamp) != stamp) waiting.since = Clock::now();
  const double watched = Seconds(Clock::now() - waiting.since).count();
  std::string cause = "it may not be finished";
  try {
    // A file's own time may be in the future, if another machine wrote it.
    if (is_finished(File(folder_ / name, O_RDONLY), std::max(watched, age_of(stamp)), settle_))
      return true;
  } catch (const Error& error) {
    cause = error.what();
  }
  if (watched > kSecondsBeforeNotice && stamp.size != 0 &&
      !std::exchange(waiting.is_reported, true))
    log(LogLevel::kInfo, "waiting with {}: {}", quote(name), cause);
  return false;
}

std::optional<TakenFile> NewFiles::next() {
  if (const Clock::time_point start = Clock::now(); queue_.empty() && start >= next_listing_) {
    const std::vector<std::string> names = list_finished();
    queue_.assign(names.begin(), names.end());
    // A folder of very many files is listed less often.
    constexpr int kRestsPerListing = 4;
    next_listing_ = Clock::now() + kRestsPerListing * (Clock::now() - start);
  }
  while (!queue_.empty()) {
    const std::string name = std::move(queue_.front());
    queue_.pop_front();
    if (std::optional<TakenFile> file = identify(name)) return file;
  }
  return std::nullopt;
}

// Returns nothing if the file has changed or gone since it was listed, or is not new after all.
std::optional<TakenFile> NewFiles::identify(const std::string& name) try {
  const auto opened = std::make_shared<const File>(folder_ / name, O_RDONLY);
  const uint64_t hash = hash_whole_file(*opened);
  const FileStamp stamp = FileStamp::of(*opened);
  if (stamp != waiting_[name].stamp) return std::nullopt;
  waiting_.erase(name);
  handled_[name] = {stamp.size, stamp.modified};
  const TakenFile file{name, stamp.size, stamp.modified, hash};
  return was_taken(file, opened) ? std::nullopt : std::optional(file);
} catch (const Error& error) {
  if (error.code() != ErrorCode::kIo) throw;
  return std::nullopt;
}

bool NewFiles::was_taken(const TakenFile& file, const std::shared_ptr<const File>& opened) const {
  if (const auto same_name = taken_by_name_.find(file.name); same_name != taken_by_name_.end()) {
    const TakenFile& old = same_name->second;
    if (old.hash == file.hash) return true;
    if (old.size < file.size &&
        hash_whole_extent({opened, 0, static_cast<uint64_t>(old.size)}) == old.hash) {
      log(LogLevel::kError,
          "{} has grown since it was trained on, and its new rows are left out; put them in a new "
          "file, and have the writer rename its files into place, or raise --settle",
          quote(file.name));
      return true;
    }
  }
  // Logs are often moved, or compressed, once they are old. A copy beside its original is new.
  const auto [first, last] = taken_by_hash_.equal_range(file.hash);
  const bool is_moved = std::any_of(first, last, [&](const auto& entry) {
    return !is_unchanged({.name = entry.second, .hash = file.hash});
  });
  const bool is_compressed_later =
      !compression_named_by(file.name).empty() &&
      taken_by_name_.contains(std::filesystem::path(file.name).replace_extension());
  if (is_moved || is_compressed_later)
    log(LogLevel::kDebug, "{} has been trained on under another name", quote(file.name));
  return is_moved || is_compressed_later;
}

}  // namespace flotilla::job
