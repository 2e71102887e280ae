// The files of a checkpoint. docs/formats.md describes them.
#pragma once

#include <optional>

#include "flotilla/pserver/snapshot/chain.h"

namespace flotilla {

inline constexpr const char* kManifestFile = "manifest.flotilla";

// A checkpoint's folder has this file while it is being written or deleted. That tells it from a
// committed checkpoint whose manifest has been lost.
inline constexpr const char* kUnfinishedMark = "unfinished";

// Where one trainer goes on from, with the values of the variables that it holds itself.
struct SavedPosition {
  proto::TrainerPosition head;
  std::vector<Tensor> variables;
};

struct CheckpointManifest {
  // Returns the most steps that a trainer had taken.
  int64_t steps() const;

  // Returns the links that hold the values. The last is the checkpoint itself, which has `number`.
  Chain chain(int64_t number) const;

  proto::Checkpoint head;
  std::vector<SavedPosition> trainers;  // The index is the rank.
};

std::filesystem::path checkpoint_path(const std::filesystem::path& folder, int64_t number);

// Returns the folder of each link of the chain of the checkpoint that is in `checkpoint`.
std::vector<std::filesystem::path> link_paths(const std::filesystem::path& checkpoint,
                                              const proto::Checkpoint& head);

// These return the numbers of the committed checkpoints, and of the unfinished ones, newest first.
// The first leaves out those up to the number `after`.
std::vector<int64_t> checkpoints_in(const std::filesystem::path& folder, int64_t after = 0);
std::vector<int64_t> unfinished_checkpoints_in(const std::filesystem::path& folder);

// Throws unless the numbers are in range, and there is a tensor for each variable.
void check_position(const SavedPosition& position);

// The file's folder must exist.
void write_checkpoint_manifest(const std::filesystem::path& file, CheckpointManifest manifest);

// Throws kBadData if the file is missing or damaged.
CheckpointManifest read_checkpoint_manifest(const std::filesystem::path& checkpoint);

// Returns nothing if the manifest is missing or damaged.
std::optional<CheckpointManifest> undamaged_manifest(const std::filesystem::path& checkpoint);

// Returns the numbers of a checkpoint's links, which end with its own. It reads only the start of
// the manifest, and gives that number alone if this is damaged.
std::vector<int64_t> link_numbers_of(const std::filesystem::path& folder, int64_t number);

// Returns the line by which a log tells of a commit.
std::string saved_note(const std::filesystem::path& folder, int64_t number, int64_t step);

// Returns the manifest of the newest checkpoint whose manifest is undamaged.
std::optional<CheckpointManifest> newest_manifest(const std::filesystem::path& folder);

// Throws kConfiguration if a newer release wrote any of the folder's checkpoints.
void refuse_newer_checkpoints(const std::filesystem::path& folder);

// Throws kBadData unless the checkpoint's folder has these very parts. It reads only their ends.
void expect_parts_in(const std::filesystem::path& checkpoint, const proto::Checkpoint& head);

// Returns whether any of the folder's checkpoints is undamaged, after reading all of its chain.
bool has_whole_checkpoint(const std::filesystem::path& folder);

}  // namespace flotilla
