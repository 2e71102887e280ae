#include "flotilla/deploy/launcher/local_cluster.h"

#include <fcntl.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <random>

#include "flotilla/pserver/access/credentials.h"
#include "flotilla/pserver/awake_clock.h"
#include "flotilla/runtime/environment.h"
#include "flotilla/runtime/fail.h"
#include "flotilla/runtime/log.h"

namespace flotilla {
namespace {

constexpr const char* kHost = "127.0.0.1";

std::string without_status_lines(std::string text) {
  for (size_t start = 0; (start = text.find(kStatusStart, start)) != std::string::npos;) {
    const size_t end = text.find('\r', start);
    if (end == std::string::npos) break;
    text.erase(start, end + 1 - start);
  }
  return text;
}

int take_over_signals() {
  sigset_t signals;
  sigemptyset(&signals);
  for (const int number : {SIGCHLD, SIGINT, SIGQUIT, SIGTERM, SIGTSTP}) sigaddset(&signals, number);
  if (std::signal(SIGHUP, SIG_IGN) != SIG_IGN) {  // Under nohup it stays ignored.
    std::signal(SIGHUP, SIG_DFL);
    sigaddset(&signals, SIGHUP);
  }
  sigaddset(&signals, SIGPIPE);
  std::signal(SIGCHLD, SIG_DFL);  // If it were ignored, exit statuses would be lost.
  sigprocmask(SIG_BLOCK, &signals, nullptr);
  const int descriptor = signalfd(-1, &signals, SFD_CLOEXEC);
  if (descriptor < 0) fail_io("cannot watch", "signals");
  return descriptor;
}

}  // namespace

std::string Member::name() const {
  return fmt::format("{} {}", is_server ? "server" : "trainer", index);
}

LocalCluster::LocalCluster(const LaunchOptions& options)
    : options_(options),
      job_id_(environment("PADDLE_JOB_ID").value_or(fmt::format("{:08x}", std::random_device()()))),
      token_(environment("FLOTILLA_JOB_TOKEN").value_or(random_secret())),
      ports_(options.server_num + options.worker_num),
      watched_{{{take_over_signals(), POLLIN, 0},
                {output_.reader, POLLIN, 0},
                {errors_.reader, POLLIN, 0}}} {
  make_folders(options.log_dir);
  for (const bool is_server : {true, false}) {
    const auto log_path = [&](int index) {
      return std::filesystem::path(options.log_dir) /
             fmt::format("{}log.{}", is_server ? "server" : "worker", index);
    };
    int index = 0;
    for (; index < (is_server ? options.server_num : options.worker_num); ++index) {
      members_.push_back(
          {is_server, index, File(log_path(index), O_RDWR | O_CREAT | O_TRUNC | O_APPEND)});
    }
    while (std::filesystem::remove(log_path(index))) ++index;  // Those of an earlier, larger job.
  }
}

void LocalCluster::start_all(int restarts) {
  for (Member& member : members_) member.process.reset();
  for (const Member& member : members_) start(member, restarts);
}

void LocalCluster::start(const Member& member, int restarts) {
  const int position = member.index + (member.is_server ? 0 : options_.server_num);
  std::unique_ptr<ChildProcess>& process = members_[position].process;
  process.reset();
  process = std::make_unique<ChildProcess>(ChildOptions{
      options_.command,
      {{"TRAINING_ROLE", member.is_server ? "PSERVER" : "TRAINER"},
       {"PADDLE_PSERVERS_IP_PORT_LIST", endpoints(0, options_.server_num)},
       {"PADDLE_TRAINER_ENDPOINTS", endpoints(options_.server_num, options_.worker_num)},
       {"PADDLE_TRAINERS_NUM", std::to_string(options_.worker_num)},
       {"PADDLE_TRAINER_ID", member.is_server ? "" : std::to_string(member.index)},
       {"PADDLE_PSERVER_ID", ""},
       {"POD_IP", kHost},
       {"PADDLE_PORT", std::to_string(ports_[position].number())},
       {"PADDLE_JOB_ID", job_id_},
       {"FLOTILLA_JOB_TOKEN", token_},
       {kRestartsVariable, std::to_string(restarts)}},
      is_shown(member) ? output_.writer : member.log.descriptor(),
      is_shown(member) ? errors_.writer : member.log.descriptor()});
  log(LogLevel::kDebug, "{} is process {}", member.name(), process->id());
}

void LocalCluster::wait_while(const std::function<bool()>& condition, double most_seconds) {
  const auto is_running = [](const Member& member) { return !member.process->status(); };
  AwakeClock clock;
  while (std::ranges::any_of(members_, is_running) && condition() && clock.seconds() < most_seconds)
    handle_events(100);
  for (int i = 0; i < 64 && handle_events(0); ++i) {
  }
}

void LocalCluster::signal_all(int number) const {
  for (const Member& member : members_) member.process->signal(number);
}

std::string LocalCluster::endpoints(int first, int count) const {
  std::vector<std::string> list;
  for (int i = first; i < first + count; ++i) {
    list.push_back(fmt::format("{}:{}", kHost, ports_[i].number()));
  }
  return join(list, ",");
}

// Returns whether there were any within this time.
bool LocalCluster::handle_events(int milliseconds) {
  if (poll(watched_.data(), watched_.size(), milliseconds) <= 0) return false;
  signalfd_siginfo received = {};
  if (watched_[0].revents != 0 && read(watched_[0].fd, &received, sizeof received) > 0) {
    on_signal(static_cast<int>(received.ssi_signo));
  }
  pass_on(watched_[1], stdout);
  pass_on(watched_[2], stderr);
  return true;
}

void LocalCluster::on_signal(int number) {
  if (number == SIGTSTP) {
    signal_all(SIGSTOP);
    raise(SIGSTOP);
    signal_all(SIGCONT);
  } else if (number != SIGCHLD) {
    interruptions_.push_back(number);
  }
}

void LocalCluster::pass_on(const pollfd& pipe, std::FILE* stream) const {
  if (pipe.revents == 0) return;
  std::array<char, 65536> buffer;
  const ssize_t count = read(pipe.fd, buffer.data(), buffer.size());
  if (count <= 0) return;
  const std::string logged = without_status_lines({buffer.data(), static_cast<size_t>(count)});
  members_[options_.server_num].log.write(std::as_bytes(std::span(logged)));
  const bool written =
      std::fwrite(buffer.data(), 1, count, stream) != 0 && std::fflush(stream) == 0;
  if (!written && stream == stdout) fail_io("cannot write to", "standard output");
}

}  // namespace flotilla
