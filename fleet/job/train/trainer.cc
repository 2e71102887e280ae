#include "flotilla/fleet/job/train/trainer.h"

#include "flotilla/fleet/job/output/lead_claim.h"
#include "flotilla/fleet/job/output/starting_point.h"
#include "flotilla/fleet/job/records/held_out.h"
#include "flotilla/fleet/job/train/advice.h"
#include "flotilla/fleet/job/train/agreement.h"
#include "flotilla/fleet/job/train/epoch_loop.h"
#include "flotilla/fleet/job/train/handoff.h"
#include "flotilla/fleet/job/train/identity.h"
#include "flotilla/fleet/job/train/job_schema.h"
#include "flotilla/runtime/base/fail.h"
#include "flotilla/runtime/base/log.h"

namespace flotilla::job {
namespace {

// Trainer 0 decides how the job starts and what its fingerprint is, and tells the others.
StartingPoint agree_on_start(const TrainOptions& options, Json& identity,
                             const OutputFolder& output, Fleet& fleet) {
  StartingPoint start = StartingPoint::kResume;
  if (fleet.is_first_worker()) {
    if (options.output_is_claimed && identity_from_handoff(options) != identity)
      fail(ErrorCode::kBadData, "the data has changed since the job was launched");
    identity = with_known_fingerprint(output, identity);
    start = starting_point_for(output, identity, options.overwrite);
    if (start == StartingPoint::kAfresh && !options.overwrite) {
      log(LogLevel::kWarning,
          "the job in {} was trained to another plan, so training starts again; with --holdout 0 "
          "from the start, a job can always go on for more epochs",
          quote(options.output));
    }
    if (start != StartingPoint::kFinished && LeadClaim::of(fleet, output.path()).is_current())
      output.mark_report(/*is_unfinished=*/true);
  }
  const Json decision = gather_json({{"start", start}, {"data", identity["data"]}}, fleet).front();
  identity["data"] = decision.at("data");
  return decision.at("start").get<StartingPoint>();
}

}  // namespace

void TrainerJob::say_ready(const Fleet& fleet) const {
  if (control.on_ready && (fleet.is_first_worker() || fleet.server_num() != 0)) control.on_ready();
}

std::optional<TrainSummary> run_trainer(const TrainerJob& job, Fleet& fleet) {
  const TrainOptions& options = job.options;
  const uint64_t sample = agree_on_settings(options, fleet);
  const DataHashes hashes{sample, agree_on_contents(options.data, options.data_sharded, fleet),
                          agree_on_contents(options.eval_data, options.data_sharded, fleet)};
  Json identity = job_identity(options, job.plan, hashes);
  const StartingPoint start = agree_on_start(options, identity, job.output, fleet);
  if (start == StartingPoint::kFinished) {
    if (!fleet.is_first_worker()) return std::nullopt;
    return refresh_finished_job(options, identity, fleet.worker_num(), job.control.stop);
  }
  AgreedJob agreed{std::move(identity),
                   options.output_is_claimed
                       ? job.draft
                       : complete_schema_for(agree_on_schema(job.draft, fleet), options, &fleet,
                                             job.plan.is_early()),
                   options.eval_data.paths.empty() ? "" : hash_in_hex(hashes.eval_contents),
                   is_held_out(options.eval_data, options.data), start == StartingPoint::kAfresh};
  refuse_drifted_eval_data(agreed.schema, options, fleet);
  if (fleet.is_first_worker()) warn_of_odd_options(options, agreed.schema);
  return run_epochs(job, std::move(agreed), fleet);
}

}  // namespace flotilla::job
