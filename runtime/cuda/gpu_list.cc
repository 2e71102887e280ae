#include "flotilla/runtime/cuda/gpu_list.h"

#include <absl/strings/str_split.h>

#include <algorithm>

namespace flotilla {
namespace {

std::vector<std::string> entries_of(const std::string& list) {
  return absl::StrSplit(list, ',', absl::SkipWhitespace());
}

}  // namespace

std::vector<int> parse_gpu_list(std::string_view name, const std::string& list) {
  std::vector<int> ids;
  for (const std::string& entry : entries_of(list))
    ids.push_back(parse_number<int>(trim(entry)).value_or(-1));
  if (!ids.empty() && std::ranges::min(ids) >= 0) return ids;
  fail(ErrorCode::kConfiguration, "{} is {}; it must list GPUs by number, such as 0 or 2,3", name,
       quote(list));
}

std::vector<int> selected_gpus() {
  const std::optional<std::string> list = environment(kSelectedGpusVariable);
  return list ? parse_gpu_list(kSelectedGpusVariable, *list) : std::vector<int>();
}

// CUDA stops at an entry that names no GPU, for which people write -1.
std::optional<int> visible_gpu_count() {
  const char* list = std::getenv("CUDA_VISIBLE_DEVICES");
  if (list == nullptr) return std::nullopt;
  int count = 0;
  for (const std::string& entry : entries_of(list)) {
    if (trim(entry).starts_with('-')) break;
    ++count;
  }
  return count;
}

}  // namespace flotilla
