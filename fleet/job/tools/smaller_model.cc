#include "flotilla/fleet/job/tools/smaller_model.h"

#include <cmath>

#include "flotilla/fleet/job/records/evaluation.h"
#include "flotilla/pserver/snapshot/value_writer.h"
#include "flotilla/runtime/base/hash.h"
#include "flotilla/runtime/base/log.h"
#include "flotilla/runtime/program/program_desc.h"
#include "flotilla/runtime/program/value.h"
#include "flotilla/runtime/table/show_click.h"
#include "flotilla/trainer/scoring/scorer.h"

namespace flotilla::job {
namespace {

RowEncoding encoding_for(const VarDesc& table, TableType type) {
  // Counts of shows share their rows with the weights, and are far larger.
  if (type == TableType::kUnchanged || table.attrs.contains(kCountsShows))
    return RowEncoding::kPlain;
  const auto bytes_in = [&](RowEncoding encoding) {
    return RowFormat{table.dtype, table.shape[1], encoding}.stored_bytes();
  };
  // A narrow row's scale would take more than int8 saves.
  const bool suits_int8 = bytes_in(RowEncoding::kInt8) < bytes_in(RowEncoding::kFloat16);
  return type == TableType::kInt8 && suits_int8 ? RowEncoding::kInt8 : RowEncoding::kFloat16;
}

// Returns the norm of the differences over the norm of the weights.
double relative_error(const SparseTable& exact, const SparseTable& rounded) {
  double errors = 0;
  double squares = 0;
  Tensor rows;
  for (int shard = 0; shard < kShardCount; ++shard) {
    for_each_page(exact, shard, TableContents::kWeights, [&](const TablePage& page) {
      rounded.read(page.rows.ids.values<int64_t>(), SparseTable::Absent::kZero, rows);
      with_float_type(exact.dtype(), [&]<typename T>(T) {
        const T* other = rows.values<T>().data();
        for (const double weight : page.rows.values.values<T>()) {
          const double error = weight - *other++;
          errors += error * error;
          squares += weight * weight;
        }
      });
    });
  }
  return squares == 0 ? 0 : std::sqrt(errors / squares);
}

Metrics evaluate_export(const ExportOptions& options, const std::filesystem::path& model) {
  return evaluate({.model_dir = model,
                   .data = options.data,
                   .layout = options.layout,
                   .max_bad_rows = options.max_bad_rows});
}

void log_quality(const Metrics& before, const Metrics& after) {
  const auto change = [](double from, double to) {
    return fmt::format("went from {:.6f} to {:.6f} ({:+.6f})", from, to, to - from);
  };
  const MainMetric loss(before);
  std::string text = fmt::format("{} {}", loss.name, change(loss.value, MainMetric(after).value));
  if (before.auc && after.auc) text += ", and AUC " + change(*before.auc, *after.auc);
  log(LogLevel::kInfo, "on {} rows, {}", with_commas(static_cast<double>(before.rows)), text);
}

}  // namespace

std::string export_smaller_model(const ExportOptions& options) {
  const std::filesystem::path source = model_path_in(options.model_dir);
  const std::filesystem::path path = std::filesystem::path(options.output) / kModelFile;
  std::error_code absent;
  for (const std::filesystem::path& own : {source, std::filesystem::path(options.model_dir)}) {
    if (equivalent(own, options.output, absent))
      fail(ErrorCode::kConfiguration, "--output is the model's own folder; choose another");
  }
  if (!options.overwrite) refuse_to_replace(path);
  // Bad rows should show before anything is written.
  std::optional<Metrics> before;
  if (!options.data.paths.empty()) before = evaluate_export(options, source);

  const InferenceModel model = load_inference_model(source);
  std::map<std::string, RowEncoding> encodings;
  for (const auto& [name, var] : global_block_of(model.program).vars) {
    if (var.kind == VarKind::kTable) encodings[name] = encoding_for(var, options.dtype);
  }
  save_encoded_model(options.output, model, encodings);
  if (options.dtype == TableType::kUnchanged) return path;

  const MappedModel smaller = MappedModel::open(options.output, MappedFile::Residence::kMapped);
  if (encodings.empty()) log(LogLevel::kWarning, "the model has no table, so it is no smaller");
  for (const auto& [name, encoding] : encodings) {
    constexpr std::array kNames = {"as it was", "in float16", "in int8"};
    log(LogLevel::kInfo, "the table {} is {}, and its weights are off by {:.3f}%", quote(name),
        kNames.at(static_cast<size_t>(encoding)),
        100 * relative_error(table_in(model.scope, name), table_in(smaller.network.scope, name)));
  }
  log(LogLevel::kInfo, "the model takes {} bytes",
      with_commas(static_cast<double>(file_size(path))));
  if (before) {
    log_quality(*before, evaluate_export(options, options.output));
  } else if (has_schema(model)) {
    log(LogLevel::kInfo, "to measure the loss in quality, give labelled rows as --data");
  }
  return path;
}

}  // namespace flotilla::job
