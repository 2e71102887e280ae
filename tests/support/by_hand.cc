#include "flotilla/tests/support/by_hand.h"

#include "flotilla/runtime/base/fail.h"

namespace flotilla {

std::string ByHand::endpoint(int server) const {
  return fmt::format("127.0.0.1:{}", ports_[server].number());
}

Process& ByHand::start(const std::string& name, const std::string& options,
                       Environment environment) {
  const int index = std::stoi(name.substr(1));
  environment.insert(common_.begin(), common_.end());
  environment.insert({{"PADDLE_PSERVERS_IP_PORT_LIST", endpoint(0) + "," + endpoint(1)},
                      {"PADDLE_TRAINERS_NUM", std::to_string(trainers_)}});
  if (name.starts_with('s')) {
    environment.insert({{"TRAINING_ROLE", "PSERVER"},
                        {"POD_IP", "127.0.0.1"},
                        {"PADDLE_PORT", std::to_string(ports_[index].number())}});
  } else {
    environment.insert(
        {{"TRAINING_ROLE", "TRAINER"}, {"PADDLE_TRAINER_ID", std::to_string(index)}});
  }
  const Arguments command = flotilla_command(
      fmt::format("train --holdout 0 --format libsvm --model {} --output out --log-level debug {}",
                  model_, options));
  return processes_.try_emplace(name, folder_, command, environment).first->second;
}

void ByHand::start_all(const std::string& options) {
  for (const char* name : {"s0", "s1"}) start(name, options);
  for (int rank = 0; rank < trainers_; ++rank) start(fmt::format("t{}", rank), options);
}

void ByHand::expect_exit(const std::string& name, int code, const std::string& words) {
  const Outcome outcome = processes_.extract(name).mapped().wait();
  EXPECT_EQ(outcome.code, code) << name << '\n' << outcome.errors;
  EXPECT_THAT(outcome.errors, HasSubstr(words)) << name;
}

void ByHand::expect_exits(int code, const std::string& words) {
  while (!processes_.empty()) expect_exit(std::string(processes_.begin()->first), code, words);
}

}  // namespace flotilla
