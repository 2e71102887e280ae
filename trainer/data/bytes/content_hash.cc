#include "flotilla/trainer/data/bytes/content_hash.h"

#include <fcntl.h>
#include <algorithm>

#include "flotilla/runtime/base/hash.h"
#include "flotilla/trainer/data/bytes/byte_stream.h"
#include "flotilla/trainer/data/files/file_listing.h"
#include "flotilla/trainer/data/files/gather_counts.h"
#include "flotilla/trainer/data/files/partitions.h"

namespace flotilla {
namespace {

// A copy's hash is noted when the copy is made.
uint64_t hash_of_file(const std::string& path, const DataFiles& files) {
  FileVersions& versions = files.listing->versions();
  if (!files.pipe_command.empty() && !versions.hash_of(path)) open_bytes(path, files);
  if (const std::optional<uint64_t> known = versions.hash_of(path)) return *known;
  const File file(path, O_RDONLY);
  const uint64_t hash = hash_whole_file(file);
  versions.expect_unchanged(file);
  return hash;
}

// Trainer 0 may have run the pipe command on the first files already, to find their columns. If all
// the trainers have done so, they can take turns as usual.
void agree_on_readers(const DataFiles& files, TrainerGroup& group) {
  const auto lacks_copy = [&](const std::string& path) { return !files.listing->copy_of(path); };
  const int64_t own = std::ranges::find_if(files.paths, lacks_copy) - files.paths.begin();
  const std::vector<int64_t> counts = gather_counts(own, group);
  if (std::ranges::min(counts) < counts.front())
    files.listing->set_files_of_trainer_0(counts.front());
}

}  // namespace

uint64_t hash_contents(const DataFiles& files, TrainerGroup* group) {
  const int trainers = group != nullptr ? group->worker_num() : 1;
  const int rank = group != nullptr ? group->worker_index() : 0;
  const bool is_piped = !files.pipe_command.empty();
  if (is_piped && group != nullptr) agree_on_readers(files, *group);
  // Each trainer's message has two numbers for each of its files: the position and the hash.
  std::vector<int64_t> own;
  // A pipe command must be run again in any case, and may now print other rows.
  const bool is_known = group != nullptr && group->repeats_next_collective() && !is_piped;
  for (int64_t file = 0; file < std::ssize(files.paths); ++file) {
    if (is_known || files.listing->reader_of(file, trainers) != rank) continue;
    own.insert(own.end(), {file, static_cast<int64_t>(hash_of_file(files.paths[file], files))});
  }
  std::vector<Tensor> messages = {Tensor::from({std::ssize(own)}, own)};
  if (group != nullptr) std::ranges::move(group->all_gather(messages[0]), back_inserter(messages));
  for (const Tensor& message : messages) {
    for (auto rest = message.values<int64_t>(); rest.size() >= 2; rest = rest.subspan(2))
      files.listing->versions().expect_hash(files.paths.at(rest[0]), rest[1], is_piped);
  }
  // A job with a pipe command is never taken for one without.
  uint64_t whole = is_piped ? 1 : 0;
  const std::vector<std::string> partitions = partition_columns(files);
  for (const std::string& path : files.paths) {
    const uint64_t hash = files.listing->versions().hash_of(path).value_or(0);
    whole = hash_bytes(&hash, sizeof hash, whole);
    // The folders' names hold data too.
    for (const PartitionValue& value : partition_values(path)) {
      if (std::ranges::count(partitions, value.column) != 0) whole = hash_text(value.text, whole);
    }
  }
  return whole;
}

}  // namespace flotilla
