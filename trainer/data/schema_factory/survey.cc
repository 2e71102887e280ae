#include "flotilla/trainer/data/schema_factory/survey.h"

#include <algorithm>

#include "flotilla/runtime/tensor/byte_tensor.h"
#include "flotilla/trainer/data/schema_factory/file_surveyor.h"

namespace flotilla {
namespace {

// Each class's offset is an op of the saved model, so very many classes have none.
bool has_offsets_for_classes(const Schema& schema) {
  constexpr int kMostClasses = 256;
  return schema.label().loss() == Schema::Label::SOFTMAX &&
         schema.label().values_size() <= kMostClasses;
}

// Trainers take whole files in turn, unless there are too few to keep them all busy. A table is
// then shared by its row groups. A check for drift needs all of a file, and only one trainer has a
// pipe command's output.
void read_share(FileSurveyor& surveyor, const DataFiles& files, const SurveyOptions& options) {
  constexpr size_t kEnoughFilesEach = 4;
  const int trainers = options.group->worker_num();
  const int rank = options.group->worker_index();
  const bool shares_groups = trainers > 1 && files.paths.size() < kEnoughFilesEach * trainers &&
                             options.drift == nullptr && files.pipe_command.empty();
  for (size_t file = 0; file < files.paths.size(); ++file) {
    const int first_reader = files.listing->reader_of(file, trainers);
    const std::vector<TablePiece> pieces =
        shares_groups ? surveyor.pieces_of(file) : std::vector<TablePiece>();
    if (pieces.size() < 2) {
      if (first_reader == rank) surveyor.read(file);
      continue;
    }
    std::vector<TablePiece> own;
    for (int piece = 0; piece < std::ssize(pieces); ++piece) {
      if ((first_reader + piece) % trainers == rank) own.push_back(pieces[piece]);
    }
    surveyor.read(file, own);
  }
}

}  // namespace

Survey::Survey(const Schema& schema, size_t sample_size)
    : columns(schema.columns_size(), ColumnProfiler(sample_size)), lists(schema.columns_size()) {
  size_t count = 0;
  for (const Column& column : schema.columns())
    count += column.role() == Column::NUMBERS ? column.width() : 0;
  numbers.resize(2 * count);
  if (has_offsets_for_classes(schema)) class_weights.resize(schema.label().values_size());
  label.resize(2 * label_columns(schema).size());
  for (auto& signs : lists) signs.mutable_with_separator()->Resize(kListSeparators.size(), 0);
}

void Survey::merge(const proto::RowSurvey& other) {
  rows += other.rows();
  values += other.values();
  for (int i = 0; i < other.numbers_size(); ++i) numbers.at(i).merge(other.numbers(i));
  for (int i = 0; i < other.label_size(); ++i) label.at(i).merge(other.label(i));
  weight.merge(other.weight());
  for (int i = 0; i < other.class_weights_size(); ++i)
    class_weights.at(i).merge(other.class_weights(i));
  for (const auto& [column, sizes] : other.value_sizes()) value_sizes[column].merge(sizes);
  for (const std::string& text : other.labels()) add_label(text);
  for (int c = 0; c < other.profiles_size(); ++c) columns.at(c).merge(other.profiles(c));
  for (int c = 0; c < other.lists_size(); ++c) {
    proto::RowSurvey::ListSigns& own = lists.at(c);
    const proto::RowSurvey::ListSigns& theirs = other.lists(c);

    own.set_bracketed(own.bracketed() + theirs.bracketed());
    for (int i = 0; i < own.with_separator_size(); ++i)
      own.set_with_separator(i, own.with_separator(i) + theirs.with_separator().at(i));
  }
}

proto::RowSurvey Survey::message() const {
  proto::RowSurvey message;
  message.set_rows(rows);
  message.set_values(values);
  for (const Moments& moments : numbers) *message.add_numbers() = moments.message();
  for (const Moments& moments : label) *message.add_label() = moments.message();
  *message.mutable_weight() = weight.message();
  for (const Moments& moments : class_weights) *message.add_class_weights() = moments.message();
  for (const auto& [column, sizes] : value_sizes)
    (*message.mutable_value_sizes())[column] = sizes.message();
  for (const auto& [key, text] : labels) message.add_labels(text);
  for (const ColumnProfiler& column : columns) *message.add_profiles() = column.profile();
  message.mutable_lists()->Assign(lists.begin(), lists.end());
  return message;
}

std::vector<ColumnProfile> Survey::profiles() const {
  std::vector<ColumnProfile> all;
  all.reserve(columns.size());
  for (const ColumnProfiler& column : columns) all.push_back(column.profile());
  return all;
}

void Survey::add_label(const std::string& text) {
  std::string& kept = labels.try_emplace(label_key(text), text).first->second;
  kept = std::min(kept, text);
  // One more than the limit shows that there are too many.
  if (labels.size() > kMaxClasses + 1) labels.erase(std::prev(labels.end()));
}

Survey survey_files(const DataFiles& files, const Schema& schema, const SurveyOptions& options) {
  FileSurveyor surveyor(files, schema, options);
  if (options.group != nullptr && !options.is_sharded) {
    if (!options.group->repeats_next_collective() || options.keeps_decoded_copies)
      read_share(surveyor, files, options);
  } else {
    for (size_t file = 0; file < files.paths.size(); ++file) surveyor.read(file);
  }
  Survey whole = surveyor.survey();
  if (options.group != nullptr) {
    whole = Survey(schema, options.sample_size);
    const std::string own = surveyor.survey().message().SerializeAsString();
    for (const Tensor& bytes : options.group->all_gather(tensor_of_bytes(own))) {
      proto::RowSurvey given;
      if (!given.ParseFromString(std::string(bytes_in_tensor(bytes))))
        fail(ErrorCode::kBadData, "a trainer's survey is damaged");
      whole.merge(given);
    }
  }
  if (whole.rows == 0 && surveyor.survey().bad_rows != 0)
    throw Error(ErrorCode::kBadData, surveyor.survey().first_error);
  return whole;
}

}  // namespace flotilla
