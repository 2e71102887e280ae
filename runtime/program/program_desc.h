// A program's contents, for the code that analyses and rewrites programs.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "flotilla/runtime/program.h"
#include "flotilla/runtime/program/op_desc.h"

namespace flotilla {

struct BlockDesc {
  std::map<std::string, VarDesc, std::less<>> vars;
  std::vector<OpDesc> ops;
};

struct ProgramDesc {
  std::vector<BlockDesc> blocks = {BlockDesc{}};
  uint64_t random_seed = 0;
  std::map<std::string, int64_t> name_counters = {};
};

struct ProgramAccess {
  static const ProgramDesc& read(const Program& program);

  // For changes. Whatever was prepared from the program is prepared again.
  static ProgramDesc& edit(const Program& program);

  // Changes with every edit.
  static uint64_t revision(const Program& program);

  static Program make(ProgramDesc desc);
};

inline const BlockDesc& global_block_of(const Program& program) {
  return ProgramAccess::read(program).blocks.front();
}

using NameSet = std::set<std::string, std::less<>>;

// Throws if there is none.
const VarDesc& var_in(const BlockDesc& block, std::string_view name);

void check_var_desc(const VarDesc& var);

void declare_var(BlockDesc& block, VarDesc var);

// The last op that writes `name`, or null.
const OpDesc* writer_of(const BlockDesc& block, std::string_view name);

// For each op, whether it leads to one of `targets` or is a root that must run anyway. The search
// stops at the `given` variables.
std::vector<bool> ops_needed(const BlockDesc& block, NameSet targets, const NameSet& given = {},
                             bool (*is_root)(const BlockDesc&, const OpDesc&) = nullptr);

void keep_ops(BlockDesc& block, const std::vector<bool>& keep);

// Drops the variables that no op uses, except those to `keep`.
void drop_unused_vars(BlockDesc& block, const NameSet& keep = {});

// Such as "float32[-1, 16] with offsets".
std::string describe(const VarDesc& var);

std::vector<std::string> names_of(const std::vector<Variable>& variables);

using OpAppender = void (*)(BlockDesc& block, OpDesc op);

ProgramDesc parse_program_desc(std::string_view bytes, OpAppender append);

}  // namespace flotilla
