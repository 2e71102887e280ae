// Serves a model that has no schema, such as one that a user's own program saved.
#include <algorithm>
#include <cmath>

#include "flotilla/deploy/serving/served_model.h"
#include "flotilla/runtime/executor.h"
#include "flotilla/runtime/tensor/tensor_access.h"
#include "flotilla/trainer/data/formats/format.h"
#include "flotilla/trainer/data/schema/cell_values.h"

namespace flotilla::serving {
namespace {

template <typename T>
T number_from(int64_t whole) {
  if constexpr (!std::is_floating_point_v<T>) {
    if (whole < std::numeric_limits<T>::min() || whole > std::numeric_limits<T>::max())
      fail(ErrorCode::kBadData, "{} does not fit in {}", whole, dtype_name(kDataTypeOf<T>));
  }
  return static_cast<T>(whole);
}

template <typename T>
T number_from(std::string_view text) {
  if (text == "true" || text == "false") return static_cast<T>(text == "true");
  if constexpr (std::is_floating_point_v<T>) {
    return static_cast<T>(parse_value(text));
  } else {
    return number_from<T>(parse_id(text));
  }
}

template <typename T>
T number_from(double real) {
  // Beyond this, a double may be an id that has been rounded.
  constexpr double kLargestExact = 0x1p53;
  if constexpr (std::is_floating_point_v<T>) {
    if (std::abs(real) <= std::numeric_limits<T>::max()) return static_cast<T>(real);
    fail(ErrorCode::kBadData, "{} is not a finite {}", real, dtype_name(kDataTypeOf<T>));
  } else {
    if (real != std::floor(real) || std::abs(real) > kLargestExact)
      fail(ErrorCode::kBadData, "{} is not an exact whole number", real);
    return number_from<T>(static_cast<int64_t>(real));
  }
}

// A text may have several numbers, with spaces between them. A missing element has none, so it can
// pad the rows of a sequence.
template <typename T>
void append_numbers(const InputElement& element, std::vector<T>& numbers) {
  if (const auto* given = std::get_if<std::string_view>(&element)) {
    std::string_view text = *given;
    for (std::string_view word = take_word(text); !word.empty(); word = take_word(text))
      numbers.push_back(number_from<T>(word));
  } else if (const auto* whole = std::get_if<int64_t>(&element)) {
    numbers.push_back(number_from<T>(*whole));
  } else if (const auto* id = std::get_if<uint64_t>(&element)) {
    numbers.push_back(number_from<T>(std::to_string(*id)));
  } else if (const auto* single = std::get_if<float>(&element)) {
    numbers.push_back(number_from<T>(double{*single}));
  } else if (const auto* real = std::get_if<double>(&element)) {
    numbers.push_back(number_from<T>(*real));
  }
}

// Returns the shape of the feed's tensor, whose first size the caller then sets.
Shape shape_to_feed(const VarDesc& feed, const InputTensor& input) {
  Shape shape = feed.shape;
  if (element_count(shape, 1) != kUnknownDim) return shape;
  if (shape.size() != input.shape.size())
    fail(ErrorCode::kBadData, "its shape must be like {}", shape_text(feed.shape));
  for (size_t i = 1; i < shape.size(); ++i) {
    if (shape[i] == kUnknownDim) shape[i] = input.shape[i];
  }
  return shape;
}

template <typename T>
Tensor tensor_to_feed(const VarDesc& feed, const InputTensor& input, int64_t rows) {
  const bool is_sequence = feed.lod_level != 0;
  const bool has_rows = is_sequence || (!feed.shape.empty() && feed.shape[0] == kUnknownDim);
  Shape shape = shape_to_feed(feed, input);
  const int64_t step = element_count(shape, has_rows ? 1 : 0);
  std::vector<T> numbers;
  std::vector<int64_t> offsets = {0};
  const int64_t row_size = has_rows ? input.row_size() : std::ssize(input.elements);
  for (int64_t row = 0; row < (has_rows ? rows : 1); ++row) {
    const int64_t before = std::ssize(numbers);
    const int64_t first = input.rows() == 1 ? 0 : row * row_size;
    for (const InputElement& element : std::span(input.elements).subspan(first, row_size))
      append_numbers(element, numbers);
    const int64_t count = std::ssize(numbers) - before;
    if (is_sequence ? step == 0 || count % step != 0 : count != step) {
      fail(ErrorCode::kBadData, "row {} has {} numbers, but the feed's shape is {}", row + 1, count,
           shape_text(feed.shape));
    }
    offsets.push_back(is_sequence ? std::ssize(numbers) / step : row + 1);
  }
  if (has_rows) shape.front() = offsets.back();
  return Tensor::from(shape, numbers, is_sequence ? offsets : std::vector<int64_t>());
}

class FeedModel final : public ServedModel {
 public:
  explicit FeedModel(const MappedModel& mapped) : network_(mapped.network) {
    for (const std::string& name : network_.feed_names) {
      const VarDesc& feed = feeds_[name] = network_.program.global_block().var(name).desc();
      inputs_.push_back(
          {name, datatype_of(feed.dtype), feed.lod_level == 0 ? feed.shape : Shape{-1, -1}});
    }
    for (const Variable& target : network_.targets)
      outputs_.push_back({target.name(), datatype_of(target.dtype()), target.shape()});
  }

  std::vector<OutputTensor> infer(const Request& request, int64_t rows) const override {
    if (rows == 0) refuse(Status::kBadRequest, "the request has no rows");
    Feed feed;
    for (const InputTensor& input : request.inputs) {
      if (!feed.emplace(input.name, tensor_for(input, rows)).second)
        refuse(Status::kBadRequest, "the input {} comes twice", quote(input.name));
    }
    for (const std::string& name : network_.feed_names) {
      if (!feed.contains(name))
        refuse(Status::kBadRequest, "the request lacks the input {}", quote(name));
    }
    const std::vector<Tensor> fetched = executors_.with_one(
        [&] {
          return std::make_unique<Executor>(CPUPlace(), network_.scope, Precision::kBatchInvariant);
        },
        [&](Executor& executor) { return executor.run(network_.program, feed, network_.targets); });
    std::vector<OutputTensor> outputs;
    outputs.reserve(fetched.size());
    for (size_t i = 0; i < fetched.size(); ++i)
      outputs.push_back({{outputs_[i].name, outputs_[i].datatype, fetched[i].shape()}, fetched[i]});
    return outputs;
  }

 private:
  Tensor tensor_for(const InputTensor& input, int64_t rows) const {
    const auto feed = feeds_.find(input.name);
    if (feed == feeds_.end()) {
      refuse(Status::kBadRequest, "the model has no input {}; its inputs are {}", quote(input.name),
             quote_some(network_.feed_names));
    }
    try {
      return with_any_type(feed->second.dtype, [&]<typename T>(T) {
        return tensor_to_feed<T>(feed->second, input, rows);
      });
    } catch (const Error& error) {
      refuse(Status::kBadRequest, "the input {}: {}", quote(input.name), error.what());
    }
  }

  InferenceModel network_;
  std::map<std::string, VarDesc> feeds_;
  mutable Pool<Executor> executors_;
};

}  // namespace

std::unique_ptr<ServedModel> serve_by_feeds(const MappedModel& model) {
  return std::make_unique<FeedModel>(model);
}

}  // namespace flotilla::serving
