#include "flotilla/fleet/job/output/output_folder.h"

#include <fcntl.h>
#include <sys/file.h>

#include <fstream>

#include "flotilla/fleet/job/records/records.h"
#include "flotilla/pserver/checkpoint/folder_storage.h"
#include "flotilla/pserver/snapshot/record_file.h"
#include "flotilla/runtime/base/fail.h"
#include "flotilla/runtime/base/log.h"

namespace flotilla::job {
namespace {

namespace fs = std::filesystem;

constexpr const char* kJobFile = "job.json";
constexpr const char* kSummaryFile = "summary.json";

// Asking for more epochs does not make it another job.
std::vector<std::string> differences(const Json& old, const Json& job) {
  std::vector<std::string> found;
  for (const auto& [key, value] : job.items()) {
    const Json before = old.value(key, Json());
    if (before == value || (key == "epochs" && before.is_number() && before < value)) continue;
    found.push_back(key == "data" || key == "slots" || key == "init_from"
                        ? "other " + key
                        : fmt::format("{} {} instead of {}", key, before.dump(), value.dump()));
  }
  return found;
}

void expect_same_job(const fs::path& folder, const Json& old, const Json& job) {
  const std::vector<std::string> changes =
      old.is_object() ? differences(old, job) : std::vector<std::string>{"no readable job.json"};
  if (changes.empty()) return;
  fail(ErrorCode::kConfiguration,
       "{} holds a different job, with {}; choose another --output, or pass --overwrite",
       quote(folder.native()), join(changes));
}

void move_into_place(const fs::path& from, const fs::path& to) {
  if (!exists(from)) return;
  make_folders(to.parent_path());
  rename_durably(from, to);
}

}  // namespace

std::string checkpoint_inputs(Json job) {
  job.erase("epochs");
  return job.dump();
}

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

bool OutputFolder::has_whole_model() const {
  for (const fs::path& file : {model_path() / kModelFile, state_path() / kPersistablesFile}) {
    if (!exists(file)) return false;
    try {
      for (RecordReader reader(file); !reader.next().head.has_end();) {
      }
    } catch (const Error& error) {
      if (error.code() != ErrorCode::kBadData) throw;
      log(LogLevel::kWarning, "{}; it will be made again", error.what());
      return false;
    }
  }
  return true;
}

std::optional<TrainSummary> OutputFolder::claim(const Json& job, bool overwrite) {
  make_folders(path_);
  lock_.emplace(path_ / ".lock", O_RDWR | O_CREAT);
  if (flock(lock_->descriptor(), LOCK_EX | LOCK_NB) != 0) {
    if (errno != EWOULDBLOCK) fail_io("cannot lock", lock_->path().native());
    fail(ErrorCode::kConfiguration, "another job is using {}", quote(path_.native()));
  }
  if (overwrite) return std::nullopt;
  const Json old = this->job();
  if (std::optional<TrainSummary> result = summary(); old == job && result && has_whole_model()) {
    log(LogLevel::kInfo, "this job is already finished in {}; --overwrite trains it again",
        quote(path_.native()));
    return result;
  }
  // Checkpoints come first. If the finished job differs from them, it was being overwritten.
  if (const std::optional<CheckpointManifest> newest = newest_manifest(checkpoints_path())) {
    Json unfinished = Json::parse(newest->head.inputs(), nullptr, false);
    if (unfinished.is_object()) {
      const bool is_old = old.is_object() && checkpoint_inputs(old) == newest->head.inputs() &&
                          old.value("epochs", Json()) <= newest->trainers.front().head.epoch();
      unfinished["epochs"] = (is_old ? old : job).value("epochs", Json());
    }
    expect_same_job(path_, unfinished, job);
  } else if (exists(model_path() / kModelFile) || exists(path_ / kSummaryFile) ||
             exists(path_ / kJobFile)) {
    expect_same_job(path_, old, job);
  }
  return std::nullopt;
}

void OutputFolder::discard_checkpoints() const {
  if (!exists(checkpoints_path())) return;
  delete_checkpoints(checkpoints_path());
}

void OutputFolder::finish(const Json& job, const OutputFolder& kept,
                          const TrainSummary& summary) const {
  const fs::path new_state = kept.state_path() / kPersistablesFile;
  fs::remove(path_ / kSummaryFile);
  // The state goes first, so that no job can continue from a folder that is half replaced.
  if (exists(new_state)) fs::remove(state_path() / kPersistablesFile);
  write_whole_file(path_ / kJobFile, json_text(job));
  move_into_place(draft().history_path(), history_path());
  move_into_place(draft().report_path(), report_path());
  move_into_place(kept.model_path() / kModelFile, model_path() / kModelFile);
  move_into_place(new_state, state_path() / kPersistablesFile);
  record_summary(summary);
  remove_folder(draft().path());
}

void OutputFolder::record_summary(const TrainSummary& summary) const {
  write_whole_file(path_ / kSummaryFile, to_json(summary));
}

}  // namespace flotilla::job
