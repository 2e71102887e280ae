#pragma once

#include <deque>

#include "flotilla/runtime/base/thread_team.h"
#include "flotilla/trainer/data/rows/file_opener.h"
#include "flotilla/trainer/data/schema_factory/row_surveyor.h"

namespace flotilla {

// Reads files one by one into a survey, on several threads. The options must outlive it.
class FileSurveyor {
 public:
  FileSurveyor(const DataFiles& files, const Schema& schema, const SurveyOptions& options);

  // Returns the file's pieces, or none if it is not a table that can be read from the middle.
  std::vector<TablePiece> pieces_of(size_t file);

  // Reads a whole file.
  void read(size_t file);

  // Reads only some pieces of a table, which must be in rising order.
  void read(size_t file, std::span<const TablePiece> pieces);

  const Survey& survey() const { return survey_; }

 private:
  // One thread reads the rows, and all threads parse them.
  void read_in_order(size_t file);

  // Reads on this thread until threads are worth starting, and some row has been good. Returns
  // whether the file has ended.
  bool read_first_rows(RowCursor& cursor, RowSurveyor& part) const;

  // Each thread decodes and parses whole pieces. Returns their copies, if the options keep any.
  std::vector<CopiedPiece> read_side_by_side(size_t file, std::span<const TablePiece> pieces);

  void add_file(const std::deque<RowSurveyor>& parts, const std::string& name);
  ThreadTeam& team();

  const SurveyOptions& options_;
  ReadingPlan plan_;
  FileOpener opener_;
  std::deque<FileOpener> piece_openers_;  // One for each thread that has read a piece.
  Survey survey_;
  int threads_;
  std::optional<ThreadTeam> team_;
};

}  // namespace flotilla
