// Readers of a fill op's attributes. The op that creates a table has the same attributes.
#pragma once

#include <string_view>

#include "flotilla/runtime/base/random.h"
#include "flotilla/runtime/registry/kernel.h"

namespace flotilla {

// Returns the distribution that the attributes of `op` give to a fill op of this type. The type is
// "fill_constant", "uniform_random" or "gaussian_random".
Distribution fill_distribution(const OpDesc& op, std::string_view type);

// Returns the op's random numbers, which depend only on the seed and the name of its output.
Random fill_random(const KernelContext& context);

// Returns the type and the shape that the op's attributes give to its output.
VarDesc fill_output_desc(const OpDesc& op);

}  // namespace flotilla
