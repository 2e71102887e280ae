#include "flotilla/fleet/transpiler/slicing.h"

#include <algorithm>

#include "flotilla/runtime/base/hash.h"
#include "flotilla/runtime/tensor/shape.h"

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

void place_parameters(Placement& parameters, int server_count,
                      const DistributedStrategy& strategy) {
  uint64_t turn = 0;
  for (auto& [name, parameter] : parameters) {
    if (parameter.var.kind == VarKind::kTable) {
      for (int server = 0; server < server_count; ++server)
        parameter.pieces.push_back({.server = server});
      continue;
    }
    const std::vector<int64_t> blocks = block_rows(
        parameter.var.shape, strategy.slice_var_up ? server_count : 1, strategy.min_block_size);
    int64_t first_row = 0;
    for (const int64_t rows : blocks) {
      const std::string suffix =
          blocks.size() == 1 ? "" : ".block" + std::to_string(parameter.pieces.size());
      const uint64_t choice =
          strategy.split_method == SplitMethod::kHashName ? hash_text(name + suffix) : turn++;
      parameter.pieces.push_back(
          {suffix, static_cast<int>(choice % server_count), 0, first_row, rows});
      first_row += rows;
    }
  }
}

}  // namespace flotilla
