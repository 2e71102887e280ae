#include "flotilla/pserver/checkpoint/storage.h"
#include "flotilla/runtime/base/fail.h"

namespace flotilla {
namespace {

class EmptyStorage final : public CheckpointStorage {
 public:
  proto::Candidates claim(const proto::ClaimFolder& /*request*/) override { return {}; }
  std::optional<CheckpointDamage> load(const proto::LoadCheckpoint& /*request*/) override {
    return std::nullopt;
  }
  bool is_restored() const override { return true; }
  const std::vector<SavedPosition>& restored_positions() const override { return no_positions_; }

  void begin(proto::WritePart& /*order*/) override { refuse(); }
  void start_writing(const proto::WritePart& /*order*/) override { refuse(); }
  std::optional<proto::CheckpointPart> written_part(Wait /*wait*/) override { refuse(); }
  void start_commit(std::vector<proto::CheckpointPart> /*other_parts*/,
                    std::vector<SavedPosition> /*positions*/) override {
    refuse();
  }
  std::optional<std::string> finish_commit(Wait /*wait*/) override { refuse(); }

 private:
  [[noreturn]] static void refuse() { fail(ErrorCode::kBadData, "the job keeps no checkpoints"); }

  std::vector<SavedPosition> no_positions_;
};

}  // namespace

std::unique_ptr<CheckpointStorage> make_empty_storage() { return std::make_unique<EmptyStorage>(); }

}  // namespace flotilla
