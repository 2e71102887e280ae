// The paths of the protocol's HTTP form. Nothing here knows the HTTP library.
#pragma once

#include "flotilla/deploy/serving/inference_service.h"
#include "flotilla/deploy/serving/json_protocol.h"

namespace flotilla::serving {

struct HttpResponse {
  Status status = Status::kOk;
  HttpBody body = {};
  const char* content_type = "application/json";
};

// What a method and a path ask for.
class Route {
 public:
  Route(std::string_view method, std::string_view path);

  // Health checks and metrics need neither a token nor a certificate.
  bool is_open_to_all() const { return kind_ <= Kind::kMetrics; }
  bool is_inference() const { return kind_ == Kind::kInfer; }

  // Throws a Refusal, or whatever scoring throws.
  HttpResponse answer(InferenceService& service, HttpBody& body) const;

 private:
  enum class Kind { kLive, kReady, kModelReady, kMetrics, kServer, kModel, kInfer, kUnknown };

  Kind kind_ = Kind::kUnknown;
  std::string model_;
  std::string version_;
  std::string asked_;  // The method and the path, if they are unknown.
};

HttpResponse response_for(const Refusal& refusal);

// Returns a body that was sent with the Content-Encoding gzip or deflate. Refuses one that has
// another, or that would be larger than the limit.
std::string decoded_body(std::string_view encoding, std::string_view body, int64_t most_bytes);

}  // namespace flotilla::serving
