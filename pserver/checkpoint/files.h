// The files of a checkpoint. docs/formats.md describes them.
#pragma once

#include <optional>

#include "flotilla/pserver/protocol/placement.h"
#include "flotilla/pserver/snapshot/record_file.h"

namespace flotilla {

inline constexpr const char* kManifestFile = "manifest.flotilla";

// Where one trainer goes on from, with the values of the variables that it holds itself.
struct SavedPosition {
  proto::TrainerPosition head;
  std::vector<Tensor> variables;
};

struct CheckpointManifest {
  // Returns the most steps that a trainer had taken.
  int64_t steps() const;

  proto::Checkpoint head;
  std::vector<SavedPosition> trainers;  // The index is the rank.
};

std::filesystem::path checkpoint_path(const std::filesystem::path& folder, int64_t number);
std::filesystem::path part_path(const std::filesystem::path& checkpoint, int index);

// Returns the numbers of the committed checkpoints, newest first.
std::vector<int64_t> checkpoints_in(const std::filesystem::path& folder);

// Throws unless the numbers are in range, and there is a tensor for each variable.
void check_position(const SavedPosition& position);

// The checkpoint's folder must exist.
void write_checkpoint_manifest(const std::filesystem::path& checkpoint,
                               CheckpointManifest manifest);

// These throw kBadData if a file is missing or damaged.
CheckpointManifest read_checkpoint_manifest(const std::filesystem::path& checkpoint);
RecordReader open_checkpoint_file(const std::filesystem::path& path);

// Returns the manifest of the newest checkpoint whose manifest is undamaged.
std::optional<CheckpointManifest> newest_manifest(const std::filesystem::path& folder);

}  // namespace flotilla
