// Reading files as a program would see them.
#pragma once

#include "flotilla/tests/support/testing.h"

namespace flotilla {

using Texts = std::vector<std::string>;

// Each batch of one pass, with every value that it feeds, as "name=1,2 other=3".
Texts batches_of(Dataset& dataset);

std::string gzipped(const std::string& text);
std::string replaced(std::string text, const std::string& old, const std::string& with);
Texts lines_in(const std::string& text);

class DataTest : public ::testing::Test {
 protected:
  // These write the text to a file called "data".
  DataFiles file_of(const std::string& text) const { return {{folder_.write("data", text)}}; }
  DataSchema schema_of(const std::string& text, const SchemaOptions& options) const;
  Texts rows_of(const std::string& text, const DataSchema& schema, bool labelled = true) const;
  Texts rows_of(const std::string& text, const SchemaOptions& options) const;

  // All the rows as one batch.
  Feed feed_of(const std::string& text, const DataSchema& schema) const;
  Feed feed_of(const std::string& text, const SchemaOptions& options) const;

  TempFolder folder_;
};

}  // namespace flotilla
