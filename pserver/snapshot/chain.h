// Checkpoints and published versions hold their values in chains. A chain's first link is whole,
// and each later one is a delta. Each link is a numbered folder with a file from each server.
#pragma once

#include <filesystem>
#include <string_view>
#include <vector>

#include "flotilla/pserver/protocol/placement.h"
#include "flotilla/pserver/snapshot/record_file.h"

namespace flotilla {

using Chain = std::vector<proto::ChainLink>;

// Names the folders of one kind of link, such as checkpoint-000012.
struct LinkNames {
  std::filesystem::path path(const std::filesystem::path& folder, int64_t number) const;

  // Returns the numbers of such entries in the folder, the highest first.
  std::vector<int64_t> numbers_in(const std::filesystem::path& folder) const;

  std::string_view prefix;
};

inline constexpr LinkNames kCheckpointNames{"checkpoint-"};
inline constexpr LinkNames kVersionNames{"version-"};

std::filesystem::path part_path(const std::filesystem::path& link_folder, int index);

// Throws kBadData if the file is missing.
RecordReader open_chain_file(const std::filesystem::path& path);

// Loads the partition's share of a link. Each partition checks what it takes, so together they
// check every byte. Throws kBadData for damage, which leaves some values replaced.
void load_link(const std::filesystem::path& link_folder, const proto::ChainLink& link,
               bool is_delta, const Partition& partition);

// Returns the folder of a link that the manifest of the published version in `version` lists.
std::filesystem::path version_link_path(const std::filesystem::path& version,
                                        const proto::ChainLink& link);

// Loads the values of a model or of training state, whose manifest `reader` has just given.
void load_values(RecordReader& reader, const proto::ModelRecord::Manifest& manifest,
                 const Partition& partition);

}  // namespace flotilla
