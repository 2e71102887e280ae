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
  std::optional<std::string> load(const proto::LoadCheckpoint& /*request*/) override { return {}; }
  bool is_restored() const override { return true; }
  const Positions& restored_positions() const override { return no_positions; }

  int64_t begin() override {
    on_begin();
    return 1;
  }
  proto::CheckpointPart write(int64_t /*checkpoint*/) override { return on_write(); }
  std::string commit(const Parts& parts, const Positions& positions) override {
    on_commit(parts, positions);
    return "saved";
  }

  std::function<void()> on_begin = [] {};
  std::function<proto::CheckpointPart()> on_write = [] { return proto::CheckpointPart(); };
  std::function<void(const Parts&, const Positions&)> on_commit = [](const auto&, const auto&) {};
  Positions no_positions;
};

}  // namespace flotilla
