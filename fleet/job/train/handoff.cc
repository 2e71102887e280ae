#include "flotilla/fleet/job/train/handoff.h"

#include <fcntl.h>
#include <unistd.h>

#include "flotilla/fleet/job/output/output_folder.h"
#include "flotilla/runtime/base/fail.h"
#include "flotilla/trainer/data/files/file_listing.h"

namespace flotilla::job {
namespace {

Json read_handoff(const TrainOptions& options) {
  return read_json(OutputFolder(options.output).handoff_path());
}

// The files go by position, because a path may hold a secret.
Json listing_json(const DataFiles& files) {
  Json all = Json::array();
  for (const std::string& path : files.paths) {
    Json& file = all.emplace_back(Json::object());
    if (const auto index = files.listing->index_of(path)) file["index"] = *index;
    const std::optional<Extent> copy = files.listing->copy_of(path);
    if (!copy) continue;
    file["copy"] = fmt::format("/proc/{}/fd/{}", getpid(), copy->file->descriptor());
    file["offset"] = copy->offset;
    file["size"] = copy->size;
    file["hash"] = files.listing->versions().hash_of(path).value_or(0);
  }
  return all;
}

void adopt_listing(const Json& all, const DataFiles& files) {
  if (all.size() != files.paths.size())
    fail(ErrorCode::kBadData, "the data has changed since the job was launched");
  std::shared_ptr<const File> spool;  // It holds all the copies.
  for (size_t i = 0; i < files.paths.size(); ++i) {
    const Json& file = all[i];
    const std::string& path = files.paths[i];
    if (file.contains("index")) files.listing->set_index(path, file["index"]);
    if (!file.contains("copy")) continue;
    if (!spool) spool = std::make_shared<File>(text_at(file, "copy"), O_RDONLY);
    files.listing->set_copy(path, {spool, file.at("offset"), file.at("size")});
    files.listing->versions().expect_hash(path, file.at("hash"), /*is_piped=*/true);
  }
}

}  // namespace

void write_handoff(const TrainOptions& options, const Json& identity, const DataSchema& schema) {
  write_whole_file(OutputFolder(options.output).handoff_path(),
                   json_text({{"job", identity},
                              {"schema", schema.serialize()},
                              {"data", listing_json(options.data)},
                              {"eval_data", listing_json(options.eval_data)}},
                             -1));
}

DataSchema schema_from_handoff(const TrainOptions& options) {
  return DataSchema::parse(text_at(read_handoff(options), "schema"));
}

Json identity_from_handoff(const TrainOptions& options) { return read_handoff(options)["job"]; }

void adopt_listings_from_handoff(const TrainOptions& options) {
  Json handoff = read_handoff(options);
  adopt_listing(handoff["data"], options.data);
  adopt_listing(handoff["eval_data"], options.eval_data);
}

}  // namespace flotilla::job
