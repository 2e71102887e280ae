#include "flotilla/fleet/job/output/kept_model.h"

#include "flotilla/fleet/job/records/records.h"
#include "flotilla/runtime/base/text.h"

namespace flotilla::job {
namespace {

// It is written last, so a folder that has it is whole.
constexpr const char* kRecordFile = "epoch.json";

}  // namespace

KeptModel::KeptModel(const OutputFolder& draft, LeadClaim claim)
    : draft_(draft.path()), claim_(std::move(claim)) {
  for (const std::string& name : names_in_folder(draft_)) {
    const int64_t number = parse_number<int64_t>(name).value_or(0);
    const Json record = read_json(draft_ / name / kRecordFile);
    if (number <= number_ || !record.is_object()) continue;
    number_ = number;
    record_ = epoch_from_json(record);
  }
}

void KeptModel::replace(const proto::EpochRecord& record,
                        const std::function<void(const OutputFolder&)>& save) {
  if (!claim_.is_current()) return;
  const OutputFolder next = folder_for(number_ + 1);
  remove_folder(next.path());
  save(next);
  if (!claim_.is_current()) return;
  write_whole_file(next.path() / kRecordFile, json_text(epoch_json(record)));
  remove_folder(folder_for(number_++).path());
  record_ = record;
}

void KeptModel::amend(const proto::EpochRecord& record) {
  if (!claim_.is_current()) return;
  write_whole_file(folder().path() / kRecordFile, json_text(epoch_json(record)));
  record_ = record;
}

OutputFolder KeptModel::folder_for(int64_t number) const {
  return OutputFolder(draft_ / std::to_string(number));
}

}  // namespace flotilla::job
