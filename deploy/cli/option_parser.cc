#include "flotilla/deploy/cli/option_parser.h"

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <algorithm>
#include <sstream>

#include "flotilla/deploy/cli/results.h"

namespace flotilla {
namespace {

std::string with_dashes(std::string option) {
  std::replace(option.begin(), std::ranges::find(option, '='), '_', '-');
  return option;
}

template <typename Value>
CLI::Option* add(CLI::App& app, const OptionSpec& spec, std::function<void(const Value&)> set) {
  const auto checked = [name = spec.names.substr(0, spec.names.find(',')),
                        set = std::move(set)](const Value& value) {
    try {
      set(value);
    } catch (const Error& error) {
      fail(ErrorCode::kConfiguration, "{}: {}", name, error.what());
    }
  };
  return app.add_option_function<Value>(spec.names, checked, spec.help)
      ->required(spec.required)
      ->option_text(spec.value + (spec.required ? " (required)" : ""));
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
  add<std::string>(*app_, spec, set)->multi_option_policy(CLI::MultiOptionPolicy::TakeLast);
}

void OptionParser::many(const OptionSpec& spec,
                        const std::function<void(const std::vector<std::string>&)>& set) {
  add<std::vector<std::string>>(*app_, spec, set);
}

void OptionParser::list(const OptionSpec& spec, std::vector<std::string>& target) {
  many(spec, [&target](const std::vector<std::string>& values) {
    target.clear();
    std::istringstream items(join(values, ","));
    for (std::string item; std::getline(items, item, ',');) {
      if (!trim(item).empty()) target.emplace_back(trim(item));
    }
    if (target.empty()) fail(ErrorCode::kConfiguration, "it cannot be empty");
  });
}

void OptionParser::operand(const std::string& name, const std::string& help, std::string& target) {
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

void OptionParser::fill_in(const std::vector<ConfigEntry>& entries) {
  std::vector<CLI::Option*> set_here;
  for (const ConfigEntry& entry : entries) {
    CLI::Option* option = app_->get_option_no_throw("--" + with_dashes(entry.key));
    if (option == nullptr || entry.key == "config" || entry.key == "help") {
      fail(ErrorCode::kConfiguration, "{}: there is no option {}; {} --help lists them",
           entry.where, quote(entry.key), app_->get_name());
    }
    if (std::ranges::count(set_here, option) != 0) {
      fail(ErrorCode::kConfiguration, "{}: {} is set twice", entry.where, option->get_name());
    }
    if (option->count() != 0 || entry.values.empty()) continue;
    if (entry.values.size() > 1 && option->get_items_expected_max() <= 1) {
      fail(ErrorCode::kConfiguration, "{}: {} takes one value", entry.where, option->get_name());
    }
    set_here.push_back(option);
    try {
      option->add_result(entry.values)->run_callback();
    } catch (const std::runtime_error& error) {
      fail(ErrorCode::kConfiguration, "{}: {}", entry.where, error.what());
    }
  }
}

bool OptionParser::parse(std::vector<std::string> arguments) {
  for (std::string& argument : arguments) {
    if (argument.starts_with("--")) argument = with_dashes(argument);
  }
  std::ranges::reverse(arguments);
  std::string complaint;
  try {
    app_->parse(arguments);
  } catch (const CLI::CallForHelp&) {
    print_result(app_->help());
    return false;
  } catch (const CLI::ParseError& error) {
    complaint = printable(error.what());
    if (complaint.ends_with(" missing"))
      complaint = complaint.substr(0, complaint.find(':')) + " needs a value";
  }
  // A misspelt option comes first, since it is often why a required one is missing.
  const std::vector<std::string> extras = app_->remaining();
  if (!extras.empty()) complaint = quote(extras.front()) + " is not an option of this command";
  if (complaint.empty()) return true;
  fail(ErrorCode::kConfiguration, "{}; see {} --help", complaint, app_->get_name());
}

OptionParser::Setter set_text(std::string& target) {
  return [&target](const std::string& text) {
    if (text.empty()) fail(ErrorCode::kConfiguration, "it cannot be empty");
    target = text;
  };
}

OptionParser::Setter set_choice(std::string& target, const std::vector<std::string>& choices) {
  return [&target, choices](const std::string& text) {
    if (std::ranges::count(choices, text) == 0) {
      fail(ErrorCode::kConfiguration, "{} is not one of {}", quote(text), join(choices));
    }
    target = text;
  };
}

}  // namespace flotilla
