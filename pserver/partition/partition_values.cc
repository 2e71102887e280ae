#include "flotilla/pserver/partition/partition_values.h"

#include "flotilla/pserver/checkpoint/folder_storage.h"

namespace flotilla {
namespace {

class StoredValues final : public PartitionValues {
 public:
  StoredValues(std::unique_ptr<ParameterStore> store, PartitionFiles files)
      : store_(std::move(store)), files_(std::move(files)) {
    if (files_.checkpoints)
      storage_ = std::make_unique<FolderStorage>(*files_.checkpoints, files_.partition);
  }

  Message read(const Message& request) const override { return store_->read(request); }
  void apply(std::span<const Message> pushes) override { store_->apply(pushes); }
  void clip(const proto::Clip& request) override { store_->clip(request); }

  void assign(const Message& request) override {
    const std::string& folder = request.envelope.assign().folder();
    if (folder.empty()) return store_->assign(request);
    if (!files_.load) {
      fail(ErrorCode::kFailedPrecondition,
           "only a Fleet's server can load saved values while it runs");
    }
    files_.load(folder, files_.partition);
  }

  void sweep(const TableSweep& sweep) override { store_->sweep(sweep); }
  std::map<std::string, int64_t> table_sizes() const override { return store_->table_sizes(); }

  bool awaits_clip() const override { return store_->awaits_clip(); }
  std::optional<Message> copy_part(ParameterStore::CopyCursor& cursor) const override {
    return store_->copy_part(cursor);
  }
  void take_copy(const Message& part) override { store_->take_copy(part); }

  CheckpointStorage* storage() override { return storage_.get(); }

  proto::TablesSaved save_tables(const proto::SaveTables& request) const override {
    proto::TablesSaved result;
    try {
      if (!storage_) fail(ErrorCode::kBadData, "the job keeps no checkpoints");
      storage_->save_tables(request);
    } catch (const Error& error) {
      result.set_error(error.what());
      result.set_is_bad_data(error.code() == ErrorCode::kBadData);
    }
    return result;
  }

  void expect_lease_is_current() const override {
    if (storage_) storage_->expect_lease_is_current();
  }

 private:
  std::unique_ptr<ParameterStore> store_;
  PartitionFiles files_;
  std::unique_ptr<FolderStorage> storage_;
};

}  // namespace

std::unique_ptr<PartitionValues> make_partition_values(std::unique_ptr<ParameterStore> store,
                                                       PartitionFiles files) {
  return std::make_unique<StoredValues>(std::move(store), std::move(files));
}

}  // namespace flotilla
