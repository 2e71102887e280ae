#include "flotilla/fleet/job/output/output_folder.h"

#include <algorithm>
#include <fstream>

#include <sstream>
#include "flotilla/fleet/job/output/event_file.h"
#include "flotilla/fleet/job/output/report.h"
#include "flotilla/fleet/job/records/records.h"
#include "flotilla/pserver/checkpoint/folder_storage.h"
#include "flotilla/pserver/snapshot/chain.h"

namespace flotilla::job {
namespace {

namespace fs = std::filesystem;

constexpr const char* kJobFile = "job.json";
constexpr const char* kSummaryFile = "summary.json";
// It is not hidden, so that whoever copies the output folder's contents takes it along.
constexpr const char* kDraftsFolder = "unfinished";
// A checkpoint of format version 1 names no run, and its draft is here.
constexpr const char* kVersion1Draft = ".new";

void move_into_place(const fs::path& from, const fs::path& to) {
  if (!exists(from)) return;
  make_folders(to.parent_path());
  rename_durably(from, to);
}

}  // namespace

Json read_json(const fs::path& path) { return Json::parse(std::ifstream(path), nullptr, false); }

void write_whole_file(const fs::path& path, std::string_view text) {
  const PendingFile file(path);
  file.write(text);
  file.commit();
}

Json OutputFolder::job() const { return read_json(path_ / kJobFile); }

std::optional<TrainSummary> OutputFolder::summary() const {
  const Json json = read_json(path_ / kSummaryFile);
  if (!json.is_object()) return std::nullopt;
  return summary_from_json(json);
}

OutputFolder OutputFolder::draft(uint64_t run) const {
  if (run == 0) return OutputFolder(path_ / kVersion1Draft);
  return OutputFolder(path_ / kDraftsFolder / ("run-" + hash_in_hex(run)));
}

bool OutputFolder::has_drafts() const { return exists(path_ / kDraftsFolder); }

void OutputFolder::remove_drafts() const {
  for (const char* name : {kDraftsFolder, kVersion1Draft}) remove_folder(path_ / name);
}

bool OutputFolder::holds_a_result() const {
  return exists(model_path() / kModelFile) || exists(state_path() / kPersistablesFile) ||
         exists(path_ / kSummaryFile) || exists(path_ / kJobFile);
}

bool OutputFolder::has_whole_model() const {
  return is_whole_record_file(model_path() / kModelFile);
}

bool OutputFolder::has_whole_state() const {
  return is_whole_record_file(state_path() / kPersistablesFile);
}

void OutputFolder::claim(uint64_t run) {
  if (lock_) return;
  refuse_newer_checkpoints(checkpoints_path());
  expect_usable_file_system(path_);
  lock_ = std::make_unique<FolderLock>(path_, run);
}

void OutputFolder::end_run() const {
  if (lock_) lock_->end_group();
}

void OutputFolder::mark_report(bool is_unfinished) const {
  std::ostringstream page;
  page << std::ifstream(report_path()).rdbuf();
  const std::string marked = with_unfinished_notice(page.str(), is_unfinished);
  if (marked != page.str()) write_whole_file(report_path(), marked);
}

void OutputFolder::discard_checkpoints() const {
  if (!exists(checkpoints_path())) return;
  delete_checkpoints(checkpoints_path());
}

// The manifests go first, and the oldest of those first, so that a server never falls back on an
// earlier version, nor finds one whose links are gone.
void OutputFolder::remove_versions(const std::set<int64_t>& kept, int64_t newest) const {
  std::vector<int64_t> numbers = kVersionNames.numbers_in(published_path());
  std::erase_if(numbers, [&](int64_t number) { return number > newest || kept.contains(number); });
  std::ranges::reverse(numbers);
  // A file that another machine still has open may stay, and goes the next time.
  std::error_code ignored;
  for (const int64_t number : numbers)
    fs::remove(kVersionNames.path(published_path(), number) / kModelFile);
  for (const int64_t number : numbers)
    fs::remove_all(kVersionNames.path(published_path(), number), ignored);
}

void OutputFolder::finish(const Json& job, const OutputFolder& draft, const OutputFolder& kept,
                          const TrainSummary& summary) const {
  if (lock_) lock_->expect_held();
  const fs::path new_state = kept.state_path() / kPersistablesFile;
  fs::remove(path_ / kSummaryFile);
  // The state goes first, so that no job can continue from a folder that is half replaced.
  if (exists(new_state)) fs::remove(state_path() / kPersistablesFile);
  write_whole_file(path_ / kJobFile, json_text(job));
  move_into_place(draft.history_path(), history_path());
  move_into_place(draft.report_path(), report_path());
  move_into_place(draft.events_path() / kEventFile, events_path() / kEventFile);
  move_into_place(kept.model_path() / kModelFile, model_path() / kModelFile);
  move_into_place(new_state, state_path() / kPersistablesFile);
  // From here on, whoever serves this folder takes the finished model.
  remove_versions({}, INT64_MAX);
  std::error_code not_empty;
  for (const fs::path& path : {published_path(), follow_path(), taken_files_path()})
    fs::remove(path, not_empty);
  record_summary(summary);
  remove_drafts();
}

void OutputFolder::record_summary(const TrainSummary& summary) const {
  write_whole_file(path_ / kSummaryFile, to_json(summary));
}

}  // namespace flotilla::job
