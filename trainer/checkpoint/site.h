#pragma once

#include <functional>
#include <memory>

#include "flotilla/proto/rpc.pb.h"
#include "flotilla/pserver/checkpoint/files.h"
#include "flotilla/pserver/checkpoint/options.h"

namespace flotilla {

class Session;

struct Restored {
  std::optional<std::string> damage = {};
  std::optional<SavedPosition> position = {};
  int saved_trainer_count = 0;
  bool is_rejoining = false;
};

// Where the parameters are, as a trainer's checkpoints see it. proto/rpc.proto explains the calls.
class CheckpointSite {
 public:
  virtual ~CheckpointSite() = default;

  virtual proto::Candidates claim(const proto::Claim& request) = 0;
  virtual Restored load(const proto::Load& request) = 0;

  // Whether the update mode keeps no part of a step back.
  virtual bool is_between_pushes() const = 0;

  virtual void mark(SavedPosition position) = 0;

  // Returns when the checkpoint is saved, postponed or declined.
  virtual proto::Unpaused pause(proto::Pause::Reason reason) = 0;

  virtual proto::CheckpointNews news() const = 0;
};

std::unique_ptr<CheckpointSite> make_remote_site(Session& session);

// For a lone process. `changes` counts all that has changed the partition's values.
std::unique_ptr<CheckpointSite> make_local_site(const CheckpointOptions& options,
                                                Partition partition,
                                                std::function<int64_t()> changes);

}  // namespace flotilla
