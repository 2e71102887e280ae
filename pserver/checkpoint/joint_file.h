// A model or training state that the servers write together, so that no table passes through a
// trainer. It is one file, with the bytes that a lone process would write. Its pieces meet in the
// folder of the run's lease, which all servers see:
//
//   1. The trainer writes the head: the manifest and the dense values.
//   2. Each server but the first writes its share of the tables.
//   3. Server 0 joins those with its own share, and the trainer renames the result into place.
#pragma once

#include <filesystem>

#include "flotilla/proto/rpc.pb.h"
#include "flotilla/pserver/protocol/placement.h"

namespace flotilla {

struct JointFile {
  std::filesystem::path head_path() const { return path_of("head"); }
  std::filesystem::path share_path(int server) const { return path_of(std::to_string(server)); }
  std::filesystem::path whole_path() const { return path_of("whole"); }
  std::filesystem::path path_of(const std::string& piece) const;

  // Does step 2 or step 3, whichever is this partition's.
  void write(const proto::SaveTables& request, const Partition& partition) const;

  // Removes whatever is left of the pieces.
  void remove() const noexcept;

  std::filesystem::path folder;
  uint64_t key;
};

}  // namespace flotilla
