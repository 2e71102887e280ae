// A program's contents, for the code that analyses and rewrites programs.
#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "flotilla/runtime/program.h"
#include "flotilla/runtime/program/op_desc.h"

namespace flotilla {

// The variables of a block by name, and its ops in the order that they run.
struct BlockDesc {
  std::map<std::string, VarDesc, std::less<>> vars;
  std::vector<OpDesc> ops;
};

// Everything that a Program holds.
struct ProgramDesc {
  std::vector<BlockDesc> blocks = {BlockDesc{}};
  uint64_t random_seed = 0;
  std::map<std::string, int64_t> name_counters = {};  // For Program::unique_name, by prefix.

  // The rest is not stored.

  // In a trainer's program, the first block as it was before the transpiler rewrote it.
  std::shared_ptr<const BlockDesc> source_block = {};
  // For each parameter whose name a layer made up, the id of the StoredNames that gave it.
  std::map<std::string, uint64_t> name_series = {};
};

// What the library does to a Program beyond its public interface.
struct ProgramAccess {
  static const ProgramDesc& read(const Program& program);

  // Returns the contents for a change. Executors then prepare the program again.
  static ProgramDesc& edit(const Program& program);

  // Returns a number that changes with every call of `edit`.
  static uint64_t revision(const Program& program);

  static Program make(ProgramDesc desc);

  // From now on, a seed that is set on `source` is set on `follower` too, plus `offset`.
  static void follow_seed(const Program& follower, const Program& source, uint64_t offset = 0);
};

inline const BlockDesc& global_block_of(const Program& program) {
  return ProgramAccess::read(program).blocks.front();
}

using NameSet = std::set<std::string, std::less<>>;

// Returns a variable's declaration. Throws if the block has no variable of this name.
const VarDesc& var_in(const BlockDesc& block, std::string_view name);

// A dense parameter with this attribute is a matrix that is only looked up in, as a table is.
inline constexpr const char* kRowGradients = "row_gradients";

// A look-up with this attribute reads all of such a matrix, which is then updated as a dense one.
inline constexpr const char* kReadsAllRows = "reads_all_rows";

// A table with this attribute stands for a matrix of that many rows. An id that has not been
// trained reads as its initial value, in testing too.
inline constexpr const char* kMatrixHeight = "matrix_height";

// Says whether the variable's gradient holds only the rows that a step has looked up.
inline bool has_row_gradients(const VarDesc& var) {
  return var.kind == VarKind::kTable || var.attrs.contains(kRowGradients);
}

// Throws unless the declaration is valid in itself.
void check_var_desc(const VarDesc& var);

// Adds a variable to the block. Throws if the declaration is not valid or its name is taken.
void declare_var(BlockDesc& block, VarDesc var);

// Returns the last op that writes `name`, or null if no op does.
const OpDesc* writer_of(const BlockDesc& block, std::string_view name);

// Returns the names that any op writes. It is much quicker than `writer_of` for each of many names.
NameSet written_names(const BlockDesc& block);

// Says for each op whether it must run: either it leads to one of `targets`, or `is_root` accepts
// it, or it leads to such a root. The search does not go past the `given` variables.
std::vector<bool> ops_needed(const BlockDesc& block, NameSet targets, const NameSet& given = {},
                             bool (*is_root)(const BlockDesc&, const OpDesc&) = nullptr);

// Drops each op whose entry in `keep` is false.
void keep_ops(BlockDesc& block, const std::vector<bool>& keep);

// Drops the variables that no op uses, except those in `keep`.
void drop_unused_vars(BlockDesc& block, const NameSet& keep = {});

// Returns the variable that the block's backward pass starts from, if the block has such a pass.
std::optional<std::string> loss_of(const BlockDesc& block);

// Returns the nearest variable that has a row for each example, searching back from `name` itself
// through the ops that compute it. If `name` is a mean, it is a mean over those rows.
std::optional<std::string> batch_variable(const BlockDesc& block, const std::string& name);

// Returns text such as "float32[-1, 16] with offsets".
std::string describe(const VarDesc& var);

std::vector<std::string> names_of(const std::vector<Variable>& variables);

// A function that checks an op and adds it to a block, as the registry's `append_op` does.
using OpAppender = void (*)(BlockDesc& block, OpDesc op, NameSet& written);

// Reads what Program::serialize gave, and adds each op to its block with `append`. Throws kBadData
// if the bytes are not a program, or if a variable or an op is refused.
ProgramDesc parse_program_desc(std::string_view bytes, OpAppender append);

}  // namespace flotilla
