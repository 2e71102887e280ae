// `flotilla serve`, which docs/serving.md describes.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <stop_token>
#include <string>

namespace flotilla::serving {

// Each field stands for the option that has its name.
struct ServeOptions {
  std::string model_dir = {};
  std::string name = {};
  std::string host = "127.0.0.1";
  int port = 0;  // With 0, the system chooses one. So it does for gRPC.
  std::optional<int> grpc_port = {};
  std::optional<int> threads = {};  // By default there is one for each core.
  int64_t max_rows = 10'000;
  int64_t max_bytes = 16 << 20;
  int max_waiting = 64;
  double grace = 20;

  std::string release = {};  // The version of Flotilla, for the server's metadata.
};

// Serves until a stop is requested, and then finishes the requests in flight. It calls `on_ready`
// before it takes the first. It handles SIGBUS for the whole process.
void serve(const ServeOptions& options, const std::stop_token& stop,
           const std::function<void()>& on_ready);

}  // namespace flotilla::serving
