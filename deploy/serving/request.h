// A request for scores and its reply, in a form that is the same for HTTP and gRPC.
#pragma once

#include <memory>
#include <stdexcept>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "flotilla/runtime/base/fail.h"
#include "flotilla/runtime/tensor.h"

namespace flotilla::serving {

// The values are HTTP's status codes.
enum class Status {
  kOk = 200,
  kBadRequest = 400,
  kUnauthenticated = 401,
  kNotFound = 404,
  kTooLarge = 413,
  kInternal = 500,
  kUnavailable = 503,
};

// Says why a request gets no scores.
class Refusal : public Error {
 public:
  Refusal(Status status, const std::string& message)
      : Error(ErrorCode::kInvalidArgument, message), status_(status) {}

  // Returns the refusal for whatever was thrown while a request was handled.
  static Refusal of(const std::exception& error);

  Status status() const { return status_; }

 private:
  Status status_;
};

template <typename... Args>
[[noreturn]] void refuse(Status status, fmt::format_string<Args...> format, Args&&... args) {
  throw Refusal(status, fmt::format(format, std::forward<Args>(args)...));
}

struct RequestLimits {
  // Returns how many elements a request's tensors may have in all.
  int64_t elements() const { return bytes / 4; }

  int64_t rows;
  int64_t bytes;
};

// The protocol's types of elements.
enum class Datatype {
  kBool,
  kUint8,
  kUint16,
  kUint32,
  kUint64,
  kInt8,
  kInt16,
  kInt32,
  kInt64,
  kFloat16,
  kFloat32,
  kFloat64,
  kBytes
};

// These convert to and from the protocol's names, such as FP32. `input` is for the message.
std::string_view name_of(Datatype datatype);
Datatype datatype_named(std::string_view name, std::string_view input);

Datatype datatype_of(DataType dtype);

struct Missing {};

// Text is read as a cell of a file is. JSON's numbers come as text too, so that no id is rounded.
using InputElement = std::variant<Missing, std::string_view, int64_t, uint64_t, float, double>;

struct TensorSpec {
  std::string name;
  Datatype datatype = Datatype::kBytes;
  Shape shape = {};  // In a description, -1 stands for any size.
};

struct InputTensor : TensorSpec {
  int64_t rows() const { return shape.empty() ? 1 : shape.front(); }
  int64_t row_size() const { return rows() == 0 ? 0 : std::ssize(elements) / rows(); }

  std::vector<InputElement> elements = {};
};

struct OutputTensor : TensorSpec {
  Tensor numbers = {};
  std::vector<std::string> texts = {};  // They take the place of `numbers` for kBytes.
};

struct Request {
  std::string id = {};
  std::vector<InputTensor> inputs = {};
  std::vector<std::string> outputs = {};  // Those that are wanted. By default they all are.

  // The elements' texts are in the bytes that the request was parsed from, or else in this.
  std::shared_ptr<void> texts = {};
};

struct Reply {
  std::string version;
  std::vector<OutputTensor> outputs;
};

// Counts a request's elements before any memory is taken for them.
class ElementBudget {
 public:
  explicit ElementBudget(const RequestLimits& limits) : limits_(limits), left_(limits.elements()) {}

  // Returns how many elements the input's shape has. Refuses a shape that is past the limits.
  size_t take(const TensorSpec& input);

 private:
  RequestLimits limits_;
  int64_t left_;
};

// Refuses the input unless it has as many elements as its shape says.
void expect_element_count(const TensorSpec& input, size_t count, size_t expected);

// Returns the number of rows of a request. An input of one row is repeated against the others, and
// all the others must have the same number.
int64_t rows_in(const Request& request, const RequestLimits& limits);

}  // namespace flotilla::serving
