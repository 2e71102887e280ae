// What each command but train does once its arguments are parsed. Failures are thrown.
#pragma once

#include <string>
#include <vector>

#include "flotilla/deploy/cli/results.h"
#include "flotilla/trainer/data/data_schema.h"

namespace flotilla {

struct ScoreOptions {
  std::string model_dir = {};
  DataFiles data = {};
  FileLayout layout = {};
  int64_t max_bad_rows = 0;
  std::vector<std::string> keep = {};
};

void predict(const ScoreOptions& options);
void evaluate(const ScoreOptions& options);
Json metrics_of(const ScoreOptions& options);

struct GenerateOptions {
  int64_t rows = 0;
  std::string output;
  uint64_t seed = 0;
};

void generate(const GenerateOptions& options);

void inspect(const std::string& path);

struct ExportOptions {
  std::string model_dir;
  std::string format;  // paddle or npy.
  std::string output;
};

void export_model(const ExportOptions& options);

struct StatusOptions {
  std::vector<std::string> servers = {};
  double timeout_seconds = 5;
  bool as_json = false;
};

// It prints what it can even if some servers do not answer, and returns the exit code.
int print_status(const StatusOptions& options);

}  // namespace flotilla
