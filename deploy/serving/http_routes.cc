#include "flotilla/deploy/serving/http_routes.h"

#include <absl/cleanup/cleanup.h>
#include <absl/strings/str_split.h>
#define ZLIB_CONST
#include <zlib.h>

namespace flotilla::serving {

Route::Route(std::string_view method, std::string_view path) {
  const bool is_get = method == "GET" || method == "HEAD";
  using Words = std::vector<std::string>;
  Words words = absl::StrSplit(std::string(path), '/', absl::SkipEmpty());
  if (words.size() >= 3 && words[0] == "v2" && words[1] == "models") {
    model_ = words[2];
    words.erase(words.begin(), words.begin() + 3);
    if (words.size() >= 2 && words[0] == "versions") {
      version_ = words[1];
      words.erase(words.begin(), words.begin() + 2);
    }
    if (is_get && words.empty()) kind_ = Kind::kModel;
    if (is_get && words == Words{"ready"}) kind_ = Kind::kModelReady;
    if (method == "POST" && words == Words{"infer"}) kind_ = Kind::kInfer;
  } else if (is_get) {
    if (words == Words{"v2"}) kind_ = Kind::kServer;
    if (words == Words{"v2", "health", "live"}) kind_ = Kind::kLive;
    if (words == Words{"v2", "health", "ready"}) kind_ = Kind::kReady;
    if (words == Words{"metrics"}) kind_ = Kind::kMetrics;
  }
  if (kind_ == Kind::kUnknown) asked_ = quote(fmt::format("{} {}", method, path));
}

HttpResponse Route::answer(InferenceService& service, HttpBody& body) const {
  const auto ok = [](std::string json) { return HttpResponse{Status::kOk, {std::move(json)}}; };
  switch (kind_) {
    case Kind::kLive:
      return ok("{\"live\":true}\n");
    case Kind::kReady:
    case Kind::kModelReady:
      if (kind_ == Kind::kModelReady) service.find(model_, version_);
      if (service.is_ready()) return ok("{\"ready\":true}\n");
      refuse(Status::kUnavailable, "{}",
             service.is_stopping() ? "the server is stopping" : "the model has no version yet");
    case Kind::kMetrics:
      return {Status::kOk, {service.metrics_page()}, "text/plain; version=0.0.4"};
    case Kind::kServer:
      return ok(
          fmt::format(R"({{"name":"flotilla","version":{},"extensions":["binary_tensor_data"]}})"
                      "\n",
                      json_string(service.options().release)));
    case Kind::kModel: {
      const std::shared_ptr<const Version> version = service.find(model_, version_);
      return ok(model_metadata_json(model_, version->name, *version->model));
    }
    case Kind::kInfer: {
      JsonRequest request;
      const Reply reply = service.infer(model_, version_, [&]() -> const Request& {
        return request = parse_json_request(body, service.limits());
      });
      HttpResponse response{Status::kOk, json_reply(model_, request, reply)};
      if (response.body.json_length) response.content_type = "application/octet-stream";
      return response;
    }
    case Kind::kUnknown:
      break;
  }
  refuse(Status::kNotFound,
         "{} is not a call of the protocol; for scores, POST to /v2/models/{}/infer", asked_,
         service.options().name);
}

HttpResponse response_for(const Refusal& refusal) {
  return {refusal.status(), {fmt::format("{{\"error\":{}}}\n", json_string(refusal.what()))}};
}

std::string decoded_body(std::string_view encoding, std::string_view body, int64_t most_bytes) {
  if (encoding != "gzip" && encoding != "deflate")
    refuse(Status::kBadRequest, "the Content-Encoding {} is neither gzip nor deflate",
           quote(encoding));
  z_stream stream = {};
  constexpr int kEitherHeader = 32;
  if (inflateInit2(&stream, MAX_WBITS + kEitherHeader) != Z_OK) throw std::bad_alloc();
  const absl::Cleanup end = [&] { inflateEnd(&stream); };
  stream.next_in = reinterpret_cast<const Bytef*>(body.data());
  stream.avail_in = body.size();
  std::string decoded;
  for (int state = Z_OK; state != Z_STREAM_END;) {
    constexpr size_t kStep = 64 << 10;
    decoded.resize(stream.total_out + kStep);
    stream.next_out = reinterpret_cast<Bytef*>(&decoded[stream.total_out]);
    stream.avail_out = kStep;
    state = inflate(&stream, Z_NO_FLUSH);
    if (state != Z_OK && state != Z_STREAM_END)
      refuse(Status::kBadRequest, "the body is not whole {}", encoding);
    if (std::cmp_greater(stream.total_out, most_bytes))
      refuse(Status::kTooLarge, "the decoded body is larger than the limit of {} bytes",
             most_bytes);
  }
  decoded.resize(stream.total_out);
  return decoded;
}

}  // namespace flotilla::serving
