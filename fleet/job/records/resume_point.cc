#include "flotilla/fleet/job/records/resume_point.h"

#include "flotilla/fleet/job/records/records.h"
#include "flotilla/runtime/base/fail.h"

namespace flotilla::job {
namespace {

constexpr int kResumeStateVersion = 2;

// Converts the state of version 1, which was JSON. Returns nothing if the text is not such a state.
std::optional<proto::ResumeState> migrate_version_1(const std::string& text) {
  const Json json = Json::parse(text, nullptr, false);
  if (!json.contains("notes") || !json["notes"].is_object()) return std::nullopt;
  const auto note = [&](const char* key) { return json["notes"].value(key, Json()); };

  proto::ResumeState state;
  state.set_version(kResumeStateVersion);
  state.set_loss_sum(number_at<double>(json, "loss_sum").value_or(0));
  state.set_seconds(number_at<double>(json, "seconds").value_or(0));
  state.set_bad_rows(number_at<int64_t>(json["notes"], "bad_rows").value_or(0));
  state.set_restarts(number_at<int64_t>(json["notes"], "restarts").value_or(0));
  state.set_is_last(note("is_last") == true);
  if (note("trained").is_object()) *state.mutable_trained() = epoch_from_json(note("trained"));
  if (note("previous").is_object()) *state.mutable_previous() = epoch_from_json(note("previous"));
  if (note("best").is_object()) *state.mutable_best() = epoch_from_json(note("best"));
  if (const Json totals = note("totals"); totals.is_object()) {
    state.mutable_totals()->set_examples(number_at<double>(totals, "examples").value_or(0));
    state.mutable_totals()->set_loss_sum(number_at<double>(totals, "loss_sum").value_or(0));
    state.mutable_totals()->set_seconds(number_at<double>(totals, "seconds").value_or(0));
  }
  return state;
}

// A message never starts with a brace, since that byte would open a group.
proto::ResumeState parse_resume_state(const std::string& bytes) {
  if (bytes.starts_with('{')) {
    if (std::optional<proto::ResumeState> migrated = migrate_version_1(bytes))
      return std::move(*migrated);
  } else if (proto::ResumeState state;
             state.ParseFromString(bytes) && state.version() == kResumeStateVersion) {
    return state;
  }
  fail(ErrorCode::kBadData,
       "the checkpoint's resume state is damaged, or was saved by a later release");
}

}  // namespace

ResumePoint::ResumePoint(const std::optional<Position>& saved) {
  state.set_version(kResumeStateVersion);
  if (!saved || saved->state.empty()) return;
  is_resumed = true;
  finished_epochs = saved->epoch;
  rows = saved->rows;
  ranges = saved->ranges;
  has_early_order = saved->has_early_order;
  state = parse_resume_state(saved->state);
}

// Dataset::seek gives this trainer the rows of the same former trainers.
void ResumePoint::take_over(const Position& saved, int rank, int trainer_count) {
  if (saved.former.empty()) return;
  double loss_sum = 0;
  for (size_t former = rank; former < saved.former.size(); former += trainer_count)
    loss_sum += ResumePoint(saved.former[former]).state.loss_sum();
  state.set_loss_sum(loss_sum);
}

Position ResumePoint::position() const {
  return {finished_epochs, rows, state.SerializeAsString(), ranges, {}, has_early_order};
}

void ResumePoint::move_to(Position reached) {
  rows = reached.rows;
  ranges = std::move(reached.ranges);
}

void ResumePoint::finish_epoch() {
  ++finished_epochs;
  rows = 0;
  ranges.reset();
  state.clear_loss_sum();
  state.clear_seconds();
  state.clear_trained();
}

}  // namespace flotilla::job
