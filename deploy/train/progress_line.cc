#include "flotilla/deploy/train/progress_line.h"

#include <unistd.h>

#include "flotilla/deploy/results.h"
#include "flotilla/runtime/environment.h"
#include "flotilla/runtime/fail.h"
#include "flotilla/runtime/log.h"

namespace flotilla {
namespace {

constexpr const char* kStyleVariable = "FLOTILLA_PROGRESS";
constexpr double kLiveSeconds = 0.1;
constexpr double kPlainSeconds = 10;

std::string progress_style() {
  const bool is_terminal = isatty(STDERR_FILENO) != 0 && environment("TERM") != "dumb";
  std::string style = environment(kStyleVariable).value_or(is_terminal ? "live" : "plain");
  if (style != "live" && style != "plain")
    fail(ErrorCode::kConfiguration, "{} is {}; it must be live or plain", kStyleVariable,
         quote(style));
  return style;
}

std::string duration_text(double seconds) {
  if (seconds < 100) return fmt::format("{:.0f} s", seconds);
  return seconds < 6000 ? fmt::format("{:.0f} min", seconds / 60)
                        : fmt::format("{:.1f} h", seconds / 3600);
}

}  // namespace

void pass_on_progress_style() { setenv(kStyleVariable, progress_style().c_str(), 1); }

ProgressLine::ProgressLine(int64_t epochs)
    : epochs_(epochs),
      is_live_(progress_style() == "live" && log_enabled(LogLevel::kInfo)),
      due_(is_live_ ? 0 : kPlainSeconds) {}

ProgressLine::~ProgressLine() { show_activity(""); }

void ProgressLine::show(const JobProgress& progress) {
  if (progress.seconds < due_) return;
  due_ = progress.seconds + (is_live_ ? kLiveSeconds : kPlainSeconds);
  const std::string text =
      fmt::format("{:.0f}% done, epoch {}/{}, {} examples/s, loss {:.4f}, {} left",
                  std::floor(100 * progress.share_done), progress.epoch, epochs_,
                  with_commas(progress.examples_per_second), progress.loss,
                  duration_text(progress.seconds * (1 / progress.share_done - 1)));
  if (is_live_) {
    set_status_line(text);
  } else {
    log(LogLevel::kInfo, "{}", text);
  }
}

void ProgressLine::show_activity(const std::string& text) const {
  if (is_live_) set_status_line(text);
}

}  // namespace flotilla
