// Helpers for the tests that read data, and check the batches that a program would be fed.
#pragma once

#include "flotilla/tests/support/testing.h"

namespace flotilla {

using Texts = std::vector<std::string>;

// Reads one pass, and describes each batch with every value that it feeds, as "name=1,2 other=3".
Texts batches_of(Dataset& dataset);

// Returns the bytes of a gzip file that holds `text`.
std::string gzipped(const std::string& text);

// Replaces every occurrence of `old`. The test fails if there is none.
std::string replaced(std::string text, const std::string& old, const std::string& with);

Texts lines_in(const std::string& text);

// A fixture that reads a text as a data file. Each method first writes its `text` to the file
// called "data" in the fixture's own temporary folder.
class DataTest : public ::testing::Test {
 protected:
  DataFiles file_of(const std::string& text) const { return {{folder_.write("data", text)}}; }
  DataSchema schema_of(const std::string& text, const SchemaOptions& options) const;

  // Describes each row as batches_of describes a batch.
  Texts rows_of(const std::string& text, const DataSchema& schema, bool labelled = true) const;
  Texts rows_of(const std::string& text, const SchemaOptions& options) const;

  // Returns all the rows as one batch.
  Feed feed_of(const std::string& text, const DataSchema& schema) const;
  Feed feed_of(const std::string& text, const SchemaOptions& options) const;

  TempFolder folder_;
};

}  // namespace flotilla
