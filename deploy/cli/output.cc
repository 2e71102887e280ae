#include "flotilla/deploy/cli/output.h"

#include <cerrno>
#include <cstdio>
#include <system_error>
#include "flotilla/deploy/launcher/process_setup.h"

namespace flotilla::cli {

void print_result(std::string_view text) {
  if (std::fwrite(text.data(), 1, text.size(), stdout) == text.size() && std::fflush(stdout) == 0)
    return;
  const std::string reason = std::generic_category().message(errno);
  throw Error(ErrorCode::kIo, "cannot write to 'standard output': " + reason);
}

void print_error(const std::exception& error) {
  print_notice(std::string("flotilla: ") + error.what() + "\n");
}

}  // namespace flotilla::cli
