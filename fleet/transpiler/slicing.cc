#include "flotilla/fleet/transpiler/slicing.h"

#include <algorithm>

#include "flotilla/ops/optimizers/optimizer_spec.h"
#include "flotilla/runtime/base/hash.h"
#include "flotilla/runtime/registry/shape_context.h"
#include "flotilla/runtime/tensor/shape.h"

namespace flotilla {
namespace {

int64_t divide_up(int64_t a, int64_t b) { return (a + b - 1) / b; }

std::vector<ParameterPiece> one_piece_on_each_server(int server_count) {
  std::vector<ParameterPiece> pieces(server_count);
  for (int server = 0; server < server_count; ++server) pieces[server].server = server;
  return pieces;
}

// Returns what follows a parameter's name in the name of one of its blocks. A parameter that is not
// sliced keeps its own name.
std::string block_suffix(size_t block, size_t block_count) {
  return block_count == 1 ? "" : ".block" + std::to_string(block);
}

// Returns the programs' parameters, which have no pieces yet.
Placement unplaced_parameters(const std::vector<ProgramPair>& programs) {
  Placement parameters;
  for (const ProgramPair& pair : programs) {
    for (const auto& [name, var] : global_block_of(pair.main).vars) {
      if (!var.is_parameter || parameters.contains(name)) continue;
      expect_var(var.kind == VarKind::kTable || element_count(var.shape) > 0, var,
                 "of a known size to be held by servers");
      if (writer_of(global_block_of(pair.startup), name) == nullptr)
        fail_argument("the startup program does not initialise {}", quote(name));
      parameters.emplace(name, PlacedParameter{var, {}});
    }
  }
  return parameters;
}

// Divides each parameter into pieces, and chooses each piece's server.
void place_parameters(Placement& parameters, int server_count,
                      const DistributedStrategy& strategy) {
  const int max_blocks = strategy.slice_var_up ? server_count : 1;
  const bool by_hash = strategy.split_method == SplitMethod::kHashName;
  uint64_t next_in_rotation = 0;
  for (auto& [name, parameter] : parameters) {
    if (parameter.var.kind == VarKind::kTable) {
      parameter.pieces = one_piece_on_each_server(server_count);
      continue;
    }
    const std::vector<int64_t> blocks =
        block_rows(parameter.var.shape, max_blocks, strategy.min_block_size);
    int64_t first_row = 0;
    for (size_t block = 0; block < blocks.size(); ++block) {
      const std::string suffix = block_suffix(block, blocks.size());
      const uint64_t choice = by_hash ? hash_text(name + suffix) : next_in_rotation++;
      parameter.pieces.push_back({.suffix = suffix,
                                  .server = static_cast<int>(choice % server_count),
                                  .first_row = first_row,
                                  .rows = blocks[block]});
      first_row += blocks[block];
    }
  }
}

// Places the persistable variables that an optimizer's op or a learning rate's op writes. State of
// its parameter's shape is sliced as the parameter is. Other optimizer state is copied whole beside
// each piece of the parameter. A learning rate's state, the step count, is copied to every server.
void place_state(const BlockDesc& block, const OpDesc& op, int server_count, Placement& placement) {
  const std::optional<UpdatedPair> updated = updated_pair_of(op);
  if (!updated && op.role != OpRole::kLearningRate) return;
  for (const std::string& name : all_outputs(op)) {
    const VarDesc& var = var_in(block, name);
    if (!var.persistable || placement.contains(name)) continue;
    PlacedParameter state{
        .var = var, .pieces = one_piece_on_each_server(server_count), .is_replicated = true};
    if (updated) {
      const PlacedParameter& parameter = placement.at(updated->parameter);
      state.pieces = parameter.pieces;
      state.is_replicated = var.shape != parameter.var.shape;
    }
    if (state.is_replicated) {
      for (ParameterPiece& piece : state.pieces) {
        piece.first_row = 0;
        piece.rows = var.shape[0];
      }
    }
    placement.emplace(name, std::move(state));
  }
}

// Numbers each server's pieces from 0, in the order of the variables' names.
void assign_positions(Placement& placement, int server_count) {
  std::vector<int> piece_counts(server_count);
  for (auto& [name, placed] : placement) {
    for (ParameterPiece& piece : placed.pieces) piece.position = piece_counts[piece.server]++;
  }
}

}  // namespace

std::vector<int64_t> block_rows(const Shape& shape, int server_count, int64_t min_block_size) {
  const int64_t elements = element_count(shape);
  const int64_t block_count = std::clamp<int64_t>(elements / min_block_size, 1, server_count);
  const int64_t elements_per_block = divide_up(elements, block_count);
  const int64_t rows_per_block = divide_up(elements_per_block, element_count(shape, 1));
  std::vector<int64_t> rows;
  for (int64_t remaining = shape[0]; remaining > 0; remaining -= rows_per_block)
    rows.push_back(std::min(remaining, rows_per_block));
  return rows;
}

Placement place_on_servers(const std::vector<ProgramPair>& programs, int server_count,
                           const DistributedStrategy& strategy) {
  Placement placement = unplaced_parameters(programs);
  place_parameters(placement, server_count, strategy);
  for (const ProgramPair& pair : programs) {
    const BlockDesc& block = global_block_of(pair.main);
    for (const OpDesc& op : block.ops) place_state(block, op, server_count, placement);
  }
  assign_positions(placement, server_count);
  return placement;
}

}  // namespace flotilla
