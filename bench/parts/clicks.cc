#include "flotilla/bench/parts/clicks.h"

#include <unistd.h>

#include <filesystem>
#include <fstream>

#include "flotilla/trainer/data/synthetic/click_generator.h"

namespace flotilla {

Clicks::~Clicks() { unlink(files.paths.front().c_str()); }

const Clicks& Clicks::shared() {
  static const Clicks clicks = [] {
    const ClickGenerator generator(0);
    std::string text;
    for (int64_t row = 0; row < 200 * kBatchSize; ++row) generator.append_row(row, text);
    const DataFiles files{
        {std::filesystem::temp_directory_path() / ("flotilla-clicks-" + std::to_string(getpid()))}};
    std::ofstream(files.paths.front()) << text;
    return Clicks{files, DataSchema::infer(files, {.format = "criteo"}), std::ssize(text)};
  }();
  return clicks;
}

}  // namespace flotilla
