#include "flotilla/trainer/parameters/grpc/grpc_service.h"

#include "flotilla/pserver/checkpoint/folder_lease.h"
#include "flotilla/runtime/base/mutex.h"
#include "flotilla/trainer/parameters/grpc/grpc_checkpoints.h"
#include "flotilla/trainer/parameters/grpc/step_exchange.h"

namespace flotilla {
namespace {

std::unique_ptr<StepExchange> make_exchange(const GrpcServiceOptions& options,
                                            Communicator& servers) {
  if (options.job.mode == Mode::kAsync) return make_async_exchange(servers, options.merge_steps);
  if (options.job.mode == Mode::kGeo)
    return make_geo_exchange(servers, options.geo_steps, options.local_copies);
  return std::make_unique<StepExchange>(servers);
}

class GrpcService final : public ParameterService {
 public:
  explicit GrpcService(GrpcServiceOptions options)
      : placement_(std::move(options.placement)),
        local_tables_(std::move(options.local_tables)),
        steps_(options.steps),
        servers_(options.job, options.rank, options.cancellation, options.connect,
                 options.uses_bfloat16),
        exchange_(make_exchange(options, servers_)) {}

  void read(std::optional<int> program, std::span<const DenseRead> dense,
            std::span<const RowsRead> lookups) override {
    const MutexLock lock(read_mutex_);
    if (!program) {
      flushed_servers().read(dense, lookups);
      return;
    }
    switch_to(*program);
    exchange_->read(dense, lookups);
  }

  void read_ahead(int program, std::span<const DenseRead> dense,
                  std::span<const RowsRead> lookups) override {
    switch_to(program);
    exchange_->read_ahead(dense, lookups);
  }

  void begin_read(std::span<const RowsRead> lookups) override { servers_.begin_read(lookups); }

  void push(const StepResult& result) override {
    switch_to(result.program);
    exchange_->finish_step(result);
  }

  void read_shards(const PlacedParameter& table, std::span<const int> shards,
                   TableContents contents, const PageConsumer& use) override {
    flushed_servers().read_shards(table, shards, contents, use);
  }

  // The servers answer nobody while they write. So outside sync mode, a trainer that saves in the
  // midst of a pass reads the tables itself, and the others train on.
  std::optional<std::filesystem::path> joint_folder() override {
    const Job& job = flushed_servers().job();
    const bool holds_nobody_up = job.mode == Mode::kSync || job.trainer_count == 1 ||
                                 servers_.counters().pushes == pushes_at_collective_;
    return holds_nobody_up && job.keeps_checkpoints ? lease_folder_ : std::nullopt;
  }

  void write_joint_file(const JointFile& file, const Names& tables,
                        TableContents contents) override {
    Message request;
    proto::SaveTables& save = *request.envelope.mutable_save_tables();
    save.set_step(flushed_servers().counters().step);
    save.set_key(file.key);
    save.mutable_tables()->Assign(tables.begin(), tables.end());
    save.set_for_training(contents == TableContents::kTrainingState);
    std::vector<Message> to_others(servers_.job().server_count(), request);
    std::vector<Message> to_first(to_others.size());
    std::swap(to_others.front(), to_first.front());
    for (const std::vector<Message>& requests : {to_others, to_first}) {
      for (const Message& answer :
           servers_.client().exchange(requests, proto::Envelope::kTablesSaved)) {
        const proto::TablesSaved& saved = answer.envelope.tables_saved();
        if (saved.error().empty()) continue;
        throw Error(saved.is_bad_data() ? ErrorCode::kBadData : ErrorCode::kIo,
                    printable(saved.error()));
      }
    }
  }

  void assign(const PlacedParameter& variable, const Value& value) override {
    const bool precedes_resume = !checkpoints_ || steps_->awaits_resume;
    flushed_servers().assign(variable, value, precedes_resume);
  }

  int64_t table_size(const std::string& name) override {
    return flushed_servers().table_size(placement_.at(name));
  }

  void expect_loaded(const std::filesystem::path& folder) const override {
    if (servers_.job().is_loaded) return;
    fail(ErrorCode::kFailedPrecondition,
         "the servers hold the parameters, and started afresh; give {} to their init_server too",
         quote(folder.native()));
  }

  void load(const std::filesystem::path& folder) override { flushed_servers().load(folder); }

  void barrier() override { servers_for_collective().barrier(); }

  std::vector<Tensor> all_gather(const Tensor& own) override {
    return servers_for_collective().all_gather(own);
  }

  std::vector<Tensor> all_to_all(std::vector<Tensor> for_each_rank, bool is_repeatable) override {
    return servers_for_collective().all_to_all(std::move(for_each_rank), is_repeatable);
  }

  bool repeats_next_collective() const override { return servers_.repeats_next_collective(); }

  void sweep(const TableSweep& sweep) override {
    servers_for_collective().sweep(sweep);
    sweep_tables(local_tables_, sweep);
  }

  std::vector<PassProgress> share_progress(const PassProgress& own) override {
    servers_.set_progress(own.rows, own.loss_sum);
    std::vector<PassProgress> all = {own};
    const std::vector<proto::Progress>& heard = servers_.progress_by_rank();
    for (size_t rank = 1; rank < heard.size(); ++rank)
      all.push_back({heard[rank].rows(), heard[rank].loss_sum()});
    return all;
  }

  CheckpointChannel& open_checkpoints(const CheckpointOptions& options,
                                      std::function<void()> before_collective) override {
    before_collective_ = std::move(before_collective);
    // A slice reports its positions even if it has no folder for checkpoints.
    const auto folder = std::filesystem::current_path() / options.folder;
    checkpoints_ =
        make_grpc_checkpoints(servers_, *exchange_, [this, folder](const proto::LeaseId& id) {
          lease_folder_ = FolderLease(folder, id.number(), id.key()).own_folder();
        });
    return *checkpoints_;
  }

  void check_peers() override { servers_.client().check_links(); }

  void stop() override {
    before_collective_ = nullptr;
    flushed_servers().client().stop();
  }

  void abort(const std::string& reason) override {
    before_collective_ = nullptr;
    servers_.client().abort(reason);
  }

 private:
  Communicator& flushed_servers() {
    exchange_->flush();
    return servers_;
  }

  Communicator& servers_for_collective() {
    exchange_->flush();
    if (before_collective_) before_collective_();
    pushes_at_collective_ = servers_.counters().pushes;
    return servers_;
  }

  // An exchange may merge several steps, which must all be of one program.
  void switch_to(int program) {
    if (std::exchange(current_program_, program) != program) exchange_->flush();
  }

  Placement placement_;
  TableScopes local_tables_;
  std::shared_ptr<const StepCount> steps_;
  Mutex read_mutex_;  // Lets threads read in turn. No other call runs at the same time as a read.
  Communicator servers_;
  std::unique_ptr<StepExchange> exchange_;
  int current_program_ = 0;
  std::unique_ptr<CheckpointChannel> checkpoints_;
  std::function<void()> before_collective_;
  std::optional<std::filesystem::path> lease_folder_;
  int64_t pushes_at_collective_ = 0;
};

}  // namespace

std::unique_ptr<ParameterService> connect_grpc_service(GrpcServiceOptions options) {
  return std::make_unique<GrpcService>(std::move(options));
}

}  // namespace flotilla
