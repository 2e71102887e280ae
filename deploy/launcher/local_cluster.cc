#include "flotilla/deploy/launcher/local_cluster.h"

#include <fcntl.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <random>

#include "flotilla/deploy/launcher/gpu_shares.h"
#include "flotilla/deploy/launcher/torch_variables.h"
#include "flotilla/pserver/checkpoint/progress_file.h"
#include "flotilla/pserver/membership/member_file.h"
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

// Removes the progress lines that are redrawn in place on a terminal, which would clutter a log.
std::string without_status_lines(std::string text) {
  for (size_t start = 0; (start = text.find(kStatusStart, start)) != std::string::npos;) {
    const size_t end = text.find('\r', start);
    if (end == std::string::npos) break;
    text.erase(start, end + 1 - start);
  }
  return text;
}

// Blocks the signals that the launcher handles, and returns a descriptor that delivers them.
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
  // A thread of some library may take a signal between a poll and the read.
  const int descriptor = signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK);
  if (descriptor < 0) fail_io("cannot watch", "signals");
  return descriptor;
}

}  // namespace

std::string JobProcess::name() const {
  return fmt::format("{} {}", is_server ? "server" : "trainer", index);
}

LocalCluster::LocalCluster(const LaunchOptions& options, std::string progress_file)
    : options_(options),
      progress_file_(std::move(progress_file)),
      generated_job_id_(fmt::format("{:08x}", std::random_device()())),
      generated_token_(random_secret()),
      watched_{{{take_over_signals(), POLLIN, 0},
                {output_.reader, POLLIN, 0},
                {errors_.reader, POLLIN, 0}}} {}

LocalCluster::~LocalCluster() {
  for (JobProcess& process : processes_) process.child.reset();
  remove_member_files();
}

void LocalCluster::remove_member_files() const {
  std::error_code ignored;
  for (const JobProcess& process : processes_)
    std::filesystem::remove(process.member_file, ignored);
}

void LocalCluster::start_all(const JobLayout& layout, int restarts) {
  for (JobProcess& process : processes_) process.child.reset();
  remove_member_files();
  if (std::exchange(layout_, layout) != layout) {
    if (options_.uses_gpus != false)
      gpus_ = deal_gpus(options_.cluster, static_cast<int>(layout.trainers.local_indices.size()));
    if (options_.uses_gpus.value_or(!options_.cluster.gpus.empty())) warn_of_shared_gpus(gpus_);
    open_logs();
  }
  for (const JobProcess& process : processes_) start(process, restarts);
}

// Old logs are cleared only at the first start of a job that runs wholly on this machine. Otherwise
// other machines may share the folder, or this launcher may have replaced an earlier one of the
// job.
void LocalCluster::open_logs() {
  const std::filesystem::path folder = options_.cluster.log_dir;
  const bool clears_old_logs = layout_.is_all_local() && processes_.empty();
  make_folders(folder);
  processes_.clear();
  for (const bool is_server : {true, false}) {
    const auto log_path = [&](size_t index) {
      return folder / fmt::format("{}log.{}", is_server ? "server" : "worker", index);
    };
    const std::vector<int>& local_indices =
        (is_server ? layout_.servers : layout_.trainers).local_indices;
    for (const int index : local_indices) {
      processes_.push_back(
          {is_server, index,
           File(log_path(index), O_RDWR | O_CREAT | O_APPEND | (clears_old_logs ? O_TRUNC : 0)),
           fmt::format("{}-{}", progress_file_, log_path(index).filename().native())});
    }
    // An earlier, larger job may have left logs with higher numbers.
    for (size_t index = local_indices.size();
         clears_old_logs && std::filesystem::remove(log_path(index));)
      ++index;
  }
}

void LocalCluster::start(const JobProcess& process, int restarts) {
  JobProcess& own = *std::ranges::find(processes_, process.name(), &JobProcess::name);
  std::unique_ptr<ChildProcess>& child = own.child;
  child.reset();
  own.is_excused = false;
  std::error_code ignored;
  std::filesystem::remove(own.member_file, ignored);
  child = std::make_unique<ChildProcess>(
      ChildOptions{options_.command, variables_for(process, restarts),
                   process.has_forwarded_output() ? output_.writer : process.log.descriptor(),
                   process.has_forwarded_output() ? errors_.writer : process.log.descriptor()});
  log(LogLevel::kDebug, "{} is process {}", process.name(), child->id());
}

std::map<std::string, std::string> LocalCluster::variables_for(const JobProcess& process,
                                                               int restarts) const {
  const Endpoints& trainers = layout_.trainers.endpoints;
  const std::string& endpoint =
      (process.is_server ? layout_.servers.endpoints : trainers)[process.index];
  const char* role = process.is_server ? "PSERVER" : "TRAINER";
  const bool is_all_local = layout_.is_all_local();
  const std::string& job_id = options_.cluster.job_id;
  // Linux refuses to start a program with a variable of 128 KiB. The list of trainers is optional,
  // so a long one is left out.
  const std::string trainer_list = join(trainers, ",");
  const bool lists_trainers = !trainers.front().empty() && trainer_list.size() < 100'000;
  std::map<std::string, std::string> variables = {
      {"TRAINING_ROLE", role},
      {"PADDLE_ROLE", role},
      {"PADDLE_PSERVERS_IP_PORT_LIST", join(layout_.servers.endpoints, ",")},
      {"PADDLE_TRAINER_ENDPOINTS", lists_trainers ? trainer_list : ""},
      {"PADDLE_TRAINERS_NUM", std::to_string(trainers.size())},
      {"PADDLE_TRAINER_ID", process.is_server ? "" : std::to_string(process.index)},
      {"PADDLE_PSERVER_ID", ""},
      {"PADDLE_JOB_ID", job_id.empty() && is_all_local ? generated_job_id_ : job_id},
      {kProgressFileVariable, progress_file_},
      {kMemberFileVariable, process.member_file},
      {kRestartsVariable, std::to_string(restarts)}};
  if (!endpoint.empty())
    variables.insert(
        {{"POD_IP", host_of(endpoint)}, {"PADDLE_PORT", std::to_string(port_of(endpoint))}});
  const std::vector<int>& local_indices = layout_.trainers.local_indices;
  variables[kSelectedGpusVariable] =
      process.is_server || gpus_.empty()
          ? ""
          : std::to_string(
                gpus_[std::ranges::find(local_indices, process.index) - local_indices.begin()]);
  if (!process.is_server) variables.merge(torch_variables(layout_.trainers, process.index));
  if (options_.cluster.nnodes)
    variables["PADDLE_NNODES"] = std::to_string(*options_.cluster.nnodes);
  if (is_all_local && !environment("FLOTILLA_JOB_TOKEN")) {
    variables["FLOTILLA_JOB_TOKEN"] = generated_token_;
    // The user does not know this token, and only this machine can reach these servers.
    if (!options_.cluster.is_spread() && !environment(kBindVariable))
      variables[kOpenStatusVariable] = "1";
  }
  return variables;
}

bool LocalCluster::is_running() const {
  return std::ranges::any_of(processes_, [](const JobProcess& process) {
    return process.child && !process.child->status();
  });
}

void LocalCluster::wait_while(const std::function<bool()>& condition, double most_seconds) {
  AwakeClock clock;
  while (is_running() && condition() && clock.seconds() < most_seconds) handle_events(100);
  handle_pending_events();
}

void LocalCluster::handle_pending_events() {
  for (int i = 0; i < 64 && handle_events(0); ++i) {
  }
}

void LocalCluster::signal_all(int number) const {
  for (const JobProcess& process : processes_) {
    if (process.child) process.child->signal(number);
  }
}

// Waits for output or a signal, and handles it. Returns false if nothing came in time.
bool LocalCluster::handle_events(int milliseconds) {
  if (poll(watched_.data(), watched_.size(), milliseconds) <= 0) return false;
  signalfd_siginfo received = {};
  if (watched_[0].revents != 0 && read(watched_[0].fd, &received, sizeof received) > 0) {
    on_signal(static_cast<int>(received.ssi_signo));
  }
  forward_output(watched_[1], stdout);
  forward_output(watched_[2], stderr);
  return true;
}

void LocalCluster::on_signal(int number) {
  if (number == SIGTSTP) {
    signal_all(SIGSTOP);
    raise(SIGSTOP);
    signal_all(SIGCONT);
  } else if (number != SIGCHLD && number != SIGPIPE) {
    stop_signals_.push_back(number);
  }
}

void LocalCluster::forward_output(const pollfd& pipe, std::FILE* stream) const {
  if (pipe.revents == 0) return;
  std::array<char, 65536> buffer;
  const ssize_t count = read(pipe.fd, buffer.data(), buffer.size());
  if (count <= 0) return;
  const std::string logged = without_status_lines({buffer.data(), static_cast<size_t>(count)});
  if (const auto source = std::ranges::find_if(processes_, &JobProcess::has_forwarded_output);
      source != processes_.end())
    source->log.write(std::as_bytes(std::span(logged)));
  const bool written =
      std::fwrite(buffer.data(), 1, count, stream) != 0 && std::fflush(stream) == 0;
  if (!written && stream == stdout) fail_io("cannot write to", "standard output");
}

}  // namespace flotilla
