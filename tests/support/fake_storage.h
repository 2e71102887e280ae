#pragma once

#include <functional>

#include "flotilla/pserver/checkpoint/storage.h"

namespace flotilla {

// Checkpoint storage that touches no disk. It has nothing to restore, and tells a test of each
// save.
struct FakeStorage final : CheckpointStorage {
  using Parts = std::vector<proto::CheckpointPart>;
  using Positions = std::vector<SavedPosition>;

  proto::Candidates claim(const proto::ClaimFolder& /*request*/) override { return {}; }
  std::optional<CheckpointDamage> load(const proto::LoadCheckpoint& /*request*/) override {
    return {};
  }
  bool is_restored() const override { return true; }
  const Positions& restored_positions() const override { return no_positions; }

  void begin(proto::WritePart& order) override {
    on_begin();
    order.set_checkpoint(order.checkpoint() + 1);
  }
  void start_writing(const proto::WritePart& /*order*/) override { own_part = on_snapshot(); }
  std::optional<proto::CheckpointPart> written_part(Wait wait) override {
    return wait == Wait::kYes || is_disk_done() ? std::optional(own_part) : std::nullopt;
  }
  void start_commit(Parts other_parts, Positions positions) override {
    other_parts.insert(other_parts.begin(), own_part);
    commit = std::bind_front(on_commit, std::move(other_parts), std::move(positions));
  }
  std::optional<std::string> finish_commit(Wait wait) override {
    if (wait == Wait::kNo && !is_disk_done()) return std::nullopt;
    std::exchange(commit, nullptr)();
    return "saved";
  }

  std::function<void()> on_begin = [] {};
  std::function<proto::CheckpointPart()> on_snapshot = [] { return proto::CheckpointPart(); };
  std::function<void(const Parts&, const Positions&)> on_commit = [](const auto&, const auto&) {};
  std::function<bool()> is_disk_done = [] { return true; };  // It answers for the background work.
  Positions no_positions;
  proto::CheckpointPart own_part;
  std::function<void()> commit;
};

}  // namespace flotilla
