// What each command does once its arguments are parsed. Failures are thrown.
#pragma once

#include <string>
#include <vector>

#include "flotilla/deploy/commands/train_options.h"
#include "flotilla/deploy/results.h"

namespace flotilla {

// The key of a model's metadata that names the format of its data.
inline constexpr const char* kFormatKey = "format";

// Returns the exit code. A local cluster's processes get the same `arguments`.
int train(const TrainOptions& options, const std::vector<std::string>& arguments);

struct ScoreOptions {
  std::string model_dir;
  std::vector<std::string> data;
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

}  // namespace flotilla
