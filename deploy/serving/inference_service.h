#pragma once

#include <atomic>
#include <functional>

#include "flotilla/deploy/serving/request_queue.h"
#include "flotilla/deploy/serving/serve.h"
#include "flotilla/deploy/serving/serving_metrics.h"

namespace flotilla::serving {

// What the HTTP and the gRPC server both do. Any thread may use it. Its methods throw a Refusal.
class InferenceService {
 public:
  // An empty `token` lets every caller in. The options and the watcher must outlive the service.
  InferenceService(const ServeOptions& options, const ModelWatcher& watcher, std::string token);

  const ServeOptions& options() const { return options_; }
  const RequestLimits& limits() const { return limits_; }

  // Takes the value of a request's Authorization header.
  void authorize(std::string_view authorization) const;

  // From now on the server is not ready, although it still answers.
  void begin_stopping() { is_stopping_ = true; }
  bool is_stopping() const { return is_stopping_; }
  bool is_ready() const { return !is_stopping_ && watcher_.current() != nullptr; }

  // Returns the version that a request for this model gets. An empty version stands for the newest.
  std::shared_ptr<const Version> find(std::string_view model, std::string_view version) const;

  // Waits for a turn, and then calls `parse` and scores its request.
  Reply infer(std::string_view model, std::string_view version,
              const std::function<const Request&()>& parse);

  ServingMetrics& metrics() { return metrics_; }
  std::string metrics_page() const;

 private:
  const ServeOptions& options_;
  const ModelWatcher& watcher_;
  RequestLimits limits_;
  std::string token_;
  RequestQueue queue_;
  ServingMetrics metrics_;
  std::atomic<bool> is_stopping_ = false;
};

}  // namespace flotilla::serving
