#pragma once

#include <fmt/core.h>

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "flotilla/deploy/cli/config_file.h"
#include "flotilla/runtime/base/fail.h"
#include "flotilla/runtime/base/text.h"

namespace CLI {
class App;
}

namespace flotilla {

struct OptionSpec {
  std::string names;  // Such as "--worker-num,--trainer-num".
  std::string value;  // What the help calls the value.
  std::string help;
  bool required = false;
};

// One command's options. An underscore in a name stands for a dash. A wrong use is a kConfiguration
// Error that names the option.
class OptionParser {
 public:
  // Throws, with what the value must be, if it is not valid.
  using Setter = std::function<void(const std::string& value)>;

  OptionParser(const std::string& command, const std::string& summary, const std::string& example);
  ~OptionParser();

  // Later options stand under this heading in the help. An empty one hides them. It returns the
  // heading before.
  std::string section(const std::string& heading);

  void flag(const std::string& name, const std::string& help, bool& target);
  void one(const OptionSpec& spec, const Setter& set);
  void many(const OptionSpec& spec,
            const std::function<void(const std::vector<std::string>&)>& set);

  // Its values may also have commas between them.
  void list(const OptionSpec& spec, std::vector<std::string>& target);

  // Adds the one argument that is not an option.
  void operand(const std::string& name, const std::string& help, std::string& target);

  // After `parse`: sets those of these options that have not been given.
  void fill_in(const std::vector<ConfigEntry>& entries);

  // Adds --config, a TOML file for the options that the command line leaves out. Call it first.
  void allow_config_file();

  // Returns false if it printed the help instead.
  bool parse(std::vector<std::string> arguments);

 private:
  std::unique_ptr<CLI::App> app_;
};

template <typename T>
T number_within(std::string_view text, T low, T high) {
  const std::optional<T> number = parse_number<T>(trim(text));
  if (number && *number >= low && *number <= high) return *number;
  fail(ErrorCode::kConfiguration, "{} is not {} from {} to {}", quote(text),
       std::is_integral_v<T> ? "a whole number" : "a number", low, high);
}

template <typename T, typename Target>
OptionParser::Setter set_number(Target& target, T low, T high) {
  return [&target, low, high](const std::string& text) { target = number_within(text, low, high); };
}

OptionParser::Setter set_text(std::string& target);
OptionParser::Setter set_choice(std::string& target, const std::vector<std::string>& choices);

}  // namespace flotilla
