#include "flotilla/tests/support/process.h"

#include <fcntl.h>
#include <sys/wait.h>

#include <fstream>
#include <random>
#include <sstream>
#include <thread>

#include "flotilla/runtime/base/environment.h"
#include "flotilla/runtime/base/fail.h"
#include "flotilla/runtime/os/file.h"

namespace flotilla {

void wait_until(const std::string& what, const std::function<bool()>& holds) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::minutes(2);
  while (!holds()) {
    if (std::chrono::steady_clock::now() > deadline) throw std::runtime_error("gave up on " + what);
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
}

Process::Process(const TempFolder& folder, const Arguments& command,
                 const Environment& environment) {
  const File output(streams_ / "output", O_WRONLY | O_CREAT);
  const File errors(streams_ / "errors", O_WRONLY | O_CREAT);
  ChildOptions options{
      {"env", "--chdir", folder.path()}, environment, output.descriptor(), errors.descriptor()};
  options.command.insert(options.command.end(), command.begin(), command.end());
  child_ = std::make_unique<ChildProcess>(options);
}

void Process::wait_for_log(const std::string& words) const {
  try {
    wait_until("the log line " + words, [&] { return log().find(words) != std::string::npos; });
  } catch (const std::runtime_error& error) {
    throw std::runtime_error(fmt::format("{}; the log begins:\n{:.4000}", error.what(), log()));
  }
}

Outcome Process::wait() {
  wait_until("a process", [&] { return child_->status().has_value(); });
  const int status = child_->status().value_or(0);
  return {WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status),
          read_file(streams_ / "output"), read_file(streams_ / "errors")};
}

bool is_alive(pid_t id) {
  std::string status;
  std::getline(std::ifstream(fmt::format("/proc/{}/stat", id)), status);
  return !status.empty() && status.find(") Z ") == std::string::npos;
}

pid_t member_id(const Process& launcher, const std::string& name) {
  const std::string words = name + " is process ";
  launcher.wait_for_log(words);
  const std::string log = launcher.log();
  return std::stoi(log.substr(log.rfind(words) + words.size()));
}

std::string built_program(const std::string& name) {
  return std::filesystem::read_symlink("/proc/self/exe").parent_path() / name;
}

Arguments flotilla_command(const std::string& words) {
  Arguments command = {built_program()};
  std::istringstream stream(words);
  for (std::string word; stream >> word;) command.push_back(word);
  return command;
}

Outcome CommandTest::run(const std::string& words, const Environment& environment) const {
  return Process(folder_, flotilla_command(words), environment).wait();
}

std::string CommandTest::succeed(const std::string& words) const {
  const Outcome outcome = run(words);
  EXPECT_EQ(outcome.code, 0) << words << '\n' << outcome.errors;
  return outcome.output;
}

void CommandTest::expect_failure(int code, const std::string& message, const std::string& words,
                                 const Environment& environment) const {
  const Outcome outcome = run(words, environment);
  EXPECT_EQ(outcome.code, code) << words << '\n' << outcome.errors;
  EXPECT_THAT(outcome.errors, HasSubstr(message)) << words;
}

bool CommandTest::link_real_data(const std::string& name) const {
  const std::optional<std::string> data = environment("FLOTILLA_TEST_DATA");
  if (data)
    std::filesystem::create_directory_symlink(std::filesystem::absolute(*data) / name,
                                              folder_ / name);
  return data.has_value();
}

std::string libsvm_rows(int rows, uint64_t seed) {
  std::mt19937_64 random(seed);
  std::string text;
  for (int row = 0; row < rows; ++row) {
    const uint64_t telling = random() % 10;
    const uint64_t noise = 10 + random() % 50;
    text += fmt::format("{} {}:1 {}:0.5\n", telling < random() % 10 ? "+1" : "-1", telling, noise);
  }
  return text;
}

}  // namespace flotilla
