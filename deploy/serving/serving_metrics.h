#pragma once

#include <chrono>
#include <memory>
#include <string>

#include "flotilla/deploy/serving/model_watcher.h"

namespace flotilla::serving {

// What a server tells Prometheus. docs/serving.md lists the metrics. Any thread may use it.
class ServingMetrics {
 public:
  ServingMetrics();
  ~ServingMetrics();

  void note_request(const char* protocol, Status status, std::chrono::duration<double> time);
  void note_rows(int64_t rows);

  // Returns the page in Prometheus's text format.
  std::string page(const std::string& model, const ModelWatcher& watcher, size_t waiting) const;

 private:
  struct Families;

  std::unique_ptr<Families> families_;
};

}  // namespace flotilla::serving
