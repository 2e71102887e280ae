#include "flotilla/deploy/launcher/local_cluster.h"

#include <fcntl.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <random>

#include "flotilla/deploy/launcher/gpu_shares.h"
#include "flotilla/pserver/net/auth/credentials.h"
#include "flotilla/pserver/net/auth/listening_address.h"
#include "flotilla/pserver/server/status_service.h"
#include "flotilla/runtime/base/awake_clock.h"
#include "flotilla/runtime/base/environment.h"
#include "flotilla/runtime/base/fail.h"
#include "flotilla/runtime/base/log.h"
#include "flotilla/runtime/cuda/gpu_list.h"

namespace flotilla {
namespace {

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
      made_up_job_id_(fmt::format("{:08x}", std::random_device()())),
      made_up_token_(random_secret()),
      watched_{{{take_over_signals(), POLLIN, 0},
                {output_.reader, POLLIN, 0},
                {errors_.reader, POLLIN, 0}}} {}

void LocalCluster::start_all(const Layout& layout, int restarts) {
  for (Member& member : members_) member.process.reset();
  if (std::exchange(layout_, layout) != layout) {
    if (options_.uses_gpus != false)
      gpus_ = deal_gpus(options_.cluster, static_cast<int>(layout.trainers.own.size()));
    if (options_.uses_gpus.value_or(!options_.cluster.gpus.empty())) warn_of_shared_gpus(gpus_);
    open_logs();
  }
  for (const Member& member : members_) start(member, restarts);
}

// Several machines may share the folder, and one's launcher may be the second of its job.
void LocalCluster::open_logs() {
  const std::filesystem::path folder = options_.cluster.log_dir;
  const bool is_afresh = layout_.is_all_here() && members_.empty();
  make_folders(folder);
  members_.clear();
  for (const bool is_server : {true, false}) {
    const auto log_path = [&](size_t index) {
      return folder / fmt::format("{}log.{}", is_server ? "server" : "worker", index);
    };
    const std::vector<int>& own = (is_server ? layout_.servers : layout_.trainers).own;
    for (const int index : own) {
      members_.push_back(
          {is_server, index,
           File(log_path(index), O_RDWR | O_CREAT | O_APPEND | (is_afresh ? O_TRUNC : 0))});
    }
    // Those of an earlier, larger job.
    for (size_t index = own.size(); is_afresh && std::filesystem::remove(log_path(index));) ++index;
  }
}

void LocalCluster::start(const Member& member, int restarts) {
  std::unique_ptr<ChildProcess>& process =
      std::ranges::find(members_, member.name(), &Member::name)->process;
  process.reset();
  process = std::make_unique<ChildProcess>(
      ChildOptions{options_.command, variables_for(member, restarts),
                   is_shown(member) ? output_.writer : member.log.descriptor(),
                   is_shown(member) ? errors_.writer : member.log.descriptor()});
  log(LogLevel::kDebug, "{} is process {}", member.name(), process->id());
}

std::map<std::string, std::string> LocalCluster::variables_for(const Member& member,
                                                               int restarts) const {
  const Endpoints& trainers = layout_.trainers.endpoints;
  const std::string& endpoint =
      (member.is_server ? layout_.servers.endpoints : trainers)[member.index];
  const char* role = member.is_server ? "PSERVER" : "TRAINER";
  const bool is_all_here = layout_.is_all_here();
  const std::string& job_id = options_.cluster.job_id;
  // Linux refuses to start a program with a variable of 128 KiB, and this one is optional.
  const std::string trainer_list = join(trainers, ",");
  const bool lists_trainers = !trainers.front().empty() && trainer_list.size() < 100'000;
  std::map<std::string, std::string> variables = {
      {"TRAINING_ROLE", role},
      {"PADDLE_ROLE", role},
      {"PADDLE_PSERVERS_IP_PORT_LIST", join(layout_.servers.endpoints, ",")},
      {"PADDLE_TRAINER_ENDPOINTS", lists_trainers ? trainer_list : ""},
      {"PADDLE_TRAINERS_NUM", std::to_string(trainers.size())},
      {"PADDLE_TRAINER_ID", member.is_server ? "" : std::to_string(member.index)},
      {"PADDLE_PSERVER_ID", ""},
      {"PADDLE_JOB_ID", job_id.empty() && is_all_here ? made_up_job_id_ : job_id},
      {kRestartsVariable, std::to_string(restarts)}};
  if (!endpoint.empty())
    variables.insert(
        {{"POD_IP", host_of(endpoint)}, {"PADDLE_PORT", std::to_string(port_of(endpoint))}});
  const std::vector<int>& own = layout_.trainers.own;
  variables[kSelectedGpusVariable] =
      member.is_server || gpus_.empty()
          ? ""
          : std::to_string(gpus_[std::ranges::find(own, member.index) - own.begin()]);
  if (options_.cluster.nnodes)
    variables["PADDLE_NNODES"] = std::to_string(*options_.cluster.nnodes);
  if (is_all_here && !environment("FLOTILLA_JOB_TOKEN")) {
    variables["FLOTILLA_JOB_TOKEN"] = made_up_token_;
    // The user does not know this token, and only this machine can reach these servers.
    if (!options_.cluster.is_spread() && !environment(kBindVariable))
      variables[kOpenStatusVariable] = "1";
  }
  return variables;
}

void LocalCluster::wait_while(const std::function<bool()>& condition, double most_seconds) {
  const auto is_running = [](const Member& member) {
    return member.process && !member.process->status();
  };
  AwakeClock clock;
  while (std::ranges::any_of(members_, is_running) && condition() && clock.seconds() < most_seconds)
    handle_events(100);
  catch_up();
}

void LocalCluster::catch_up() {
  for (int i = 0; i < 64 && handle_events(0); ++i) {
  }
}

void LocalCluster::signal_all(int number) const {
  for (const Member& member : members_) {
    if (member.process) member.process->signal(number);
  }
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
  if (const auto shown = std::ranges::find_if(members_, is_shown); shown != members_.end())
    shown->log.write(std::as_bytes(std::span(logged)));
  const bool written =
      std::fwrite(buffer.data(), 1, count, stream) != 0 && std::fflush(stream) == 0;
  if (!written && stream == stdout) fail_io("cannot write to", "standard output");
}

}  // namespace flotilla
