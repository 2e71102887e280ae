#pragma once

#include <filesystem>
#include <functional>
#include <memory>

#include "flotilla/pserver/checkpoint/options.h"
#include "flotilla/pserver/checkpoint/storage.h"
#include "flotilla/pserver/store/parameter_store.h"

namespace flotilla {

// One partition's parameters and their checkpoints, as one server holds them. ParameterStore
// explains the calls. Tests of the protocols have values that only note what is done to them.
class PartitionValues {
 public:
  virtual ~PartitionValues() = default;

  virtual Message read(const Message& request) const = 0;
  virtual void apply(std::span<const Message> pushes) = 0;
  virtual void clip(const proto::Clip& request) = 0;
  virtual void assign(const Message& request) = 0;
  virtual void sweep(const TableSweep& sweep) = 0;
  virtual std::map<std::string, int64_t> table_sizes() const = 0;

  virtual bool awaits_clip() const = 0;
  virtual std::optional<Message> copy_part(ParameterStore::CopyCursor& cursor) const = 0;
  virtual void take_copy(const Message& part) = 0;

  // Returns null if the job keeps no checkpoints.
  virtual CheckpointStorage* storage() = 0;
  virtual proto::TablesSaved save_tables(const proto::SaveTables& request) const = 0;

  // Throws if a newer run has claimed the checkpoint folder.
  virtual void expect_lease_is_current() const = 0;
};

// What a partition's values need besides their store.
struct PartitionFiles {
  Partition partition = {};  // The values that checkpoints save and restore.
  std::optional<CheckpointOptions> checkpoints = {};
  // Replaces the values with those saved in a folder. It may be empty.
  std::function<void(const std::filesystem::path&, const Partition&)> load = {};
};

std::unique_ptr<PartitionValues> make_partition_values(std::unique_ptr<ParameterStore> store,
                                                       PartitionFiles files);

}  // namespace flotilla
