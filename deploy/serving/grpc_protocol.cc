#include "flotilla/deploy/serving/grpc_protocol.h"

#include "flotilla/deploy/serving/raw_tensor.h"

namespace flotilla::serving {
namespace {

void read_listed_elements(const inference::Elements& lists, size_t count, InputTensor& input) {
  const auto read_as = [&]<typename Held>(const auto& list, Held /*type*/) {
    expect_element_count(input, list.size(), count);
    input.elements.reserve(count);
    for (const auto& element : list) input.elements.emplace_back(Held{element});
  };
  switch (input.datatype) {
    case Datatype::kBool:
      expect_element_count(input, lists.bools_size(), count);
      for (const bool flag : lists.bools())
        input.elements.emplace_back(std::string_view(flag ? "true" : "false"));
      return;
    case Datatype::kUint8:
    case Datatype::kUint16:
    case Datatype::kUint32:
      return read_as(lists.unsigned_ints(), int64_t());
    case Datatype::kUint64:
      return read_as(lists.long_unsigned_ints(), uint64_t());
    case Datatype::kInt8:
    case Datatype::kInt16:
    case Datatype::kInt32:
      return read_as(lists.ints(), int64_t());
    case Datatype::kInt64:
      return read_as(lists.long_ints(), int64_t());
    case Datatype::kFloat16:
      refuse(Status::kBadRequest, "the input {} is FP16, so it must be raw", quote(input.name));
    case Datatype::kFloat32:
      return read_as(lists.floats(), float());
    case Datatype::kFloat64:
      return read_as(lists.doubles(), double());
    case Datatype::kBytes:
      return read_as(lists.texts(), std::string_view());
  }
}

void write_spec(const TensorSpec& spec, inference::Tensor& message) {
  message.set_name(spec.name);
  message.set_datatype(std::string(name_of(spec.datatype)));
  message.mutable_shape()->Assign(spec.shape.begin(), spec.shape.end());
}

}  // namespace

Request request_in(const inference::InferRequest& message, const RequestLimits& limits) {
  const bool is_raw = !message.raw_inputs().empty();
  if (is_raw && message.raw_inputs_size() != message.inputs_size()) {
    refuse(Status::kBadRequest, "the request has {} inputs, and raw contents for {}",
           message.inputs_size(), message.raw_inputs_size());
  }
  Request request{message.id()};
  ElementBudget budget(limits);
  for (int i = 0; i < message.inputs_size(); ++i) {
    const inference::Tensor& given = message.inputs(i);
    InputTensor& input = request.inputs.emplace_back(
        TensorSpec{given.name(), datatype_named(given.datatype(), given.name()),
                   Shape(given.shape().begin(), given.shape().end())});
    const size_t count = budget.take(input);
    if (is_raw) {
      read_raw_elements(message.raw_inputs(i), count, input);
    } else {
      read_listed_elements(given.elements(), count, input);
    }
  }
  for (const inference::RequestedOutput& output : message.outputs())
    request.outputs.push_back(output.name());
  return request;
}

void write_reply(const Reply& reply, inference::InferResponse& message) {
  message.set_model_version(reply.version);
  for (const OutputTensor& output : reply.outputs) {
    write_spec(output, *message.add_outputs());
    message.add_raw_outputs(raw_bytes_of(output));
  }
}

void write_tensor_specs(const ServedModel& model, inference::ModelDescription& message) {
  for (const TensorSpec& input : model.inputs()) write_spec(input, *message.add_inputs());
  for (const TensorSpec& output : model.outputs()) write_spec(output, *message.add_outputs());
}

}  // namespace flotilla::serving
