#include "flotilla/pserver/checkpoint/parts.h"

#include <algorithm>

#include "flotilla/pserver/snapshot/value_records.h"
#include "flotilla/runtime/base/log.h"
#include "flotilla/runtime/program/program_desc.h"
#include "flotilla/runtime/program/value.h"
#include "flotilla/runtime/table/sparse_table.h"
#include "flotilla/runtime/tensor/tensor_access.h"

namespace flotilla {
namespace {

// Loading holds one record at a time.
constexpr int64_t kDenseRecordElements = 1 << 20;

Tensor& tensor_of(const PlacedParameter& placed, const ParameterPiece& piece,
                  const Partition& partition) {
  Tensor& tensor =
      ScopeAccess::find_or_create(partition.scope, placed.var.name + piece.suffix)->tensor;
  Shape shape = placed.var.shape;
  if (!piece.suffix.empty()) shape[0] = piece.rows;
  expect_tensor(tensor, placed.var.dtype, shape, quote(placed.var.name));
  return tensor;
}

void write_piece(const VarDesc& var, const Tensor& piece, int64_t first_row, RecordWriter& writer) {
  const int64_t row_elements = std::max<int64_t>(element_count(var.shape, 1), 1);
  const int64_t stride = std::max<int64_t>(kDenseRecordElements / row_elements, 1);
  for (int64_t row = 0; row < row_count(piece); row += stride) {
    write_dense(var, slice_rows(piece, row, std::min(stride, row_count(piece) - row)),
                first_row + row, writer);
  }
}

// Those of the partition's variables that the checkpoint has.
Placement matched_variables(const std::filesystem::path& checkpoint, const proto::Checkpoint& head,
                            const Partition& partition) {
  const Program listing = Program::parse(head.program());
  const auto& saved = global_block_of(listing).vars;
  Placement matched;
  Names missing;
  for (const auto& [name, placed] : partition.placement) {
    const auto found = saved.find(name);
    if (found == saved.end() && !placed.var.is_parameter) {
      missing.push_back(quote(name));
    } else if (found == saved.end() || describe(found->second) != describe(placed.var)) {
      fail(ErrorCode::kConfiguration,
           "{} is of another model: {} is {} there, and {} here; use another folder",
           quote(checkpoint.native()), quote(name),
           found == saved.end() ? "missing" : describe(found->second), describe(placed.var));
    } else {
      matched.emplace(name, placed);
    }
  }
  if (!missing.empty())
    log(LogLevel::kWarning, "{} lacks this optimizer state, which starts afresh: {}",
        quote(checkpoint.native()), join(missing));
  return matched;
}

class PartLoader {
 public:
  explicit PartLoader(Partition partition) : partition_(std::move(partition)) {
    for (const auto& [name, placed] : partition_.placement) {
      if (placed.var.kind == VarKind::kTable) table_in(partition_.scope, name).clear();
    }
  }

  void load(const std::filesystem::path& path, const proto::CheckpointPart& part) {
    RecordReader reader = open_checkpoint_file(path);
    const auto is_wanted = [&](const proto::ModelRecord& head) { return wants(head); };
    for (Record record = reader.next(is_wanted); !record.head.has_end();
         record = reader.next(is_wanted)) {
      expect_variable(record, reader);
      const PlacedParameter* placed = variable_of(record.head);
      if (placed == nullptr) continue;
      if (record.head.has_rows()) {
        read_rows(record, partition_);
      } else if (!record.tensors.empty()) {
        read_dense(*placed, record.tensors.front(), record.head.dense().first_row());
      }
    }
    reader.expect_to_be(part);
  }

  void expect_whole() {
    for (const auto& [name, placed] : partition_.placement) {
      if (placed.var.kind == VarKind::kTable || !holds_some(placed)) continue;
      if (rows_read_[name] != placed.var.shape[0])
        fail(ErrorCode::kBadData, "it has {} of the {} rows of {}", rows_read_[name],
             placed.var.shape[0], quote(name));
    }
  }

 private:
  const PlacedParameter* variable_of(const proto::ModelRecord& head) const {
    const auto found =
        partition_.placement.find(head.has_rows() ? head.rows().name() : head.dense().name());
    if (found == partition_.placement.end()) return nullptr;
    if (head.has_rows() != (found->second.var.kind == VarKind::kTable))
      fail(ErrorCode::kBadData, "{} is stored as another kind of variable", quote(found->first));
    return &found->second;
  }

  bool holds_some(const PlacedParameter& placed) const {
    return std::ranges::count(placed.pieces, partition_.index, &ParameterPiece::server) != 0;
  }

  bool wants(const proto::ModelRecord& head) const {
    const PlacedParameter* placed = variable_of(head);
    if (placed == nullptr) return false;
    return head.has_rows() ? owns_rows(partition_, head.rows()) : holds_some(*placed);
  }

  void read_dense(const PlacedParameter& placed, const Tensor& rows, int64_t first_row) {
    const VarDesc& var = placed.var;
    Shape shape = var.shape;
    shape[0] = kUnknownDim;
    expect_tensor(rows, var.dtype, shape, quote(var.name));
    if (first_row < 0 || first_row > var.shape[0] - row_count(rows))
      fail(ErrorCode::kBadData, "{} has no row {}", quote(var.name), first_row);
    rows_read_[var.name] += row_count(rows);
    for (const ParameterPiece& piece : placed.pieces) {
      if (piece.server != partition_.index) continue;
      Tensor& held = tensor_of(placed, piece, partition_);
      held = on_host(held);
      const int64_t begin = std::max(first_row, piece.first_row);
      const int64_t end = std::min(first_row + row_count(rows), piece.first_row + row_count(held));
      if (begin >= end) continue;
      const Tensor overlap = slice_rows(rows, begin - first_row, end - begin);
      with_any_type(var.dtype, [&]<typename T>(T) {
        std::ranges::copy(overlap.values<T>(),
                          held.mutable_values<T>().begin() +
                              (begin - piece.first_row) * element_count(var.shape, 1));
      });
    }
  }

  Partition partition_;
  std::map<std::string, int64_t> rows_read_;
};

}  // namespace

std::string listing_of(const Placement& placement) {
  ProgramDesc listing;
  for (const auto& [name, placed] : placement) declare_var(listing.blocks.front(), placed.var);
  return ProgramAccess::make(std::move(listing)).serialize();
}

proto::CheckpointPart write_part(const std::filesystem::path& checkpoint,
                                 const Partition& partition) {
  RecordWriter writer(part_path(checkpoint, partition.index), PendingFile::Folders::kMustExist);
  for (const auto& [name, placed] : partition.placement) {
    if (placed.var.kind == VarKind::kTable) {
      const SparseTable& table = table_in(partition.scope, name);
      write_table(
          placed.var, {partition.index, partition.count},
          [&](int shard, int64_t first_row) { return table.page(shard, first_row, true); }, writer);
      continue;
    }
    for (const ParameterPiece& piece : distinct_pieces(placed)) {
      if (piece.server == partition.index)
        write_piece(placed.var, on_host(tensor_of(placed, piece, partition)), piece.first_row,
                    writer);
    }
  }
  return writer.commit();
}

void load_parts(const std::filesystem::path& checkpoint, const proto::Checkpoint& head,
                const Partition& partition) try {
  PartLoader loader({matched_variables(checkpoint, head, partition), partition.scope,
                     partition.index, partition.count});
  for (int index = 0; index < head.parts_size(); ++index)
    loader.load(part_path(checkpoint, index), head.parts(index));
  loader.expect_whole();
} catch (const Error& error) {
  if (error.code() != ErrorCode::kInvalidArgument) throw;
  throw Error(ErrorCode::kBadData, error.what());
}

}  // namespace flotilla
