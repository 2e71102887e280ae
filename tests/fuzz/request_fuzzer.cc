// The parsers of requests for scores, with a model of each kind behind them. An input's first byte
// chooses the protocol and the model.
#include <google/protobuf/text_format.h>

#include "flotilla/deploy/serving/grpc_protocol.h"
#include "flotilla/deploy/serving/http_routes.h"
#include "flotilla/tests/fuzz/harness.h"

namespace flotilla::fuzz {
namespace {

using namespace serving;

constexpr RequestLimits kLimits{.rows = 300, .bytes = 64 << 10};
enum Form : char { kJson, kJsonAndBinary, kGrpc, kCompressed, kFormCount };

std::string grpc_bytes(const std::string& text) {
  inference::InferRequest message;
  if (!google::protobuf::TextFormat::ParseFromString(text, &message)) std::abort();
  return message.SerializeAsString();
}

Reply reply_to(const Request& request, bool by_feeds) {
  static const MappedModel mapped =
      MappedModel::open(FLOTILLA_STORED "/version-2/model", MappedFile::Residence::kCopied);
  static const std::array models = {serve_by_columns(mapped), serve_by_feeds(mapped)};
  return {"1", models.at(by_feeds ? 1 : 0)->infer(request, rows_in(request, kLimits))};
}

}  // namespace

std::vector<std::string> seeds() {
  const std::string json =
      R"({"id": "a", "outputs": [{"name": "score", "parameters": {"binary_data": true}}],
      "inputs": [{"name": "price", "datatype": "FP32", "shape": [2, 1], "data": [[2.5], [NaN]]},
                 {"name": "colour", "datatype": "BYTES", "shape": [1], "data": ["red"]},
                 {"name": "shop", "datatype": "INT16", "shape": [2], )";
  const std::string feeds = R"({"inputs": [
      {"name": "dense", "datatype": "FP64", "shape": [1, 2], "data": [0.5, 1]},
      {"name": "ids.colour", "datatype": "BYTES", "shape": [2], "data": ["1 2", ""]},
      {"name": "ids.shop", "datatype": "INT64", "shape": [2, 2], "data": [1, null, 3, 4]}]})";
  return {
      char{kJson} + json + R"("data": [7, "s1"]}]})",
      char{kJsonAndBinary} + json + R"("parameters": {"binary_data_size": 4}}]})" + '\0' + "abcd",
      char{kJson + kFormCount} + feeds, char{kGrpc} + grpc_bytes(R"(
              inputs { name: "price" datatype: "FP64" shape: 2 elements { doubles: [1, 2] } }
              inputs { name: "colour" datatype: "BOOL" shape: 1 elements { bools: true } }
              inputs { name: "shop" datatype: "BYTES" shape: 2 elements { texts: ["s1", ""] } })"),
      char{kGrpc} + grpc_bytes(R"(
              inputs { name: "price" datatype: "FP16" shape: 1 } raw_inputs: "ab"
              inputs { name: "colour" datatype: "UINT8" shape: 3 } raw_inputs: "abc"
              inputs { name: "shop" datatype: "BYTES" shape: 1 } raw_inputs: "\2\0\0\0s1")")};
}

void try_input(std::string_view input) {
  if (input.empty()) return;
  const auto choice = static_cast<unsigned char>(input.front());
  const bool by_feeds = choice / kFormCount % 2 == 1;
  HttpBody body{std::string(input.substr(1))};
  const Route route("POST", body.bytes.substr(0, 64));
  if (choice % kFormCount == kGrpc) {
    inference::InferRequest message;
    inference::InferResponse response;
    if (message.ParseFromString(body.bytes))
      write_reply(reply_to(request_in(message, kLimits), by_feeds), response);
    return;
  }
  if (choice % kFormCount == kCompressed)
    body.bytes = decoded_body("gzip", body.bytes, kLimits.bytes);
  // A zero byte stands between the JSON and the binary tensors.
  if (const size_t end = body.bytes.find('\0');
      choice % kFormCount == kJsonAndBinary && end != std::string::npos)
    body.bytes.erase(body.json_length.emplace(end), 1);
  const JsonRequest request = parse_json_request(body, kLimits);
  json_reply("m", request, reply_to(request, by_feeds));
}

}  // namespace flotilla::fuzz
