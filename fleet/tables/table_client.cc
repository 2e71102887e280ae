#include "flotilla/fleet/table_client.h"

#include <future>
#include <numeric>

#include "flotilla/fleet/core/bootstrap.h"
#include "flotilla/fleet/core/fleet_state.h"
#include "flotilla/fleet/tables/bag_sums.h"
#include "flotilla/fleet/tables/batch_ids.h"
#include "flotilla/fleet/tables/distinct_ids.h"
#include "flotilla/fleet/tables/table_file.h"
#include "flotilla/fleet/tables/table_job.h"
#include "flotilla/ops/support/option_checks.h"
#include "flotilla/runtime/cpu/value_adder.h"
#include "flotilla/runtime/execution/prepared_block.h"
#include "flotilla/runtime/program/derived_names.h"
#include "flotilla/runtime/tensor/byte_tensor.h"
#include "flotilla/runtime/tensor/tensor_access.h"

namespace flotilla {

struct TableClient::State {
  struct Table {
    PlacedParameter placed;
    std::vector<Value> gradients = {};  // One for each call of add_gradient in this step.
    NumberedIds last = {};              // A backward pass mostly finds its forward pass's ids here.
  };

  State(Fleet& given_fleet, const DistributedStrategy& given_strategy)
      : fleet(given_fleet), strategy(given_strategy) {}

  Worker& worker() const {
    const FleetState& state = FleetState::of(fleet);
    if (!step_ending || state.stage != FleetState::Stage::kInitRole)
      fail(ErrorCode::kFailedPrecondition, "tables can be used only from open until stop_worker");
    return *state.worker;
  }

  Table& table(const std::string& name) {
    worker();
    const auto found = tables.find(name);
    if (found == tables.end()) fail_argument("the job has no table named {}", quote(name));
    return found->second;
  }

  TablesBySavedName by_saved_name(const SavedNames& names) {
    TablesBySavedName held;
    for (const auto& [saved, own] : names)
      held.emplace(saved, find_held_variable(scope, table(own).placed.var));
    return held;
  }

  // A step's reads are those of the job's only program, and others are of the newest values.
  static std::optional<int> program_for(bool is_for_training) {
    return is_for_training ? std::optional(0) : std::nullopt;
  }

  std::vector<RowsRead> reads_of(const BatchIds::State& batch) {
    std::vector<RowsRead> reads;
    reads.reserve(batch.tables.size());
    for (const auto& [key, wanted] : batch.tables)
      reads.push_back({&table(key.first).placed, &wanted.ids, &fetched_rows[key],
                       key.second == ReadFor::kTesting});
    return reads;
  }

  const NumberedIds& number(const IdBags& bags, Table& owner) {
    distinct.clear();
    owner.last.set_ids(bags);
    distinct.add(bags, owner.last.numbers);
    owner.last.distinct = distinct.ids();
    return owner.last;
  }

  template <typename T>
  void add_gradient(const std::string& name, const IdBags& bags, std::span<const T> gradient) {
    Table& trained = table(name);
    const VarDesc& var = trained.placed.var;
    if (var.dtype != kDataTypeOf<T>)
      fail_argument("{} needs a gradient of {}", quote(name), dtype_name(var.dtype));
    check_bags(bags);
    const NumberedIds& numbered = trained.last.are(bags) ? trained.last : number(bags, trained);
    SparseRows rows =
        gradient_of_bags(bags, numbered.numbers, numbered.distinct, var.shape[1], gradient);
    trained.gradients.emplace_back().rows = std::move(rows);
  }

  Tensor& client_state() const {
    return ScopeAccess::find_or_create(scope, client_state_var().name)->tensor;
  }

  Fleet& fleet;
  DistributedStrategy strategy;
  Scope scope;

  // On trainer 0, a thread holds the bootstrap open until `open` describes the job.
  std::optional<std::promise<std::string>> description;
  std::future<std::string> bootstrap;

  std::map<std::string, Table> tables;
  std::unique_ptr<PreparedBlock> step_ending;  // It is given those tables' gradients, in order.
  std::optional<double> rate_factor = 1;       // It is unknown after a resume.

  std::shared_ptr<const BatchIds::State> fetched;  // It is null once the rows may have changed.
  std::map<BatchIds::State::Key, Tensor> fetched_rows;
  std::shared_ptr<const BatchIds::State> next;  // Its read is begun when the step ends.
  int64_t missed_look_ups = 0;

  // These keep their memory between calls.
  DistinctIds distinct;
  std::vector<int64_t> numbers;
  ValueAdder adder;
};

TableClient::TableClient(Fleet& fleet, const DistributedStrategy& strategy)
    : state_(std::make_unique<State>(fleet, strategy)) {
  FleetState::of(fleet).expect(Role::kWorker, FleetState::Stage::kInit, "TableClient");
  check_strategy(strategy);
  if (strategy.mode == Mode::kGeo) fail_argument("a client's tables cannot be trained in geo mode");
  if (fleet.server_num() == 0 || !fleet.is_first_worker()) return;
  state_->bootstrap =
      std::async(std::launch::async,
                 [&fleet, strategy, job = state_->description.emplace().get_future().share()] {
                   return bootstrap_from_trainer_0(fleet, strategy, [&] { return job.get(); });
                 });
}

TableClient::~TableClient() {
  if (!state_->description) return;
  state_->description->set_exception(std::make_exception_ptr(
      Error(ErrorCode::kFailedPrecondition, "it ended before it had described its tables")));
  // The thread has this long to tell the servers, which may not be there at all.
  if (state_->bootstrap.wait_for(std::chrono::seconds(1)) != std::future_status::ready)
    state_->fleet.cancel();
}

void TableClient::open(const std::vector<TableGroup>& groups, uint64_t seed,
                       const std::optional<TableCheckpoints>& checkpoints) {
  State& state = *state_;
  Fleet& fleet = state.fleet;
  FleetState::of(fleet).expect_stage(FleetState::Stage::kInit, "a TableClient's open");
  proto::TableJob job = describe_table_job(groups, seed, checkpoints);
  if (state.description) {
    state.description->set_value(job.SerializeAsString());
    state.description.reset();
    state.bootstrap.get();
  } else if (fleet.server_num() != 0) {
    const proto::TableJob own = std::exchange(
        job, parse_table_job(bootstrap_from_trainer_0(fleet, state.strategy, nullptr)));
    expect_same_tables(own, job);
  }
  adopt_table_job(job, fleet, state.strategy, state.scope);
  fleet.init_worker();

  const Program program = fleet.main_program();
  for (const Variable& table : program.all_parameters())
    state.tables[table.name()].placed = find_held_variable(state.scope, table.desc()).placed;
  Names gradients;
  for (const auto& [name, table] : state.tables) gradients.push_back(gradient_name(name));
  state.step_ending =
      std::make_unique<PreparedBlock>(step_ending_of(program), program, state.scope, gradients, 0);
}

void TableClient::fetch(const BatchIds& batch, const std::optional<BatchIds>& next) {
  State& state = *state_;
  ParameterService& service = state.worker().service();
  state.fetched.reset();
  state.next.reset();
  if (state.fleet.server_num() == 0 || batch.state_->tables.empty()) return;
  service.read(State::program_for(batch.state_->is_for_training), {},
               state.reads_of(*batch.state_));
  state.fetched = batch.state_;
  if (!next || !next->state_->is_for_training || !batch.state_->is_for_training) return;
  state.next = next->state_;
  service.read_ahead(0, {}, state.reads_of(*state.next));
}

Tensor TableClient::look_up(const std::string& table, const IdBags& bags, ReadFor purpose) {
  State& state = *state_;
  State::Table& own = state.table(table);
  check_bags(bags);
  if (const auto* batch = state.fetched ? state.fetched->find({table, purpose}) : nullptr) {
    const Tensor& rows = state.fetched_rows.at({table, purpose});
    for (const NumberedIds& list : batch->lists) {
      if (!list.are(bags)) continue;
      if (list.distinct.defined()) own.last = list;
      return sum_bags(bags, list.numbers, rows);
    }
    if (batch->distinct.find(bags, state.numbers)) return sum_bags(bags, state.numbers, rows);
  }
  if (state.fleet.server_num() != 0) ++state.missed_look_ups;
  const NumberedIds& numbered = state.number(bags, own);
  Tensor rows;
  const RowsRead read{&own.placed, &numbered.distinct, &rows, purpose == ReadFor::kTesting};
  state.worker().service().read(State::program_for(purpose == ReadFor::kTraining), {}, {&read, 1});
  return sum_bags(bags, numbered.numbers, rows);
}

int64_t TableClient::missed_look_ups() const { return state_->missed_look_ups; }

void TableClient::add_gradient(const std::string& table, const IdBags& bags,
                               std::span<const float> gradient) {
  state_->add_gradient(table, bags, gradient);
}

void TableClient::add_gradient(const std::string& table, const IdBags& bags,
                               std::span<const double> gradient) {
  state_->add_gradient(table, bags, gradient);
}

void TableClient::drop_gradients() {
  for (auto& [name, table] : state_->tables) table.gradients.clear();
}

void TableClient::step(double gradient_factor) {
  State& state = *state_;
  state.worker();
  state.fetched.reset();
  size_t position = 0;
  for (auto& [name, table] : state.tables) {
    const VarDesc& var = table.placed.var;
    std::vector<Value> parts = std::exchange(table.gradients, {});
    if (parts.empty()) {
      const Tensor none(kInt64, {0});
      parts.emplace_back().rows = {none, Tensor(var.dtype, {0, var.shape[1]}), none};
    }
    std::vector<ValueAdder::Term> terms;
    terms.reserve(parts.size());
    for (const Value& part : parts) terms.push_back({&part, gradient_factor});
    Value& sum = state.step_ending->given(position++);
    state.adder.add(terms, sum);
    sum.rows.examples = 1;
  }
  state.step_ending->run();
  if (const auto next = std::exchange(state.next, nullptr))
    state.worker().service().begin_read(state.reads_of(*next));
}

void TableClient::set_rate_factor(double factor) {
  State& state = *state_;
  state.worker();
  expect_option("the rates' factor", factor, 0);
  if (state.rate_factor == factor) return;
  for (const DataType dtype : {kFloat32, kFloat64}) {
    const std::string name = rate_factor_name(dtype);
    if (!FleetState::of(state.fleet).originals.front().global_block().has_var(name)) continue;
    with_float_type(dtype, [&]<typename T>(T) {
      state.scope.set(name, Tensor::from<T>({1}, {static_cast<T>(factor)}));
    });
  }
  state.rate_factor = factor;
}

void TableClient::set_rows(const std::string& table, const Tensor& ids, const Tensor& rows) {
  state_->table(table);
  state_->fetched.reset();
  state_->scope.set_rows(table, ids, rows);
}

void TableClient::shrink(const ShrinkOptions& options) {
  state_->fetched.reset();
  state_->worker().sweep({options});
}

void TableClient::for_each_page(const std::string& table,
                                const std::function<void(const Tensor&, const Tensor&)>& use) {
  std::vector<int> shards(kShardCount);
  std::iota(shards.begin(), shards.end(), 0);
  state_->worker().service().read_shards(
      state_->table(table).placed, shards, TableContents::kWeights,
      [&](const TablePage& page) { use(page.rows.ids, page.rows.values); });
}

std::optional<std::string> TableClient::resume() {
  state_->fetched.reset();
  if (!state_->worker().resume({})) return std::nullopt;
  state_->rate_factor.reset();
  const Tensor saved = std::exchange(state_->client_state(), {});
  if (!saved.defined())
    fail(ErrorCode::kConfiguration, "the checkpoint is not one of a client's tables");
  return std::string(bytes_in_tensor(saved));
}

void TableClient::save_checkpoint(std::string_view state) {
  Worker& worker = state_->worker();
  state_->client_state() = tensor_of_bytes(state);
  worker.save_checkpoint({});
  state_->client_state() = {};
}

bool TableClient::is_preempted() const { return state_->worker().is_preempted(); }

void TableClient::check_peers() { state_->worker().service().check_peers(); }

void TableClient::save(const std::filesystem::path& folder, const SavedNames& names,
                       std::string_view state) {
  write_table_file(folder, state_->by_saved_name(names), state);
}

void TableClient::load(const std::filesystem::path& folder, const SavedNames& names) {
  Fleet& fleet = state_->fleet;
  const TablesBySavedName tables = state_->by_saved_name(names);
  if (fleet.is_first_worker()) expect_tables_in(folder, tables);
  state_->fetched.reset();
  // A row's count of sightings never reaches this, so every row is dropped.
  constexpr ShrinkOptions kAllRows = {.min_count = int64_t{UINT32_MAX} + 1, .ends_period = false};
  for (const auto& [saved, own] : names) fleet.shrink_table(own, kAllRows);
  if (fleet.is_first_worker()) assign_rows_in(folder, tables);
  fleet.barrier_worker();
}

std::string TableClient::saved_state(const std::filesystem::path& folder) {
  return client_state_in(folder);
}

}  // namespace flotilla
