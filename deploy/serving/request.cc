#include "flotilla/deploy/serving/request.h"

#include <algorithm>
#include <array>

#include "flotilla/runtime/tensor/shape.h"

namespace flotilla::serving {
namespace {

constexpr std::array<std::string_view, 13> kDatatypeNames = {
    "BOOL",  "UINT8", "UINT16", "UINT32", "UINT64", "INT8", "INT16",
    "INT32", "INT64", "FP16",   "FP32",   "FP64",   "BYTES"};

// Returns about how many bytes the input would take in a request.
int64_t size_in_bytes(const InputTensor& input) {
  int64_t bytes = 0;
  for (const InputElement& element : input.elements) {
    const auto* text = std::get_if<std::string_view>(&element);
    bytes += 4 + (text != nullptr ? std::ssize(*text) : 0);
  }
  return bytes;
}

}  // namespace

Refusal Refusal::of(const std::exception& error) {
  if (const auto* refusal = dynamic_cast<const Refusal*>(&error)) return *refusal;
  const auto* own = dynamic_cast<const Error*>(&error);
  const bool is_callers_fault = own != nullptr && (own->code() == ErrorCode::kBadData ||
                                                   own->code() == ErrorCode::kInvalidArgument);
  return {is_callers_fault ? Status::kBadRequest : Status::kInternal, error.what()};
}

std::string_view name_of(Datatype datatype) {
  return kDatatypeNames.at(static_cast<size_t>(datatype));
}

Datatype datatype_named(std::string_view name, std::string_view input) {
  const auto* found = std::ranges::find(kDatatypeNames, name);
  if (found != kDatatypeNames.end()) return static_cast<Datatype>(found - kDatatypeNames.begin());
  refuse(Status::kBadRequest, "the input {} has the datatype {}; it must be one of {}",
         quote(input), quote(name), join({kDatatypeNames.begin(), kDatatypeNames.end()}));
}

Datatype datatype_of(DataType dtype) {
  if (is_float(dtype)) return dtype == kFloat32 ? Datatype::kFloat32 : Datatype::kFloat64;
  if (dtype == kBool) return Datatype::kBool;
  return dtype == kInt32 ? Datatype::kInt32 : Datatype::kInt64;
}

size_t ElementBudget::take(const TensorSpec& input) {
  constexpr size_t kMostDimensions = 8;
  if (input.shape.size() > kMostDimensions ||
      std::ranges::any_of(input.shape, [](int64_t size) { return size < 0; }))
    refuse(Status::kBadRequest, "the input {} has a shape that cannot be", quote(input.name));
  if (!input.shape.empty() && input.shape.front() > limits_.rows) {
    refuse(Status::kTooLarge, "the input {} has {} rows, and the limit is {}", quote(input.name),
           input.shape.front(), limits_.rows);
  }
  int64_t count = 1;
  for (const int64_t size : input.shape) {
    count = size > limits_.elements() ? INT64_MAX : count * size;
    if (count > limits_.elements()) break;
  }
  // An input with no elements costs memory too.
  if (std::max<int64_t>(count, 1) > left_) {
    refuse(Status::kTooLarge,
           "with the input {}, the request has more elements than the limit of {}",
           quote(input.name), limits_.elements());
  }
  left_ -= std::max<int64_t>(count, 1);
  return count;
}

void expect_element_count(const TensorSpec& input, size_t count, size_t expected) {
  if (count == expected) return;
  refuse(Status::kBadRequest, "the input {} has {} elements, but its shape {} has {}",
         quote(input.name), count > expected ? "more" : std::to_string(count),
         shape_text(input.shape), expected);
}

int64_t rows_in(const Request& request, const RequestLimits& limits) {
  const InputTensor* sized = nullptr;
  int64_t repeated_bytes = 0;
  for (const InputTensor& input : request.inputs) {
    if (input.rows() == 1) {
      repeated_bytes += size_in_bytes(input);
    } else if (sized == nullptr) {
      sized = &input;
    } else if (input.rows() != sized->rows()) {
      refuse(Status::kBadRequest,
             "the input {} has {} rows, and {} has {}; each must have that number, or one row",
             quote(input.name), input.rows(), quote(sized->name), sized->rows());
    }
  }
  const int64_t rows = sized == nullptr ? 1 : sized->rows();
  if (rows > 1 && repeated_bytes > 2 * limits.bytes / rows) {
    refuse(Status::kTooLarge,
           "repeated for {} rows, the inputs of one row would take more than the limit of {} bytes",
           rows, 2 * limits.bytes);
  }
  return rows;
}

}  // namespace flotilla::serving
