// Paddle's numbers for types, and its attributes as ours.
#pragma once

#include <optional>

#include "flotilla/proto/paddle.pb.h"
#include "flotilla/runtime/desc.h"

namespace flotilla::paddle {

namespace wire = proto::paddle;

enum VariableKind { kDense = 7, kSelectedRows = 8, kFeedList = 9, kFetchList = 10 };

int element_number(DataType dtype);

// Throws, with the type's name, if it is not one of ours.
DataType element_type(int64_t number);

// A tensor of no dimensions becomes one of [1].
Shape shape_of(const wire::TensorType& type);
void describe_tensor(DataType dtype, const Shape& shape, wire::TensorType& type);

// None for a kind that no op of ours has.
std::optional<Attribute> value_of(const wire::Op::Attribute& attribute);

// Paddle checks each attribute's width, and most have 32 bits.
enum class Width { kNarrow, kWide };
void add_attribute(const std::string& name, const Attribute& value, Width width, wire::Op& op);

}  // namespace flotilla::paddle
