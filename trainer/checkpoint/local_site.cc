// A lone process is its own coordinator.
#include "flotilla/pserver/checkpoint/store.h"
#include "flotilla/runtime/base/fail.h"
#include "flotilla/trainer/checkpoint/site.h"

namespace flotilla {
namespace {

class LocalSite : public CheckpointSite {
 public:
  LocalSite(const CheckpointOptions& options, Partition partition, std::function<int64_t()> changes)
      : store_(options, std::move(partition)), changes_(std::move(changes)) {}

  proto::Candidates claim(const proto::Claim& request) override { return store_.claim(request); }

  Restored load(const proto::Load& request) override {
    return {store_.load(request), store_.position_of(0, 1), store_.saved_trainer_count()};
  }

  bool is_between_pushes() const override { return true; }

  void mark(SavedPosition position) override {
    position_ = std::move(position);
    marked_ = changes_();
    if (!saved_) saved_ = marked_;
  }

  proto::Unpaused pause(proto::Pause::Reason reason) override {
    proto::Unpaused answer;
    answer.set_outcome(proto::Unpaused::DECLINED);
    if (reason == proto::Pause::LEAVING && saved_ == changes_()) return answer;
    if (marked_ != changes_()) {
      answer.set_note("set_position has not been called since the last step or shrink");
      return answer;
    }
    store_.begin();
    answer.set_note(store_.commit({store_.write()}, {position_}));
    if (reason == proto::Pause::PREEMPTED)
      fail(ErrorCode::kPeerLost, "the job was pre-empted, and {}", answer.note());
    answer.set_outcome(proto::Unpaused::SAVED);
    saved_ = marked_;
    return answer;
  }

  proto::CheckpointNews news() const override { return {}; }

 private:
  CheckpointStore store_;
  std::function<int64_t()> changes_;
  SavedPosition position_;
  int64_t marked_ = 0;
  std::optional<int64_t> saved_;
};

}  // namespace

std::unique_ptr<CheckpointSite> make_local_site(const CheckpointOptions& options,
                                                Partition partition,
                                                std::function<int64_t()> changes) {
  return std::make_unique<LocalSite>(options, std::move(partition), std::move(changes));
}

}  // namespace flotilla
