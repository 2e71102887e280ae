#pragma once

#include <fmt/core.h>

#include <charconv>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "flotilla/deploy/cli/config_file.h"
#include "flotilla/deploy/cli/output.h"

namespace CLI {
class App;
}

namespace flotilla::cli {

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

  // Adds an option with several values, which may also have commas between them.
  void list(const OptionSpec& spec, std::vector<std::string>& target);

  // Adds the arguments that are not options, of which there must be at least one.
  void operands(const std::string& name, const std::string& help, std::vector<std::string>& target);

  // Sets the targets of all the options that were given once more. Call it after `parse`.
  void reapply();

  // Sets those of these options that have not been given. Call it after `parse`.
  void fill_in(const std::vector<ConfigEntry>& entries);

  // Adds --config, a TOML file for the options that the command line leaves out. Call it first.
  void allow_config_file();

  // Returns false if it printed the help instead.
  bool parse(std::vector<std::string> arguments);

 private:
  std::unique_ptr<CLI::App> app_;
};

// Returns the text without the white space at its ends.
std::string_view without_spaces(std::string_view text);

// Returns the items with a comma and a space between them.
std::string listed(const std::vector<std::string>& items);

// Parses a number, and throws unless it is from `low` to `high`.
template <typename T>
T number_within(std::string_view text, T low, T high) {
  std::string_view digits = without_spaces(text);
  if (digits.starts_with('+') && !digits.starts_with("+-")) digits.remove_prefix(1);
  T number{};
  const char* end = std::to_address(digits.end());
  const auto [stop, error] = std::from_chars(std::to_address(digits.begin()), end, number);
  if (error == std::errc() && stop == end && number >= low && number <= high) return number;
  fail_usage("{} is not {} from {} to {}", quote(text),
             std::is_integral_v<T> ? "a whole number" : "a number", low, high);
}

template <typename T, typename Target>
OptionParser::Setter set_number(Target& target, T low, T high) {
  return [&target, low, high](const std::string& text) { target = number_within(text, low, high); };
}

// Returns the position of `text`, or throws if it is not one of the choices.
size_t position_among(const std::vector<std::string>& choices, const std::string& text);

OptionParser::Setter set_text(std::string& target);
OptionParser::Setter set_choice(std::string& target, const std::vector<std::string>& choices);

// Sets an enum or a bool to the position of the value among `names`.
template <typename Enum>
OptionParser::Setter set_enum(Enum& target, const std::vector<std::string>& names) {
  return [&target, names](const std::string& text) {
    target = static_cast<Enum>(position_among(names, text));
  };
}

}  // namespace flotilla::cli
