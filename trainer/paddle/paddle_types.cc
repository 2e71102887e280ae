#include "flotilla/trainer/paddle/paddle_types.h"

#include <algorithm>
#include <array>

#include "flotilla/runtime/base/fail.h"

namespace flotilla::paddle {
namespace {

// Paddle's numbers for the kinds of attribute.
enum AttributeKind {
  kInt = 0,
  kFloat = 1,
  kString = 2,
  kInts = 3,
  kFloats = 4,
  kStrings = 5,
  kBoolean = 6,
  kLong = 9,
  kLongs = 11,
  kDouble = 15,
};

struct ElementNumber {
  DataType dtype;
  int number;
};

constexpr std::array<ElementNumber, 5> kElementNumbers = {
    {{kBool, 0}, {kInt32, 2}, {kInt64, 3}, {kFloat32, 5}, {kFloat64, 6}}};

// Clamping loses nothing, because the only attribute that can exceed 32 bits is the end of a slice.
int32_t clamped_to_int32(int64_t value) {
  return static_cast<int32_t>(std::clamp<int64_t>(value, INT32_MIN, INT32_MAX));
}

template <typename T, typename List>
std::vector<T> list_of(const List& list) {
  return {list.begin(), list.end()};
}

}  // namespace

int element_number(DataType dtype) {
  return std::ranges::find(kElementNumbers, dtype, &ElementNumber::dtype)->number;
}

DataType element_type(int64_t number) {
  for (const ElementNumber& entry : kElementNumbers) {
    if (entry.number == number) return entry.dtype;
  }
  const std::map<int64_t, std::string> unsupported = {
      {1, "int16"}, {4, "float16"}, {20, "uint8"}, {21, "int8"}, {22, "bfloat16"}};
  fail(ErrorCode::kBadData, "the element type {} is not float32, float64, int64, int32 or bool",
       unsupported.contains(number) ? unsupported.at(number) : std::to_string(number));
}

Shape shape_of(const wire::TensorType& type) {
  return type.dims().empty() ? Shape{1} : list_of<int64_t>(type.dims());
}

void describe_tensor(DataType dtype, const Shape& shape, wire::TensorType& type) {
  type.set_element(element_number(dtype));
  type.mutable_dims()->Assign(shape.begin(), shape.end());
}

std::optional<Attribute> value_of(const wire::Op::Attribute& attribute) {
  switch (attribute.kind()) {
    case kInt:
      return int64_t{attribute.int32_value()};
    case kLong:
      return attribute.int64_value();
    case kFloat:
      return double{attribute.float_value()};
    case kDouble:
      return attribute.double_value();
    case kString:
      return attribute.text();
    case kBoolean:
      return attribute.flag();
    case kInts:
      return list_of<int64_t>(attribute.int32_values());
    case kLongs:
      return list_of<int64_t>(attribute.int64_values());
    case kFloats:
      return list_of<double>(attribute.float_values());
    case kStrings:
      return list_of<std::string>(attribute.texts());
    default:
      return std::nullopt;
  }
}

void add_attribute(const std::string& name, const Attribute& value, IntegerWidth width,
                   wire::Op& op) {
  wire::Op::Attribute& added = *op.add_attributes();
  added.set_name(name);
  const bool is_64_bits = width == IntegerWidth::k64Bits;
  if (const auto* flag = std::get_if<bool>(&value)) {
    added.set_kind(kBoolean);
    added.set_flag(*flag);
  } else if (const auto* integer = std::get_if<int64_t>(&value)) {
    added.set_kind(is_64_bits ? kLong : kInt);
    is_64_bits ? added.set_int64_value(*integer)
               : added.set_int32_value(clamped_to_int32(*integer));
  } else if (const auto* number = std::get_if<double>(&value)) {
    added.set_kind(kFloat);
    added.set_float_value(static_cast<float>(*number));
  } else if (const auto* text = std::get_if<std::string>(&value)) {
    added.set_kind(kString);
    added.set_text(*text);
  } else if (const auto* list = std::get_if<Shape>(&value)) {
    added.set_kind(is_64_bits ? kLongs : kInts);
    for (const int64_t entry : *list)
      is_64_bits ? added.add_int64_values(entry) : added.add_int32_values(clamped_to_int32(entry));
  } else if (const auto* numbers = std::get_if<std::vector<double>>(&value)) {
    added.set_kind(kFloats);
    for (const double entry : *numbers) added.add_float_values(static_cast<float>(entry));
  } else {
    fail_argument("the attribute {} has no form in Paddle", quote(name));
  }
}

}  // namespace flotilla::paddle
