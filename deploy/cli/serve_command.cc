#include "flotilla/deploy/cli/commands.h"
#include "flotilla/deploy/cli/common_options.h"
#include "flotilla/deploy/launcher/exit_code.h"
#include "flotilla/deploy/launcher/signal_watcher.h"
#include "flotilla/deploy/serving/serve.h"

namespace flotilla::cli {

int run_serve(OptionParser& parser, const Arguments& arguments) {
  constexpr int kLastPort = 65'535;
  serving::ServeOptions options{.release = FLOTILLA_VERSION};
  parser.one({"--model-dir", "DIR", "The --output of train, or any saved model", true},
             set_text(options.model_dir));
  parser.one({"--name", "NAME", "What requests call the model", true}, set_text(options.name));
  parser.one({"--port", "P", "For HTTP; 0 takes any that is free", true},
             set_number(options.port, 0, kLastPort));
  parser.one({"--grpc-port", "G", "For gRPC, which is off without it"},
             set_number(options.grpc_port, 0, kLastPort));
  parser.one({"--host", "HOST",
              "Where to listen (default 127.0.0.1); beyond loopback it needs a token or TLS"},
             set_text(options.host));
  add_log_level(parser);
  parser.section("Limits");
  parser.one({"--threads", "T", "Requests that are scored at once (default: one for each core)"},
             set_number(options.threads, 1, 1024));
  parser.one({"--max-waiting", "N", "Requests that may wait; any more are refused (default 64)"},
             set_number(options.max_waiting, 0, 10'000));
  parser.one({"--max-rows", "N", "In one request (default 10000)"},
             set_number<int64_t>(options.max_rows, 1, 10'000'000));
  parser.one({"--max-bytes", "N", "In one request (default 16777216)"},
             set_number<int64_t>(options.max_bytes, 1024, 1 << 30));
  parser.one({"--grace", "SECONDS", "How long SIGTERM waits for requests in flight (default 20)"},
             set_number(options.grace, 0.0, 1e6));
  if (!parser.parse(arguments)) return kExitDone;
  SignalWatcher signals(options.grace);
  serving::serve(options, signals.stop_token(), [&] { signals.begin_work(); });
  return kExitDone;
}

}  // namespace flotilla::cli
