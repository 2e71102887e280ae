#include "flotilla/pserver/partition/partition_server.h"

#include <algorithm>

#include "flotilla/pserver/checkpoint/progress_file.h"
#include "flotilla/pserver/policy/policies.h"
#include "flotilla/runtime/base/log.h"
#include "flotilla/runtime/base/profiled_span.h"

namespace flotilla {

PartitionServer::PartitionServer(const Job& job, std::unique_ptr<PartitionValues> values,
                                 Callbacks callbacks)
    : values_(std::move(values)),
      traffic_(job.trainer_count),
      dispatcher_(job.trainer_count,
                  make_policy(job,
                              [this](std::span<const Message> step) {
                                values_->apply(step);
                                traffic_.note_update();
                              }),
                  dispatcher_callbacks(std::move(callbacks)), checkpoints(job)) {}

void PartitionServer::receive(int rank, Message request) {
  traffic_.note_request(rank, request, uptime());
  dispatcher_.receive(rank, std::move(request));
}

void PartitionServer::replay(int rank, Message entry) {
  if (entry.envelope.has_push() || entry.envelope.has_position_report())
    traffic_.note_request(rank, entry, uptime());
  dispatcher_.replay(rank, std::move(entry));
}

void PartitionServer::note_loss(int rank, double seconds_silent) {
  traffic_.note_loss(rank, uptime(), seconds_silent);
}

void PartitionServer::poll() {
  constexpr double kSecondsBetweenFolderChecks = 1;
  dispatcher_.poll();
  if (const double now = uptime(); now > last_folder_check_ + kSecondsBetweenFolderChecks) {
    values_->expect_lease_is_current();
    last_folder_check_ = now;
  }
}

proto::ServerStatus PartitionServer::status() const {
  proto::ServerStatus status = traffic_.status(uptime());
  for (const auto& [name, rows] : values_->table_sizes()) {
    proto::ServerStatus::Table& table = *status.add_tables();
    table.set_name(name);
    table.set_rows(rows);
  }
  const bool is_anyone_waiting =
      std::ranges::count(status.trainers(), proto::TrainerStatus::WAITING,
                         &proto::TrainerStatus::state) != 0;
  for (const int rank : is_anyone_waiting ? dispatcher_.awaited() : std::vector<int>())
    status.mutable_trainers(rank)->set_state(proto::TrainerStatus::AWAITED);
  for (int rank = 0; rank < status.trainers_size(); ++rank) {
    if (dispatcher_.has_stopped(rank))
      status.mutable_trainers(rank)->set_state(proto::TrainerStatus::STOPPED);
  }
  return status;
}

// Unlike an AwakeClock, it also counts the time spent in a long update or checkpoint.
double PartitionServer::uptime() const {
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count();
}

Dispatcher::Callbacks PartitionServer::dispatcher_callbacks(Callbacks callbacks) {
  PartitionValues* values = values_.get();
  return {.read = std::bind_front(&PartitionValues::read, values),
          .reply =
              [this, reply = std::move(callbacks.reply)](int rank, Message answer) {
                const ProfiledSpan span("(sending answers)");
                traffic_.note_answer(rank, answer, uptime());
                reply(rank, std::move(answer));
              },
          .sweep = std::bind_front(&PartitionValues::sweep, values),
          .on_commit =
              [this](const std::string& note) {
                log(LogLevel::kInfo, "{}", note);
                traffic_.note_checkpoint(uptime());
                announce_checkpoint();
              },
          .assign = std::bind_front(&PartitionValues::assign, values),
          .clip = std::bind_front(&PartitionValues::clip, values),
          .save_tables = std::bind_front(&PartitionValues::save_tables, values),
          .record = std::move(callbacks.record)};
}

// Slices report their positions even if nothing is saved.
std::optional<Dispatcher::Checkpoints> PartitionServer::checkpoints(const Job& job) const {
  CheckpointStorage* storage = values_->storage();
  if (storage == nullptr && !job.has_slices) return std::nullopt;
  return Dispatcher::Checkpoints{storage != nullptr ? storage : empty_storage_.get(),
                                 job.allows_rejoining, job.has_slices};
}

}  // namespace flotilla
