#include "flotilla/fleet/job/train/agreement.h"

#include "flotilla/fleet/job/train/identity.h"
#include "flotilla/runtime/base/fail.h"
#include "flotilla/runtime/base/hash.h"
#include "flotilla/runtime/base/text.h"
#include "flotilla/runtime/tensor/byte_tensor.h"
#include "flotilla/trainer/data/bytes/content_hash.h"
#include "flotilla/trainer/data/files/input_files.h"
#include "flotilla/trainer/data/schema/schema.h"

namespace flotilla::job {

std::vector<Json> gather_json(const Json& own, TrainerGroup& trainers) {
  std::vector<Json> all;
  for (const Tensor& given : trainers.all_gather(tensor_of_bytes(json_text(own, -1))))
    all.push_back(Json::parse(bytes_in_tensor(given)));
  return all;
}

uint64_t agree_on_settings(const TrainOptions& options, TrainerGroup& trainers) {
  const uint64_t fingerprint = fingerprint_of(options.data);
  Json own = job_settings(options, fingerprint);
  own["data_sharded"] = options.data_sharded;
  own["max_bad_rows"] = options.max_bad_rows;
  own["eval_data"] = options.data_sharded ? Json(options.eval_data.paths.empty())
                                          : Json(fingerprint_of(options.eval_data));
  const std::vector<Json> all = gather_json(own, trainers);
  // A trainer that rejoins is told what was gathered at the start.
  if (const Json changes = Json::diff(all.at(trainers.worker_index()), Json::parse(json_text(own)));
      !changes.empty()) {
    fail(ErrorCode::kConfiguration,
         "this trainer cannot rejoin the running job with other data or options; it differs in {}",
         changes.front().at("path").get<std::string>().substr(1));
  }
  std::string shards;
  for (size_t rank = 0; rank < all.size(); ++rank) {
    shards += all[rank].at("data").dump();
    for (const auto& [key, value] : all.front().items()) {
      if (value == all[rank].value(key, Json()) || (key == "data" && options.data_sharded))
        continue;
      if (key == "data")
        fail(ErrorCode::kConfiguration,
             "trainers 0 and {} see different files under --data; if each has its own, pass "
             "--data-sharded",
             rank);
      fail(ErrorCode::kConfiguration, "trainers 0 and {} {}", rank,
           key == "eval_data" ? "see different files under --eval-data"
                              : "differ in the option " + key);
    }
  }
  return options.data_sharded ? hash_text(shards) : fingerprint;
}

uint64_t agree_on_contents(const DataFiles& files, bool is_sharded, TrainerGroup& trainers) {
  if (!is_sharded) return hash_contents(files, &trainers);
  const uint64_t own = hash_contents(files);
  const std::vector<Json> all = gather_json(own, trainers);
  if (all.at(trainers.worker_index()) != own) {
    fail(ErrorCode::kConfiguration, "this trainer cannot rejoin the running job with other data");
  }
  return hash_text(Json(all).dump());
}

DataSchema agree_on_schema(const DataSchema& own, TrainerGroup& trainers) {
  const std::vector<Json> samples = gather_json(SchemaAccess::of(own).sample_rows() != 0, trainers);
  const size_t chosen = (std::ranges::find(samples, Json(true)) - samples.begin()) % samples.size();
  const bool is_chosen = std::cmp_equal(chosen, trainers.worker_index());
  return DataSchema::parse(
      gather_json(is_chosen ? own.serialize() : "", trainers).at(chosen).get<std::string>());
}

}  // namespace flotilla::job
