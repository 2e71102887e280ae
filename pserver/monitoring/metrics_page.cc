#include "flotilla/pserver/monitoring/metrics_page.h"

#include <prometheus/collectable.h>
#include <prometheus/exposer.h>
#include <prometheus/metric_family.h>

#include <algorithm>
#include <chrono>

#include "flotilla/pserver/net/address/endpoint.h"
#include "flotilla/runtime/base/environment.h"
#include "flotilla/runtime/base/mutex.h"
#include "flotilla/runtime/base/text.h"

namespace flotilla {
namespace {

using prometheus::MetricType;

// Builds Prometheus's metric families from one server's status, which must outlive it.
class MetricList {
 public:
  explicit MetricList(const proto::ServerStatus& status) : status_(status) {}

  void begin_family(const std::string& name, const char* help, MetricType type) {
    families.push_back({"flotilla_" + name, help, type, {}});
  }

  // Adds a sample to the newest family. It sets the value for every type that the family may have.
  prometheus::ClientMetric& add(double value,
                                std::vector<prometheus::ClientMetric::Label> labels = {}) {
    prometheus::ClientMetric& metric = families.back().metric.emplace_back();
    metric.label = std::move(labels);
    metric.label.push_back({"server", std::to_string(status_.index())});
    metric.counter.value = metric.gauge.value = metric.summary.sample_sum = value;
    return metric;
  }

  void add_server_metric(const std::string& name, const char* help, double value) {
    begin_family(name, help, type_of(name));
    add(value);
  }

  // Adds a family with one sample for each trainer, except those for which `is_known` is false.
  template <typename Value>
  void add_trainer_metric(const std::string& name, const char* help,
                          Value (proto::TrainerStatus::*value)() const,
                          bool (proto::TrainerStatus::*is_known)() const = nullptr) {
    begin_family(name, help, type_of(name));
    for (int rank = 0; rank < status_.trainers_size(); ++rank) {
      const proto::TrainerStatus& trainer = status_.trainers(rank);
      if (is_known != nullptr && !(trainer.*is_known)()) continue;
      prometheus::ClientMetric& sample =
          add((trainer.*value)(), {{"trainer", std::to_string(rank)}});
      sample.summary.sample_count = trainer.pushes();
    }
  }

  std::vector<prometheus::MetricFamily> families;

 private:
  static MetricType type_of(const std::string& name) {
    return name.ends_with("_total") ? MetricType::Counter : MetricType::Gauge;
  }

  const proto::ServerStatus& status_;
};

void add_view_metrics(const proto::View& view, MetricList& list) {
  const auto servers = std::ranges::count(view.members(), true, &proto::Member::is_server);
  list.add_server_metric("view", "The number of the newest view", view.number());
  list.begin_family("members", "The processes in the view", MetricType::Gauge);
  list.add(servers, {{"role", "server"}});
  list.add(view.members_size() - servers, {{"role", "trainer"}});
  list.begin_family("losses_total", "Lost processes that the job has outlasted",
                    MetricType::Counter);
  list.add(view.servers_lost(), {{"role", "server"}});
  list.add(view.trainers_lost(), {{"role", "trainer"}});
  list.add_server_metric("slice_moves_total", "Slices that have been taken over",
                         view.slices_moved());
  list.begin_family("replicas", "The partition's whole copies", MetricType::Gauge);
  for (int partition = 0; partition < view.partitions_size(); ++partition) {
    const auto& chain = view.partitions(partition).chain();
    list.add(std::ranges::count(chain, false, &proto::View::Replica::is_copying),
             {{"partition", std::to_string(partition)}});
  }
}

std::vector<prometheus::MetricFamily> metrics_in(const proto::ServerStatus& status) {
  using Trainer = proto::TrainerStatus;
  MetricList list(status);
  list.add_trainer_metric("trainer_step", "The trainer's step, over all restarts", &Trainer::step);
  list.add_trainer_metric("steps_total", "Steps that the trainer has sent", &Trainer::steps);
  list.add_trainer_metric("examples_total", "Examples in those steps", &Trainer::examples);
  list.add_trainer_metric("waiting_seconds_total",
                          "Time that the trainer's requests spent on the server",
                          &Trainer::seconds_waited);
  list.add_trainer_metric("silence_seconds", "Time since the trainer was last heard",
                          &Trainer::seconds_since_heard, &Trainer::has_seconds_since_heard);
  list.add_trainer_metric("staleness_updates", "Updates made between a trainer's read and its push",
                          &Trainer::staleness);
  list.families.back().type = MetricType::Summary;
  list.add_trainer_metric("received_bytes_total", "Tensors from the trainer",
                          &Trainer::bytes_received);
  list.add_trainer_metric("sent_bytes_total", "Tensors to the trainer", &Trainer::bytes_sent);
  list.add_server_metric("updates_total", "Updates of the parameters", status.updates());
  list.add_server_metric("resident_memory_bytes", "The server's memory", status.resident_bytes());
  list.begin_family("table_rows", "The table's rows on this server", MetricType::Gauge);
  for (const auto& table : status.tables())
    list.add(table.rows(), {{"table", printable(table.name())}});
  if (status.has_checkpoint_age_seconds()) {
    list.add_server_metric("checkpoints_total", "Checkpoints saved", status.checkpoints_saved());
    list.add_server_metric("checkpoint_age_seconds",
                           "Time since the last checkpoint, or the server's start",
                           status.checkpoint_age_seconds());
  }
  if (status.has_view()) add_view_metrics(status.view(), list);
  std::erase_if(list.families, [](const auto& family) { return family.metric.empty(); });
  return std::move(list.families);
}

}  // namespace

std::optional<int> metrics_port(const Job& job, int server_index) {
  const std::optional<std::string> text = environment(kMetricsPortVariable);
  if (!text) return std::nullopt;
  const Endpoints& servers = job.server_endpoints;
  const auto earlier_on_host = std::ranges::count(servers.begin(), servers.begin() + server_index,
                                                  host_of(servers[server_index]), host_of);
  const int first = parse_number<uint16_t>(trim(*text)).value_or(0);
  if (first == 0 || first + earlier_on_host > UINT16_MAX) {
    fail(ErrorCode::kConfiguration, "{} is {}; it must be a port from 1 to {}",
         kMetricsPortVariable, quote(*text), UINT16_MAX - earlier_on_host);
  }
  return first + earlier_on_host;
}

// Holds the latest status. The server's thread writes it, and the web server's threads read it.
class MetricsPage::Collector : public prometheus::Collectable {
 public:
  void replace(proto::ServerStatus status) {
    const MutexLock lock(mutex_);
    status_ = std::move(status);
    taken_at_ = std::chrono::steady_clock::now();
  }

  // The checkpoint's age is brought up to date here, since a server that is stuck in writing the
  // next checkpoint sends no new status.
  std::vector<prometheus::MetricFamily> Collect() const override {
    const MutexLock lock(mutex_);
    proto::ServerStatus status = status_;
    const std::chrono::duration<double> since = std::chrono::steady_clock::now() - taken_at_;
    if (status.has_checkpoint_age_seconds())
      status.set_checkpoint_age_seconds(status.checkpoint_age_seconds() + since.count());
    return metrics_in(status);
  }

 private:
  mutable Mutex mutex_;
  proto::ServerStatus status_ ABSL_GUARDED_BY(mutex_);
  std::chrono::steady_clock::time_point taken_at_ ABSL_GUARDED_BY(mutex_);
};

MetricsPage::MetricsPage(const std::string& endpoint, proto::ServerStatus status)
    : collector_(std::make_shared<Collector>()) {
  update(std::move(status));
  try {
    exposer_ = std::make_unique<prometheus::Exposer>(endpoint);
  } catch (const std::runtime_error&) {
    fail(ErrorCode::kIo, "cannot serve metrics on {}: {}", endpoint,
         endpoint.starts_with('[') ? fmt::format("give an IPv4 address in {}", kMetricsHostVariable)
                                   : "the port is in use, or that address is not allowed");
  }
  exposer_->RegisterCollectable(collector_);
}

MetricsPage::~MetricsPage() = default;

void MetricsPage::update(proto::ServerStatus status) { collector_->replace(std::move(status)); }

}  // namespace flotilla
