#include "flotilla/deploy/cli/train/progress_line.h"

#include <unistd.h>

#include <utility>

#include "flotilla/deploy/cli/results.h"
#include "flotilla/runtime/base/environment.h"
#include "flotilla/runtime/base/fail.h"
#include "flotilla/runtime/base/log.h"

namespace flotilla {
namespace {

constexpr const char* kStyleVariable = "FLOTILLA_PROGRESS";
constexpr double kLiveSeconds = 0.1;
constexpr double kPlainSeconds = 10;
constexpr double kLeastWindowSeconds = 1;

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

ProgressLine::ProgressLine(int64_t epochs, double job_rows)
    : epochs_(epochs),
      job_rows_(job_rows),
      is_live_(progress_style() == "live" && log_enabled(LogLevel::kInfo)) {
  start_from({});
}

ProgressLine::~ProgressLine() { show_activity(""); }

void ProgressLine::start_from(const JobTotals& totals) {
  window_start_ = next_window_start_ = totals;
  due_ = totals.seconds + (is_live_ ? 0 : kPlainSeconds);
}

void ProgressLine::show(int64_t epoch, const JobTotals& now) {
  if (now.seconds < due_ || now.rows <= next_window_start_.rows) return;
  due_ = now.seconds + (is_live_ ? kLiveSeconds : kPlainSeconds);
  if (now.seconds - next_window_start_.seconds >= kLeastWindowSeconds)
    window_start_ = std::exchange(next_window_start_, now);
  const double rows = now.rows - window_start_.rows;
  const std::string text =
      fmt::format("{:.0f}% done, epoch {}/{}, {} examples/s, loss {:.4f}, {} left",
                  std::floor(100 * now.rows / job_rows_), epoch, epochs_,
                  with_commas(rows / (now.seconds - window_start_.seconds)),
                  (now.loss_sum - window_start_.loss_sum) / rows,
                  duration_text(now.seconds * (job_rows_ / now.rows - 1)));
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
