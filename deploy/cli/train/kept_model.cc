#include "flotilla/deploy/cli/train/kept_model.h"

#include "flotilla/runtime/base/text.h"

namespace flotilla {
namespace {

// It is written last, so a folder that has it is whole.
constexpr const char* kRecordFile = "epoch.json";

}  // namespace

KeptModel::KeptModel(const OutputFolder& output, const Json& adopted)
    : draft_(output.draft().path()) {
  for (const std::string& name : names_in_folder(draft_)) {
    const int64_t number = parse_number<int64_t>(name).value_or(0);
    Json record = read_json(draft_ / name / kRecordFile);
    if (number <= number_ || !record.is_object()) continue;
    number_ = number;
    record_ = std::move(record);
  }
  if (record_.is_null() && adopted.is_object() && output.has_whole_model())
    replace(adopted, [](const OutputFolder&) {});
}

void KeptModel::replace(Json record, const std::function<void(const OutputFolder&)>& save) {
  const OutputFolder next = folder_for(number_ + 1);
  remove_folder(next.path());
  save(next);
  write_whole_file(next.path() / kRecordFile, json_text(record));
  remove_folder(folder_for(number_++).path());
  record_ = std::move(record);
}

OutputFolder KeptModel::folder_for(int64_t number) const {
  return OutputFolder(draft_ / std::to_string(number));
}

}  // namespace flotilla
