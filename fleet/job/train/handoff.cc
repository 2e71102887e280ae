#include "flotilla/fleet/job/train/handoff.h"

#include <fcntl.h>
#include <unistd.h>

#include "flotilla/fleet/job/output/output_folder.h"
#include "flotilla/fleet/job/records/records.h"
#include "flotilla/runtime/base/fail.h"
#include "flotilla/trainer/data/files/file_listing.h"

namespace flotilla::job {
namespace {

Json read_handoff(const TrainOptions& options) {
  return read_json(OutputFolder(options.output).handoff_path());
}

// The file has no name, but another process can open it through this one's descriptor.
Json extent_json(const Extent& extent) {
  return {{"file", fmt::format("/proc/{}/fd/{}", getpid(), extent.file->descriptor())},
          {"offset", extent.offset},
          {"size", extent.size}};
}

// The files go by position, because a path may hold a secret.
Json listing_json(const DataFiles& files) {
  Json all = Json::array();
  for (const std::string& path : files.paths) {
    Json& file = all.emplace_back(Json::object());
    // The last reading is the survey's, whose columns are training's.
    if (const auto readings = files.listing->readings_of(path); !readings.empty()) {
      const std::shared_ptr<const FileReading>& reading = readings.back();
      file["columns_hash"] = reading->columns_hash;
      file["index"] = reading->index;
      file["is_table"] = reading->is_table;
      Json& decoded = file["decoded"] = Json::array();
      for (const Extent& extent : reading->decoded) decoded.push_back(extent_json(extent));
    }
    if (const std::optional<Extent> copy = files.listing->copy_of(path)) {
      file["copy"] = extent_json(*copy);
      file["hash"] = files.listing->versions().hash_of(path).value_or(0);
    }
  }
  return all;
}

void adopt_listing(const Json& all, const DataFiles& files) {
  if (all.size() != files.paths.size())
    fail(ErrorCode::kBadData, "the data has changed since the job was launched");
  std::map<std::string, std::shared_ptr<const File>> spools;  // Many extents share each.
  const auto extent_from = [&](const Json& json) {
    std::shared_ptr<const File>& spool = spools[text_at(json, "file")];
    if (!spool) spool = std::make_shared<File>(text_at(json, "file"), O_RDONLY);
    return Extent{spool, json.at("offset"), json.at("size")};
  };
  for (size_t i = 0; i < files.paths.size(); ++i) {
    const Json& file = all[i];
    const std::string& path = files.paths[i];
    if (file.contains("index")) {
      FileReading reading{file.at("columns_hash"), file["index"], {}, file.at("is_table")};
      for (const Json& extent : file.at("decoded")) reading.decoded.push_back(extent_from(extent));
      files.listing->set_reading(path, std::move(reading));
    }
    if (!file.contains("copy")) continue;
    files.listing->set_copy(path, extent_from(file["copy"]));
    files.listing->versions().expect_hash(path, file.at("hash"), /*is_piped=*/true);
  }
}

}  // namespace

void write_handoff(const TrainOptions& options, const Json& identity,
                   const proto::TrainingPlan& plan) {
  write_whole_file(OutputFolder(options.output).handoff_path(),
                   json_text({{"job", identity},
                              {"plan", message_json(plan)},
                              {"data", listing_json(options.data)},
                              {"eval_data", listing_json(options.eval_data)}},
                             -1));
}

proto::TrainingPlan plan_from_handoff(const TrainOptions& options) {
  proto::TrainingPlan plan;
  if (const Json handoff = read_handoff(options);
      !handoff.contains("plan") || !read_message(handoff["plan"], plan))
    fail(ErrorCode::kBadData, "the launcher has left no plan in {}", quote(options.output));
  return plan;
}

Json identity_from_handoff(const TrainOptions& options) { return read_handoff(options)["job"]; }

void adopt_listings_from_handoff(const TrainOptions& options) {
  Json handoff = read_handoff(options);
  adopt_listing(handoff["data"], options.data);
  adopt_listing(handoff["eval_data"], options.eval_data);
}

}  // namespace flotilla::job
