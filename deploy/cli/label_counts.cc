#include "flotilla/deploy/cli/label_counts.h"

#include <algorithm>

#include "flotilla/runtime/base/fail.h"
#include "flotilla/runtime/base/log.h"
#include "flotilla/trainer/data/schema/labels.h"

namespace flotilla {

void log_label_counts(const DataSchema& schema, const std::map<std::string, int64_t>& counts,
                      const std::string& source) {
  constexpr size_t kMostShown = 20;
  const Schema::Label& rules = SchemaAccess::of(schema).label();
  if (rules.positive().empty()) return;
  std::vector<std::string> parts;
  std::vector<std::string> unseen;
  for (const auto& [text, count] : counts) {
    const std::string key = label_key(text);
    const bool is_positive = std::ranges::count(rules.positive(), key, label_key) != 0;
    if (!is_positive && std::ranges::count(rules.values(), key, label_key) == 0)
      unseen.push_back(text);
    if (parts.size() < kMostShown)
      parts.push_back(
          fmt::format("{} of {} ({})", count, quote(text), is_positive ? "positive" : "negative"));
  }
  log(LogLevel::kInfo, "the labels under {}: {}{}", source, join(parts),
      counts.size() > kMostShown ? ", and others" : "");
  if (unseen.empty()) return;
  log(LogLevel::kWarning,
      "these labels under {} were not seen in training's first rows, and count as negative: {}",
      source, quote_some(unseen));
}

}  // namespace flotilla
