// The decoder of messages, and a server behind it. An input's first byte picks the mode, and the
// rest is a stream whose messages come from two trainers in turn.
#include <google/protobuf/text_format.h>

#include "flotilla/flotilla.h"
#include "flotilla/pserver/net/auth/job_check.h"
#include "flotilla/pserver/net/auth/token_check.h"
#include "flotilla/pserver/net/rpc/framing.h"
#include "flotilla/pserver/partition/dispatcher.h"
#include "flotilla/pserver/policy/policies.h"
#include "flotilla/pserver/server/listen_and_serv_op.h"
#include "flotilla/runtime/program/program_desc.h"
#include "flotilla/tests/fuzz/harness.h"
#include "flotilla/tests/support/fake_storage.h"

namespace flotilla::fuzz {
namespace {

// The main and startup programs of a server that hosts "dense" and "table".
std::pair<Program, Program> server_programs() {
  const Variable rows = layers::sparse_embedding(
      layers::data("ids", {-1, 1}, kInt64), 2,
      {.param_attr = {"table"}, .limits = {.min_count = 2, .max_rows = 9}});
  SGD().minimize(layers::mean(
      layers::elementwise_mul(rows, layers::create_parameter({2}, kFloat32, {"dense"}))));
  DistributeTranspiler transpiler;
  transpiler.transpile({.pservers = {"server:1"}, .trainers = 2});
  return transpiler.get_pserver_programs("server:1");
}

// Once from each trainer.
std::string bytes_of(const std::string& envelope, const std::vector<Tensor>& tensors = {}) {
  Message message{{}, tensors};
  if (!google::protobuf::TextFormat::ParseFromString(envelope, &message.envelope)) std::abort();
  std::string bytes;
  for (const Frame& frame : to_frames(message)) {
    for (const auto run : frame.runs)
      bytes.append(reinterpret_cast<const char*>(run.data()), run.size());
  }
  return bytes + bytes;
}

}  // namespace

std::vector<std::string> seeds() {
  const Tensor ids = Tensor::from<int64_t>({2}, {5, 6});
  // Only the checkpoint's leader commits.
  std::string commit = bytes_of("commit { parts { bytes: 1 } }");
  commit.resize(commit.size() / 2);
  const std::string stream =
      bytes_of("hello { protocol_version: 2 trainer_count: 2 nonce: 'n' }") +
      bytes_of("read { dense: 0 lookups { parameter: 2 } sizes: 2 progress { rows: 1 } }", {ids}) +
      bytes_of("read { lookups { parameter: 2 } is_early: true }", {ids}) +
      bytes_of("read { dense: 0 corrects_rows: true }") +
      bytes_of("push { examples: 2 }",
               {Tensor(kFloat32, {2}), ids, Tensor(kFloat32, {2, 2}), ids}) +
      bytes_of("collective { kind: UNREPEATED_ALL_TO_ALL }", {ids, ids}) +
      bytes_of("collective { kind: ALL_TO_ALL }", {ids, ids}) +
      bytes_of("collective { number: 1 kind: SHRINK shrink { unseen_periods: 1 } }") +
      bytes_of("position_report { number: 1 pushes: 1 collectives: 2 position { variables: 'a' } }",
               {ids}) +
      bytes_of("read { step: 1 shards { parameter: 2 numbers: 3 for_training: true } }") +
      bytes_of("pause {}") + bytes_of("write_part { number: 1 pushes: [1, 1] }") + commit +
      bytes_of("written_parts { number: 1 parts { bytes: 1 } }") + bytes_of("stop {}");
  return {'\0' + stream, '\1' + stream, '\3' + stream};
}

void try_input(std::string_view input) {
  static const std::pair<Program, Program> programs = server_programs();
  if (input.empty()) return;
  const Job job{.trainer_count = 2, .mode = static_cast<Mode>(input[0] & 3)};
  const Scope scope;
  Executor(CPUPlace(), scope).run(programs.second);
  ParameterStore store(programs.first, scope,
                       store_spec_of(global_block_of(programs.first).ops.front()));
  FakeStorage storage;
  Dispatcher dispatcher(2, make_policy(job, std::bind_front(&ParameterStore::apply, &store)),
                        {std::bind_front(&ParameterStore::read, &store),
                         [](int, const Message& answer) { to_frames(answer); },
                         std::bind_front(&ParameterStore::sweep, &store),
                         {},
                         std::bind_front(&ParameterStore::assign, &store),
                         std::bind_front(&ParameterStore::clip, &store)},
                        Dispatcher::Checkpoints{&storage, job.mode != Mode::kSync});
  MessageAssembler assembler;
  assembler.trust(1 << 20);
  int rank = 1;
  for (auto rest = std::as_bytes(std::span(input.substr(1))); !rest.empty();) {
    std::optional<Message> message = assembler.consume(rest);
    if (!message) return;
    rank = 1 - rank;
    dispatcher.poll();
    if (message->envelope.has_hello()) {
      const Credentials none;
      TokenCheck exchange(none);
      exchange.challenge();
      exchange.reason_to_refuse(*message);
      reason_to_refuse_trainer(job, 0, message->envelope.hello());
    } else if (!message->envelope.has_failure()) {
      dispatcher.receive(rank, *std::move(message));
    } else if (dispatcher.has_stopped(rank) || !dispatcher.note_loss(rank)) {
      return;
    }
  }
}

}  // namespace flotilla::fuzz
