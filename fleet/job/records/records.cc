#include "flotilla/fleet/job/records/records.h"

#include <cmath>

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

Json metrics_json(const Metrics& metrics) {
  Json json = {{"rows", metrics.rows}};
  switch (metrics.loss) {
    case Loss::kLogistic:
      json["auc"] = or_null(metrics.auc);
      json["log_loss"] = or_null(metrics.log_loss);
      break;
    case Loss::kSquared:
      json["rmse"] = or_null(metrics.rmse);
      json["mae"] = or_null(metrics.mae);
      break;
    case Loss::kSoftmax:
      json["accuracy"] = or_null(metrics.accuracy);
      json["log_loss"] = or_null(metrics.log_loss);
      break;
  }
  json["bad_rows"] = metrics.bad_rows;
  return json;
}

Metrics metrics_from_json(const Json& json) {
  Loss loss = Loss::kLogistic;
  if (json.contains("rmse")) loss = Loss::kSquared;
  if (json.contains("accuracy")) loss = Loss::kSoftmax;
  return {.loss = loss,
          .rows = number_at<int64_t>(json, "rows").value_or(0),
          .bad_rows = number_at<int64_t>(json, "bad_rows").value_or(0),
          .auc = number_at<double>(json, "auc"),
          .accuracy = number_at<double>(json, "accuracy"),
          .rmse = number_at<double>(json, "rmse"),
          .mae = number_at<double>(json, "mae"),
          .log_loss = number_at<double>(json, "log_loss")};
}

std::string to_json(const Metrics& metrics) { return json_text(metrics_json(metrics)); }

std::optional<Metrics> metrics_of(const proto::EpochRecord& record) {
  if (!record.has_eval()) return std::nullopt;
  const proto::HeldOutMetrics& stored = record.eval();
  Metrics metrics{static_cast<Loss>(stored.loss()), stored.rows(), stored.bad_rows()};
  if (stored.has_auc()) metrics.auc = stored.auc();
  if (stored.has_accuracy()) metrics.accuracy = stored.accuracy();
  if (stored.has_rmse()) metrics.rmse = stored.rmse();
  if (stored.has_mae()) metrics.mae = stored.mae();
  if (stored.has_log_loss()) metrics.log_loss = stored.log_loss();
  return metrics;
}

void set_metrics(proto::EpochRecord& record, const Metrics& metrics) {
  record.clear_eval();
  proto::HeldOutMetrics& stored = *record.mutable_eval();
  stored.set_loss(static_cast<proto::HeldOutMetrics::Loss>(metrics.loss));
  stored.set_rows(metrics.rows);
  stored.set_bad_rows(metrics.bad_rows);
  if (metrics.auc) stored.set_auc(*metrics.auc);
  if (metrics.accuracy) stored.set_accuracy(*metrics.accuracy);
  if (metrics.rmse) stored.set_rmse(*metrics.rmse);
  if (metrics.mae) stored.set_mae(*metrics.mae);
  if (metrics.log_loss) stored.set_log_loss(*metrics.log_loss);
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
  if (json.contains("eval")) summary.eval = metrics_from_json(json["eval"]);
  if (summary.eval) summary.eval_is_held_out = json.value("eval_is_held_out", Json()) != false;
  return summary;
}

}  // namespace flotilla::job
