#include "flotilla/trainer/saving/variable_records.h"

#include <algorithm>

#include "flotilla/runtime/base/log.h"
#include "flotilla/runtime/table/sparse_table.h"
#include "flotilla/runtime/tensor/tensor_access.h"
#include "flotilla/trainer/paddle/warm_start.h"
#include "flotilla/trainer/parameters/session.h"

namespace flotilla {
namespace {

void read_dense(const Tensor& whole, const PlacedParameter& placed, const Partition& partition) {
  expect_tensor(whole, placed.var.dtype, placed.var.shape, quote(placed.var.name));
  for (const ParameterPiece& piece : placed.pieces) {
    if (piece.server != partition.index) continue;
    Tensor& value =
        ScopeAccess::find_or_create(partition.scope, placed.var.name + piece.suffix)->tensor;
    value = whole;
    if (piece.suffix.empty()) continue;
    // A copy, since a view would keep the whole in memory.
    const Tensor part = slice_rows(whole, piece.first_row, piece.rows);
    std::ranges::copy(bytes_of(part), overwrite_bytes(value, part.dtype(), part.shape()).begin());
  }
}

}  // namespace

void write_variable(const VarDesc& var, const Scope& scope, Purpose purpose, RecordWriter& writer) {
  const std::shared_ptr<RemoteScope> remote = RemoteScope::of(scope);
  const PlacedParameter* placed = remote && remote->placement.contains(var.name)
                                      ? &remote->placed(var.name, var.kind)
                                      : nullptr;
  if (var.kind == VarKind::kTable) {
    const bool for_training = purpose == Purpose::kTraining;
    const auto read_page = [&](int shard, int64_t first_row) -> TablePage {
      if (placed != nullptr)
        return remote->session->flushed().read_page(*placed, shard, first_row, for_training);
      return table_in(scope, var.name).page(shard, first_row, for_training);
    };
    write_table(var, {}, read_page, writer);
    return;
  }
  Tensor value;
  if (placed != nullptr) {
    remote->session->flushed().read({{{placed, &value}}});
  } else {
    value = scope.get(var.name);
  }
  expect_tensor(value, var.dtype, var.shape, quote(var.name));
  write_dense(var, value, 0, writer);
}

Placement held_whole(const BlockDesc& block) {
  Placement placement;
  for (const auto& [name, var] : block.vars) {
    if (var.persistable) placement[name] = {var, {{}}};
  }
  return placement;
}

void make_tables(const BlockDesc& block, const Scope& scope) {
  for (const auto& [name, var] : block.vars) {
    if (var.kind == VarKind::kTable)
      ScopeAccess::local(scope, name)->table =
          std::make_unique<SparseTable>(var.dtype, var.shape[1]);
  }
}

proto::ModelRecord::Manifest read_manifest(RecordReader& reader) {
  const Record first = reader.next();
  if (!first.head.has_manifest()) reader.fail_damaged("it has no manifest");
  return first.head.manifest();
}

void read_variables(RecordReader& reader, const Partition& partition) {
  for (Record record = reader.next(); !record.head.has_end(); record = reader.next()) {
    const bool is_dense = record.head.has_dense();
    expect_variable(record, reader);
    const auto placed =
        partition.placement.find(is_dense ? record.head.dense().name() : record.head.rows().name());
    if (placed == partition.placement.end()) continue;
    if (is_dense) {
      read_dense(record.tensors.front(), placed->second, partition);
    } else {
      read_rows(record, partition);
    }
  }
}

void load_variables(const std::filesystem::path& folder, const Partition& partition) {
  if (const auto files = paddle::SavedFiles::find(folder)) {
    paddle::warm_start(*files, partition, folder);
    return;
  }
  const std::filesystem::path path =
      folder / (exists(folder / kPersistablesFile) ? kPersistablesFile : kModelFile);
  if (!exists(path))
    fail(ErrorCode::kIo, "{} holds neither saved persistables nor a model", quote(folder.native()));
  RecordReader reader(path);
  const Program saved = Program::parse(read_manifest(reader).program());
  Names missing;
  Names tables;
  size_t parameters = 0;
  for (const auto& [name, placed] : partition.placement) {
    if (placed.var.is_parameter) ++parameters;
    const auto found = global_block_of(saved).vars.find(name);
    if (found == global_block_of(saved).vars.end() || !found->second.persistable) {
      if (placed.var.is_parameter) missing.push_back(quote(name));
    } else if (describe(found->second) != describe(placed.var)) {
      fail_argument("{} is {} in {}, but {} in the program", quote(name), describe(found->second),
                    quote(path.native()), describe(placed.var));
    } else if (placed.var.kind == VarKind::kTable) {
      tables.push_back(name);
    }
  }
  if (!missing.empty() && missing.size() == parameters) {
    fail_argument("{} has none of the program's parameters, such as {}", quote(path.native()),
                  missing.front());
  }
  if (!missing.empty())
    log(LogLevel::kWarning, "these are not in {}, and keep their values: {}", quote(path.native()),
        join(missing));

  // A first pass checks every record, so that a damaged file changes nothing.
  read_variables(reader, {});
  for (const std::string& name : tables) table_in(partition.scope, name).clear();
  RecordReader again(path);
  read_manifest(again);
  read_variables(again, partition);
}

void save_variables(const std::filesystem::path& folder,
                    const std::vector<std::pair<Program, Scope>>& sources) {
  ProgramDesc listing;
  std::map<std::string, Scope> scopes;
  for (const auto& [program, scope] : sources) {
    for (const auto& [name, var] : global_block_of(program).vars) {
      if (var.persistable && scopes.emplace(name, scope).second)
        declare_var(listing.blocks.front(), var);
    }
  }
  Record first;
  first.head.mutable_manifest()->set_program(ProgramAccess::make(listing).serialize());
  RecordWriter writer(folder / kPersistablesFile);
  writer.write(std::move(first));
  for (const auto& [name, var] : listing.blocks.front().vars)
    write_variable(var, scopes.at(name), Purpose::kTraining, writer);
  writer.commit();
}

}  // namespace flotilla
