// All that Flotilla asks of Apache Arrow. The code that calls Arrow is a module of its own, which
// is loaded at the first table, so that a job that reads text does not pay for it.
//
// The module reports errors as std::runtime_error, and uses no other part of Flotilla.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

struct ArrowArrayStream;

namespace flotilla {

enum class TableEncoding { kParquet, kArrowFile, kArrowStream };

// A field of a table. A struct's fields are columns of their own, named like user.age.
struct TableColumn {
  // If the parts of a table differ in a column's type, the later of these is taken.
  enum class Type {
    kNull,      // It has no values.
    kCategory,  // Whole numbers, booleans and times.
    kNumber,    // Floats, and decimals with a fraction.
    kText,
    kList,
    kNumberList,
    kSparseVector,  // A vector of Spark ML's, which may be stored as sparse or as dense.
    kUnsupported
  };

  std::string name;
  Type type;
  std::string type_name;  // What Arrow calls the type.
};

// An open Parquet or Arrow file. Only one thread may use it.
class TableFile {
 public:
  virtual ~TableFile() = default;

  virtual const std::vector<TableColumn>& columns() const = 0;

  // Returns the number of rows in each row group. A group is where reading can start.
  virtual std::vector<int64_t> group_rows() = 0;

  // Begins to read at a group. `cell_columns` has, for each of `columns`, the position that its
  // cells are to have, or -1 if it is not to be read. With `uses_threads`, columns may be decoded
  // side by side.
  virtual void start(size_t group, std::vector<int> cell_columns, bool uses_threads) = 0;

  // Decodes some more rows and returns how many, which is 0 only at the end of the file.
  virtual int64_t read_batch() = 0;

  // Returns a row of that batch as a PackedRow's bytes. They are valid until the next call.
  virtual std::string_view row(int64_t position) = 0;
};

// Writes rows that have some texts and then some numbers. Only one thread may use it.
class TableWriter {
 public:
  struct Layout {
    std::vector<std::string> text_columns;
    std::vector<std::string> number_columns;
    bool is_float32;
    // If it is not 0, the one column of numbers has a list of this many in each row.
    int vector_size = 0;
  };

  virtual ~TableWriter() = default;

  // An empty text and NaN are written as missing values.
  virtual void add(std::span<const std::string> texts, std::span<const double> numbers) = 0;
  virtual void finish() = 0;
};

// The descriptors stay the caller's, and must outlive what is made from them.
class TableLibrary {
 public:
  virtual ~TableLibrary() = default;

  // Opens the table that `size` bytes of a file hold, from `offset` on.
  virtual std::unique_ptr<TableFile> open(int descriptor, uint64_t offset, uint64_t size,
                                          TableEncoding encoding) const = 0;

  // Writes all of a stream as kArrowStream, and releases it.
  virtual void copy_stream(ArrowArrayStream* stream, int descriptor) const = 0;

  virtual std::unique_ptr<TableWriter> write_parquet(int descriptor,
                                                     const TableWriter::Layout& layout) const = 0;
};

// The module exports a pointer to its TableLibrary under this name.
inline constexpr const char* kTableLibrarySymbol = "flotilla_table_library";

// Loads the module, unless that has been done. Throws kConfiguration if it cannot be found.
const TableLibrary& table_library();

// Returns the kind of table that begins with these bytes, of which 8 are enough.
std::optional<TableEncoding> table_encoding_of(std::string_view start);

}  // namespace flotilla
