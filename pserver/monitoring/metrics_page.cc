#include "flotilla/pserver/monitoring/metrics_page.h"

#include <prometheus/collectable.h>
#include <prometheus/exposer.h>
#include <prometheus/metric_family.h>

#include <algorithm>
#include <mutex>

#include "flotilla/pserver/net/address/endpoint.h"
#include "flotilla/runtime/base/environment.h"
#include "flotilla/runtime/base/text.h"

namespace flotilla {
namespace {

using prometheus::MetricType;

class MetricList {
 public:
  explicit MetricList(const proto::ServerStatus& status) : status_(status) {}

  void begin(const std::string& name, const char* help, MetricType type) {
    families.push_back({"flotilla_" + name, help, type, {}});
  }

  prometheus::ClientMetric& add(double value,
                                std::vector<prometheus::ClientMetric::Label> labels = {}) {
    prometheus::ClientMetric& metric = families.back().metric.emplace_back();
    metric.label = std::move(labels);
    metric.label.push_back({"server", std::to_string(status_.index())});
    metric.counter.value = metric.gauge.value = metric.summary.sample_sum = value;
    return metric;
  }

  void of_server(const std::string& name, const char* help, double value) {
    begin(name, help, type_of(name));
    add(value);
  }

  // Trainers for which it is not known are left out.
  template <typename Value>
  void of_trainers(const std::string& name, const char* help,
                   Value (proto::TrainerStatus::*value)() const,
                   bool (proto::TrainerStatus::*is_known)() const = nullptr) {
    begin(name, help, type_of(name));
    for (int rank = 0; rank < status_.trainers_size(); ++rank) {
      const proto::TrainerStatus& trainer = status_.trainers(rank);
      if (is_known != nullptr && !(trainer.*is_known)()) continue;
      add((trainer.*value)(), {{"trainer", std::to_string(rank)}}).summary.sample_count =
          trainer.pushes();
    }
  }

  std::vector<prometheus::MetricFamily> families;

 private:
  static MetricType type_of(const std::string& name) {
    return name.ends_with("_total") ? MetricType::Counter : MetricType::Gauge;
  }

  const proto::ServerStatus& status_;
};

std::vector<prometheus::MetricFamily> metrics_in(const proto::ServerStatus& status) {
  using Trainer = proto::TrainerStatus;
  MetricList list(status);
  list.of_trainers("trainer_step", "The trainer's step, over all restarts", &Trainer::step);
  list.of_trainers("steps_total", "Steps that the trainer has sent", &Trainer::steps);
  list.of_trainers("examples_total", "Examples in those steps", &Trainer::examples);
  list.of_trainers("waiting_seconds_total", "Time that the trainer's requests spent on the server",
                   &Trainer::seconds_waited);
  list.of_trainers("silence_seconds", "Time since the trainer was last heard",
                   &Trainer::seconds_since_heard, &Trainer::has_seconds_since_heard);
  list.of_trainers("staleness_updates", "Updates made between a trainer's read and its push",
                   &Trainer::staleness);
  list.families.back().type = MetricType::Summary;
  list.of_trainers("received_bytes_total", "Tensors from the trainer", &Trainer::bytes_received);
  list.of_trainers("sent_bytes_total", "Tensors to the trainer", &Trainer::bytes_sent);
  list.of_server("updates_total", "Updates of the parameters", status.updates());
  list.of_server("resident_memory_bytes", "The server's memory", status.resident_bytes());
  list.begin("table_rows", "The table's rows on this server", MetricType::Gauge);
  for (const auto& table : status.tables())
    list.add(table.rows(), {{"table", printable(table.name())}});
  if (status.has_checkpoint_age_seconds()) {
    list.of_server("checkpoints_total", "Checkpoints saved", status.checkpoints_saved());
    list.of_server("checkpoint_age_seconds",
                   "Time since the last checkpoint, or the server's start",
                   status.checkpoint_age_seconds());
  }
  std::erase_if(list.families, [](const auto& family) { return family.metric.empty(); });
  return std::move(list.families);
}

}  // namespace

std::optional<int> metrics_port(const Job& job, int server_index) {
  const std::optional<std::string> text = environment(kMetricsPortVariable);
  if (!text) return std::nullopt;
  const Endpoints& servers = job.server_endpoints;
  const auto earlier = std::ranges::count(servers.begin(), servers.begin() + server_index,
                                          host_of(servers[server_index]), host_of);
  const int first = parse_number<uint16_t>(trim(*text)).value_or(0);
  if (first == 0 || first + earlier > UINT16_MAX) {
    fail(ErrorCode::kConfiguration, "{} is {}; it must be a port from 1 to {}",
         kMetricsPortVariable, quote(*text), UINT16_MAX - earlier);
  }
  return first + earlier;
}

class MetricsPage::Latest : public prometheus::Collectable {
 public:
  void replace(proto::ServerStatus status) {
    const std::lock_guard lock(mutex_);
    status_ = std::move(status);
    taken_at_ = std::chrono::steady_clock::now();
  }

  // A checkpoint goes on ageing while the server is stuck in writing the next.
  std::vector<prometheus::MetricFamily> Collect() const override {
    const std::lock_guard lock(mutex_);
    proto::ServerStatus status = status_;
    const std::chrono::duration<double> since = std::chrono::steady_clock::now() - taken_at_;
    if (status.has_checkpoint_age_seconds())
      status.set_checkpoint_age_seconds(status.checkpoint_age_seconds() + since.count());
    return metrics_in(status);
  }

 private:
  mutable std::mutex mutex_;
  proto::ServerStatus status_;
  std::chrono::steady_clock::time_point taken_at_;
};

MetricsPage::MetricsPage(const std::string& endpoint, proto::ServerStatus status)
    : latest_(std::make_shared<Latest>()) {
  show(std::move(status));
  try {
    exposer_ = std::make_unique<prometheus::Exposer>(endpoint);
  } catch (const std::runtime_error&) {
    fail(ErrorCode::kIo, "cannot serve metrics on {}: {}", endpoint,
         endpoint.starts_with('[') ? fmt::format("give an IPv4 address in {}", kMetricsHostVariable)
                                   : "the port is in use, or that address is not allowed");
  }
  exposer_->RegisterCollectable(latest_);
}

MetricsPage::~MetricsPage() = default;

void MetricsPage::show(proto::ServerStatus status) { latest_->replace(std::move(status)); }

}  // namespace flotilla
