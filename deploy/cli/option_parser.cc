#include "flotilla/deploy/cli/option_parser.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <algorithm>
#include <sstream>

#include "flotilla/deploy/cli/output.h"

namespace flotilla::cli {
namespace {

std::string with_dashes(std::string option) {
  std::replace(option.begin(), std::ranges::find(option, '='), '_', '-');
  return option;
}

template <typename Value>
CLI::Option* add_checked_option(CLI::App& app, const OptionSpec& spec,
                                std::function<void(const Value&)> set) {
  const auto checked = [name = spec.names.substr(0, spec.names.find(',')),
                        set = std::move(set)](const Value& value) {
    try {
      set(value);
    } catch (const Error& error) {
      fail_usage("{}: {}", name, error.what());
    }
  };
  return app.add_option_function<Value>(spec.names, checked, spec.help)
      ->required(spec.required)
      ->option_text(spec.value + (spec.required ? " (required)" : ""));
}

bool takes_a_value(const CLI::App& app, const std::string& name) {
  const CLI::Option* option = name.starts_with("--") ? app.get_option_no_throw(name) : nullptr;
  return option != nullptr && option->get_items_expected_min() > 0;
}

// CLI11 would take the next argument as the value of `--option=`, whatever that is. A shell leaves
// this when a variable is not set.
void expect_values(const CLI::App& app, const std::vector<std::string>& arguments) {
  for (const std::string& argument : arguments) {
    if (argument == "--") return;
    const bool is_cut_short = argument.ends_with('=');
    const std::string name = argument.substr(0, argument.size() - (is_cut_short ? 1 : 0));
    if ((is_cut_short || &argument == &arguments.back()) && takes_a_value(app, name))
      fail_usage("{} needs a value; see {} --help", app.get_option(name)->get_name(),
                 app.get_name());
  }
}

}  // namespace

OptionParser::OptionParser(const std::string& command, const std::string& summary,
                           const std::string& example)
    : app_(std::make_unique<CLI::App>(summary + "\n", "flotilla " + command)) {
  app_->footer("Example:\n  " + example + "\n");
  app_->get_formatter()->column_width(34);
  app_->allow_extras();
}

OptionParser::~OptionParser() = default;

std::string OptionParser::section(const std::string& heading) {
  std::string before = app_->option_defaults()->get_group();
  app_->option_defaults()->group(heading);
  return before;
}

void OptionParser::flag(const std::string& name, const std::string& help, bool& target) {
  app_->add_flag(name, target, help);
}

void OptionParser::one(const OptionSpec& spec, const Setter& set) {
  add_checked_option<std::string>(*app_, spec, set)
      ->multi_option_policy(CLI::MultiOptionPolicy::TakeLast);
}

void OptionParser::many(const OptionSpec& spec,
                        const std::function<void(const std::vector<std::string>&)>& set) {
  add_checked_option<std::vector<std::string>>(*app_, spec, set);
}

void OptionParser::list(const OptionSpec& spec, std::vector<std::string>& target) {
  many(spec, [&target](const std::vector<std::string>& values) {
    target.clear();
    std::istringstream items(fmt::to_string(fmt::join(values, ",")));
    for (std::string item; std::getline(items, item, ',');) {
      if (!without_spaces(item).empty()) target.emplace_back(without_spaces(item));
    }
    if (target.empty()) fail_usage("it cannot be empty");
  });
}

void OptionParser::operands(const std::string& name, const std::string& help,
                            std::vector<std::string>& target) {
  app_->add_option(name, target, help)->required()->option_text(" ");
}

// CLI11 runs callbacks in the order the options were added, and checks what is required after that.
void OptionParser::allow_config_file() {
  app_->add_option("--config", "A TOML file of options, such as epochs = 5; the command line wins")
      ->option_text("FILE")
      ->type_size(1)
      ->expected(1)
      ->each([this](const std::string& path) { fill_in(read_config_file(path)); });
}

void OptionParser::reapply() {
  for (CLI::Option* option : app_->get_options()) {
    if (option->count() != 0) option->run_callback();
  }
}

void OptionParser::fill_in(const std::vector<ConfigEntry>& entries) {
  std::vector<CLI::Option*> set_here;
  for (const ConfigEntry& entry : entries) {
    CLI::Option* option = app_->get_option_no_throw("--" + with_dashes(entry.key));
    if (option == nullptr || entry.key == "config" || entry.key == "help") {
      fail_usage("{}: there is no option {}; {} --help lists them", entry.where, quote(entry.key),
                 app_->get_name());
    }
    if (std::ranges::count(set_here, option) != 0) {
      fail_usage("{}: {} is set twice", entry.where, option->get_name());
    }
    if (option->count() != 0 || entry.values.empty()) continue;
    if (entry.values.size() > 1 && option->get_items_expected_max() <= 1) {
      fail_usage("{}: {} takes one value", entry.where, option->get_name());
    }
    set_here.push_back(option);
    try {
      option->add_result(entry.values)->run_callback();
    } catch (const std::runtime_error& error) {
      fail_usage("{}: {}", entry.where, error.what());
    }
  }
}

bool OptionParser::parse(std::vector<std::string> arguments) {
  for (std::string& argument : arguments) {
    if (argument.starts_with("--")) argument = with_dashes(argument);
  }
  expect_values(*app_, arguments);
  std::ranges::reverse(arguments);
  std::string complaint;
  try {
    app_->parse(arguments);
  } catch (const CLI::CallForHelp&) {
    print_result(app_->help());
    return false;
  } catch (const CLI::ParseError& error) {
    complaint = printable(error.what());
  }
  // A misspelt option comes first, since it is often why a required one is missing.
  const std::vector<std::string> extras = app_->remaining();
  if (!extras.empty()) {
    // The value of a misspelt option may be a secret.
    const std::string& word = extras.front();
    const std::string name = word.starts_with('-') ? word.substr(0, word.find('=')) : word;
    complaint = quote(name) + " is not an option of this command";
  }
  if (complaint.empty()) return true;
  fail_usage("{}; see {} --help", complaint, app_->get_name());
}

std::string_view without_spaces(std::string_view text) {
  constexpr std::string_view kSpaces = " \t\n\v\f\r";
  text.remove_prefix(std::min(text.find_first_not_of(kSpaces), text.size()));
  return text.substr(0, text.find_last_not_of(kSpaces) + 1);
}

std::string listed(const std::vector<std::string>& items) {
  return fmt::to_string(fmt::join(items, ", "));
}

size_t position_among(const std::vector<std::string>& choices, const std::string& text) {
  const auto found = std::ranges::find(choices, text);
  if (found == choices.end()) fail_usage("{} is not one of {}", quote(text), listed(choices));
  return found - choices.begin();
}

OptionParser::Setter set_text(std::string& target) {
  return [&target](const std::string& text) {
    if (text.empty()) fail_usage("it cannot be empty");
    target = text;
  };
}

OptionParser::Setter set_choice(std::string& target, const std::vector<std::string>& choices) {
  return [&target, choices](const std::string& text) {
    target = choices[position_among(choices, text)];
  };
}

}  // namespace flotilla::cli
