#include "flotilla/deploy/serving/json_protocol.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <simdjson.h>

#include <cfloat>
#include <cmath>

#include "flotilla/deploy/serving/raw_tensor.h"
#include "flotilla/runtime/base/text.h"
#include "flotilla/runtime/tensor/shape.h"

namespace flotilla::serving {
namespace {

namespace json = simdjson::ondemand;

// Reads one request. The fields of an object may come in any order.
class RequestParser {
 public:
  RequestParser(const RequestLimits& limits, std::string_view binary)
      : limits_(limits), budget_(limits), binary_(binary) {}

  JsonRequest parse(simdjson::padded_string_view text) try {
    const auto parser = std::make_shared<json::parser>();
    request_.texts = parser;
    json::document document = parser->iterate(text);
    for (json::field field : document.get_object()) {
      const std::string_view key = field.unescaped_key();
      place_ = quote(key);
      if (field.value().is_null()) continue;
      if (key == "id") request_.id = field.value().get_string().value();
      if (key == "inputs") {
        for (json::value input : field.value().get_array()) add_input(input.get_object());
      } else if (key == "outputs") {
        for (json::value output : field.value().get_array()) add_output(output.get_object());
      } else if (key == "parameters") {
        request_.wants_all_binary = flag_in(field.value(), "binary_data_output").value_or(false);
      }
    }
    if (document.current_location().error() != simdjson::OUT_OF_BOUNDS)
      refuse(Status::kBadRequest, "the request has more after its JSON object");
    if (!binary_.empty())
      refuse(Status::kBadRequest, "{} bytes after the JSON belong to no input", binary_.size());
    return std::move(request_);
  } catch (const simdjson::simdjson_error& error) {
    refuse(Status::kBadRequest, "the request is not the protocol's JSON{}: {}",
           place_.empty() ? "" : ", in " + place_, error.what());
  }

 private:
  static std::optional<bool> flag_in(json::value parameters, std::string_view name) {
    std::optional<bool> flag;
    for (json::field field : parameters.get_object()) {
      if (field.unescaped_key().value() == name) flag = field.value().get_bool().value();
    }
    return flag;
  }

  void add_output(json::object object) {
    std::string name;
    std::optional<bool> is_binary;
    for (json::field field : object) {
      const std::string_view key = field.unescaped_key();
      if (field.value().is_null()) continue;
      if (key == "name") name = field.value().get_string().value();
      if (key == "parameters") is_binary = flag_in(field.value(), "binary_data");
    }
    if (is_binary) request_.binary_outputs[name] = *is_binary;
    request_.outputs.push_back(std::move(name));
  }

  void add_input(json::object object) {
    InputTensor& input = request_.inputs.emplace_back();
    std::string_view datatype;
    bool has_shape = false;
    std::optional<uint64_t> binary_size;
    place_ = "an input";
    for (json::field field : object) {
      const std::string_view key = field.unescaped_key();
      if (field.value().is_null()) continue;
      if (key == "name") {
        input.name = field.value().get_string().value();
        (place_ = "the input '").append(printable(input.name.substr(0, kLongestName))) += '\'';
      } else if (key == "datatype") {
        datatype = field.value().get_string();
      } else if (key == "shape") {
        has_shape = true;
        for (json::value size : field.value().get_array()) {
          if (size.get_int64().get(input.shape.emplace_back()) != simdjson::SUCCESS)
            refuse(Status::kBadRequest, "the shape in {} must have only whole numbers", place_);
        }
      } else if (key == "data") {
        if (has_shape)
          input.elements.reserve(std::min(ElementBudget(budget_).take(input), kReserved));
        add_elements(field.value(), 0, input);
      } else if (key == "parameters") {
        for (json::field parameter : field.value().get_object()) {
          if (parameter.unescaped_key().value() == "binary_data_size")
            binary_size = parameter.value().get_uint64().value();
        }
      }
    }
    if (input.name.empty() || !has_shape)
      refuse(Status::kBadRequest, "{} has no {}", place_, has_shape ? "name" : "shape");
    input.datatype = datatype_named(datatype, input.name);
    complete(input, binary_size);
  }

  void complete(InputTensor& input, std::optional<uint64_t> binary_size) {
    const size_t count = budget_.take(input);
    if (!binary_size) {
      expect_element_count(input, input.elements.size(), count);
      if (input.datatype == Datatype::kFloat32) std::ranges::for_each(input.elements, narrow);
      return;
    }
    if (!input.elements.empty() || *binary_size > binary_.size()) {
      refuse(Status::kBadRequest, "{} has {}", place_,
             input.elements.empty() ? "fewer bytes than its binary_data_size" : "its data twice");
    }
    read_raw_elements(binary_.substr(0, *binary_size), count, input);
    binary_.remove_prefix(*binary_size);
  }

  // Python spells the float32 0.1 as 0.10000000149011612, which must count as 0.1 does.
  static void narrow(InputElement& element) {
    constexpr size_t kLongestShortFloat = 12;
    const auto* text = std::get_if<std::string_view>(&element);
    if (text == nullptr || text->size() <= kLongestShortFloat) return;
    const double number = parse_number<double>(*text).value_or(NAN);
    if (std::abs(number) <= FLT_MAX && number == static_cast<float>(number))
      element = static_cast<float>(number);
  }

  // The data may be flat, or nested as its shape is.
  void add_elements(json::value value, int depth, InputTensor& input) {
    constexpr int kDeepest = 8;
    const std::string_view token = value.raw_json_token();
    if (token.starts_with('[') && depth < kDeepest) {
      for (json::value item : value.get_array()) add_elements(item, depth + 1, input);
      return;
    }
    if (std::ssize(input.elements) == limits_.elements()) {
      refuse(Status::kTooLarge, "{} has more elements than the limit of {}", place_,
             limits_.elements());
    }
    if (token.starts_with('"')) {
      input.elements.emplace_back(value.get_string().value());
    } else {
      input.elements.push_back(literal_in(trim(token)));
    }
  }

  // Python writes NaN, although JSON has none.
  InputElement literal_in(std::string_view token) const {
    if (token == "null" || token == "NaN") return Missing();
    const bool is_count =
        !token.empty() && std::ranges::all_of(token, [](char c) { return c >= '0' && c <= '9'; });
    if (is_count || token == "true" || token == "false" || parse_number<double>(token))
      return token;
    refuse(Status::kBadRequest, "{} has {}, which is neither a number nor a text", place_,
           quote(token));
  }

  static constexpr size_t kLongestName = 100;
  static constexpr size_t kReserved = 4096;

  const RequestLimits& limits_;
  ElementBudget budget_;
  std::string_view binary_;  // The bytes after the JSON that no input has taken yet.
  JsonRequest request_;
  std::string place_;  // What is being read, for a message.
};

// The object is left open.
void append_spec(const TensorSpec& spec, std::string& text) {
  fmt::format_to(std::back_inserter(text), R"({{"name":{},"datatype":"{}","shape":[{}])",
                 json_string(spec.name), name_of(spec.datatype), fmt::join(spec.shape, ","));
}

// Closes a list whose items each have a comma after them.
void close_list(std::string& text) {
  if (text.ends_with(',')) text.pop_back();
  text += ']';
}

// Each number has the fewest digits that give it back.
void append_data(const OutputTensor& output, std::string& text) {
  text += R"(,"data":[)";
  for (const std::string& element : output.texts) (text += json_string(element)) += ',';
  if (output.numbers.defined()) {
    with_any_type(output.numbers.dtype(), [&]<typename T>(T) {
      for (const T number : output.numbers.values<T>()) {
        if (std::isfinite(static_cast<double>(number))) {
          fmt::format_to(std::back_inserter(text), "{},", number);
        } else {
          text += "null,";
        }
      }
    });
  }
  close_list(text);
}

}  // namespace

bool JsonRequest::wants_binary(const std::string& output) const {
  const auto own = binary_outputs.find(output);
  return own == binary_outputs.end() ? wants_all_binary : own->second;
}

JsonRequest parse_json_request(HttpBody& body, const RequestLimits& limits) {
  std::string& bytes = body.bytes;
  const size_t length = body.json_length.value_or(bytes.size());
  if (length > bytes.size())
    refuse(Status::kBadRequest, "{} is {}, but the body has {} bytes", kJsonLengthHeader, length,
           bytes.size());
  // The parser reads a little past the end.
  const size_t size = bytes.size();
  bytes.append(simdjson::SIMDJSON_PADDING, ' ');
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  const size_t start = std::string_view(bytes).substr(0, length).starts_with(kByteOrderMark)
                           ? kByteOrderMark.size()
                           : 0;
  return RequestParser(limits, std::string_view(bytes).substr(length, size - length))
      .parse(simdjson::padded_string_view(&bytes[start], length - start, bytes.size() - start));
}

HttpBody json_reply(const std::string& model, const JsonRequest& request, const Reply& reply) {
  std::string text = fmt::format(R"({{"model_name":{},"model_version":{},)", json_string(model),
                                 json_string(reply.version));
  if (!request.id.empty()) text += fmt::format(R"("id":{},)", json_string(request.id));
  text += R"("outputs":[)";
  std::optional<std::string> binary;
  for (const OutputTensor& output : reply.outputs) {
    append_spec(output, text);
    if (request.wants_binary(output.name)) {
      const std::string bytes = raw_bytes_of(output);
      text += fmt::format(R"(,"parameters":{{"binary_data_size":{}}})", bytes.size());
      binary = std::move(binary).value_or("") + bytes;
    } else {
      append_data(output, text);
    }
    text += "},";
  }
  close_list(text);
  text += "}\n";
  if (!binary) return {std::move(text)};
  return {text + *binary, text.size()};
}

std::string model_metadata_json(const std::string& name, const std::string& version,
                                const ServedModel& model) {
  std::string text = fmt::format(R"({{"name":{},"versions":[{}],"platform":"flotilla")",
                                 json_string(name), json_string(version));
  for (const auto& [key, specs] :
       {std::pair("inputs", &model.inputs()), std::pair("outputs", &model.outputs())}) {
    text += fmt::format(R"(,"{}":[)", key);
    for (const TensorSpec& spec : *specs) {
      append_spec(spec, text);
      text += "},";
    }
    close_list(text);
  }
  return text + "}\n";
}

std::string json_string(std::string_view text) {
  std::string quoted = "\"";
  const std::string valid = simdjson::validate_utf8(text) ? std::string(text) : printable(text);
  for (const char c : valid) {
    if (c == '"' || c == '\\' || static_cast<unsigned char>(c) < ' ') {
      quoted += fmt::format("\\u{:04x}", static_cast<int>(c));
    } else {
      quoted += c;
    }
  }
  return quoted + '"';
}

}  // namespace flotilla::serving
