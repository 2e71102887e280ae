#include "flotilla/pserver/checkpoint/files.h"

#include <algorithm>

#include "flotilla/runtime/base/fail.h"
#include "flotilla/runtime/base/text.h"

namespace flotilla {
namespace {

namespace fs = std::filesystem;

constexpr int kCheckpointVersion = 1;
constexpr std::string_view kPrefix = "checkpoint-";
constexpr int64_t kHighestCount = INT64_MAX / 2;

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
  std::vector<int64_t> numbers;
  for (const std::string& name : names_in_folder(folder)) {
    if (!name.starts_with(kPrefix)) continue;
    const int64_t number = parse_number<int64_t>(name.substr(kPrefix.size())).value_or(0);
    if (number > 0 && number < kHighestCount && checkpoint_path("", number) == name)
      numbers.push_back(number);
  }
  std::ranges::sort(numbers, std::greater());
  return numbers;
}

void check_position(const SavedPosition& position) {
  const proto::TrainerPosition& head = position.head;
  for (const int64_t count : {head.epoch(), head.rows(), head.steps()}) {
    if (count < 0 || count > kHighestCount)
      fail(ErrorCode::kBadData, "a trainer's position has the count {}", count);
  }
  if (head.variables_size() != std::ssize(position.variables))
    fail(ErrorCode::kBadData, "a trainer's position has {} tensors for {} variables",
         position.variables.size(), head.variables_size());
}

void write_checkpoint_manifest(const fs::path& checkpoint, CheckpointManifest manifest) {
  RecordWriter writer(checkpoint / kManifestFile, PendingFile::Folders::kMustExist);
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
  if (manifest.head.version() > kCheckpointVersion) {
    // It is whole, so it must not be passed over and then deleted.
    fail(ErrorCode::kConfiguration, "{} has format version {}, and this Flotilla reads up to {}",
         quote(checkpoint.native()), manifest.head.version(), kCheckpointVersion);
  }
  for (Record record = reader.next(); !record.head.has_end(); record = reader.next()) {
    if (!record.head.has_position()) reader.fail_damaged("it has a record of an unknown kind");
    check_position(manifest.trainers.emplace_back(
        SavedPosition{record.head.position(), std::move(record.tensors)}));
  }
  if (manifest.head.parts().empty() || manifest.trainers.empty())
    reader.fail_damaged("it is not a checkpoint's manifest");
  return manifest;
}

std::optional<CheckpointManifest> newest_manifest(const fs::path& folder) {
  for (const int64_t number : checkpoints_in(folder)) {
    try {
      return read_checkpoint_manifest(checkpoint_path(folder, number));
    } catch (const Error& error) {
      if (error.code() != ErrorCode::kBadData) throw;
    }
  }
  return std::nullopt;
}

}  // namespace flotilla
