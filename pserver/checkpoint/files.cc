#include "flotilla/pserver/checkpoint/files.h"

#include <algorithm>

#include "flotilla/runtime/base/fail.h"

namespace flotilla {
namespace {

namespace fs = std::filesystem;

constexpr int kCheckpointVersion = 3;
constexpr int64_t kHighestCount = INT64_MAX / 2;

bool is_unfinished(const fs::path& checkpoint) {
  if (!is_directory(checkpoint)) return false;
  const std::vector<std::string> names = names_in_folder(checkpoint);
  const auto has = [&](const char* name) { return std::ranges::count(names, name) != 0; };
  return !has(kManifestFile) && (names.empty() || has(kUnfinishedMark));
}

std::vector<int64_t> numbers_of_checkpoints(const fs::path& folder, bool unfinished,
                                            int64_t after) {
  std::vector<int64_t> numbers = kCheckpointNames.numbers_in(folder);
  std::erase_if(numbers, [&](int64_t number) {
    return number <= after || is_unfinished(checkpoint_path(folder, number)) != unfinished;
  });
  return numbers;
}

void expect_parts_of(const fs::path& link_folder,
                     const google::protobuf::RepeatedPtrField<proto::CheckpointPart>& parts) {
  for (int index = 0; index < parts.size(); ++index) {
    const RecordReader reader = open_chain_file(part_path(link_folder, index));
    const proto::CheckpointPart found = reader.identity();
    if (found.bytes() != parts[index].bytes() || found.checksum() != parts[index].checksum())
      reader.fail_damaged(fmt::format("it is not the file that server {} wrote", index));
  }
}

// Returns false if `read` throws kBadData. Other errors, such as a failed disk's, are passed on.
template <typename Read>
bool finds_no_damage(Read read) try {
  read();
  return true;
} catch (const Error& error) {
  if (error.code() != ErrorCode::kBadData) throw;
  return false;
}

}  // namespace

int64_t CheckpointManifest::steps() const {
  int64_t most = 0;
  for (const SavedPosition& trainer : trainers) most = std::max(most, trainer.head.steps());
  return most;
}

Chain CheckpointManifest::chain(int64_t number) const {
  Chain links(head.earlier().begin(), head.earlier().end());
  links.emplace_back().set_number(number);
  *links.back().mutable_parts() = head.parts();
  return links;
}

fs::path checkpoint_path(const fs::path& folder, int64_t number) {
  return kCheckpointNames.path(folder, number);
}

std::vector<fs::path> link_paths(const fs::path& checkpoint, const proto::Checkpoint& head) {
  const bool is_named = checkpoint.filename().native().starts_with(kCheckpointNames.prefix);
  const fs::path folder = is_named ? checkpoint.parent_path() : checkpoint / "..";
  std::vector<fs::path> paths;
  for (const proto::ChainLink& link : head.earlier())
    paths.push_back(checkpoint_path(folder, link.number()));
  paths.push_back(checkpoint);
  return paths;
}

std::vector<int64_t> checkpoints_in(const fs::path& folder, int64_t after) {
  return numbers_of_checkpoints(folder, /*unfinished=*/false, after);
}

std::vector<int64_t> unfinished_checkpoints_in(const fs::path& folder) {
  return numbers_of_checkpoints(folder, /*unfinished=*/true, 0);
}

void check_position(const SavedPosition& position) {
  const proto::TrainerPosition& head = position.head;
  for (const int64_t count : {head.epoch(), head.rows(), head.steps()}) {
    if (count < 0 || count > kHighestCount)
      fail(ErrorCode::kBadData, "a trainer's position has the count {}", count);
  }
  for (const proto::TrainerPosition::RowRange& range : head.ranges().list()) {
    if (range.share() < 0 || range.share() >= range.share_count() || range.first() < 0 ||
        (range.has_end() && range.end() < range.first()))
      fail(ErrorCode::kBadData, "a trainer's position has a range of rows that cannot exist");
  }
  if (head.variables_size() != std::ssize(position.variables))
    fail(ErrorCode::kBadData, "a trainer's position has {} tensors for {} variables",
         position.variables.size(), head.variables_size());
}

void write_checkpoint_manifest(const fs::path& file, CheckpointManifest manifest) {
  RecordWriter writer(file, PendingFile::Folders::kMustExist);
  Record first;
  manifest.head.set_version(kCheckpointVersion);
  *first.head.mutable_checkpoint() = std::move(manifest.head);
  writer.write(std::move(first));
  for (SavedPosition& trainer : manifest.trainers) {
    Record record{{}, std::move(trainer.variables)};
    *record.head.mutable_position() = std::move(trainer.head);
    writer.write(std::move(record));
  }
  writer.commit();
}

CheckpointManifest read_checkpoint_manifest(const fs::path& checkpoint) {
  RecordReader reader = open_chain_file(checkpoint / kManifestFile);
  CheckpointManifest manifest{reader.next().head.checkpoint(), {}};
  if (manifest.head.version() > kCheckpointVersion)
    fail_newer_release(checkpoint, fmt::format("format version {}", manifest.head.version()));
  for (Record record = reader.next(); !record.head.has_end(); record = reader.next()) {
    if (!record.head.has_position()) reader.fail_damaged("it has a record of an unknown kind");
    check_position(manifest.trainers.emplace_back(
        SavedPosition{record.head.position(), std::move(record.tensors)}));
  }
  if (manifest.head.parts().empty() || manifest.trainers.empty())
    reader.fail_damaged("it is not a checkpoint's manifest");
  return manifest;
}

std::optional<CheckpointManifest> undamaged_manifest(const fs::path& checkpoint) {
  std::optional<CheckpointManifest> manifest;
  finds_no_damage([&] { manifest = read_checkpoint_manifest(checkpoint); });
  return manifest;
}

std::vector<int64_t> link_numbers_of(const fs::path& folder, int64_t number) {
  std::vector<int64_t> numbers;
  finds_no_damage([&] {
    const Record first = open_chain_file(checkpoint_path(folder, number) / kManifestFile).next();
    for (const proto::ChainLink& link : first.head.checkpoint().earlier())
      numbers.push_back(link.number());
  });
  numbers.push_back(number);
  return numbers;
}

std::string saved_note(const fs::path& folder, int64_t number, int64_t step) {
  return fmt::format("saved step {} in {}", step,
                     printable(checkpoint_path(folder, number).native()));
}

std::optional<CheckpointManifest> newest_manifest(const fs::path& folder) {
  for (const int64_t number : checkpoints_in(folder)) {
    if (auto manifest = undamaged_manifest(checkpoint_path(folder, number))) return manifest;
  }
  return std::nullopt;
}

void refuse_newer_checkpoints(const fs::path& folder) {
  for (const int64_t number : checkpoints_in(folder)) {
    const fs::path checkpoint = checkpoint_path(folder, number);
    undamaged_manifest(checkpoint);
    finds_no_damage([&] { open_chain_file(part_path(checkpoint, 0)); });
  }
}

void expect_parts_in(const fs::path& checkpoint, const proto::Checkpoint& head) {
  expect_parts_of(checkpoint, head.parts());
}

bool has_whole_checkpoint(const fs::path& folder) {
  const auto is_whole_link = [&](const proto::ChainLink& link) {
    const fs::path path = checkpoint_path(folder, link.number());
    bool is_whole = finds_no_damage([&] { expect_parts_of(path, link.parts()); });
    for (int index = 0; is_whole && index < link.parts_size(); ++index)
      is_whole = is_whole_record_file(part_path(path, index));
    return is_whole;
  };
  return std::ranges::any_of(checkpoints_in(folder), [&](int64_t number) {
    const auto manifest = undamaged_manifest(checkpoint_path(folder, number));
    return manifest && std::ranges::all_of(manifest->chain(number), is_whole_link);
  });
}

}  // namespace flotilla
