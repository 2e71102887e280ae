#include "flotilla/deploy/launcher/launcher.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstring>
#include <deque>
#include <random>
#include <set>

#include "flotilla/deploy/exit_code.h"
#include "flotilla/deploy/launcher/child_process.h"
#include "flotilla/deploy/launcher/reserved_port.h"
#include "flotilla/pserver/awake_clock.h"
#include "flotilla/runtime/environment.h"
#include "flotilla/runtime/fail.h"
#include "flotilla/runtime/log.h"
#include "flotilla/runtime/text.h"
#include "flotilla/trainer/storage/file.h"

namespace flotilla {
namespace {

constexpr const char* kHost = "127.0.0.1";
constexpr double kGraceSeconds = 3;
constexpr double kLastWordsSeconds = 1;
constexpr int kLinesShown = 5;
constexpr size_t kMostCausesShown = 3;

struct Member {
  std::string name;
  File log;
  std::unique_ptr<ChildProcess> process = {};
};

bool exited_with(std::optional<int> status, int code) {
  return status && WIFEXITED(*status) && WEXITSTATUS(*status) == code;
}

int exit_code_after(int status) {
  if (WIFEXITED(status)) return WEXITSTATUS(status);
  return WTERMSIG(status) == SIGKILL || WTERMSIG(status) == SIGTERM ? kExitRestartable
                                                                    : kExitFailed;
}

std::string last_lines(const std::filesystem::path& path, int count) {
  const File log_file(path, O_RDONLY);
  std::string tail(std::min<uint64_t>(log_file.size(), 4096), '\0');
  log_file.read_at(log_file.size() - tail.size(), std::as_writable_bytes(std::span(tail)));
  auto start = tail.end();
  for (int endings = 0; start != tail.begin(); --start) {
    if (start[-1] == '\n' && ++endings > count) break;
  }
  return {start, tail.end()};
}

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

class Launcher {
 public:
  explicit Launcher(const LaunchOptions& options)
      : options_(options), ports_(options.server_num + options.worker_num) {
    make_folders(options.log_dir);
    remove_logs_from("server", options.server_num);
    remove_logs_from("worker", options.worker_num);
    for (int i = 0; i < options.server_num + options.worker_num; ++i) start(i);
    output_.close_writer();
    errors_.close_writer();
    log(LogLevel::kInfo, "started the servers ({}) and trainers ({}); their logs are in {}",
        options.server_num, options.worker_num, printable(options.log_dir));
  }

  int watch() {
    while (any_running() && first_failed() == nullptr && !interruption_) wait();
    // A process that lost a peer may exit before the one that caused it has said why.
    wait_up_to(kLastWordsSeconds, [&] { return !interruption_; });
    wait_up_to(kGraceSeconds, [&] { return !interruption_ && only_lost_peers(); });
    Member* failed = interruption_ ? nullptr : first_failed();
    const std::vector<Member*> causes = failed_by_themselves();
    signal_all(SIGTERM);
    wait_up_to(kGraceSeconds, [] { return true; });
    for (int i = 0; i < 64 && wait(0); ++i) {
    }
    if (failed != nullptr) {
      const int code = report(*failed);
      report_other_causes(causes);
      return code;
    }
    if (!interruption_) return kExitDone;
    log(LogLevel::kError, "the job was stopped by a signal: {}", strsignal(*interruption_));
    return interruption_ == SIGTERM ? kExitRestartable : 128 + *interruption_;
  }

 private:
  std::string endpoints(int first, int count) const {
    std::vector<std::string> list;
    for (int i = first; i < first + count; ++i) {
      list.push_back(fmt::format("{}:{}", kHost, ports_[i].number()));
    }
    return join(list, ",");
  }

  std::filesystem::path log_path(const char* kind, int index) const {
    return std::filesystem::path(options_.log_dir) / fmt::format("{}log.{}", kind, index);
  }

  // Those of an earlier, larger job.
  void remove_logs_from(const char* kind, int index) const {
    while (std::filesystem::remove(log_path(kind, index))) ++index;
  }

  void start(int position) {
    const bool is_server = position < options_.server_num;
    const int index = is_server ? position : position - options_.server_num;

    Member& member =
        members_.emplace_back(Member{fmt::format("{} {}", is_server ? "server" : "trainer", index),
                                     File(log_path(is_server ? "server" : "worker", index),
                                          O_WRONLY | O_CREAT | O_TRUNC | O_APPEND)});
    const bool is_shown = position == options_.server_num;
    member.process = std::make_unique<ChildProcess>(ChildOptions{
        options_.command,
        {{"TRAINING_ROLE", is_server ? "PSERVER" : "TRAINER"},
         {"PADDLE_PSERVERS_IP_PORT_LIST", endpoints(0, options_.server_num)},
         {"PADDLE_TRAINER_ENDPOINTS", endpoints(options_.server_num, options_.worker_num)},
         {"PADDLE_TRAINERS_NUM", std::to_string(options_.worker_num)},
         {"PADDLE_TRAINER_ID", is_server ? "" : std::to_string(index)},
         {"PADDLE_PSERVER_ID", ""},
         {"POD_IP", kHost},
         {"PADDLE_PORT", std::to_string(ports_[position].number())},
         {"PADDLE_JOB_ID", job_id_}},
        is_shown ? output_.writer : member.log.descriptor(),
        is_shown ? errors_.writer : member.log.descriptor()});
  }

  // Handles what happens within this time. Returns whether anything did.
  bool wait(int milliseconds = 100) {
    if (poll(watched_.data(), watched_.size(), milliseconds) <= 0) return false;
    signalfd_siginfo received = {};
    if (watched_[0].revents != 0 && read(watched_[0].fd, &received, sizeof received) > 0) {
      on_signal(static_cast<int>(received.ssi_signo));
    }
    pass_on(watched_[1], stdout);
    pass_on(watched_[2], stderr);
    return true;
  }

  template <typename Condition>
  void wait_up_to(double seconds, Condition worthwhile) {
    AwakeClock clock;
    while (any_running() && worthwhile() && clock.seconds() < seconds) wait();
  }

  void on_signal(int number) {
    if (number == SIGTSTP) {
      signal_all(SIGSTOP);
      raise(SIGSTOP);
      signal_all(SIGCONT);
    } else if (number != SIGCHLD) {
      interruption_ = number;
    }
  }

  void pass_on(pollfd& pipe, std::FILE* stream) const {
    if (pipe.revents == 0) return;
    std::array<char, 65536> buffer;
    const ssize_t count = read(pipe.fd, buffer.data(), buffer.size());
    if (count <= 0) {
      pipe.fd = -1;
      return;
    }
    const std::string logged = without_status_lines({buffer.data(), static_cast<size_t>(count)});
    members_[options_.server_num].log.write(std::as_bytes(std::span(logged)));
    const bool written =
        std::fwrite(buffer.data(), 1, count, stream) != 0 && std::fflush(stream) == 0;
    if (!written && stream == stdout) fail_io("cannot write to", "standard output");
  }

  void signal_all(int number) const {
    for (const Member& member : members_) member.process->signal(number);
  }

  bool any_running() {
    return std::ranges::any_of(members_, [](Member& member) { return !member.process->status(); });
  }

  std::vector<Member*> failed_by_themselves() {
    std::vector<Member*> failed;
    for (Member& member : members_) {
      const std::optional<int> status = member.process->status();
      if (status && !exited_with(status, kExitDone) && !exited_with(status, kExitRestartable))
        failed.push_back(&member);
    }
    return failed;
  }

  // One that failed by itself comes before one that lost a peer.
  Member* first_failed() {
    if (const std::vector<Member*> causes = failed_by_themselves(); !causes.empty())
      return causes.front();
    const auto follower = std::ranges::find_if(members_, [](Member& member) {
      return exited_with(member.process->status(), kExitRestartable);
    });
    return follower == members_.end() ? nullptr : &*follower;
  }

  bool only_lost_peers() {
    Member* failed = first_failed();
    return failed != nullptr && exited_with(failed->process->status(), kExitRestartable);
  }

  int report(Member& failed) const {
    const int status = failed.process->status().value_or(0);
    const bool was_shown = &failed == &members_[options_.server_num];
    log(LogLevel::kError, "{} {}; its log is {}{}", failed.name,
        WIFEXITED(status)
            ? fmt::format("{}exited with status {}",
                          WEXITSTATUS(status) == kExitRestartable ? "lost a peer and " : "",
                          WEXITSTATUS(status))
            : fmt::format("was ended by a signal ({})", strsignal(WTERMSIG(status))),
        printable(failed.log.path().native()), was_shown ? "" : ", which ends:");
    if (!was_shown) fmt::print(stderr, "{}", last_lines(failed.log.path(), kLinesShown));
    return exit_code_after(status);
  }

  // A program that exits alike for its own fault and for a lost peer hides which came first.
  void report_other_causes(const std::vector<Member*>& causes) const {
    std::set<std::string> shown;
    for (const Member* member : causes) {
      const std::string line(trim(last_lines(member->log.path(), 1)));
      if (!shown.insert(line).second || member == causes.front()) continue;
      if (shown.size() > kMostCausesShown) return;
      if (!line.empty() && member != &members_[options_.server_num])
        log(LogLevel::kError, "{} failed too: {}", member->name, printable(line));
    }
  }

  const LaunchOptions& options_;
  const std::string job_id_ =
      environment("PADDLE_JOB_ID").value_or(fmt::format("{:08x}", std::random_device()()));
  std::deque<ReservedPort> ports_;  // The servers', then the trainers'.
  Pipe output_;                     // These two come from trainer 0.
  Pipe errors_;
  std::array<pollfd, 3> watched_ = {
      {{take_over_signals(), POLLIN, 0}, {output_.reader, POLLIN, 0}, {errors_.reader, POLLIN, 0}}};
  std::deque<Member> members_;  // In the order of the ports.
  std::optional<int> interruption_;
};

}  // namespace

int launch(const LaunchOptions& options) { return Launcher(options).watch(); }

}  // namespace flotilla
