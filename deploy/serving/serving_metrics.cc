#include "flotilla/deploy/serving/serving_metrics.h"

#include <prometheus/counter.h>
#include <prometheus/histogram.h>
#include <prometheus/registry.h>
#include <prometheus/text_serializer.h>

namespace flotilla::serving {

struct ServingMetrics::Families {
  prometheus::Registry registry;
  prometheus::Family<prometheus::Counter>& requests =
      prometheus::BuildCounter()
          .Name("flotilla_serve_requests_total")
          .Help("Requests for scores, by their protocol and their HTTP status.")
          .Register(registry);
  prometheus::Counter& rows = prometheus::BuildCounter()
                                  .Name("flotilla_serve_rows_total")
                                  .Help("Rows that were scored.")
                                  .Register(registry)
                                  .Add({});
  prometheus::Histogram& seconds =
      prometheus::BuildHistogram()
          .Name("flotilla_serve_request_seconds")
          .Help("The time from the arrival of a request to its scores, with any wait.")
          .Register(registry)
          .Add({}, prometheus::Histogram::BucketBoundaries{0.00025, 0.0005, 0.001, 0.0025, 0.005,
                                                           0.01, 0.025, 0.05, 0.1, 0.25, 1});
};

ServingMetrics::ServingMetrics() : families_(std::make_unique<Families>()) {}

ServingMetrics::~ServingMetrics() = default;

void ServingMetrics::note_request(const char* protocol, Status status,
                                  std::chrono::duration<double> time) {
  families_->requests
      .Add({{"protocol", protocol}, {"status", std::to_string(static_cast<int>(status))}})
      .Increment();
  if (status == Status::kOk) families_->seconds.Observe(time.count());
}

void ServingMetrics::note_rows(int64_t rows) {
  families_->rows.Increment(static_cast<double>(rows));
}

std::string ServingMetrics::page(const std::string& model, const ModelWatcher& watcher,
                                 size_t waiting) const {
  using prometheus::MetricType;
  std::vector<prometheus::MetricFamily> all = families_->registry.Collect();
  const auto add = [&](const std::string& name, const char* help, double value) -> auto& {
    const MetricType type = name.ends_with("_total") ? MetricType::Counter : MetricType::Gauge;
    all.push_back({"flotilla_serve_" + name, help, type, {{}}});
    prometheus::ClientMetric& sample = all.back().metric.front();
    sample.counter.value = sample.gauge.value = value;
    return sample;
  };
  add("waiting_requests", "Requests that wait for their turn.", static_cast<double>(waiting));
  add("refused_versions_total", "Versions that were passed over as damaged or unfinished.",
      static_cast<double>(watcher.refused_count()));
  if (const std::shared_ptr<const Version> version = watcher.current()) {
    add("model_info", "The version that is being served.", 1).label = {{"version", version->name}};
    add("model_timestamp_seconds", "When that version was written.",
        static_cast<double>(version->stamp.modified) / 1e9);
  }
  for (prometheus::MetricFamily& family : all) {
    for (prometheus::ClientMetric& sample : family.metric) sample.label.push_back({"model", model});
  }
  return prometheus::TextSerializer().Serialize(all);
}

}  // namespace flotilla::serving
