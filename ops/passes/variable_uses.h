#pragma once

#include <map>
#include <string>
#include <vector>

#include "flotilla/runtime/program/program_desc.h"

namespace flotilla {

// Says which ops of a block read and write each variable. Ops are named by their positions at the
// time when it was made. The block must outlive it.
class VariableUses {
 public:
  explicit VariableUses(const BlockDesc& block) : block_(block) {
    for (size_t at = 0; at < block.ops.size(); ++at) {
      for (const std::string& name : all_inputs(block.ops[at])) uses_[name].readers.push_back(at);
      for (const std::string& name : all_outputs(block.ops[at])) uses_[name].writers.push_back(at);
    }
  }

  const std::vector<size_t>& readers(const std::string& name) { return uses_[name].readers; }
  const std::vector<size_t>& writers(const std::string& name) { return uses_[name].writers; }

  // Returns whether the variable has one value for a whole run, so that an op may read it later
  // than it did.
  bool is_fixed(const std::string& name) {
    return !var_in(block_, name).persistable && writers(name).size() <= 1;
  }

 private:
  struct Uses {
    std::vector<size_t> readers;
    std::vector<size_t> writers;
  };

  const BlockDesc& block_;
  std::map<std::string, Uses> uses_;
};

}  // namespace flotilla
