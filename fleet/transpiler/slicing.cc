#include "flotilla/fleet/transpiler/slicing.h"

#include <algorithm>

#include "flotilla/runtime/shape.h"

namespace flotilla {
namespace {

int64_t divide_up(int64_t a, int64_t b) { return (a + b - 1) / b; }

}  // namespace

std::vector<int64_t> block_rows(const Shape& shape, int server_count, int64_t min_block_size) {
  const int64_t elements = element_count(shape);
  const int64_t blocks = std::clamp<int64_t>(elements / min_block_size, 1, server_count);
  const int64_t rows_each = divide_up(divide_up(elements, blocks), element_count(shape, 1));
  std::vector<int64_t> rows;
  for (int64_t left = shape[0]; left > 0; left -= rows_each)
    rows.push_back(std::min(left, rows_each));
  return rows;
}

Placement place_parameters(const std::vector<VarDesc>& parameters, int server_count) {
  Placement placement;
  for (const VarDesc& var : parameters) placement[var.name].var = var;
  std::vector<int> hosted(server_count);
  int turn = 0;
  for (auto& [name, parameter] : placement) {
    if (parameter.var.kind == VarKind::kTable) {
      for (int server = 0; server < server_count; ++server) {
        parameter.pieces.push_back({.server = server, .position = hosted[server]++});
      }
      continue;
    }
    const std::vector<int64_t> blocks = block_rows(parameter.var.shape, server_count);
    int64_t first_row = 0;
    for (const int64_t rows : blocks) {
      const std::string suffix =
          blocks.size() == 1 ? "" : ".block" + std::to_string(parameter.pieces.size());
      parameter.pieces.push_back({suffix, turn, hosted[turn]++, first_row, rows});
      first_row += rows;
      turn = (turn + 1) % server_count;
    }
  }
  return placement;
}

}  // namespace flotilla
