#include "flotilla/trainer/checkpoint/checkpointer.h"

#include <cmath>

#include "flotilla/ops/optimizers/optimizer_spec.h"
#include "flotilla/pserver/checkpoint/progress_file.h"
#include "flotilla/runtime/base/log.h"
#include "flotilla/runtime/tensor/tensor_access.h"
#include "flotilla/trainer/checkpoint/positions.h"

namespace flotilla {
namespace {

constexpr size_t kLongestText = 1 << 20;

void expect_short(const char* name, const std::string& text) {
  if (text.size() > kLongestText)
    fail_argument("{} has {} bytes, and the limit is {}", name, text.size(), kLongestText);
}

double seconds_since(std::chrono::steady_clock::time_point start) {
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

}  // namespace

void check_checkpoint_options(const CheckpointOptions& options) {
  if (options.folder.empty()) fail_argument("checkpoints need a folder");
  expect_option("every_seconds", options.every_seconds, 0);
  expect_option("every_steps", static_cast<double>(options.every_steps), 0);
  expect_option("keep", options.keep, 1);
  expect_option("grace_seconds", options.grace_seconds, 0);
}

Checkpointer::Checkpointer(CheckpointOptions options, Trainer trainer, ParameterService& service)
    : options_(std::move(options)),
      trainer_(std::move(trainer)),
      channel_(service.open_checkpoints(options_, [this] { report_position(); })) {
  trainer_.steps->awaits_resume = true;
}

std::optional<Position> Checkpointer::resume(const ResumeOptions& options) {
  if (!trainer_.steps->awaits_resume)
    fail(ErrorCode::kFailedPrecondition, "resume was called twice");
  expect_short("inputs", options.inputs);
  const Restored restored = restore(options);
  std::optional<Position> position;
  if (const std::optional<SavedPosition>& saved = restored.position) {
    check_position(*saved);
    restore_variables(*saved);
    trainer_.steps->total = saved->head.steps();
    position =
        restored.former.empty() ? position_from(saved->head) : position_after(restored.former);
  }
  trainer_.steps->awaits_resume = false;
  has_rejoined_ = restored.is_rejoining;
  if (saves()) trainer_.cancellation->set_grace(options_.grace_seconds);
  restart_intervals();
  if (position && options.may_repeat_rows) position->former.clear();
  if (position && has_former_rows(*position)) {
    // No checkpoint may be saved until the trainer says which of the remaining rows it has taken.
    handover_ = {position->epoch, position->former.size()};
    return position;
  }
  remember(position.value_or(Position()));
  report_position();
  return position;
}

Restored Checkpointer::restore(const ResumeOptions& options) {
  proto::ClaimFolder claim;
  claim.set_inputs(options.inputs);
  claim.set_afresh(options.afresh);
  proto::Candidates candidates = channel_.claim(claim);
  if (candidates.checkpoints().empty()) candidates.add_checkpoints(0);
  proto::LoadCheckpoint load;
  *load.mutable_lease() = candidates.lease();
  int64_t damaged_link = INT64_MAX;
  for (const int64_t number : candidates.checkpoints()) {
    if (number >= damaged_link) continue;  // It is built on that link too.
    load.set_checkpoint(number);
    Restored restored = channel_.load(load);
    const std::string name = printable(checkpoint_path(options_.folder, number).native());
    if (restored.damage) {
      log(LogLevel::kWarning, "{} cannot be used: {}", name, restored.damage->text);
      damaged_link = restored.damage->link;
      continue;
    }
    if (!restored.position || !trainer_.logs_progress) return restored;
    log(LogLevel::kInfo, "{} after step {}",
        restored.is_rejoining ? "rejoining the job" : "resuming from " + name,
        restored.position->head.steps());
    if (!restored.former.empty())
      log(LogLevel::kInfo, "the number of trainers or slices was {}", restored.former.size());
    return restored;
  }
  fail(ErrorCode::kBadData,
       "every checkpoint in {} is damaged; remove that folder to train from the start",
       quote(options_.folder.native()));
}

void Checkpointer::restore_variables(const SavedPosition& saved) const {
  for (int i = 0; i < saved.head.variables_size(); ++i) {
    const auto own = trainer_.variables.find(saved.head.variables(i));
    if (own == trainer_.variables.end()) continue;
    Tensor& tensor = own->second->tensor;
    if (tensor.defined()) {
      expect_tensor(saved.variables[i], tensor.dtype(), tensor.shape(),
                    "the checkpoint's " + quote(own->first));
    }
    tensor = saved.variables[i];
  }
}

void Checkpointer::set_position(const Position& position) {
  remember(position);
  if (!channel_.is_between_pushes()) return;
  if (const std::optional<proto::Pause::Reason> reason = reason_to_pause()) {
    pause(*reason);
  } else if (!has_reported_ ||
             seconds_since(last_report_) >= trainer_.seconds_between_reports.value_or(HUGE_VAL)) {
    report_position();
  }
}

void Checkpointer::save(const Position& position, bool waits) {
  remember(position);
  if (!saves()) return report_position();
  const proto::PauseResult answer =
      pause(waits ? proto::Pause::REQUIRED : proto::Pause::REQUIRED_IN_BACKGROUND);
  if (answer.outcome() == proto::PauseResult::DECLINED)
    fail(ErrorCode::kFailedPrecondition, "no checkpoint was saved: {}", printable(answer.note()));
}

// This does nothing if the position has been reported, or if a step has been taken since it was
// set.
void Checkpointer::report_position() {
  if (std::exchange(unreported_step_, std::nullopt) != trainer_.steps->total) return;
  SavedPosition saved{stored_position(position_), {}};
  saved.head.set_steps(trainer_.steps->total);
  for (const auto& [name, value] : trainer_.variables) {
    if (!value->tensor.defined()) continue;
    saved.head.add_variables(name);
    saved.variables.push_back(on_host(value->tensor));
  }
  channel_.report_position(std::move(saved));
  last_report_ = Clock::now();
  has_reported_ = true;
}

bool Checkpointer::is_preempted() const {
  return channel_.status().is_preempted() || trainer_.cancellation->is_preempted();
}

void Checkpointer::leave() {
  report_position();
  if (has_reported_ && saves()) pause(proto::Pause::LEAVING);
}

void Checkpointer::remember(const Position& position) {
  if (trainer_.steps->awaits_resume)
    fail(ErrorCode::kFailedPrecondition, "call resume before giving a position");
  expect_option("a position's epoch", static_cast<double>(position.epoch), 0, 1e18);
  expect_option("a position's rows", static_cast<double>(position.rows), 0, 1e18);
  expect_short("a position's state", position.state);
  if (handover_ && position.epoch <= handover_->epoch && !position.ranges) {
    fail(ErrorCode::kConfiguration,
         "the checkpoint is from the middle of an epoch on {0} trainers, so this loop would train "
         "on some rows twice; finish the epoch on {0}, or give the resumed position to a shared "
         "QueueDataset's seek, or set may_repeat_rows",
         handover_->former_trainers);
  }
  position_ = position;
  unreported_step_ = trainer_.steps->total;
}

std::optional<proto::Pause::Reason> Checkpointer::reason_to_pause() {
  if (!saves()) return std::nullopt;
  const proto::CheckpointStatus status = channel_.status();
  follow(status);
  if (is_preempted()) return proto::Pause::PREEMPTED;
  const int64_t steps = trainer_.steps->total - interval_first_step_;
  // Time in which nothing is trained does not count. And while the last checkpoint is being
  // written, one that is due by time is put off, so that training need not wait.
  if (steps == 0) interval_start_ = Clock::now();
  const bool is_due = (options_.every_steps != 0 && steps >= options_.every_steps) ||
                      (options_.every_seconds != 0 && steps != 0 && !status.is_writing() &&
                       seconds_since(interval_start_) >= options_.every_seconds);
  return is_due || status.is_wanted() ? std::optional(proto::Pause::DUE) : std::nullopt;
}

proto::PauseResult Checkpointer::pause(proto::Pause::Reason reason) {
  report_position();
  proto::PauseResult answer = channel_.pause(reason);
  while (answer.outcome() == proto::PauseResult::LEAD) {
    follow(channel_.status());
    answer = channel_.commit(channel_.write_parts(answer.write_part()));
    if (answer.outcome() == proto::PauseResult::AGAIN) answer = channel_.pause(reason);
  }
  if (answer.outcome() == proto::PauseResult::POSTPONED) return answer;
  restart_intervals();
  follow(channel_.status());
  if (!answer.note().empty() && answer.note() != last_warning_) {
    last_warning_ = answer.note();
    log(LogLevel::kWarning, "no checkpoint was saved: {}", printable(answer.note()));
  }
  return answer;
}

void Checkpointer::follow(const proto::CheckpointStatus& status) {
  if (std::exchange(begun_seen_, status.begun()) != status.begun()) restart_intervals();
  if (status.saved_checkpoint() <= last_saved_seen_) return;
  last_saved_seen_ = status.saved_checkpoint();
  if (trainer_.logs_progress)
    log(LogLevel::kInfo, "{}", saved_note(options_.folder, last_saved_seen_, status.saved_step()));
  announce_checkpoint();
}

void Checkpointer::restart_intervals() {
  interval_start_ = Clock::now();
  interval_first_step_ = trainer_.steps->total;
}

}  // namespace flotilla
