// The files of a checkpoint. docs/formats.md describes them.
#pragma once

#include <optional>

#include "flotilla/pserver/protocol/placement.h"
#include "flotilla/pserver/snapshot/record_file.h"

namespace flotilla {

inline constexpr const char* kManifestFile = "manifest.flotilla";

struct SavedPosition {
  proto::TrainerPosition head;
  std::vector<Tensor> variables;
};

struct CheckpointManifest {
  // The most steps that a trainer had taken.
  int64_t steps() const;

  proto::Checkpoint head;
  std::vector<SavedPosition> trainers;  // By rank.
};

std::filesystem::path checkpoint_path(const std::filesystem::path& folder, int64_t number);
std::filesystem::path part_path(const std::filesystem::path& checkpoint, int index);

// The numbers of those that are committed, newest first.
std::vector<int64_t> checkpoints_in(const std::filesystem::path& folder);

// Throws unless the numbers are in range, and there is a tensor for each variable.
void check_position(const SavedPosition& position);

// The folder must exist.
void write_checkpoint_manifest(const std::filesystem::path& checkpoint,
                               CheckpointManifest manifest);

// These throw kBadData if a file is missing or damaged.
CheckpointManifest read_checkpoint_manifest(const std::filesystem::path& checkpoint);
RecordReader open_checkpoint_file(const std::filesystem::path& path);

// Of the newest checkpoint whose manifest is whole.
std::optional<CheckpointManifest> newest_manifest(const std::filesystem::path& folder);

}  // namespace flotilla
