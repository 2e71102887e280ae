// What the ops of a program say about how it trains.
#pragma once

#include <optional>
#include <string>

#include "flotilla/runtime/program/program_desc.h"

namespace flotilla {

// The variable that the block's backward pass starts from, if it has one.
std::optional<std::string> loss_of(const BlockDesc& block);

// The nearest variable before `name` that has a row for each example: what `name` is a mean over.
std::optional<std::string> batch_variable(const BlockDesc& block, const std::string& name);

}  // namespace flotilla
