// Tests which processes may join a job, and what a refused process is told.
#include <arpa/inet.h>
#include <unistd.h>

#include <csignal>

#include "flotilla/runtime/base/fail.h"
#include "flotilla/tests/support/by_hand.h"

namespace flotilla {
namespace {

using ::testing::Not;

bool takes_connections(const char* host, int port) {
  sockaddr_in address = {
      .sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {}, .sin_zero = {}};
  inet_pton(AF_INET, host, &address.sin_addr);
  const int caller = socket(AF_INET, SOCK_STREAM, 0);
  const bool is_taken = connect(caller, reinterpret_cast<sockaddr*>(&address), sizeof address) == 0;
  close(caller);
  return is_taken;
}

class Access : public ByHand {
 protected:
  void start_job() {
    start_all(endless());
    processes_.at("t0").wait_for_log("epoch 2 of");
  }

  // A job that saves a last checkpoint on SIGTERM must still have been training.
  void expect_undisturbed_job() {
    processes_.at("s1").signal(SIGTERM);
    expect_exits(75, "the job was pre-empted, and saved step");
  }

  void expect_refusal(const std::string& words, const std::string& options,
                      const Environment& environment = {}) {
    start("t1-refused", endless(options), environment);
    expect_exit("t1-refused", 2, words);
  }

  void openssl(const std::string& words) const {
    const Outcome outcome = Process(folder_, {"sh", "-c", "openssl " + words}).wait();
    ASSERT_EQ(outcome.code, 0) << outcome.errors;
  }

  // Makes a certificate, and its authority if that is new. Returns the variables that select them.
  Environment certificate(const std::string& name, const std::string& authority,
                          const std::string& subject = "IP:127.0.0.1") const {
    const auto make = [&](const std::string& owner, const std::string& more) {
      openssl(
          fmt::format("req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -days 2 "
                      "-subj /CN={0} -keyout {0}.key -out {0}.pem {1}",
                      owner, more));
    };
    if (!std::filesystem::exists(folder_ / (authority + ".pem"))) make(authority, "");
    make(name, fmt::format("-CA {0}.pem -CAkey {0}.key -addext subjectAltName={1} "
                           "-addext basicConstraints=CA:FALSE",
                           authority, subject));
    return {{"FLOTILLA_TLS_CA", authority + ".pem"},
            {"FLOTILLA_TLS_CERT", name + ".pem"},
            {"FLOTILLA_TLS_KEY", name + ".key"}};
  }
};

TEST_F(Access, ProcessesThatDoNotBelongAreRefusedByNameAndTheJobGoesOn) {
  common_ = {{"FLOTILLA_JOB_TOKEN", "the-right-secret"}, {"PADDLE_JOB_ID", "ours"}};
  start("t1", endless(), {{"FLOTILLA_JOB_TOKEN", "the-right-secret\n"}});
  start_job();
  expect_refusal("its token is wrong", "", {{"FLOTILLA_JOB_TOKEN", "a-wrong-secret"}});
  expect_refusal("its token is missing", "", {{"FLOTILLA_JOB_TOKEN", ""}});
  expect_refusal("job id is not 'theirs'", "", {{"PADDLE_JOB_ID", "theirs"}});
  expect_refusal("their programs differ", "--optimizer sgd");
  expect_refusal("only the server keeps checkpoints", "--no-checkpoints");
  start("s1-again", endless());
  expect_exit("s1-again", 1, "cannot listen on " + endpoint(1) + ": the port is in use");
  for (const auto& [name, process] : processes_)
    EXPECT_THAT(process.log(), Not(HasSubstr("-secret")));
  expect_undisturbed_job();
}

TEST_F(Access, ATrainerWithATokenDoesNotTrustAServerWithout) {
  start_job();
  expect_refusal("the server has none", "", {{"FLOTILLA_JOB_TOKEN", "secret"}});
  expect_undisturbed_job();
}

TEST_F(Access, MutualTlsLetsInOnlyTheTrusted) {
  common_ = certificate("member", "ours");
  start_job();
  Environment foreign = certificate("foreigner", "theirs");
  expect_refusal("its certificate is not trusted by FLOTILLA_TLS_CA", "", foreign);
  foreign["FLOTILLA_TLS_CA"] = "ours.pem";
  expect_refusal("it does not trust the certificate in FLOTILLA_TLS_CERT", "", foreign);
  expect_refusal("a certificate that is not for that host", "",
                 {{"FLOTILLA_TLS_SERVER_NAME", "elsewhere"}});
  start("t1-plain", endless("--timeout 2"),
        {{"FLOTILLA_TLS_CA", ""}, {"FLOTILLA_TLS_CERT", ""}, {"FLOTILLA_TLS_KEY", ""}});
  expect_exit("t1-plain", 75, "this process needs a certificate too");
  expect_undisturbed_job();
}

TEST_F(Access, ATrainerWithTlsIsToldThatTheServersHaveNone) {
  start_job();
  expect_refusal("or it does not use TLS", "", certificate("member", "ours"));
  expect_undisturbed_job();
}

TEST_F(Access, OneCertificateCanServeEveryHost) {
  common_ = certificate("member", "ours", "DNS:job");
  common_["FLOTILLA_TLS_SERVER_NAME"] = "job";
  start_all("--data rows");
  expect_exits(0);
}

TEST_F(Access, TlsFilesThatCannotBeUsedAreNamed) {
  common_ = certificate("member", "ours");
  expect_refusal("FLOTILLA_TLS_KEY is not set", "", {{"FLOTILLA_TLS_KEY", ""}});
  expect_refusal("that certificate's private key", "", {{"FLOTILLA_TLS_KEY", "ours.key"}});
  expect_refusal("'rows', which does not hold a certificate", "", {{"FLOTILLA_TLS_CA", "rows"}});
  Process& pasted =
      start("t1", endless(), {{"FLOTILLA_TLS_KEY", read_file(folder_ / "member.key")}});
  EXPECT_THAT(pasted.wait().errors, Not(HasSubstr("PRIVATE")));
  expect_exits(2, "FLOTILLA_TLS_KEY must be the path of a readable file");
}

TEST_F(Access, AServerListensOnItsOwnAddressUnlessToldOtherwise) {
  start("s0", endless()).wait_for_log("listening");
  EXPECT_TRUE(takes_connections("127.0.0.1", ports_[0].number()));
  EXPECT_FALSE(takes_connections("127.0.0.2", ports_[0].number()));
  start("t0", endless());  // The other servers listen once it has told server 0 the plan.
  start("s1", endless(), {{"FLOTILLA_BIND_ADDRESS", "127.0.0.2"}}).wait_for_log("listening");
  EXPECT_FALSE(takes_connections("127.0.0.1", ports_[1].number()));
  EXPECT_TRUE(takes_connections("127.0.0.2", ports_[1].number()));
}

TEST_F(Access, BeyondLoopbackAServerNeedsAccessControlOrAnExplicitWaiver) {
  for (const char* everywhere : {"0.0.0.0", "::"}) {
    start("s0", endless(), {{"FLOTILLA_BIND_ADDRESS", everywhere}, {"FLOTILLA_INSECURE", "0"}});
    expect_exits(2, "the same secret in FLOTILLA_JOB_TOKEN");
  }
  // No machine has this address, so a server that passes the access check listens nowhere.
  common_ = {{"FLOTILLA_BIND_ADDRESS", "192.0.2.1"}};
  for (const Environment& access :
       {Environment{{"FLOTILLA_JOB_TOKEN", "secret"}}, Environment{{"FLOTILLA_INSECURE", "1"}},
        certificate("member", "ours")}) {
    start("s0", endless(), access);
    expect_exits(2, "not an address of this machine");
  }
}

TEST_F(Access, APortThatAnotherProgramHoldsIsNamed) {
  sockaddr_in address = {.sin_family = AF_INET,
                         .sin_port = htons(ports_[0].number()),
                         .sin_addr = {htonl(INADDR_LOOPBACK)},
                         .sin_zero = {}};
  const int holder = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
  const int yes = 1;
  for (const int option : {SO_REUSEADDR, SO_REUSEPORT})
    setsockopt(holder, SOL_SOCKET, option, &yes, sizeof yes);
  ASSERT_EQ(bind(holder, reinterpret_cast<sockaddr*>(&address), sizeof address), 0);
  ASSERT_EQ(listen(holder, 1), 0);
  start("s0", endless());
  expect_exits(1, "cannot listen on " + endpoint(0) + ": the port is in use");
  close(holder);
}

}  // namespace
}  // namespace flotilla
