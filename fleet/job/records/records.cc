#include "flotilla/fleet/job/records/records.h"

#include <google/protobuf/util/json_util.h>

#include <algorithm>
#include <cmath>

#include "flotilla/runtime/base/fail.h"

namespace flotilla::job {
namespace {

TableSizes table_sizes_in(const Json& record) {
  TableSizes sizes;
  if (!record.contains("tables")) return sizes;
  for (const auto& [name, rows] : record["tables"].items()) {
    if (rows.is_number()) sizes[name] = rows.get<int64_t>();
  }
  return sizes;
}

}  // namespace

const std::vector<MetricField>& metric_fields() {
  using enum Loss;
  static const std::vector<MetricField> fields = {
      {"auc", &Metrics::auc, {kLogistic}},
      {"accuracy", &Metrics::accuracy, {kSoftmax}},
      {"rmse", &Metrics::rmse, {kSquared}},
      {"mae", &Metrics::mae, {kSquared}},
      {"log_loss", &Metrics::log_loss, {kLogistic, kSoftmax}},
      {"constant_rmse", &Metrics::constant_rmse, {kSquared}},
      {"constant_log_loss", &Metrics::constant_log_loss, {kLogistic, kSoftmax}},
      {"normalized_entropy", &Metrics::normalized_entropy, {kLogistic, kSoftmax}},
      {"predicted_over_observed", &Metrics::predicted_over_observed, {kLogistic}},
      {"pr_auc", &Metrics::pr_auc, {kLogistic}},
      {"grouped_auc", &Metrics::grouped_auc, {}},
      {"negative_rate", &Metrics::negative_rate, {}}};
  return fields;
}

Json metrics_json(const Metrics& metrics) {
  Json json = {{"rows", metrics.rows}};
  for (const auto& [key, member, losses] : metric_fields()) {
    if (metrics.*member || std::ranges::count(losses, metrics.loss) != 0)
      json[key] = or_null(metrics.*member);
  }
  json["bad_rows"] = metrics.bad_rows;
  const auto add_parts = [&](const char* key, const std::vector<Metrics>& parts) {
    for (const Metrics& part : parts) (json[key][part.name] = metrics_json(part)).erase("bad_rows");
  };
  add_parts("labels", metrics.labels);
  add_parts("by", metrics.by);
  return json;
}

Metrics metrics_from_json(const Json& json) {
  Metrics metrics{.rows = number_at<int64_t>(json, "rows").value_or(0),
                  .bad_rows = number_at<int64_t>(json, "bad_rows").value_or(0)};
  if (json.contains("rmse")) metrics.loss = Loss::kSquared;
  if (json.contains("accuracy")) metrics.loss = Loss::kSoftmax;
  for (const MetricField& field : metric_fields())
    metrics.*field.member = number_at<double>(json, field.key);
  if (!json.contains("labels")) return metrics;
  for (const auto& [name, label] : json["labels"].items())
    metrics.labels.emplace_back(metrics_from_json(label)).name = name;
  return metrics;
}

std::string to_json(const Metrics& metrics) { return json_text(metrics_json(metrics)); }

Metrics metrics_from(const proto::HeldOutMetrics& stored) {
  Metrics metrics{static_cast<Loss>(stored.loss()), stored.rows(), stored.bad_rows()};
  const auto& fields = *proto::HeldOutMetrics::GetReflection();
  for (const MetricField& field : metric_fields()) {
    const auto* described = proto::HeldOutMetrics::descriptor()->FindFieldByName(field.key);
    if (fields.HasField(stored, described))
      metrics.*field.member = fields.GetDouble(stored, described);
  }
  for (const proto::HeldOutMetrics& label : stored.labels())
    metrics.labels.push_back(metrics_from(label));
  metrics.name = stored.name();
  return metrics;
}

proto::HeldOutMetrics metrics_message(const Metrics& metrics) {
  proto::HeldOutMetrics stored;
  stored.set_loss(static_cast<proto::HeldOutMetrics::Loss>(metrics.loss));
  stored.set_rows(metrics.rows);
  stored.set_bad_rows(metrics.bad_rows);
  for (const MetricField& field : metric_fields()) {
    const auto* described = proto::HeldOutMetrics::descriptor()->FindFieldByName(field.key);
    if (const std::optional<double>& value = metrics.*field.member)
      proto::HeldOutMetrics::GetReflection()->SetDouble(&stored, described, *value);
  }
  for (const Metrics& label : metrics.labels) *stored.add_labels() = metrics_message(label);
  stored.set_name(metrics.name);
  return stored;
}

std::optional<Metrics> metrics_of(const proto::EpochRecord& record) {
  return record.has_eval() ? std::optional(metrics_from(record.eval())) : std::nullopt;
}

void set_metrics(proto::EpochRecord& record, const Metrics& metrics) {
  *record.mutable_eval() = metrics_message(metrics);
}

Json message_json(const google::protobuf::Message& message) {
  google::protobuf::util::JsonPrintOptions options;
  options.preserve_proto_field_names = true;
  std::string text;
  if (!MessageToJsonString(message, &text, options).ok())
    fail(ErrorCode::kInternal, "a {} cannot be written as JSON", message.GetTypeName());
  return Json::parse(text);
}

bool read_message(const Json& json, google::protobuf::Message& message) {
  if (json.is_object() && google::protobuf::util::JsonStringToMessage(json.dump(), &message).ok())
    return true;
  message.Clear();
  return false;
}

TableSizes table_sizes_of(const proto::EpochRecord& record) {
  TableSizes sizes;
  for (const proto::EpochRecord::Table& table : record.tables()) sizes[table.name()] = table.rows();
  return sizes;
}

void set_table_sizes(proto::EpochRecord& record, const TableSizes& sizes) {
  record.clear_tables();
  for (const auto& [name, rows] : sizes) {
    proto::EpochRecord::Table& table = *record.add_tables();
    table.set_name(name);
    table.set_rows(rows);
  }
}

Json epoch_json(const proto::EpochRecord& record) {
  Json json = {{"loss", record.loss()}};
  for (const proto::EpochRecord::Trainer& trainer : record.trainers())
    json["trainers"].push_back(Json{{"rows", trainer.rows()}, {"seconds", trainer.seconds()}});
  if (const std::optional<Metrics> metrics = metrics_of(record))
    json["eval"] = metrics_json(*metrics);
  if (!record.eval_data().empty()) json["eval_data"] = record.eval_data();
  if (record.has_holdout()) json["holdout"] = metrics_json(metrics_from(record.holdout()));
  if (record.is_constant()) json["is_constant"] = true;
  json["tables"] = table_sizes_of(record);
  json["epoch"] = record.epoch();
  return json;
}

proto::EpochRecord epoch_from_json(const Json& json) {
  proto::EpochRecord record;
  record.set_epoch(number_at<int64_t>(json, "epoch").value_or(0));
  record.set_loss(number_at<double>(json, "loss").value_or(0));
  if (json.contains("trainers")) {
    for (const Json& item : json["trainers"]) {
      proto::EpochRecord::Trainer& trainer = *record.add_trainers();
      trainer.set_rows(number_at<int64_t>(item, "rows").value_or(0));
      trainer.set_seconds(number_at<double>(item, "seconds").value_or(0));
    }
  }
  if (json.contains("eval")) set_metrics(record, metrics_from_json(json["eval"]));
  if (json.contains("holdout"))
    *record.mutable_holdout() = metrics_message(metrics_from_json(json["holdout"]));
  record.set_is_constant(json.contains("is_constant"));
  record.set_eval_data(text_at(json, "eval_data"));
  set_table_sizes(record, table_sizes_in(json));
  return record;
}

std::string to_json(const TrainSummary& summary) {
  Json json = {{"examples", summary.examples},
               {"train_seconds", summary.train_seconds},
               {"examples_per_second", summary.examples_per_second},
               {"restarts", summary.restarts},
               {"bad_rows", summary.bad_rows},
               {"model_epoch", summary.model_epoch},
               {"tables", summary.tables}};
  if (summary.holdout) json["holdout"] = metrics_json(*summary.holdout);
  if (!summary.found_signal) json["found_signal"] = false;
  if (summary.eval) json["eval"] = metrics_json(*summary.eval);
  if (summary.eval) json["eval_is_held_out"] = summary.eval_is_held_out;
  return json_text(json);
}

TrainSummary summary_from_json(const Json& json) {
  TrainSummary summary{
      .examples = number_at<int64_t>(json, "examples").value_or(0),
      .train_seconds = number_at<double>(json, "train_seconds").value_or(0),
      .examples_per_second = number_at<double>(json, "examples_per_second").value_or(NAN),
      .restarts = number_at<int64_t>(json, "restarts").value_or(0),
      .bad_rows = number_at<int64_t>(json, "bad_rows").value_or(0),
      .model_epoch = number_at<int64_t>(json, "model_epoch").value_or(0),
      .tables = table_sizes_in(json)};
  if (json.contains("holdout")) summary.holdout = metrics_from_json(json["holdout"]);
  summary.found_signal = !json.contains("found_signal");
  if (json.contains("eval")) summary.eval = metrics_from_json(json["eval"]);
  if (summary.eval) summary.eval_is_held_out = json.value("eval_is_held_out", Json()) != false;
  return summary;
}

}  // namespace flotilla::job
