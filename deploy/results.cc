#include "flotilla/deploy/results.h"

#include <cstdio>

#include "flotilla/runtime/fail.h"
#include "flotilla/runtime/log.h"

namespace flotilla {

void print_result(std::string_view text) {
  if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size() || std::fflush(stdout) != 0) {
    fail_io("cannot write to", "standard output");
  }
}

std::string json_text(const Json& json) { return json.dump(2) + "\n"; }

Json metrics_json(BinaryMetrics& metrics) {
  const auto or_null = [](std::optional<double> value) { return value ? Json(*value) : Json(); };
  const std::optional<double> auc = metrics.auc();
  if (!auc) log(LogLevel::kWarning, "there is no AUC, because the rows do not have both labels");
  return {
      {"rows", metrics.rows()}, {"auc", or_null(auc)}, {"log_loss", or_null(metrics.log_loss())}};
}

}  // namespace flotilla
