#include "flotilla/fleet/job/tools/score_file.h"

#include <absl/strings/str_replace.h>

#include <cmath>
#include <set>

#include "flotilla/runtime/base/text.h"
#include "flotilla/trainer/data/bytes/compression.h"
#include "flotilla/trainer/data/files/input_files.h"
#include "flotilla/trainer/data/formats/file_format.h"
#include "flotilla/trainer/data/schema/cell_values.h"
#include "flotilla/trainer/data/text/text_file_writer.h"

namespace flotilla::job {
namespace {

class CsvScoreFile : public TableWriter {
 public:
  CsvScoreFile(const std::string& path, const Layout& layout)
      : file_(path), is_float32_(layout.is_float32) {
    for (const std::string& name : layout.text_columns) append_text(name);
    for (const std::string& name : layout.number_columns) append_text(name);
    end_line();
  }

  void add(std::span<const std::string> texts, std::span<const double> numbers) override {
    for (const std::string& text : texts) append_text(text);
    for (const double number : numbers) {
      if (!std::isnan(number))
        line_ += is_float32_ ? fmt::to_string(static_cast<float>(number)) : fmt::to_string(number);
      line_ += ',';
    }
    // Readers skip a line that is empty.
    if (line_ == ",") line_ = "\"\",";
    end_line();
  }

  void finish() override { file_.commit(); }

 private:
  // A spreadsheet would run text such as =A1 as a formula, unless an apostrophe comes first.
  void append_text(const std::string& text) {
    const bool is_formula = text.find_first_of("=+-@\t\r") == 0 && !parse_number<double>(text);
    if (is_formula || text.find_first_of(",;\t\"\r\n") != std::string::npos) {
      line_ += fmt::format("\"{}{}\"", is_formula ? "'" : "",
                           absl::StrReplaceAll(text, {{"\"", "\"\""}}));
    } else {
      line_ += text;
    }
    line_ += ',';
  }

  void end_line() {
    line_.back() = '\n';
    file_.write(line_);
    line_.clear();
  }

  TextFileWriter file_;
  bool is_float32_;
  std::string line_;
};

class ParquetScoreFile : public TableWriter {
 public:
  ParquetScoreFile(const std::string& path, const Layout& layout) : path_(path), file_(path) {
    const TableLibrary& library = table_library();
    naming_the_file([&] { table_ = library.write_parquet(file_.descriptor(), layout); });
  }

  void add(std::span<const std::string> texts, std::span<const double> numbers) override {
    // Parquet's text must be UTF-8, and no one has checked a column that the model does not read.
    for (const std::string& text : texts) expect_utf8(text);
    naming_the_file([&] { table_->add(texts, numbers); });
  }

  void finish() override {
    naming_the_file([&] { table_->finish(); });
    file_.commit();
  }

 private:
  void naming_the_file(const std::function<void()>& write) const try {
    write();
  } catch (const std::exception& error) {
    fail(ErrorCode::kIo, "cannot write {}: {}", quote(path_), printable(error.what()));
  }

  std::string path_;
  PendingFile file_;
  std::unique_ptr<TableWriter> table_;
};

}  // namespace

void refuse_to_replace_data(const DataFiles& files, const std::string& output) {
  for (const std::string& path : files.paths) {
    std::error_code absent;
    if (!has_no_file(path) && std::filesystem::equivalent(path, output, absent))
      fail(ErrorCode::kConfiguration, "--output is {}, which is among --data", quote(output));
  }
}

void check_score_file(const ScoreFileOptions& output) {
  const std::string format = format_named_by(output.path);
  const std::string_view compression = compression_named_by(output.path);
  if (!(format == "csv" && compression == "gzip") &&
      !((format == "csv" || format == "parquet") && compression.empty())) {
    fail(ErrorCode::kConfiguration, "--output is {}; it must end in .parquet, .csv or .csv.gz",
         quote(output.path));
  }
  if (!output.overwrite) refuse_to_replace(output.path);
}

std::unique_ptr<TableWriter> open_score_file(const std::string& path,
                                             const TableWriter::Layout& layout) {
  std::set<std::string> names;
  for (const auto* columns : {&layout.text_columns, &layout.number_columns}) {
    for (const std::string& name : *columns) {
      if (names.insert(name).second) continue;
      fail(ErrorCode::kConfiguration,
           "--output would have two columns called {}; leave it out of --keep", quote(name));
    }
  }
  if (format_named_by(path) == "csv") return std::make_unique<CsvScoreFile>(path, layout);
  return std::make_unique<ParquetScoreFile>(path, layout);
}

}  // namespace flotilla::job
