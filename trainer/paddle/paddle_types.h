// Converts element types, shapes and attributes between Paddle's stored form and Flotilla's.
#pragma once

#include <optional>

#include "flotilla/proto/paddle.pb.h"
#include "flotilla/runtime/desc.h"

namespace flotilla::paddle {

namespace wire = proto::paddle;

// Paddle's numbers for the kinds of variable.
enum VariableKind { kDense = 7, kSelectedRows = 8, kFeedList = 9, kFetchList = 10 };

// Returns Paddle's number for an element type.
int element_number(DataType dtype);

// Returns the element type that Paddle's number stands for. Throws kBadData, naming the type, if
// Flotilla does not have it.
DataType element_type(int64_t number);

// Returns a tensor's shape. A tensor with no dimensions gets the shape [1].
Shape shape_of(const wire::TensorType& type);

// Stores an element type and a shape in `type`.
void describe_tensor(DataType dtype, const Shape& shape, wire::TensorType& type);

// Returns an attribute's value, or nullopt if it is of a kind that none of Flotilla's ops has.
std::optional<Attribute> value_of(const wire::Op::Attribute& attribute);

// Paddle checks the width of each integer attribute. Most have 32 bits.
enum class IntegerWidth { k32Bits, k64Bits };

// Appends an attribute to `op`. `width` applies to an integer or a list of integers. Throws
// kInvalidArgument for a kind of value that cannot be exported.
void add_attribute(const std::string& name, const Attribute& value, IntegerWidth width,
                   wire::Op& op);

}  // namespace flotilla::paddle
