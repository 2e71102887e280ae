// The HTTP form of the Open Inference Protocol: JSON, with the extension by which tensors may
// follow it in binary.
#pragma once

#include <map>
#include <optional>

#include "flotilla/deploy/serving/served_model.h"

namespace flotilla::serving {

// The header that says how much of a body is JSON, if binary tensors follow that.
inline constexpr const char* kJsonLengthHeader = "Inference-Header-Content-Length";

struct HttpBody {
  std::string bytes;
  std::optional<size_t> json_length = {};
};

struct JsonRequest : Request {
  bool wants_binary(const std::string& output) const;

  bool wants_all_binary = false;
  std::map<std::string, bool> binary_outputs = {};  // For the outputs that say so themselves.
};

// The result refers to the body, whose capacity this may raise.
JsonRequest parse_json_request(HttpBody& body, const RequestLimits& limits);

HttpBody json_reply(const std::string& model, const JsonRequest& request, const Reply& reply);

std::string model_metadata_json(const std::string& name, const std::string& version,
                                const ServedModel& model);

// Returns the text as a JSON string, with its quotes.
std::string json_string(std::string_view text);

}  // namespace flotilla::serving
