#include "flotilla/fleet/job/follow/file_history.h"

#include <fcntl.h>

#include <fstream>

#include "flotilla/fleet/job/output/output_folder.h"
#include "flotilla/fleet/job/records/records.h"

namespace flotilla::job {

FileHistory::FileHistory(std::filesystem::path path, int64_t done) : path_(std::move(path)) {
  std::string kept;
  std::ifstream lines(path_);
  for (std::string line; std::getline(lines, line);) {
    const Json record = Json::parse(line, nullptr, false);
    if (number_at<int64_t>(record, "file").value_or(INT64_MAX) <= done) (kept += line) += '\n';
  }
  write_whole_file(path_, kept);
}

void FileHistory::add(const std::string& name, const proto::EpochRecord& record,
                      const proto::TrainingTotals& totals) const {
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
