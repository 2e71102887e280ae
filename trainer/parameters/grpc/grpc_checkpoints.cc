#include "flotilla/trainer/parameters/grpc/grpc_checkpoints.h"

#include <algorithm>

namespace flotilla {
namespace {

// Orders LoadResults by how far the trainer had come, as each server last heard.
auto progress_in(const Message& answer) {
  const proto::PositionReport& report = answer.envelope.load_result().position_report();
  return std::tuple(report.number() != 0, report.pushes(), report.collectives(), report.number());
}

class GrpcCheckpoints final : public CheckpointChannel {
 public:
  GrpcCheckpoints(Communicator& servers, const StepExchange& exchange, LeaseListener on_lease)
      : servers_(servers),
        client_(servers.client()),
        exchange_(exchange),
        on_lease_(std::move(on_lease)) {}

  proto::Candidates claim(const proto::ClaimFolder& request) override {
    Message message;
    *message.envelope.mutable_claim_folder() = request;
    return ask_server_0(std::move(message), proto::Envelope::kCandidates).candidates();
  }

  Restored load(const proto::LoadCheckpoint& request) override {
    Message message;
    *message.envelope.mutable_load_checkpoint() = request;
    const std::vector<Message> answers = ask_all(message, proto::Envelope::kLoadResult);
    for (const Message& answer : answers) {
      if (!answer.envelope.load_result().damage().empty()) return Restored::from(answer);
    }
    on_lease_(request.lease());
    // A trainer rejoins at the earliest report, since every server has all that came before it.
    const Message& earliest = *std::ranges::min_element(answers, {}, progress_in);
    const proto::PositionReport& report = earliest.envelope.load_result().position_report();
    reports_ = report.number();
    if (reports_ != 0)
      servers_.set_counters({report.step(), report.pushes(), report.collectives()});
    return Restored::from(earliest);
  }

  bool is_between_pushes() const override { return exchange_.is_between_pushes(); }

  void report_position(SavedPosition position) override {
    servers_.send_held_push();
    Message message = position_report_message(std::move(position), ++reports_);
    proto::PositionReport& report = *message.envelope.mutable_position_report();
    report.set_step(servers_.counters().step);
    report.set_pushes(servers_.counters().pushes);
    report.set_collectives(servers_.counters().collectives);
    // The first report tells every server that there is something to save.
    const bool is_for_all = client_.job().allows_rejoining || reports_ == 1;
    client_.post(std::vector(is_for_all ? client_.server_count() : 1, message));
  }

  proto::PauseResult pause(proto::Pause::Reason reason) override {
    // Once every server has the position, no later owner of the slice asks for this checkpoint
    // again.
    const bool is_required =
        reason == proto::Pause::REQUIRED || reason == proto::Pause::REQUIRED_IN_BACKGROUND;
    if (is_required && client_.job().has_slices) servers_.read({});
    Message message;
    message.envelope.mutable_pause()->set_reason(reason);
    return ask_server_0(std::move(message), proto::Envelope::kPauseResult).pause_result();
  }

  proto::Commit write_parts(const proto::WritePart& order) override {
    Message message;
    *message.envelope.mutable_write_part() = order;
    proto::Commit parts;
    parts.set_number(order.number());
    for (const Message& answer : ask_all(message, proto::Envelope::kWrittenPart))
      *parts.add_parts() = answer.envelope.written_part();
    return parts;
  }

  proto::PauseResult commit(const proto::Commit& parts) override {
    Message message;
    *message.envelope.mutable_commit() = parts;
    return ask_server_0(std::move(message), proto::Envelope::kPauseResult).pause_result();
  }

  proto::CheckpointStatus status() override { return client_.checkpoint_status(); }

 private:
  proto::Envelope ask_server_0(Message request, proto::Envelope::BodyCase answer) {
    std::vector<Message> requests(client_.server_count());
    requests.front() = std::move(request);
    return client_.exchange(std::move(requests), answer).front().envelope;
  }

  std::vector<Message> ask_all(const Message& request, proto::Envelope::BodyCase answer) {
    return client_.exchange(std::vector(client_.server_count(), request), answer);
  }

  Communicator& servers_;
  Client& client_;
  const StepExchange& exchange_;
  LeaseListener on_lease_;
  int64_t reports_ = 0;
};

}  // namespace

std::unique_ptr<CheckpointChannel> make_grpc_checkpoints(Communicator& servers,
                                                         const StepExchange& exchange,
                                                         LeaseListener on_lease) {
  return std::make_unique<GrpcCheckpoints>(servers, exchange, std::move(on_lease));
}

}  // namespace flotilla
