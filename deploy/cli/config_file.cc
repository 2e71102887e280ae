#include "flotilla/deploy/cli/config_file.h"

#include <toml++/toml.h>

#include <filesystem>

#include "flotilla/deploy/cli/output.h"

namespace flotilla::cli {
namespace {

std::string place(const std::string& path, const toml::source_region& region) {
  return fmt::format("{}, line {}", printable(path), region.begin.line);
}

std::string typed_text(const toml::node& value, const ConfigEntry& entry) {
  if (const auto* text = value.as_string()) return text->get();
  if (const auto* whole = value.as_integer()) return fmt::format("{}", whole->get());
  if (const auto* real = value.as_floating_point()) return fmt::format("{}", real->get());
  if (const auto* flag = value.as_boolean()) return fmt::format("{}", flag->get());
  fail_usage(
      "{}: {} must be text, a number, true, false or a list of these; the file has no sections",
      entry.where, quote(entry.key));
}

}  // namespace

std::vector<ConfigEntry> read_config_file(const std::string& path) try {
  // Each process of a local cluster reads it again, so a pipe will not do.
  if (!std::filesystem::is_regular_file(path)) {
    fail_usage("--config is {}, which is not a regular file", quote(path));
  }
  std::vector<ConfigEntry> entries;
  for (const auto& [key, value] : toml::parse_file(path)) {
    ConfigEntry& entry =
        entries.emplace_back(ConfigEntry{std::string(key.str()), {}, place(path, key.source())});
    if (const toml::array* list = value.as_array()) {
      for (const toml::node& item : *list) entry.values.push_back(typed_text(item, entry));
    } else {
      entry.values.push_back(typed_text(value, entry));
    }
  }
  return entries;
} catch (const toml::parse_error& error) {
  fail_usage("{}: this is not TOML in UTF-8: {}", place(path, error.source()),
             printable(error.description()));
}

}  // namespace flotilla::cli
