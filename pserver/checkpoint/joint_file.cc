#include "flotilla/pserver/checkpoint/joint_file.h"

#include "flotilla/pserver/snapshot/chain.h"
#include "flotilla/pserver/snapshot/page_record.h"
#include "flotilla/pserver/snapshot/value_loader.h"
#include "flotilla/pserver/snapshot/value_writer.h"
#include "flotilla/runtime/base/fail.h"
#include "flotilla/runtime/program/program_desc.h"

namespace flotilla {
namespace {

// Gives the values of all the pieces. Each piece has its own in the order in which they are wanted.
class JoinedValues final : public ValueSource {
 public:
  JoinedValues(const JointFile& file, RecordReader& head, const Partition& partition)
      : head_(head), partition_(partition), own_(partition.scope) {
    for (int server = 1; server < partition.count; ++server) {
      Share& share = shares_.emplace_back(open_chain_file(file.share_path(server)), Record());
      share.next = share.reader.next();
    }
  }

  Tensor read_dense(const VarDesc& var) override {
    const Record record = head_.next();
    expect_value_record(record, head_);
    if (record.head.dense().name() != var.name) head_.fail_damaged("a dense value is missing");
    return record.tensors.front();
  }

  void read_shards(const VarDesc& table, std::span<const int> shards, TableContents contents,
                   const PageConsumer& use) override {
    const auto placed = partition_.placement.find(table.name);
    if (placed == partition_.placement.end()) head_.fail_damaged("it has an unknown table");
    const ShardMap map(placed->second.var, partition_.count);
    for (const int shard : shards) {
      if (map.server_of(shard) == 0) {
        own_.read_shards(table, {&shard, 1}, contents, use);
        continue;
      }
      auto& [reader, next] = shares_[map.server_of(shard) - 1];
      for (; next.head.rows().name() == table.name && next.head.rows().shard() == shard;
           next = reader.next()) {
        expect_value_record(next, reader);
        use(page_in(next));
      }
    }
  }

  void expect_all_used() const {
    for (const auto& [reader, next] : shares_) {
      if (!next.head.has_end()) reader.fail_damaged("its pages are out of order");
    }
  }

 private:
  struct Share {
    RecordReader reader;
    Record next;
  };

  RecordReader& head_;
  const Partition& partition_;
  ScopeValues own_;
  std::vector<Share> shares_;  // From server 1 on.
};

void write_share(const JointFile& file, const proto::SaveTables& request, TableContents contents,
                 const Partition& partition) {
  Placement tables;
  for (const std::string& name : request.tables()) {
    const auto placed = partition.placement.find(name);
    if (placed == partition.placement.end()) fail_argument("there is no table {}", quote(name));
    tables.insert(*placed);
  }
  RecordWriter writer(file.share_path(partition.index), PendingFile::Folders::kMustExist);
  ScopeValues values(partition.scope);
  write_values({tables, contents, partition.index, partition.count}, values, writer);
  writer.commit();
}

void join_shares(const JointFile& file, TableContents contents, const Partition& partition) {
  RecordReader head = open_chain_file(file.head_path());
  const proto::ModelRecord::Manifest manifest = read_manifest(head);
  const Placement whole = whole_placement(global_block_of(Program::parse(manifest.program())));
  JoinedValues values(file, head, partition);
  RecordWriter writer(file.whole_path(), PendingFile::Folders::kMustExist);
  write_manifest(manifest, writer);
  write_values({whole, contents}, values, writer);
  values.expect_all_used();
  writer.commit();
}

}  // namespace

std::filesystem::path JointFile::path_of(const std::string& piece) const {
  return folder / fmt::format("save-{:016x}-{}", key, piece);
}

void JointFile::write(const proto::SaveTables& request, const Partition& partition) const {
  const TableContents contents =
      request.for_training() ? TableContents::kTrainingState : TableContents::kWeights;
  if (partition.index == 0) {
    join_shares(*this, contents, partition);
  } else {
    write_share(*this, request, contents, partition);
  }
}

void JointFile::remove() const noexcept {
  std::error_code ignored;
  std::filesystem::remove(head_path(), ignored);
  std::filesystem::remove(whole_path(), ignored);
  for (int server = 1; std::filesystem::remove(share_path(server), ignored); ++server) {
  }
}

}  // namespace flotilla
