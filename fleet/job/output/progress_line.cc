#include "flotilla/fleet/progress.h"

#include <unistd.h>

#include <cmath>
#include <utility>

#include "flotilla/fleet/job/records/text.h"
#include "flotilla/runtime/base/environment.h"
#include "flotilla/runtime/base/fail.h"
#include "flotilla/runtime/base/log.h"

namespace flotilla::job {
namespace {

constexpr const char* kStyleVariable = "FLOTILLA_PROGRESS";
constexpr double kLiveSeconds = 0.1;
constexpr double kPlainSeconds = 10;
constexpr double kLeastWindowSeconds = 1;

std::string duration_text(double seconds) {
  if (seconds < 100) return fmt::format("{:.0f} s", seconds);
  return seconds < 6000 ? fmt::format("{:.0f} min", seconds / 60)
                        : fmt::format("{:.1f} h", seconds / 3600);
}

}  // namespace

std::string progress_style() {
  const bool is_terminal = isatty(STDERR_FILENO) != 0 && environment("TERM") != "dumb";
  std::string style = environment(kStyleVariable).value_or(is_terminal ? "live" : "plain");
  if (style != "live" && style != "plain")
    fail(ErrorCode::kConfiguration, "{} is {}; it must be live or plain", kStyleVariable,
         quote(style));
  return style;
}

ProgressLine::~ProgressLine() {
  if (is_live_) set_status_line("");
}

void ProgressLine::show(const Progress& progress) {
  switch (progress.event) {
    case Progress::Event::kBaseline:
      is_live_ = progress_style() == "live" && log_enabled(LogLevel::kInfo);
      window_start_ = next_window_start_ = progress.done;
      next_due_seconds_ = progress.done.seconds + (is_live_ ? 0 : kPlainSeconds);
      break;
    case Progress::Event::kStep:
      show_step(progress);
      break;
    case Progress::Event::kPassEnd:
      if (is_live_) set_status_line(fmt::format("finishing epoch {}", progress.epoch));
      break;
    case Progress::Event::kJobEnd:
      if (is_live_) set_status_line("");
      break;
  }
}

void ProgressLine::show_step(const Progress& progress) {
  const Totals& now = progress.done;
  if (now.seconds < next_due_seconds_ || now.examples <= next_window_start_.examples) return;
  next_due_seconds_ = now.seconds + (is_live_ ? kLiveSeconds : kPlainSeconds);
  if (now.seconds - next_window_start_.seconds >= kLeastWindowSeconds)
    window_start_ = std::exchange(next_window_start_, now);
  const double rows = now.examples - window_start_.examples;
  const std::string text =
      fmt::format("{:.0f}% done, epoch {}/{}, {} examples/s, loss {:.4f}, {} left",
                  std::floor(100 * now.examples / progress.total_examples), progress.epoch,
                  progress.epochs, with_commas(rows / (now.seconds - window_start_.seconds)),
                  (now.loss_sum - window_start_.loss_sum) / rows,
                  duration_text(now.seconds * (progress.total_examples / now.examples - 1)));
  if (is_live_) {
    set_status_line(text);
  } else {
    log(LogLevel::kInfo, "{}", text);
  }
}

}  // namespace flotilla::job
