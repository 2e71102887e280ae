#include "flotilla/pserver/server/listen_and_serv_op.h"

#include "flotilla/pserver/policy/policies.h"
#include "flotilla/pserver/server/server.h"
#include "flotilla/pserver/server/server_threads.h"

namespace flotilla {
namespace {

Job job_of(const OpDesc& op) {
  const int64_t trainers = attr<int64_t>(op, "Fanin");
  const int64_t index = attr<int64_t>(op, "pserver_id");
  Job job{.id = attr<std::string>(op, "job_id"),
          .trainer_count = static_cast<int>(trainers),
          .server_endpoints = attr<Names>(op, "endpoints"),
          .fingerprint = static_cast<uint64_t>(attr<int64_t>(op, "fingerprint")),
          .timeout_seconds = attr<double>(op, "timeout_seconds"),
          .mode = parse_mode(attr<std::string>(op, "distributed_mode")),
          .staleness = attr<int64_t>(op, "staleness")};
  if (trainers < 1 || trainers != job.trainer_count || index < 0 || index >= job.server_count()) {
    fail_argument("there can be no server {} of {} for {} trainers", index, job.server_count(),
                  trainers);
  }
  return job;
}

class ListenAndServKernel : public Kernel {
 public:
  explicit ListenAndServKernel(const KernelContext& context)
      : job_(job_of(context.op)),
        index_(static_cast<int>(attr<int64_t>(context.op, "pserver_id"))),
        spec_(store_spec_of(context.op)),
        program_(context.program),
        scope_(context.scope) {}

  void run() override {
    ServerOptions options;
    if (const auto given = find_resource<ServerOptions>(scope_)) {
      options = std::exchange(*given, {});
    } else {
      options.cancellation = Cancellation::of_this_thread_or_new();
    }
    auto store = std::make_unique<ParameterStore>(
        program_, scope_, spec_,
        server_thread_count(job_, index_, options.trainer_endpoints, available_cores()));
    serve(job_, index_, std::move(store), std::move(options));
  }

 private:
  Job job_;
  int index_;
  StoreSpec spec_;
  Program program_;
  Scope scope_;
};

}  // namespace

StoreSpec store_spec_of(const OpDesc& op) {
  using Numbers = std::vector<int64_t>;
  StoreSpec spec{attr<Names>(op, "variables")};
  for (const int64_t block : attr<Numbers>(op, "lr_blocks"))
    spec.programs.push_back({static_cast<int>(block)});
  const auto blocks = attr<Numbers>(op, "optimize_blocks");
  const auto programs = attr<Numbers>(op, "optimize_programs");
  const auto parameters = attr<Names>(op, "optimize_parameters");
  const auto gradients = attr<Names>(op, "optimize_gradients");
  for (size_t i = 0; i < blocks.size(); ++i) {
    if (i >= std::min({programs.size(), parameters.size(), gradients.size()}) || programs[i] < 0 ||
        programs[i] >= std::ssize(spec.programs)) {
      fail_argument("each optimize block needs a program, a parameter and a gradient");
    }
    spec.programs[programs[i]].updates.push_back(
        {parameters[i], gradients[i], static_cast<int>(blocks[i])});
  }
  return spec;
}

OpDesc listen_and_serv_op(const Job& job, int server_index, const StoreSpec& spec) {
  std::vector<int64_t> rate_blocks;
  std::vector<int64_t> blocks;
  std::vector<int64_t> programs;
  Names parameters;
  Names gradients;
  for (const StoreSpec::ProgramUpdates& training : spec.programs) {
    for (const StoreSpec::Update& update : training.updates) {
      blocks.push_back(update.block);
      programs.push_back(std::ssize(rate_blocks));
      parameters.push_back(update.parameter);
      gradients.push_back(update.gradient);
    }
    rate_blocks.push_back(training.rate_block);
  }
  return {.type = "listen_and_serv",
          .attrs = {{"endpoints", job.server_endpoints},
                    {"pserver_id", int64_t{server_index}},
                    {"Fanin", int64_t{job.trainer_count}},
                    {"job_id", job.id},
                    {"fingerprint", static_cast<int64_t>(job.fingerprint)},
                    {"timeout_seconds", job.timeout_seconds},
                    {"distributed_mode", mode_name(job.mode)},
                    {"staleness", job.staleness},
                    {"variables", spec.variables},
                    {"lr_blocks", rate_blocks},
                    {"optimize_blocks", blocks},
                    {"optimize_programs", programs},
                    {"optimize_parameters", parameters},
                    {"optimize_gradients", gradients}}};
}

void register_listen_and_serv_op(OpRegistry& registry) {
  registry.add({.type = "listen_and_serv",
                .kernel = make_kernel<ListenAndServKernel>,
                .has_side_effect = true,
                .on_host = true});
}

}  // namespace flotilla
