#include "flotilla/pserver/net/auth/job_check.h"

namespace flotilla {

void describe_trainer(const Job& job, int rank, int server_index, proto::Hello& hello) {
  hello.set_job_id(job.id);
  hello.set_rank(rank);
  hello.set_trainer_count(job.trainer_count);
  hello.set_server_index(server_index);
  hello.set_server_count(job.server_count());
  hello.set_fingerprint(job.fingerprint);
  hello.set_keeps_checkpoints(job.keeps_checkpoints);
  hello.set_checkpoint_folder(job.checkpoint_folder);
}

std::optional<std::string> reason_to_refuse_job_id(const std::string& own,
                                                   const std::string& callers) {
  if (callers == own) return std::nullopt;
  return fmt::format(
      "the server's job id is not {}; the processes of one job need the same --output and --data, "
      "or else the same --job-id or PADDLE_JOB_ID",
      quote(callers));
}

std::optional<std::string> reason_to_refuse_trainer(const Job& job, int server_index,
                                                    const proto::Hello& hello) {
  const auto differs = [](const char* what, const auto& theirs, const auto& ours) {
    return fmt::format("{} is {} on the trainer and {} on the server", what, theirs, ours);
  };
  if (auto reason = reason_to_refuse_job_id(job.id, hello.job_id())) return reason;
  if (hello.trainer_count() != job.trainer_count) {
    return differs(job.has_slices ? "the number of slices" : "the number of trainers",
                   hello.trainer_count(), job.trainer_count);
  }
  if (hello.server_count() != job.server_count()) {
    return differs("the number of servers", hello.server_count(), job.server_count());
  }
  if (hello.server_index() != server_index) {
    return differs("this server's place in the list of servers", hello.server_index(),
                   server_index);
  }
  if (hello.rank() < 0 || hello.rank() >= job.trainer_count) {
    return fmt::format("there is no rank {} among {} trainers", hello.rank(), job.trainer_count);
  }
  if (hello.fingerprint() != job.fingerprint) {
    return "their programs differ; every process must build the same model, optimizer and "
           "strategy, with the same seed and options";
  }
  if (hello.keeps_checkpoints() != job.keeps_checkpoints) {
    return fmt::format("only the {} keeps checkpoints; every process must have the same options",
                       job.keeps_checkpoints ? "server" : "trainer");
  }
  if (job.id.empty() && hello.checkpoint_folder() != job.checkpoint_folder) {
    return "they keep their checkpoints in different folders, so they seem to be of different "
           "jobs; if they are of one, give both the same PADDLE_JOB_ID";
  }
  return std::nullopt;
}

}  // namespace flotilla
