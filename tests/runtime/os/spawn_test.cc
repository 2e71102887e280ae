#include "flotilla/runtime/os/spawn.h"

#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <thread>

#include "flotilla/runtime/os/child_process.h"
#include "flotilla/runtime/os/file.h"
#include "flotilla/tests/support/testing.h"

namespace flotilla {
namespace {

// Returns once every process that can write to the pipe has closed it.
std::string read_until_closed(Pipe& pipe) {
  pipe.close_writer();
  std::string text;
  for (char c = 0; read(pipe.reader, &c, 1) == 1;) text += c;
  return text;
}

std::string output_of_spawned(SpawnOptions options) {
  Pipe output;
  options.output = output.writer;
  const SpawnResult child = spawn_process(options);
  if (child.failure != SpawnResult::Failure::kNone) return "it did not start";
  std::string text = read_until_closed(output);
  waitpid(child.id, nullptr, 0);
  return text;
}

// Returns whether a child has the signal in a set of /proc/self/status, such as SigBlk.
bool child_has_signal(SpawnOptions options, const std::string& set, int number) {
  options.command = {"sed", "-n", "s/^" + set + "://p", "/proc/self/status"};
  const uint64_t signals = std::stoull(output_of_spawned(std::move(options)), nullptr, 16);
  return ((signals >> (number - 1)) & 1) != 0;
}

TEST(Spawn, GivesTheChildItsInputAndEnvironment) {
  const TempFolder folder;
  const File input(folder.write("input", "text"), O_RDONLY);
  EXPECT_EQ(output_of_spawned({.command = {"cat"}, .input = input.descriptor()}), "text");
  EXPECT_EQ(output_of_spawned({.command = {"env"}, .environment = std::vector<std::string>{"A=1"}}),
            "A=1\n");
}

TEST(Spawn, ReportsWhyAProgramCannotRun) {
  for (const bool closes : {false, true}) {
    const SpawnResult child =
        spawn_process({.command = {"./absent"}, .close_other_descriptors = closes});
    EXPECT_EQ(child.failure, SpawnResult::Failure::kCannotRunProgram);
    EXPECT_EQ(child.error, ENOENT);
  }
}

TEST(Spawn, TheChildLeadsAGroupAndOnRequestASession) {
  for (const bool new_session : {false, true}) {
    const ChildProcess child(SpawnOptions{.command = {"sleep", "999"}, .new_session = new_session});
    EXPECT_EQ(getpgid(child.id()), child.id());
    EXPECT_EQ(getsid(child.id()), new_session ? child.id() : getsid(0));
  }
}

TEST(Spawn, TheChildAnnouncesItsIdBeforeTheProgramRuns) {
  Pipe output;
  const SpawnResult child = spawn_process(
      {.command = {"echo", "running"}, .output = output.writer, .announce_id_to = output.writer});
  EXPECT_EQ(read_until_closed(output), std::to_string(child.id) + "\nrunning\n");
  EXPECT_EQ(waitpid(child.id, nullptr, 0), child.id);
}

TEST(Spawn, ClosesOtherDescriptorsOnRequest) {
  const Pipe inherited;
  fcntl(inherited.reader, F_SETFD, 0);
  const std::vector<std::string> command = {"sh", "-c", "test -e /proc/self/fd/$0 && echo open",
                                            std::to_string(inherited.reader)};
  EXPECT_EQ(output_of_spawned({.command = command}), "open\n");
  EXPECT_EQ(output_of_spawned({.command = command, .close_other_descriptors = true}), "");
}

TEST(Spawn, TheChildInheritsBlockedAndIgnoredSignalsUnlessToldOtherwise) {
  std::thread([] {
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGUSR1);
    pthread_sigmask(SIG_SETMASK, &signals, nullptr);
    EXPECT_TRUE(child_has_signal({}, "SigBlk", SIGUSR1));
    EXPECT_FALSE(child_has_signal({.unblock_signals = true}, "SigBlk", SIGUSR1));
    pthread_sigmask(SIG_SETMASK, nullptr, &signals);
    EXPECT_EQ(sigismember(&signals, SIGUSR1), 1);
    EXPECT_EQ(sigismember(&signals, SIGTERM), 0);
  }).join();
  const auto handler = std::signal(SIGPIPE, SIG_IGN);
  EXPECT_TRUE(child_has_signal({}, "SigIgn", SIGPIPE));
  EXPECT_FALSE(child_has_signal({.restore_sigpipe = true}, "SigIgn", SIGPIPE));
  std::signal(SIGPIPE, handler);
}

TEST(ChildProcess, ReportsItsStatus) {
  const ChildProcess child(
      ChildOptions{{"sh", "-c", "exit $CODE"}, {{"CODE", "3"}}, STDOUT_FILENO, STDERR_FILENO});
  EXPECT_EQ(child.wait(), W_EXITCODE(3, 0));
  EXPECT_EQ(child.status(), W_EXITCODE(3, 0));
}

TEST(ChildProcess, DiesWithTheThreadThatStartedIt) {
  std::unique_ptr<ChildProcess> child;
  std::thread([&] {
    child = std::make_unique<ChildProcess>(
        ChildOptions{{"sleep", "999"}, {}, STDOUT_FILENO, STDERR_FILENO});
  }).join();
  EXPECT_EQ(child->wait(), SIGKILL);
}

TEST(ChildProcess, ItsWholeGroupDiesWithTheObject) {
  Pipe output;
  {
    const ChildProcess shell(
        ChildOptions{{"sh", "-c", "sleep 999 & echo started"}, {}, output.writer, STDERR_FILENO});
    EXPECT_EQ(shell.wait(), 0);
  }
  // The pipe would stay open if `sleep` were still running.
  EXPECT_EQ(read_until_closed(output), "started\n");
}

}  // namespace
}  // namespace flotilla
