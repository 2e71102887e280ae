#include "flotilla/deploy/serving/serve.h"

#include <absl/strings/ascii.h>

#include <algorithm>
#include <cstring>
#include <thread>

#include "flotilla/deploy/serving/grpc_server.h"
#include "flotilla/deploy/serving/http_server.h"
#include "flotilla/deploy/serving/lost_pages.h"
#include "flotilla/pserver/net/address/endpoint.h"
#include "flotilla/pserver/net/address/resolver.h"
#include "flotilla/runtime/base/log.h"
#include "flotilla/trainer/saving/model_folder.h"

namespace flotilla::serving {
namespace {

constexpr std::chrono::milliseconds kWatchingPeriod{50};

// A job that was started at the same moment has this long to make its output folder.
constexpr std::chrono::seconds kTimeForFolder{3};

void check_name(const std::string& name) {
  const auto is_plain = [](unsigned char c) {
    return absl::ascii_isalnum(c) || c == '-' || c == '_' || c == '.';
  };
  if (!name.empty() && !name.starts_with('.') && std::ranges::all_of(name, is_plain)) return;
  fail(ErrorCode::kConfiguration,
       "--name is {}; it is part of a URL, so it may have only letters, digits, '-', '_' and '.'",
       quote(name));
}

Address address_for(const ServeOptions& options, const Credentials& credentials) {
  if (!is_host(options.host))
    fail(ErrorCode::kConfiguration, "--host is {}; it must be a host, with no port",
         quote(options.host));
  std::vector<Address> addresses = resolve(without_brackets(options.host), {0, [] {}});
  std::ranges::stable_partition(addresses, [](const Address& one) { return !one.is_ipv6(); });
  const Address& address = addresses.front();
  if (!address.is_loopback() && !credentials.restricts_access()) {
    if (!credentials.allows_insecure) {
      fail(ErrorCode::kConfiguration,
           "anybody who can reach {} could use the model. Set FLOTILLA_JOB_TOKEN to a secret that "
           "clients must give, or set FLOTILLA_TLS_CA, FLOTILLA_TLS_CERT and FLOTILLA_TLS_KEY for "
           "mutual TLS. To go without, set FLOTILLA_INSECURE=1",
           printable(options.host));
    }
    log(LogLevel::kWarning,
        "FLOTILLA_INSECURE is set, so anybody who can reach {} may use the model",
        printable(options.host));
  }
  if (options.port != 0 && options.port == options.grpc_port)
    fail(ErrorCode::kConfiguration, "--port and --grpc-port must differ");
  for (const int port : {options.port, options.grpc_port.value_or(0)}) {
    const int error = address.try_to_bind(port);
    if (error == 0) continue;
    fail(error == EADDRINUSE ? ErrorCode::kIo : ErrorCode::kConfiguration,
         "cannot listen on {}: {}", endpoint_at(address.text(), port), std::strerror(error));
  }
  return address;
}

void open_first_version(const std::filesystem::path& folder, ModelWatcher& watcher) {
  const auto deadline = std::chrono::steady_clock::now() + kTimeForFolder;
  while (!exists(folder) && model_paths_in(folder).empty()) {
    if (std::chrono::steady_clock::now() > deadline) model_path_in(folder);  // It throws.
    std::this_thread::sleep_for(kWatchingPeriod);
  }
  const std::optional<Error> error = watcher.refresh();
  if (watcher.current()) return;
  if (error) throw Error(*error);
  if (!is_directory(folder)) model_path_in(folder);
  log(LogLevel::kWarning, "{} holds no model yet, so the server is not ready until it does",
      quote(folder.native()));
}

// The folder may be out of reach for a while, and the version in memory is served meanwhile.
void watch(ModelWatcher& watcher, const std::stop_token& stop) {
  std::string last_complaint;
  for (; !stop.stop_requested(); std::this_thread::sleep_for(kWatchingPeriod)) {
    try {
      watcher.refresh();
    } catch (const std::exception& error) {
      if (std::exchange(last_complaint, error.what()) != error.what())
        log(LogLevel::kWarning, "cannot look for a new version: {}", error.what());
    }
  }
}

}  // namespace

void serve(const ServeOptions& options, const std::stop_token& stop,
           const std::function<void()>& on_ready) {
  check_name(options.name);
  const Credentials credentials = Credentials::from_environment();
  const Address address = address_for(options, credentials);
  survive_lost_pages();
  ModelWatcher watcher(options.model_dir);
  open_first_version(options.model_dir, watcher);

  InferenceService service(options, watcher, credentials.token);
  on_ready();
  HttpServer http(service, address, credentials.tls);
  std::optional<GrpcServer> grpc;
  if (options.grpc_port) {
    grpc.emplace(service, address, *options.grpc_port, credentials.tls);
    log(LogLevel::kInfo, "gRPC is at {}", endpoint_at(address.text(), grpc->port()));
  }
  log(LogLevel::kInfo, "the model is at http{}://{}/v2/models/{}", credentials.tls ? "s" : "",
      endpoint_at(address.text(), http.port()), options.name);
  watch(watcher, stop);

  service.begin_stopping();
  const auto deadline = std::chrono::system_clock::now() +
                        std::chrono::duration_cast<std::chrono::system_clock::duration>(
                            std::chrono::duration<double>(options.grace));
  http.stop_listening();
  if (grpc) grpc->finish(deadline);
  http.finish(deadline);
}

}  // namespace flotilla::serving
