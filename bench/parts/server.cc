// A server's reads and updates, fed with ready messages, so that no network takes part.
#include <benchmark/benchmark.h>

#include <random>
#include <set>

#include "flotilla/flotilla.h"
#include "flotilla/pserver/server/listen_and_serv_op.h"
#include "flotilla/pserver/store/parameter_store.h"

namespace flotilla {
namespace {

// A step reads and updates this many distinct rows of a table of a million, and one dense matrix.
void serve_steps(benchmark::State& state) {
  constexpr int64_t kTableRows = 1'000'000;
  constexpr int64_t kIds = 6000;
  constexpr int64_t kColumns = 16;
  constexpr int64_t kOutputs = 32 << 10;
  const Scope scope;
  const ScopeGuard scope_guard(scope);
  const ProgramGuard guard({}, Program());
  const Variable rows =
      layers::sparse_embedding(layers::data("ids", {-1, 1}, kInt64), kColumns, {{"table"}});
  Adagrad().minimize(
      layers::mean(layers::fc(rows, kOutputs, {.param_attr = {"dense"}, .bias = false})));
  DistributeTranspiler transpiler;
  transpiler.transpile({.pservers = {"a:1"}});
  Executor().run(transpiler.get_startup_program("a:1"));
  const Program program = transpiler.get_pserver_program("a:1");
  const StoreSpec spec = store_spec_of(global_block_of(program).ops.back());
  ParameterStore store(program, scope, spec, static_cast<int>(state.range(0)));

  const auto filled = [](int64_t height, int64_t width) {
    return Tensor::from({height, width}, std::vector(height * width, 0.01F));
  };
  const Tensor dense_gradient = filled(kColumns, kOutputs);
  const Tensor row_gradients = filled(kIds, kColumns);
  const Tensor counts = Tensor::from({kIds}, std::vector<int64_t>(kIds, 1));
  std::mt19937_64 random(1);
  std::vector<Message> pushes;
  for (int64_t step = 0; step < 2 * kTableRows / kIds; ++step) {
    std::set<int64_t> distinct;
    while (std::ssize(distinct) < kIds)
      distinct.insert(static_cast<int64_t>(random() % kTableRows));
    const Tensor ids = Tensor::from({kIds}, std::vector(distinct.begin(), distinct.end()));
    Message& push = pushes.emplace_back(Message{{}, {dense_gradient, ids, row_gradients, counts}});
    push.envelope.mutable_push()->set_examples(1);
    store.apply({&push, 1});
  }

  Message read;
  read.envelope.mutable_read()->add_lookups()->set_parameter(
      static_cast<int>(std::ranges::find(spec.variables, "table") - spec.variables.begin()));
  for (size_t step = 0; state.KeepRunning(); ++step) {
    const Message& push = pushes[step % pushes.size()];
    read.tensors = {push.tensors[1]};
    benchmark::DoNotOptimize(store.read(read));
    store.apply({&push, 1});
  }
  state.SetItemsProcessed(state.iterations());
}
BENCHMARK(serve_steps)->Arg(1)->Arg(2)->UseRealTime()->MinTime(1);

}  // namespace
}  // namespace flotilla
