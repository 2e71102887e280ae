#include "flotilla/fleet/job/follow/file_history.h"

#include <fcntl.h>

#include <fstream>

#include "flotilla/fleet/job/output/output_folder.h"
#include "flotilla/fleet/job/records/evaluation.h"
#include "flotilla/fleet/job/records/records.h"

namespace flotilla::job {

FileHistory::FileHistory(std::filesystem::path path, LeadClaim claim, int64_t done)
    : path_(std::move(path)), claim_(std::move(claim)) {
  std::string kept;
  std::ifstream lines(path_);
  for (std::string line; std::getline(lines, line);) {
    const Json record = Json::parse(line, nullptr, false);
    const int64_t file = number_at<int64_t>(record, "file").value_or(INT64_MAX);
    if (file > done) continue;
    (kept += line) += '\n';
    if (record.contains("before"))
      losses_before_[file] = MainMetric(metrics_from_json(record["before"])).value;
  }
  if (claim_.is_current()) write_whole_file(path_, kept);
}

std::optional<double> FileHistory::loss_before(int64_t file) const {
  const auto found = losses_before_.find(file);
  return found == losses_before_.end() ? std::nullopt : std::optional(found->second);
}

void FileHistory::add(const std::string& name, const proto::EpochRecord& record,
                      const proto::TrainingTotals& totals) const {
  if (!claim_.is_current()) return;
  const std::string line = json_text({{"kind", "file"},
                                      {"file", record.epoch()},
                                      {"name", name},
                                      {"before", metrics_json(metrics_from(record.eval()))},
                                      {"loss", record.loss()},
                                      {"examples", static_cast<int64_t>(totals.examples())},
                                      {"seconds", totals.seconds()}},
                                     -1);
  File(path_, O_WRONLY | O_APPEND | O_CREAT).write(std::as_bytes(std::span(line)));
}

}  // namespace flotilla::job
