// Servers do not talk to each other, so trainers carry server 0's decisions to the rest.
#include <algorithm>

#include "flotilla/trainer/checkpoint/site.h"
#include "flotilla/trainer/parameters/session.h"

namespace flotilla {
namespace {

class RemoteSite : public CheckpointSite {
 public:
  explicit RemoteSite(Session& session) : session_(session), client_(session.servers().client()) {}

  proto::Candidates claim(const proto::Claim& request) override {
    Message message;
    *message.envelope.mutable_claim() = request;
    return ask_coordinator(std::move(message), proto::Envelope::kCandidates).candidates();
  }

  Restored load(const proto::Load& request) override {
    Message message;
    *message.envelope.mutable_load() = request;
    const std::vector<Message> answers = ask_all(message, proto::Envelope::kLoaded);
    for (const Message& answer : answers) {
      if (const std::string& damage = answer.envelope.loaded().damage(); !damage.empty())
        return {printable(damage)};
    }
    // Every server has all that came before the earliest mark.
    const Message& earliest = *std::ranges::min_element(answers, {}, [](const Message& answer) {
      const proto::Mark& mark = answer.envelope.loaded().mark();
      return std::tuple(mark.number() != 0, mark.pushes(), mark.collectives(), mark.number());
    });
    const proto::Mark& mark = earliest.envelope.loaded().mark();
    Restored restored{.saved_trainer_count = earliest.envelope.loaded().saved_trainer_count(),
                      .is_rejoining = mark.number() != 0};
    if (mark.has_position()) restored.position = {mark.position(), earliest.tensors};
    if (restored.is_rejoining)
      session_.servers().set_counters({mark.step(), mark.pushes(), mark.collectives()});
    marks_ = mark.number();
    return restored;
  }

  bool is_between_pushes() const override { return session_.is_between_pushes(); }

  void mark(SavedPosition position) override {
    Communicator& servers = session_.servers();
    servers.send_held_push();
    Message message{{}, std::move(position.variables)};
    proto::Mark& mark = *message.envelope.mutable_mark();
    *mark.mutable_position() = std::move(position.head);
    mark.set_number(++marks_);
    mark.set_step(servers.counters().step);
    mark.set_pushes(servers.counters().pushes);
    mark.set_collectives(servers.counters().collectives);
    // The first tells every server that there is something to save.
    const bool is_for_all = client_.job().allows_rejoining || marks_ == 1;
    client_.post(std::vector(is_for_all ? client_.server_count() : 1, message));
  }

  proto::Unpaused pause(proto::Pause::Reason reason) override {
    Message request;
    request.envelope.mutable_pause()->set_reason(reason);
    proto::Unpaused answer =
        ask_coordinator(std::move(request), proto::Envelope::kUnpaused).unpaused();
    while (answer.outcome() == proto::Unpaused::LEAD) answer = lead(answer.save());
    return answer;
  }

  proto::CheckpointNews news() const override { return client_.news(); }

 private:
  proto::Unpaused lead(const proto::Save& order) {
    Message save;
    *save.envelope.mutable_save() = order;
    Message commit;
    for (const Message& saved : ask_all(save, proto::Envelope::kSaved))
      *commit.envelope.mutable_commit()->add_parts() = saved.envelope.saved();
    return ask_coordinator(std::move(commit), proto::Envelope::kUnpaused).unpaused();
  }

  proto::Envelope ask_coordinator(Message request, proto::Envelope::BodyCase answer) {
    std::vector<Message> requests(client_.server_count());
    requests.front() = std::move(request);
    return client_.exchange(std::move(requests), answer).front().envelope;
  }

  std::vector<Message> ask_all(const Message& request, proto::Envelope::BodyCase answer) {
    return client_.exchange(std::vector(client_.server_count(), request), answer);
  }

  Session& session_;
  Client& client_;
  int64_t marks_ = 0;
};

}  // namespace

std::unique_ptr<CheckpointSite> make_remote_site(Session& session) {
  return std::make_unique<RemoteSite>(session);
}

}  // namespace flotilla
