#include "flotilla/pserver/listen_and_serv_op.h"

#include "flotilla/pserver/server.h"

namespace flotilla {
namespace {

Job job_of(const OpDesc& op) {
  const int64_t trainers = attr<int64_t>(op, "Fanin");
  const int64_t index = attr<int64_t>(op, "pserver_id");
  Job job{.id = attr<std::string>(op, "job_id"),
          .trainer_count = static_cast<int>(trainers),
          .server_endpoints = attr<Names>(op, "endpoints"),
          .fingerprint = static_cast<uint64_t>(attr<int64_t>(op, "fingerprint")),
          .timeout_seconds = attr<double>(op, "timeout_seconds")};
  if (trainers < 1 || trainers != job.trainer_count || index < 0 || index >= job.server_count()) {
    fail_argument("there can be no server {} of {} for {} trainers", index, job.server_count(),
                  trainers);
  }
  return job;
}

std::vector<HostedParameter> hosted_by(const OpDesc& op) {
  const auto names = attr<Names>(op, "parameters");
  const auto gradients = attr<Names>(op, "gradients");
  const auto blocks = attr<std::vector<int64_t>>(op, "optimize_blocks");
  if (gradients.size() != names.size() || blocks.size() != names.size()) {
    fail_argument("each parameter needs one gradient and one block");
  }
  std::vector<HostedParameter> hosted;
  hosted.reserve(names.size());
  for (size_t i = 0; i < names.size(); ++i) {
    hosted.push_back({names[i], gradients[i], static_cast<int>(blocks[i])});
  }
  return hosted;
}

class ListenAndServKernel : public Kernel {
 public:
  explicit ListenAndServKernel(const KernelContext& context)
      : job_(job_of(context.op)),
        index_(static_cast<int>(attr<int64_t>(context.op, "pserver_id"))),
        hosted_(hosted_by(context.op)),
        program_(context.program),
        scope_(context.scope) {}

  void run() override {
    ParameterStore store(program_, scope_, hosted_);
    const auto cancellation = find_resource<Cancellation>(scope_, Cancellation::kScopeName);
    const Cancellation never;
    serve(job_, index_, store, cancellation ? *cancellation : never);
  }

 private:
  Job job_;
  int index_;
  std::vector<HostedParameter> hosted_;
  Program program_;
  Scope scope_;
};

}  // namespace

OpDesc listen_and_serv_op(const Job& job, int server_index,
                          const std::vector<HostedParameter>& hosted) {
  Names names;
  Names gradients;
  std::vector<int64_t> blocks;
  for (const HostedParameter& parameter : hosted) {
    names.push_back(parameter.name);
    gradients.push_back(parameter.gradient);
    blocks.push_back(parameter.update_block);
  }
  return {.type = "listen_and_serv",
          .attrs = {{"endpoints", job.server_endpoints},
                    {"pserver_id", int64_t{server_index}},
                    {"Fanin", int64_t{job.trainer_count}},
                    {"job_id", job.id},
                    {"fingerprint", static_cast<int64_t>(job.fingerprint)},
                    {"timeout_seconds", job.timeout_seconds},
                    {"parameters", names},
                    {"gradients", gradients},
                    {"optimize_blocks", blocks}}};
}

void register_listen_and_serv_op(OpRegistry& registry) {
  registry.add({.type = "listen_and_serv",
                .kernel = make_kernel<ListenAndServKernel>,
                .has_side_effect = true});
}

}  // namespace flotilla
