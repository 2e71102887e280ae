#include "flotilla/trainer/data/schema_factory/file_surveyor.h"

#include <algorithm>
#include <atomic>

#include "flotilla/runtime/base/cancellation.h"
#include "flotilla/trainer/data/formats/file_format.h"
#include "flotilla/trainer/data/rows/parallel_rows.h"

namespace flotilla {
namespace {

// One thread reads for all the others, so more than a few would only wait. Each thread has sums of
// its own, which for very long vectors are large.
int threads_for(const Survey& survey, const SurveyOptions& options) {
  constexpr size_t kMostThreads = 8;
  constexpr size_t kMostBytes = 64 << 20;
  if (options.most_rows != INT64_MAX) return 1;
  if (options.threads != 0) return options.threads;
  const size_t fitting = kMostBytes / ((survey.numbers.size() + 1) * sizeof(Moments));
  return static_cast<int>(
      std::clamp<size_t>(std::min<size_t>(available_cores(), fitting), 1, kMostThreads));
}

}  // namespace

FileSurveyor::FileSurveyor(const DataFiles& files, const Schema& schema,
                           const SurveyOptions& options)
    : options_(options),
      plan_{.schema = schema,
            .labelled = label_column(schema).has_value(),
            .insists_on_format = options.insists_on_format},
      opener_(files, plan_),
      survey_(schema, options.sample_size),
      threads_(threads_for(survey_, options)) {
  if (options.keeps_decoded_copies) opener_.keep_decoded_copies();
}

std::vector<TablePiece> FileSurveyor::pieces_of(size_t file) {
  if (!is_table_format(plan_.schema.format()) || options_.most_rows != INT64_MAX) return {};
  return opener_.pieces_of(file);
}

void FileSurveyor::read(size_t file) {
  if (survey_.rows == options_.most_rows) return;
  const std::vector<TablePiece> pieces =
      opener_.has_decoded_copy(file) ? std::vector<TablePiece>() : pieces_of(file);
  if (std::ssize(pieces) < std::max(threads_, 2)) {
    read_in_order(file);
    return;
  }
  const std::vector<CopiedPiece> copies = read_side_by_side(file, pieces);
  if (options_.keeps_decoded_copies) opener_.set_decoded_copy(file, copies);
}

void FileSurveyor::read(size_t file, std::span<const TablePiece> pieces) {
  if (!pieces.empty()) read_side_by_side(file, pieces);
}

void FileSurveyor::read_in_order(size_t file) {
  const std::unique_ptr<RowCursor> cursor = opener_.open(file);
  std::vector<std::unique_ptr<Format>> formats;
  std::deque<RowSurveyor> parts;
  parts.emplace_back(plan_, options_, opener_.format(file));
  const bool has_ended = read_first_rows(*cursor, parts.front());
  const bool has_enough = survey_.rows + parts.front().good_rows() == options_.most_rows;
  if (!has_ended && !has_enough) {
    // The cursor's own format finds the rows' ends, so the first part cannot go on with it.
    const FileHead head = opener_.read_head(file);
    for (int member = 0; member < threads_; ++member) {
      formats.push_back(opener_.make_format_from(file, head));
      parts.emplace_back(plan_, options_, *formats.back());
    }
    use_rows_in_parallel(*cursor, team(), threads_,
                         [&](int member, const RowText& row) { parts[member + 1].add(row); });
  }
  if (!has_enough) opener_.finish(file, *cursor);
  add_file(parts, opener_.format(file).file_name());
}

bool FileSurveyor::read_first_rows(RowCursor& cursor, RowSurveyor& part) const {
  constexpr size_t kSmallFileBytes = 256 << 10;
  constexpr int64_t kHopelessRows = 100'000;
  for (size_t bytes = 0;;) {
    const int64_t good_rows = survey_.rows + part.good_rows();
    if (good_rows == options_.most_rows) return false;
    if (good_rows != 0 && threads_ > 1 && bytes > kSmallFileBytes) return false;
    if (good_rows == 0 && survey_.bad_rows + part.bad_rows() >= kHopelessRows)
      throw Error(ErrorCode::kBadData,
                  survey_.bad_rows != 0 ? survey_.first_error : part.first_error());
    const std::optional<RowText> row = cursor.next();
    if (!row) return true;
    part.add(*row);
    bytes += row->text.size();
  }
}

std::vector<CopiedPiece> FileSurveyor::read_side_by_side(size_t file,
                                                         std::span<const TablePiece> pieces) {
  const int members = std::min(threads_, static_cast<int>(pieces.size()));
  while (std::ssize(piece_openers_) < members) {
    FileOpener& opener = piece_openers_.emplace_back(opener_.files(), plan_);
    if (options_.keeps_decoded_copies) opener.keep_decoded_copies();
  }
  std::vector<std::unique_ptr<Format>> formats;
  std::deque<RowSurveyor> parts;
  for (int member = 0; member < members; ++member) {
    formats.push_back(opener_.make_format_from(file, {"arrow", ""}));
    parts.emplace_back(plan_, options_, *formats.back());
  }

  // The pieces are taken in order and each is finished, so the earliest failure is never missed.
  std::vector<CopiedPiece> copies(pieces.size());
  std::vector<std::exception_ptr> failures(pieces.size());
  std::atomic<size_t> next_piece = 0;
  team().run(members, [&, job = Cancellation::of_this_thread()](int member) {
    Cancellation::set_for_this_thread(job);
    FileOpener& opener = piece_openers_[member];
    for (size_t piece = next_piece++; piece < pieces.size(); piece = next_piece++) {
      try {
        const std::unique_ptr<RowCursor> cursor =
            opener.open_piece(file, pieces[piece], pieces.size());
        while (const std::optional<RowText> row = cursor->next()) parts[member].add(*row);
        if (options_.keeps_decoded_copies) copies[piece] = opener.finish_piece(*cursor);
      } catch (...) {
        failures[piece] = std::current_exception();
        next_piece = pieces.size();
      }
    }
  });
  for (const std::exception_ptr& failure : failures) {
    if (failure) std::rethrow_exception(failure);
  }
  add_file(parts, formats.front()->file_name());
  return copies;
}

void FileSurveyor::add_file(const std::deque<RowSurveyor>& parts, const std::string& name) {
  if (survey_.bad_rows == 0)
    survey_.first_error =
        std::ranges::min_element(parts, {}, &RowSurveyor::first_bad_line)->first_error();
  Survey file(plan_.schema, options_.sample_size);
  for (const RowSurveyor& part : parts) {
    file.merge(part.message());
    survey_.bad_rows += part.bad_rows();
  }
  if (options_.drift != nullptr) options_.drift->check(file.profiles(), quote(name));
  survey_.merge(file.message());
}

ThreadTeam& FileSurveyor::team() { return team_ ? *team_ : team_.emplace(threads_); }

}  // namespace flotilla
