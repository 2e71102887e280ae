#include "flotilla/trainer/data/text/content_hash.h"

#include <fcntl.h>

#include "flotilla/runtime/base/hash.h"
#include "flotilla/trainer/data/files/file_versions.h"
#include "flotilla/trainer/data/text/byte_stream.h"

namespace flotilla {
namespace {

void hash_blocks_of(const std::string& path, const DataFiles& files) {
  if (files.pipe_command.empty()) {
    const File file(path, O_RDONLY);
    const uint64_t hash = hash_whole_file(file);
    files.versions->expect_unchanged(file);
    files.versions->expect_block(path, 0, hash);
    return;
  }
  ByteStream output(path, files);
  for (std::vector<char> ignored(kHashedBlockBytes); output.read(ignored) != 0;) {
  }
}

// Each trainer's message has three numbers for each block: its file, its number and its hash.
void take_hashes(std::span<const int64_t> message, const DataFiles& files) {
  for (; message.size() >= 3; message = message.subspan(3))
    files.versions->expect_block(files.paths.at(message[0]), message[1], message[2]);
}

}  // namespace

uint64_t hash_contents(const DataFiles& files, TrainerGroup* group) {
  const int64_t trainers = group != nullptr ? group->worker_num() : 1;
  const int64_t rank = group != nullptr ? group->worker_index() : 0;
  std::vector<int64_t> own;
  for (int64_t file = rank; file < std::ssize(files.paths); file += trainers) {
    hash_blocks_of(files.paths[file], files);
    int64_t block = 0;
    for (const uint64_t hash : files.versions->block_hashes(files.paths[file]))
      own.insert(own.end(), {file, block++, static_cast<int64_t>(hash)});
  }
  if (group != nullptr) {
    for (const Tensor& given : group->all_gather(Tensor::from({std::ssize(own)}, own)))
      take_hashes(given.values<int64_t>(), files);
  }
  // The same rows are shuffled in another order when they come through a pipe.
  uint64_t whole = files.pipe_command.empty() ? 0 : 1;
  for (const std::string& path : files.paths) {
    const std::vector<uint64_t> hashes = files.versions->block_hashes(path);
    whole = hash_bytes(hashes.data(), hashes.size() * sizeof(uint64_t), whole);
  }
  return whole;
}

}  // namespace flotilla
