#include "flotilla/deploy/serving/model_watcher.h"

#include <algorithm>

#include "flotilla/deploy/serving/lost_pages.h"
#include "flotilla/runtime/base/log.h"
#include "flotilla/trainer/paddle/saved_files.h"
#include "flotilla/trainer/scoring/scorer.h"

namespace flotilla::serving {
namespace {

std::optional<FileStamp> stamp_of_model(const std::filesystem::path& folder) {
  if (const std::optional<FileStamp> own = FileStamp::of(folder / kModelFile)) return own;
  const std::optional<paddle::SavedFiles> files = paddle::SavedFiles::find(folder);
  return files ? FileStamp::of(files->all_paths().front()) : std::nullopt;
}

}  // namespace

bool Version::is_intact() const {
  return lost_pages == lost_page_count() && (!values || values->is_base_intact());
}

std::shared_ptr<const Version> ModelWatcher::current() const {
  const MutexLock lock(mutex_);
  return current_;
}

std::optional<Error> ModelWatcher::refresh() {
  const std::shared_ptr<const Version> served = current();
  const bool is_sound =
      served && served->is_intact() && (!served->values || served->values->is_intact());
  const std::vector<std::filesystem::path> folders = model_paths_in(folder_);
  std::erase_if(failures_,
                [&](const auto& entry) { return std::ranges::count(folders, entry.first) == 0; });
  std::optional<Error> first_error;
  for (const std::filesystem::path& folder : folders) {
    const std::optional<FileStamp> stamp = stamp_of_model(folder);
    const bool is_served = is_sound && folder == served->folder;
    if (is_served && stamp == served->stamp) break;
    if (stamp && try_version(folder, *stamp, is_sound ? served.get() : nullptr, first_error)) break;
    // The version in memory is better than any that comes after it.
    if (is_served) break;
  }
  if (served && !is_sound && current() == served) {
    log(LogLevel::kError, "the files of version {} have been written over", served->name);
    const MutexLock lock(mutex_);
    current_.reset();
  }
  return first_error;
}

bool ModelWatcher::try_version(const std::filesystem::path& folder, const FileStamp& stamp,
                               const Version* earlier, std::optional<Error>& first_error) {
  const auto failure = failures_.find(folder);
  const bool has_failed = failure != failures_.end() && failure->second.stamp == stamp;
  const Clock::time_point start = Clock::now();
  if (has_failed && start < failure->second.next_try) return false;
  try {
    const int64_t lost_pages = lost_page_count();
    const MappedModel model =
        MappedModel::open(folder, MappedFile::Residence::kMapped,
                          earlier != nullptr ? earlier->values.get() : nullptr);
    // Paddle's files have no checksums, so their time tells one model from the next.
    auto version = std::make_shared<const Version>(
        model.values ? model.version : std::to_string(stamp.modified),
        has_schema(model.network) ? serve_by_columns(model) : serve_by_feeds(model), model.values,
        folder, stamp, lost_pages);
    log(LogLevel::kInfo, "serving version {} from {}", version->name, printable(folder.native()));
    const MutexLock lock(mutex_);
    current_.swap(version);
    return true;
  } catch (const Error& error) {
    if (!has_failed) {
      log(LogLevel::kWarning, "{} is not served: {}", printable(folder.native()), error.what());
      ++refused_count_;
    }
    if (!first_error) first_error = error;
    constexpr int kRestsPerTry = 10;
    failures_[folder] = {
        stamp, Clock::now() + std::chrono::seconds(1) + kRestsPerTry * (Clock::now() - start)};
    return false;
  }
}

}  // namespace flotilla::serving
