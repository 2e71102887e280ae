#include "flotilla/deploy/cli/common_options.h"

#include <absl/strings/ascii.h>

#include "flotilla/runtime/log_level.h"

namespace flotilla::cli {

void add_log_level(OptionParser& parser) {
  parser.one(
      {"--log-level", "LEVEL", "trace (each op), debug, info (default), warning, error or off"},
      [](const std::string& text) {
        const std::string level =
            absl::AsciiStrToLower(text);  // Fleet spells its levels in capitals.
        set_log_level(level);
        setenv("FLOTILLA_LOG_LEVEL", level.c_str(),
               1);  // The processes that are launched inherit it.
      });
}

void add_recovery_options(OptionParser& parser, RecoveryOptions& options) {
  parser.one({"--max-restarts,--max-restart", "N",
              "How often to restart after a crash with no checkpoint between (default 3)"},
             set_number(options.max_restarts, 0, 1'000'000));
  parser.one({"--grace", "SECONDS", "How long SIGTERM waits for a last checkpoint (default 60)"},
             set_number(options.grace_seconds, 0.0, 1e6));
}

void add_timeout(OptionParser& parser, double& seconds) {
  parser.one({"--timeout", "SECONDS", "How long a peer may be absent or silent (default 120)"},
             set_number(seconds, 1.0, 1e9));
}

void add_paths(OptionParser& parser, const OptionSpec& spec, std::vector<std::string>& target) {
  parser.many(spec, [&target](const std::vector<std::string>& paths) { target = paths; });
}

void add_reading_options(OptionParser& parser, std::string& pipe_command, int64_t& max_bad_rows,
                         FileLayout& layout) {
  parser.one({"--pipe-command", "CMD",
              "Read what bash prints for CMD, given each file as input and its path as $1"},
             set_text(pipe_command));
  parser.one({"--max-bad-rows", "N", "How many bad rows to skip before giving up (default 0)"},
             set_number<int64_t>(max_bad_rows, 0, INT64_MAX));
  parser.list({"--columns", "NAME,...", "The columns' names, for files with no header"},
              layout.columns);
  parser.flag("--no-header", "The files have no header; training names the columns c0, c1, ...",
              layout.no_header);
  parser.one({"--delimiter", "C", "A character, or tab (default: whichever of , ; | and tab fits)"},
             [&layout](const std::string& text) {
               const bool is_tab = text == "tab" || text == "\\t";
               if (!is_tab && text.size() != 1)
                 fail_usage("{} is not one ASCII character, or tab", quote(text));
               layout.delimiter = is_tab ? '\t' : text.front();
             });
}

}  // namespace flotilla::cli
