#include "flotilla/trainer/paddle/warm_start.h"

#include <algorithm>
#include <list>
#include <numeric>

#include "flotilla/ops/optimizers/optimizer_spec.h"
#include "flotilla/runtime/base/hash.h"
#include "flotilla/runtime/base/log.h"
#include "flotilla/runtime/program/program_desc.h"
#include "flotilla/runtime/program/value.h"
#include "flotilla/runtime/table/sparse_table.h"
#include "flotilla/runtime/tensor/tensor_access.h"
#include "flotilla/trainer/paddle/table_shards.h"

namespace flotilla::paddle {
namespace {

// Gives the table those of the rows whose shards the partition owns.
void assign_owned(const SparseRows& rows, const Names& states, const Partition& partition,
                  const VarDesc& var) {
  SparseTable& table = table_in(partition.scope, var.name);
  const ShardMap shards(var, partition.count);
  const std::span<const std::byte> all = bytes_of(rows.values);
  const size_t row_bytes = rows.values.shape()[1] * element_size(table.dtype());
  std::vector<int64_t> ids;
  Tensor values;
  auto to = overwrite_bytes(values, table.dtype(), rows.values.shape()).begin();
  for (size_t r = 0; const int64_t id : rows.ids.values<int64_t>()) {
    const std::span<const std::byte> row = all.subspan(r++ * row_bytes, row_bytes);
    if (shards.server_of(shard_of_id(id)) != partition.index) continue;
    ids.push_back(id);
    to = std::ranges::copy(row, to).out;
  }
  const int64_t count = std::ssize(ids);
  table.assign({0, {Tensor::from({count}, ids), slice_rows(values, 0, count)}, states});
}

// Calls visit(first row, count) for runs of rows that hold a few MiB each.
template <typename Visit>
void in_pages(const StoredTensor& stored, Visit visit) {
  const int64_t page = std::max<int64_t>((1 << 20) / element_count(stored.shape, 1), 1);
  for (int64_t first = 0; first < stored.shape[0]; first += page)
    visit(first, std::min(page, stored.shape[0] - first));
}

// With no checksum, this is all that can show damage among the elements.
void expect_finite_elements(const std::string& name, const StoredTensor& stored) {
  in_pages(stored, [&](int64_t first, int64_t count) {
    if (!first_non_finite(stored.rows(first, count))) return;
    fail(ErrorCode::kBadData, "{} in {} has values that are not finite", quote(name),
         quote(stored.path.native()));
  });
}

// Pairs a partition's variables with Paddle's saved values. It loads nothing until all are checked.
class Matcher {
 public:
  Matcher(const SavedFiles& files, const Partition& partition) : partition_(partition) {
    Names names;
    for (const auto& [name, placed] : partition.placement) names.push_back(name);
    tensors_ = files.list_parameters(names);
    for (const std::filesystem::path& folder : files.table_folders()) {
      if (TableShards::files_in(folder).empty()) {
        matches_.unused.push_back(quote(folder.native()) + " (dense values with no names)");
      } else {
        shards_.emplace_back(folder);
      }
    }
  }

  Matches run() {
    for (const auto& [name, placed] : partition_.placement) {
      if (placed.var.kind != VarKind::kTable) {
        match_dense(placed);
      } else if (!match_embedding(placed.var)) {
        unmatched_tables_.push_back(&placed.var);
      }
    }
    match_shards();
    for (const auto& [name, stored] : tensors_) {
      matches_.unused.push_back(fmt::format("{} ({}{})", quote(name), dtype_name(stored.dtype),
                                            shape_text(stored.shape)));
    }
    for (const TableShards& shards : shards_)
      matches_.unused.push_back(quote(shards.folder().native()));
    for (const std::function<void()>& load : loads_) load();
    return matches_;
  }

 private:
  std::optional<StoredTensor> take(const std::string& name, DataType dtype, const Shape& shape) {
    const auto found = tensors_.find(name);
    if (found == tensors_.end() || found->second.dtype != dtype ||
        !shapes_agree(found->second.shape, shape))
      return std::nullopt;
    expect_finite_elements(name, found->second);
    matches_.loaded.push_back(quote(name));
    return tensors_.extract(found).mapped();
  }

  void note_missing(const VarDesc& var, std::string_view advice = "") {
    if (var.is_parameter)
      matches_.missing.push_back(fmt::format("{} ({}{})", quote(var.name), describe(var), advice));
  }

  void match_dense(const PlacedParameter& placed) {
    const std::optional<StoredTensor> stored =
        take(placed.var.name, placed.var.dtype, placed.var.shape);
    if (!stored) {
      note_missing(placed.var);
      return;
    }
    loads_.emplace_back([this, &placed, source = *stored] {
      for (const ParameterPiece& piece : placed.pieces) {
        if (piece.server != partition_.index) continue;
        Tensor& held =
            ScopeAccess::find_or_create(partition_.scope, placed.var.name + piece.suffix)->tensor;
        held = piece.is_whole() ? source.whole() : source.rows(piece.first_row, piece.rows);
        if (!placed.var.attrs.contains(kLeadOverPaddle)) continue;
        const auto lead = attr<double>({.attrs = placed.var.attrs}, kLeadOverPaddle);
        with_float_type(held.dtype(), [&]<typename T>(T) { *mutable_data<T>(held) *= lead; });
      }
    });
  }

  // Matches a table with a dense embedding, and with the optimizer's states for it, which Paddle
  // names as we do those of a dense parameter. Returns whether there is such an embedding.
  bool match_embedding(const VarDesc& var) {
    const std::optional<StoredTensor> weights = take(var.name, var.dtype, var.shape);
    if (!weights) return false;
    SparseTable& table = table_in(partition_.scope, var.name);
    std::vector<StoredTensor> parts = {*weights};
    Names states;
    for (const std::string& state : table.page(0, 0, true).states) {
      const auto stored = take(fmt::format("{}_{}_0", var.name, state), var.dtype, weights->shape);
      if (!stored) continue;
      parts.push_back(*stored);
      states.push_back(state);
    }
    loads_.emplace_back([this, &table, &var, parts, states] {
      table.clear();
      in_pages(parts.front(), [&](int64_t first, int64_t count) {
        assign_owned(side_by_side(parts, first, count), states, partition_, var);
      });
    });
    return true;
  }

  // Returns rows that hold the same row of each part in turn, with the row numbers as their ids.
  static SparseRows side_by_side(const std::vector<StoredTensor>& parts, int64_t first,
                                 int64_t count) {
    const int64_t width = parts.front().shape[1];
    const size_t bytes = width * element_size(parts.front().dtype);
    SparseRows rows;
    int64_t* ids = overwrite<int64_t>(rows.ids, {count});
    std::iota(ids, ids + count, first);
    const std::span<std::byte> to =
        overwrite_bytes(rows.values, parts.front().dtype, {count, std::ssize(parts) * width});
    for (size_t p = 0; p < parts.size(); ++p) {
      const Tensor part = parts[p].rows(first, count);
      for (int64_t r = 0; r < count; ++r)
        std::copy_n(&bytes_of(part)[r * bytes], bytes, &to[(r * parts.size() + p) * bytes]);
    }
    return rows;
  }

  // Matches the remaining tables with folders of shards, first by name and then by width.
  void match_shards() {
    std::erase_if(unmatched_tables_, [&](const VarDesc* var) {
      const auto named = std::ranges::find_if(shards_, [&](const TableShards& shards) {
        return (shards.folder() / "").parent_path().filename() == var->name;
      });
      if (named == shards_.end()) return false;
      if (named->fits(var->shape[1])) {
        use_shards(named, *var);
        return true;
      }
      fail(ErrorCode::kBadData, "the rows in {} are not those of a table of width {}",
           quote(named->folder().native()), var->shape[1]);
    });
    for (const VarDesc* var : unmatched_tables_) {
      const int64_t width = var->shape[1];
      const auto suits_this = [&](const TableShards& shards) { return shards.suggests(width); };
      const auto could_suit = [&](const TableShards& shards) { return shards.fits(width); };
      const auto found = std::ranges::find_if(shards_, suits_this);
      const auto suits_found = [&](const VarDesc* other) {
        return found->suggests(other->shape[1]);
      };
      if (std::ranges::count_if(shards_, suits_this) == 1 &&
          std::ranges::count_if(unmatched_tables_, suits_found) == 1) {
        use_shards(found, *var);
      } else if (std::ranges::any_of(shards_, could_suit)) {
        note_missing(*var, "; widths do not tell which folder is its own, so give that its name");
      } else {
        note_missing(*var);
      }
    }
  }

  void use_shards(std::list<TableShards>::iterator shards, const VarDesc& var) {
    matches_.loaded.push_back(fmt::format("{} ({} rows from {})", quote(var.name),
                                          shards->row_count(), quote(shards->folder().native())));
    shards->expect_one_reading(var.shape[1]);
    loads_.emplace_back([this, &var, source = *shards] {
      table_in(partition_.scope, var.name).clear();
      source.read(var.dtype, var.shape[1],
                  [&](const SparseRows& rows) { assign_owned(rows, {}, partition_, var); });
    });
    shards_.erase(shards);
  }

  const Partition& partition_;
  StoredTensors tensors_;  // These three are not matched yet.
  std::list<TableShards> shards_;
  std::vector<const VarDesc*> unmatched_tables_;
  std::vector<std::function<void()>> loads_;
  Matches matches_;
};

std::string abridged(const Names& entries) {
  constexpr ptrdiff_t kMostShown = 40;
  if (entries.empty()) return "nothing";
  if (std::ssize(entries) <= kMostShown) return join(entries);
  return fmt::format("{} and {} more", join({entries.begin(), entries.begin() + kMostShown}),
                     entries.size() - kMostShown);
}

}  // namespace

Matches load_matching(const SavedFiles& files, const Partition& partition) {
  return Matcher(files, partition).run();
}

void warm_start(const SavedFiles& files, const Partition& partition,
                const std::filesystem::path& path) {
  // A trainer's few counters are not in Paddle's files, and its servers tell of the rest.
  if (std::ranges::none_of(partition.placement,
                           [](const auto& entry) { return entry.second.var.is_parameter; }))
    return;
  const Matches matches = load_matching(files, partition);
  if (matches.loaded.empty()) {
    fail(ErrorCode::kConfiguration,
         "{} has none of the program's parameters, by name, type and shape: it has {}, and the "
         "program has {}",
         quote(path.native()), abridged(matches.unused), abridged(matches.missing));
  }
  log(LogLevel::kInfo, "loaded from Paddle's {}: {}", quote(path.native()),
      abridged(matches.loaded));
  if (!matches.missing.empty())
    log(LogLevel::kWarning, "not found there, and left as they start: {}",
        abridged(matches.missing));
  if (!matches.unused.empty())
    log(LogLevel::kWarning, "there, but not used: {}", abridged(matches.unused));
}

}  // namespace flotilla::paddle
