#include "flotilla/trainer/paddle/export_model.h"

#include <absl/strings/ascii.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <deque>
#include <numeric>
#include <span>

#include "flotilla/runtime/base/fail.h"
#include "flotilla/runtime/base/hash.h"
#include "flotilla/runtime/os/file.h"
#include "flotilla/runtime/program/program_desc.h"
#include "flotilla/runtime/program/value.h"
#include "flotilla/runtime/table/sparse_table.h"
#include "flotilla/runtime/tensor/tensor_access.h"
#include "flotilla/trainer/paddle/program_export.h"
#include "flotilla/trainer/paddle/tensor_file.h"
#include "flotilla/trainer/paddle/value_scaling.h"
#include "flotilla/trainer/predictor.h"

namespace flotilla::paddle {
namespace {

// The files of one export, whose paths share a prefix. It owns them as drafts, so none replaces an
// existing file until commit is called. It is not thread-safe.
class ExportFiles {
 public:
  ExportFiles(std::filesystem::path prefix, bool overwrite)
      : prefix_(std::move(prefix)), overwrite_(overwrite) {
    const std::filesystem::path name = prefix_.filename();
    if (!name.empty() && name != "." && name != "..") return;
    fail(ErrorCode::kConfiguration,
         "{} is a folder; give the start of the files' names, such as {}", quote(prefix_.native()),
         quote((prefix_ / "model").native()));
  }

  // Starts the file at the prefix plus `suffix`. The suffix may contain a variable's name, so any
  // character that does not belong in a file's name is written as %XX.
  const PendingFile& add(std::string_view suffix) {
    std::string path = prefix_;
    for (const unsigned char c : suffix) {
      const bool is_plain = absl::ascii_isalnum(c) || c == '.' || c == '_' || c == '-';
      path += is_plain ? std::string(1, static_cast<char>(c)) : fmt::format("%{:02X}", c);
    }
    if (std::ranges::count(paths_, path) != 0)
      fail_argument("two of the model's variables would be written to {}", quote(path));
    if (!overwrite_) refuse_to_replace(path);
    paths_.push_back(path);
    return files_.emplace_back(path);
  }

  // Moves every file into place, and returns their paths.
  std::vector<std::string> commit() const {
    for (const PendingFile& file : files_) file.commit();
    return paths_;
  }

 private:
  std::filesystem::path prefix_;
  bool overwrite_;
  std::deque<PendingFile> files_;
  std::vector<std::string> paths_;
};

// Writes the start of a file in version 1.0 of NumPy's format. The caller then writes the elements.
// The start is a magic string, the header's length, and the header: a Python literal, padded with
// spaces and a newline so that the elements begin at a multiple of 64 bytes.
void write_npy_header(DataType dtype, const Shape& shape, const PendingFile& file) {
  constexpr size_t kAlignment = 64;
  const std::string_view magic("\x93NUMPY\x01\x00", 8);
  std::string header = fmt::format("{{'descr': '<{}{}', 'fortran_order': False, 'shape': ({},), }}",
                                   is_float(dtype) ? 'f' : (dtype == kBool ? 'b' : 'i'),
                                   element_size(dtype), fmt::join(shape, ", "));
  const size_t unpadded_size = magic.size() + sizeof(uint16_t) + header.size();
  header.append(kAlignment - 1 - unpadded_size % kAlignment, ' ').push_back('\n');
  const auto length = static_cast<uint16_t>(header.size());
  file.write(magic);
  file.write(std::as_bytes(std::span(&length, 1)));
  file.write(header);
}

void write_npy_ids(std::span<const int64_t> ids, const PendingFile& file) {
  write_npy_header(kInt64, {std::ssize(ids)}, file);
  file.write(std::as_bytes(ids));
}

// Adds the table's ids to `ids`, and leaves that list sorted and without duplicates.
void merge_table_ids(const SparseTable& table, std::vector<int64_t>& ids) {
  const int64_t full_page = SparseTable::page_rows(table.dtype(), table.width());
  for (int shard = 0; shard < kShardCount; ++shard) {
    for (int64_t first = 0, count = full_page; count == full_page; first += count) {
      const TablePage page = table.page(shard, first);
      count = page.rows.ids.size();
      std::ranges::copy(page.rows.ids.values<int64_t>(), std::back_inserter(ids));
    }
  }
  std::ranges::sort(ids);
  ids.erase(std::ranges::unique(ids).begin(), ids.end());
}

// Writes the table's row for each id, a page at a time. An id that the table lacks gets zeros.
void write_table_rows(const SparseTable& table, std::span<const int64_t> ids,
                      const PendingFile& file) {
  const auto page_rows = static_cast<size_t>(SparseTable::page_rows(table.dtype(), table.width()));
  Tensor rows;
  for (size_t first = 0; first < ids.size(); first += page_rows) {
    const size_t count = std::min(page_rows, ids.size() - first);
    table.read(ids.subspan(first, count), SparseTable::Absent::kZero, rows);
    file.write(bytes_of(rows));
  }
}

// Appends one parameter to Paddle's combined file. A table is written as a dense embedding: a row
// of zeros for unknown ids, and then the row of each of `ids`.
void write_paddle_parameter(const VarDesc& var, const Scope& scope, const std::vector<int64_t>& ids,
                            const PendingFile& file) {
  write_tensor_head(var.dtype, var.shape, file);
  if (var.kind == VarKind::kTable) {
    const Tensor zero_row(var.dtype, {var.shape[1]});
    file.write(bytes_of(zero_row));
    write_table_rows(table_in(scope, var.name), ids, file);
  } else {
    const Tensor value = scope.get(var.name);
    file.write(bytes_of(value));
  }
}

// Returns the model with a matrix in the place of each table that stands for one, so that Paddle is
// fed that table's own ids.
InferenceModel with_matrices(InferenceModel model) {
  ProgramDesc desc = ProgramAccess::read(model.program);
  const Scope tables = std::exchange(model.scope, model.scope.new_scope());
  for (auto& [name, var] : desc.blocks.front().vars) {
    if (var.kind != VarKind::kTable || !var.attrs.contains(kMatrixHeight)) continue;
    std::vector<int64_t> ids(
        std::max<int64_t>(attr<int64_t>({.attrs = var.attrs}, kMatrixHeight), 0));
    std::iota(ids.begin(), ids.end(), 0);
    model.scope.set(name, tables.get_rows(name, Tensor::from({std::ssize(ids)}, ids)));
    var.kind = VarKind::kTensor;
    var.shape[0] = std::ssize(ids);
  }
  model.program = ProgramAccess::make(std::move(desc));
  return model;
}

void write_schema(const InferenceModel& model, ExportFiles& files) {
  if (const auto schema = model.metadata.find(kSchemaKey); schema != model.metadata.end())
    files.add(".schema.json").write(schema->second);
}

}  // namespace
}  // namespace flotilla::paddle

namespace flotilla {

std::vector<std::string> export_for_paddle(const InferenceModel& given,
                                           const std::filesystem::path& prefix, bool overwrite,
                                           const FeedNames& feed_names) {
  const InferenceModel model = paddle::with_matrices(given);
  paddle::ExportFiles files(prefix, overwrite);
  std::vector<int64_t> ids;  // All tables share this list, so an id has one row number.
  for (const auto& [name, var] : global_block_of(model.program).vars) {
    if (var.kind == VarKind::kTable) paddle::merge_table_ids(table_in(model.scope, name), ids);
  }
  const InferenceModel scaled = paddle::with_value_scaling(model, ids);
  const paddle::ExportedProgram program = paddle::export_program(scaled, ids, feed_names);
  files.add(".pdmodel").write(program.serialized);
  const PendingFile& parameter_file = files.add(".pdiparams");
  for (const auto& [name, var] : program.parameters)
    paddle::write_paddle_parameter(var, scaled.scope, ids, parameter_file);
  const auto is_table = [](const auto& entry) { return entry.second.kind == VarKind::kTable; };
  if (std::ranges::any_of(program.parameters, is_table))
    paddle::write_npy_ids(ids, files.add(".ids.npy"));
  paddle::write_schema(model, files);
  return files.commit();
}

std::vector<std::string> export_for_numpy(const InferenceModel& model,
                                          const std::filesystem::path& prefix, bool overwrite) {
  paddle::ExportFiles files(prefix, overwrite);
  for (const auto& [name, var] : global_block_of(model.program).vars) {
    if (var.kind == VarKind::kTable) {
      const SparseTable& table = table_in(model.scope, name);
      std::vector<int64_t> ids;
      paddle::merge_table_ids(table, ids);
      paddle::write_npy_ids(ids, files.add("." + name + ".ids.npy"));
      const PendingFile& vector_file = files.add("." + name + ".vectors.npy");
      paddle::write_npy_header(var.dtype, {std::ssize(ids), table.width()}, vector_file);
      paddle::write_table_rows(table, ids, vector_file);
    } else if (var.is_parameter) {
      const Tensor value = model.scope.get(name);
      const PendingFile& file = files.add("." + name + ".npy");
      paddle::write_npy_header(value.dtype(), value.shape(), file);
      file.write(bytes_of(value));
    }
  }
  paddle::write_schema(model, files);
  return files.commit();
}

}  // namespace flotilla
