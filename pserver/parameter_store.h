#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "flotilla/pserver/message.h"
#include "flotilla/runtime/prepared_block.h"

namespace flotilla {

// A parameter, or a block of one, that lives on this server.
struct HostedParameter {
  std::string name;
  std::string gradient;  // The variable that its update block reads. Empty if it is not trained.
  int update_block = -1;
};

// A server's parameters, and the blocks of its program that update them. It checks all that a
// request says before it acts on it.
class ParameterStore {
 public:
  // The program's first block declares the parameters, and `scope` holds their values.
  ParameterStore(const Program& program, const Scope& scope,
                 const std::vector<HostedParameter>& hosted);

  // The Values that answer a Read.
  Message read(const Message& request) const;

  // Makes one update from these Pushes, averaged in this order and weighted by their examples.
  void apply(std::span<const Message> pushes);

 private:
  struct Entry {
    VarDesc var;
    std::shared_ptr<Value> value;
    std::shared_ptr<Value> gradient;
    std::unique_ptr<PreparedBlock> update;
  };

  const Entry& entry(int position) const;
  const SparseTable& table(int position) const;
  void check_push(const Message& message) const;
  void average_dense(std::span<const Message> pushes, size_t at, Tensor& average) const;
  void average_rows(std::span<const Message> pushes, size_t at, SparseRows& average);

  std::vector<Entry> entries_;
  std::vector<double> weights_;  // Of the pushes being applied.
  SparseRowsAdder adder_;
};

}  // namespace flotilla
