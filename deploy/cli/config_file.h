#pragma once

#include <string>
#include <vector>

namespace flotilla::cli {

// One `key = value` of a TOML file, as it would be typed on the command line.
struct ConfigEntry {
  std::string key;
  std::vector<std::string> values;
  std::string where;  // The file and line.
};

std::vector<ConfigEntry> read_config_file(const std::string& path);

}  // namespace flotilla::cli
