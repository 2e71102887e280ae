#include "flotilla/trainer/saving/newest_file.h"

#include <algorithm>

#include "flotilla/pserver/snapshot/value_loader.h"
#include "flotilla/runtime/base/hash.h"
#include "flotilla/runtime/base/log.h"
#include "flotilla/runtime/tensor/tensor_access.h"

namespace flotilla {
namespace {

uint64_t last_checksum_of(const std::filesystem::path& path) {
  return RecordReader(path).identity().checksum();
}

bool was_saved_beside(const std::filesystem::path& path, const std::filesystem::path& sibling) {
  RecordReader reader(path);
  return read_manifest(reader).older_sibling() == last_checksum_of(sibling);
}

// The sum leaves out the optimizer's state, and does not depend on the order of the rows.
uint64_t hash_of_weights(const Record& page) {
  const std::span<const int64_t> ids = page.tensors[0].values<int64_t>();
  const std::span<const std::byte> rows = bytes_of(page.tensors[1]);
  uint64_t sum = 0;
  for (size_t i = 0; i < ids.size(); ++i) {
    const size_t row_bytes = rows.size() / ids.size();
    sum += hash_bytes(rows.data() + i * row_bytes, row_bytes / (page.head.rows().states_size() + 1),
                      ids[i]);
  }
  return sum;
}

std::map<std::string, uint64_t> hashes_of_values(const std::filesystem::path& path) {
  RecordReader reader(path);
  read_manifest(reader);
  std::map<std::string, uint64_t> hashes;
  for (Record record = reader.next(); !record.head.has_end(); record = reader.next()) {
    expect_value_record(record, reader);
    if (record.head.has_rows()) {
      hashes[record.head.rows().name()] += hash_of_weights(record);
    } else {
      const std::span<const std::byte> bytes = bytes_of(record.tensors.front());
      hashes[record.head.dense().name()] = hash_bytes(bytes.data(), bytes.size());
    }
  }
  return hashes;
}

}  // namespace

uint64_t older_sibling_of(const std::filesystem::path& path) try {
  const auto sibling =
      path.parent_path() / (path.filename() == kModelFile ? kPersistablesFile : kModelFile);
  return exists(sibling) ? last_checksum_of(sibling) : 0;
} catch (const Error&) {
  return 0;  // A sibling that cannot be read must not stop the save.
}

std::filesystem::path newest_file_in(const std::filesystem::path& folder) {
  std::filesystem::path model = folder / kModelFile;
  std::filesystem::path state = folder / kPersistablesFile;
  if (!exists(model) && !exists(state))
    fail(ErrorCode::kIo, "{} holds neither saved persistables nor a model", quote(folder.native()));
  if (!exists(model)) return state;
  if (!exists(state)) return model;
  const bool is_model_newer =
      was_saved_beside(model, state) ||
      (!was_saved_beside(state, model) && last_write_time(model) > last_write_time(state));
  if (!is_model_newer || std::ranges::includes(hashes_of_values(state), hashes_of_values(model)))
    return state;
  log(LogLevel::kWarning,
      "the model in {} is newer than the persistables there, so it is loaded, with no optimizer "
      "state",
      quote(folder.native()));
  return model;
}

}  // namespace flotilla
