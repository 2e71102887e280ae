#include "flotilla/pserver/snapshot/chain.h"

#include <algorithm>

#include "flotilla/pserver/snapshot/value_loader.h"
#include "flotilla/runtime/base/fail.h"
#include "flotilla/runtime/base/text.h"

namespace flotilla {

std::filesystem::path LinkNames::path(const std::filesystem::path& folder, int64_t number) const {
  return folder / fmt::format("{}{:06}", prefix, number);
}

std::vector<int64_t> LinkNames::numbers_in(const std::filesystem::path& folder) const {
  std::vector<int64_t> numbers;
  for (const std::string& name : names_in_folder(folder)) {
    if (!name.starts_with(prefix)) continue;
    const int64_t number = parse_number<int64_t>(name.substr(prefix.size())).value_or(0);
    if (number > 0 && number < INT64_MAX / 2 && path("", number) == name) numbers.push_back(number);
  }
  std::ranges::sort(numbers, std::greater());
  return numbers;
}

std::filesystem::path part_path(const std::filesystem::path& link_folder, int index) {
  return link_folder / fmt::format("part-{}.flotilla", index);
}

RecordReader open_chain_file(const std::filesystem::path& path) {
  std::error_code error;
  if (status(path, error).type() == std::filesystem::file_type::not_found)
    fail(ErrorCode::kBadData, "{} is missing", quote(path.native()));
  return RecordReader(path);
}

void load_link(const std::filesystem::path& link_folder, const proto::ChainLink& link,
               bool is_delta, const Partition& partition) try {
  ValueLoader loader(partition, is_delta);
  for (int index = 0; index < link.parts_size(); ++index) {
    RecordReader reader = open_chain_file(part_path(link_folder, index));
    loader.load(reader);
    reader.expect_to_be(link.parts(index));
  }
  loader.expect_complete();
} catch (const Error& error) {
  // A stored value of the wrong type or shape is damage too.
  if (error.code() != ErrorCode::kInvalidArgument) throw;
  throw Error(ErrorCode::kBadData, error.what());
}

std::filesystem::path version_link_path(const std::filesystem::path& version,
                                        const proto::ChainLink& link) {
  return kVersionNames.path(weakly_canonical(absolute(version)).parent_path(), link.number());
}

void load_values(RecordReader& reader, const proto::ModelRecord::Manifest& manifest,
                 const Partition& partition) {
  if (manifest.links().empty()) {
    ValueLoader loader(partition, manifest.is_delta());
    loader.load(reader);
    loader.expect_complete();
  }
  bool is_delta = false;
  for (const proto::ChainLink& link : manifest.links()) {
    load_link(version_link_path(reader.file().path().parent_path(), link), link,
              std::exchange(is_delta, true), partition);
  }
}

}  // namespace flotilla
