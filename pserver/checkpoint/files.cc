#include "flotilla/pserver/checkpoint/files.h"

#include <algorithm>

#include "flotilla/runtime/base/fail.h"
#include "flotilla/runtime/base/text.h"

namespace flotilla {
namespace {

namespace fs = std::filesystem;

constexpr int kCheckpointVersion = 2;
constexpr std::string_view kPrefix = "checkpoint-";
constexpr int64_t kHighestCount = INT64_MAX / 2;

bool is_unfinished(const fs::path& checkpoint) {
  if (!is_directory(checkpoint)) return false;
  const std::vector<std::string> names = names_in_folder(checkpoint);
  const auto has = [&](const char* name) { return std::ranges::count(names, name) != 0; };
  return !has(kManifestFile) && (names.empty() || has(kUnfinishedMark));
}

std::vector<int64_t> numbers_of_checkpoints(const fs::path& folder, bool unfinished) {
  std::vector<int64_t> numbers;
  for (const std::string& name : names_in_folder(folder)) {
    if (!name.starts_with(kPrefix)) continue;
    const int64_t number = parse_number<int64_t>(name.substr(kPrefix.size())).value_or(0);
    if (number <= 0 || number >= kHighestCount || checkpoint_path("", number) != name) continue;
    if (is_unfinished(folder / name) == unfinished) numbers.push_back(number);
  }
  std::ranges::sort(numbers, std::greater());
  return numbers;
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

fs::path checkpoint_path(const fs::path& folder, int64_t number) {
  return folder / fmt::format("{}{:06}", kPrefix, number);
}

fs::path part_path(const fs::path& checkpoint, int index) {
  return checkpoint / fmt::format("part-{}.flotilla", index);
}

std::vector<int64_t> checkpoints_in(const fs::path& folder) {
  return numbers_of_checkpoints(folder, /*unfinished=*/false);
}

std::vector<int64_t> unfinished_checkpoints_in(const fs::path& folder) {
  return numbers_of_checkpoints(folder, /*unfinished=*/true);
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

RecordReader open_checkpoint_file(const fs::path& path) {
  std::error_code error;
  if (fs::status(path, error).type() == fs::file_type::not_found)
    fail(ErrorCode::kBadData, "{} is missing", quote(path.native()));
  return RecordReader(path);
}

CheckpointManifest read_checkpoint_manifest(const fs::path& checkpoint) {
  RecordReader reader = open_checkpoint_file(checkpoint / kManifestFile);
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
    finds_no_damage([&] { open_checkpoint_file(part_path(checkpoint, 0)); });
  }
}

void expect_parts_in(const fs::path& checkpoint, const proto::Checkpoint& head) {
  for (int index = 0; index < head.parts_size(); ++index) {
    const RecordReader reader = open_checkpoint_file(part_path(checkpoint, index));
    const proto::CheckpointPart found = reader.identity();
    const proto::CheckpointPart& written = head.parts(index);
    if (found.bytes() != written.bytes() || found.checksum() != written.checksum())
      reader.fail_damaged(fmt::format("it is not the file that server {} wrote", index));
  }
}

bool has_whole_checkpoint(const fs::path& folder) {
  return std::ranges::any_of(checkpoints_in(folder), [&](int64_t number) {
    const fs::path checkpoint = checkpoint_path(folder, number);
    const std::optional<CheckpointManifest> manifest = undamaged_manifest(checkpoint);
    bool is_whole =
        manifest && finds_no_damage([&] { expect_parts_in(checkpoint, manifest->head); });
    for (int index = 0; is_whole && index < manifest->head.parts_size(); ++index)
      is_whole = is_whole_record_file(part_path(checkpoint, index));
    return is_whole;
  });
}

}  // namespace flotilla
