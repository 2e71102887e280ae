#include "flotilla/deploy/train/output_folder.h"

#include <fcntl.h>
#include <sys/file.h>

#include <fstream>

#include "flotilla/runtime/fail.h"
#include "flotilla/runtime/log.h"
#include "flotilla/trainer/storage/record_file.h"

namespace flotilla {
namespace {

namespace fs = std::filesystem;

constexpr const char* kJobFile = "job.json";
constexpr const char* kSummaryFile = "summary.json";

// Not an object, if the file is missing or damaged.
Json read_json(const fs::path& path) { return Json::parse(std::ifstream(path), nullptr, false); }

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

}  // namespace

void write_whole_file(const fs::path& path, std::string_view text) {
  const PendingFile file(path);
  file.write(text);
  file.commit();
}

Json OutputFolder::job() const { return read_json(path_ / kJobFile); }

std::optional<Json> OutputFolder::claim(const Json& job, bool overwrite) {
  make_folders(path_);
  lock_.emplace(path_ / ".lock", O_RDWR | O_CREAT);
  if (flock(lock_->descriptor(), LOCK_EX | LOCK_NB) != 0) {
    if (errno != EWOULDBLOCK) fail_io("cannot lock", lock_->path().native());
    fail(ErrorCode::kConfiguration, "another job is using {}", quote(path_.native()));
  }
  fs::remove_all(draft().path());
  const bool has_model = exists(model_path() / kModelFile);
  if (overwrite || (!has_model && !exists(path_ / kSummaryFile) && !exists(path_ / kJobFile))) {
    return std::nullopt;
  }
  const Json old = read_json(path_ / kJobFile);
  const std::vector<std::string> changes =
      old.is_object() ? differences(old, job) : std::vector<std::string>{"no readable job.json"};
  if (!changes.empty()) {
    fail(ErrorCode::kConfiguration,
         "{} holds a different job, with {}; choose another --output, or pass --overwrite",
         quote(path_.native()), join(changes));
  }
  Json summary = read_json(path_ / kSummaryFile);
  if (!has_model || !summary.is_object() || old["epochs"] != job["epochs"]) return std::nullopt;
  log(LogLevel::kInfo, "this job is already finished in {}; --overwrite trains it again",
      quote(path_.native()));
  return summary;
}

void OutputFolder::adopt_draft(const Json& job) const {
  const OutputFolder from = draft();
  // Without its state, a folder that is half replaced cannot be gone on from.
  fs::remove(path_ / kSummaryFile);
  fs::remove(state_path() / kPersistablesFile);
  write_whole_file(path_ / kJobFile, json_text(job));
  for (const fs::path& file :
       {from.history_path(), from.report_path(), from.model_path() / kModelFile,
        from.state_path() / kPersistablesFile}) {
    if (!exists(file)) continue;
    const fs::path target = path_ / file.lexically_relative(from.path());
    make_folders(target.parent_path());
    fs::rename(file, target);
    File(target.parent_path(), O_RDONLY).sync();
  }
  fs::remove_all(from.path());
  fs::remove(schema_path());
}

void OutputFolder::record_summary(const Json& summary) const {
  write_whole_file(path_ / kSummaryFile, json_text(summary));
}

}  // namespace flotilla
