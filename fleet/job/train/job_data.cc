#include "flotilla/fleet/job/train/job_data.h"

#include <algorithm>
#include <bit>

#include "flotilla/fleet/job/records/schema_text.h"
#include "flotilla/fleet/job/train/agreement.h"
#include "flotilla/runtime/base/fail.h"
#include "flotilla/runtime/base/log.h"
#include "flotilla/trainer/data/schema/labels.h"

namespace flotilla::job {
namespace {

constexpr int64_t kEvaluationBatchSize = 1024;

// The size depends on a row's values and not on its bytes, so how a file was saved changes no
// order.
int64_t usual_shuffle_buffer(const DataSchema& schema) {
  constexpr uint64_t kValues = 1 << 19;
  const uint64_t values = std::max<int64_t>(SchemaAccess::of(schema).values_per_row(), 8);
  return std::max<int64_t>(static_cast<int64_t>(std::bit_floor(kValues / values)), 256);
}

DatasetOptions options_for(JobData::Use use, const TrainOptions& options, const DataSchema& schema,
                           int64_t batch_size) {
  if (use != JobData::Use::kTraining)
    return {.files = use == JobData::Use::kChecking ? options.data : options.eval_data,
            .batch_size = kEvaluationBatchSize,
            .max_bad_rows = options.max_bad_rows};
  return {options.data, batch_size, options.seed,
          options.no_shuffle ? 0 : options.shuffle_buffer.value_or(usual_shuffle_buffer(schema)),
          options.max_bad_rows};
}

// Returns the classes that the labels of a logistic loss stand for.
std::set<double> classes_of(const DataSchema& schema,
                            const std::map<std::string, int64_t>& counts) {
  LabelReader reader(SchemaAccess::of(schema).label());
  std::set<double> classes;
  for (const auto& [text, count] : counts) classes.insert(reader.read(text));
  return classes;
}

// Labels that are all one class train a model that knows nothing.
void check_classes(const DataSchema& schema, const std::map<std::string, int64_t>& counts) {
  if (schema.loss() != Loss::kLogistic) return;
  const Schema::Label& rules = SchemaAccess::of(schema).label();
  const std::set<double> classes = classes_of(schema, counts);
  std::vector<std::string> texts;
  std::set<std::string> keys;
  for (const auto& [text, count] : counts) {
    texts.push_back(text);
    keys.insert(label_key(text));
  }
  if (!rules.positive().empty() && !classes.contains(1) && counts.size() < kMostLabelSpellings) {
    fail(ErrorCode::kConfiguration,
         "no row under --data has a label of --positive; the labels are {}", quote_some(texts));
  }
  if (classes.size() == 1)
    log(LogLevel::kWarning, "all rows under --data are of one class: {}", quote_some(texts));
  if (rules.positive().empty() && keys.contains("0") && keys.contains("-1"))
    log(LogLevel::kWarning,
        "the labels 0 and -1 both occur under --data, and both count as negative");
}

}  // namespace

JobData::JobData(Use use, const TrainOptions& options, const DataSchema& schema,
                 TrainerGroup& trainers, int64_t batch_size, Sharing sharing)
    : option_(use == Use::kEvaluation ? "--eval-data" : "--data"),
      max_bad_rows_(options.max_bad_rows),
      schema_(schema),
      trainers_(trainers) {
  const DatasetOptions own = options_for(use, options, schema, batch_size);
  if (options.data_sharded) {
    dataset_ = std::make_unique<HoldoutDataset>(schema, own);
    for (const Json& count : gather_json(dataset_->row_count(), trainers))
      rows_ += count.get<int64_t>();
  } else {
    const Share share{trainers.worker_index(), trainers.worker_num()};
    dataset_ = sharing == Sharing::kAlone ? std::make_unique<HoldoutDataset>(schema, own, share)
                                          : std::make_unique<HoldoutDataset>(schema, own, trainers);
    rows_ = dataset_->row_count();
  }
  if (rows_ == 0) fail(ErrorCode::kBadData, "the files under {} have no rows", option_);
}

bool JobData::check_first_pass(PassSummary own, bool is_resumed) {
  if (const HoldoutDataset::HeldOut* held_out = dataset_->held_out()) {
    own.bad_rows += held_out->summary.bad_rows;
    for (const auto& [text, count] : held_out->summary.label_counts)
      own.label_counts[text] += count;
  }
  std::map<std::string, int64_t> labels;
  bool has_every_label = true;
  for (const Json& given : gather_json(
           {{"bad_rows", own.bad_rows}, {"labels", own.label_counts}, {"resumed", is_resumed}},
           trainers_)) {
    has_every_label = has_every_label && given.at("resumed") == false;
    bad_rows_ += given.at("bad_rows").get<int64_t>();
    for (const auto& [text, count] : given.at("labels").items())
      labels[text] += count.get<int64_t>();
  }
  if (bad_rows_ > max_bad_rows_ || bad_rows_ == rows_) {
    fail(ErrorCode::kBadData,
         "{} of the {} rows under {} are bad, and --max-bad-rows is {}; the trainers' logs name "
         "the first",
         bad_rows_, rows_, option_, max_bad_rows_);
  }
  if (bad_rows_ != 0)
    log(LogLevel::kWarning, "bad rows skipped under {}: {} of {}", option_, bad_rows_, rows_);
  const bool has_two_classes = schema_.loss() == Loss::kLogistic;
  if (!has_every_label && has_two_classes && classes_of(schema_, labels).size() < 2) return false;
  if (has_every_label) log_label_counts(schema_, labels, option_);
  if (option_ == "--data") check_classes(schema_, labels);
  return true;
}

void JobData::check_all_rows() {
  check_first_pass(trainers_.repeats_next_collective()
                       ? PassSummary()
                       : dataset_->for_each_batch([](const Batch&) {}),
                   /*is_resumed=*/false);
}

}  // namespace flotilla::job
