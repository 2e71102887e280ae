// The CtrAccessor optimizer and its update op. ops/optimizer.h gives the formulas.
#include <algorithm>
#include <cmath>

#include "flotilla/ops/optimizers/update.h"
#include "flotilla/ops/support/define_op.h"
#include "flotilla/ops/support/option_checks.h"
#include "flotilla/runtime/table/show_click.h"

namespace flotilla {
namespace {

// A row has two parts, each with a rule of its own: its first weight, and all the others.
constexpr const char* kEmbed = "embed";
constexpr const char* kEmbedx = "embedx";

constexpr std::array<std::string_view, 4> kRuleNames = {"sgd", "adagrad", "std_adagrad", "adam"};

// Checks a rule, and stores it in the op's attributes under the name of its part.
void store_rule(const RowRule& rule, const std::string& part, Attributes& attrs) {
  if (std::ranges::count(kRuleNames, rule.name) == 0)
    fail_argument("the rule {} is not sgd, adagrad, std_adagrad or adam", quote(rule.name));
  expect_option("learning_rate", rule.learning_rate, 0);
  expect_option("initial_g2sum", rule.initial_g2sum, kLeastEpsilon);
  expect_option("beta1", rule.beta1, 0, 1);
  expect_option("beta2", rule.beta2, 0, 1);
  expect_option("epsilon", rule.epsilon, kLeastEpsilon);
  expect_option("max_weight", rule.max_weight, rule.min_weight);
  attrs.insert({{part + "_rule", rule.name},
                {part + "_learning_rate", rule.learning_rate},
                {part + "_initial_g2sum", rule.initial_g2sum},
                {part + "_beta1", rule.beta1},
                {part + "_beta2", rule.beta2},
                {part + "_epsilon", rule.epsilon},
                {part + "_min_weight", rule.min_weight},
                {part + "_max_weight", rule.max_weight}});
}

// One part of a table's rows, with the rule that trains it.
class RowPart {
 public:
  RowPart(const OpDesc& op, const VarDesc& table, const std::string& part) {
    const auto number = [&](const char* name) { return attr<double>(op, part + name); };
    rule_ = {attr<std::string>(op, part + "_rule"),
             number("_learning_rate"),
             number("_initial_g2sum"),
             number("_beta1"),
             number("_beta2"),
             number("_epsilon"),
             number("_min_weight"),
             number("_max_weight")};
    kind_ = static_cast<Kind>(std::ranges::find(kRuleNames, rule_.name) - kRuleNames.begin());
    state_name_ = part + "_" + rule_.name;
    const int64_t first_weight = table.attrs.contains(kCountsShows) ? kCountColumns : 0;
    expect_var(table.kind == VarKind::kTable && table.shape.back() > first_weight, table,
               "a table");
    first_ = part == kEmbed ? first_weight : first_weight + 1;
    size_ = part == kEmbed ? 1 : table.shape.back() - first_;
  }

  int64_t size() const { return size_; }
  const std::string& state_name() const { return state_name_; }

  // Returns how many numbers the rule keeps in each row.
  int64_t state_width() const {
    if (size_ == 0 || kind_ == Kind::kSgd) return 0;
    if (kind_ == Kind::kAdam) return 2 + 2 * size_;
    return kind_ == Kind::kAdagrad ? 1 : size_;
  }

  void find_state_in(const SparseTable& table) {
    if (state_width() != 0) state_offset_ = table.state_offset(state_name_);
  }

  template <typename T>
  std::span<T> weights_in(T* row) const {
    return {row + first_, static_cast<size_t>(size_)};
  }

  // `gradient` is the whole row's, and is a mean over `examples`, of which `shows` had this id.
  template <typename T>
  void update(T* row, const T* gradient, double rate_factor, double examples, double shows) const {
    if (size_ == 0) return;
    T* state = row + state_offset_;
    double rate = rule_.learning_rate * rate_factor;
    if (kind_ == Kind::kAdagrad) rate *= adagrad_factor(state[0]);
    if (kind_ == Kind::kAdam) {
      // These hold 1 - beta^t, which is 0 in a new row.
      state[0] = static_cast<T>(1 - (1 - double{state[0]}) * rule_.beta1);
      state[1] = static_cast<T>(1 - (1 - double{state[1]}) * rule_.beta2);
      rate *= std::sqrt(double{state[1]}) / state[0];
    }
    for (int64_t c = 0; c < size_; ++c) {
      const double step = direction(gradient[first_ + c] * examples, shows, state, c);
      T& weight = row[first_ + c];
      weight = static_cast<T>(std::clamp(weight - rate * step, rule_.min_weight, rule_.max_weight));
    }
  }

 private:
  enum class Kind { kSgd, kAdagrad, kStdAdagrad, kAdam };  // In the order of kRuleNames.

  double adagrad_factor(double squares) const {
    return std::sqrt(rule_.initial_g2sum / (rule_.initial_g2sum + squares));
  }

  // Adds weight c's gradient to the state, and returns what the rate is multiplied by.
  template <typename T>
  double direction(double gradient, double shows, T* state, int64_t c) const {
    const double per_show = gradient / shows;
    switch (kind_) {
      case Kind::kAdagrad:
        state[0] += static_cast<T>(per_show * per_show / static_cast<double>(size_));
        return per_show;
      case Kind::kStdAdagrad: {
        const double factor = adagrad_factor(state[c]);
        state[c] += static_cast<T>(per_show * per_show);
        return per_show * factor;
      }
      case Kind::kAdam: {
        T& mean = state[2 + c];
        T& square = state[2 + size_ + c];
        mean = static_cast<T>(rule_.beta1 * mean + (1 - rule_.beta1) * gradient);
        square = static_cast<T>(rule_.beta2 * square + (1 - rule_.beta2) * gradient * gradient);
        return mean / (std::sqrt(double{square}) + rule_.epsilon);
      }
      default:
        return gradient;
    }
  }

  RowRule rule_;
  Kind kind_;
  std::string state_name_;
  int64_t first_;  // The column of the part's first weight.
  int64_t size_;
  int64_t state_offset_ = 0;
};

template <typename Device, typename T>
class CtrAccessorKernel : public Kernel, UpdateVariables {
 public:
  explicit CtrAccessorKernel(const KernelContext& context)
      : UpdateVariables(context, {}),
        embed_(context.op, context.input_desc("Param"), kEmbed),
        embedx_(context.op, context.input_desc("Param"), kEmbedx),
        has_count_columns_(context.input_desc("Param").attrs.contains(kCountsShows)),
        threshold_(attr<double>(context.op, "embedx_threshold")),
        score_{attr<double>(context.op, "nonclk_coeff"), attr<double>(context.op, "click_coeff")} {
    if (context.op.attrs.contains("initial_range"))
      initial_range_ = attr<double>(context.op, "initial_range");
  }

  void run() override {
    const SparseTable& table = *parameter_.table;
    begin_table_update(kDataTypeOf<T>, {});
    embed_.find_state_in(table);
    embedx_.find_state_in(table);
    counts_offset_ = has_count_columns_ ? 0 : table.state_offset(kCountsState);
    update_table_rows([&](const FoundRows& found) {
      for (size_t r = 0; r < found.rows.size(); ++r)
        update(reinterpret_cast<T*>(found.rows[r]), found.positions[r]);
    });
  }

 private:
  // Trains a row with the gradient's row number `at`.
  void update(T* row, int64_t at) const {
    const SparseRows& all = gradient_.rows;
    const T* gradient = data<T>(all.values) + at * parameter_.table->width();
    const auto sightings = static_cast<double>(data<int64_t>(all.counts)[at]);
    // Examples that are trained on again give no sightings, and are not counted again.
    double shows = std::max(sightings, 1.0);
    double clicks = 0;
    if (has_count_columns_) {
      if (!(gradient[kShowsColumn] > 0)) return;
      const double scale = sightings > 0 ? sightings / gradient[kOccurrencesColumn] : all.examples;
      shows = gradient[kShowsColumn] * scale;
      clicks = gradient[kClicksColumn] * scale;
    }
    T* counts = row + counts_offset_;
    const bool had_earned = has_earned_embedx(counts);
    if (sightings > 0) {
      counts[kShowsColumn] += static_cast<T>(shows);
      counts[kClicksColumn] += static_cast<T>(clicks);
      counts[kNewScoreColumn] += static_cast<T>(score_.of(shows, clicks));
    }
    embed_.update(row, gradient, rate_.item(), all.examples, shows);
    const auto is_set = [](T weight) { return weight != 0; };
    if (initial_range_ ? had_earned || std::ranges::any_of(embedx_.weights_in(row), is_set)
                       : has_earned_embedx(counts)) {
      embedx_.update(row, gradient, rate_.item(), all.examples, shows);
    } else if (initial_range_ && has_earned_embedx(counts)) {
      draw_embedx(row, data<int64_t>(all.ids)[at], *initial_range_);
    }
  }

  bool has_earned_embedx(const T* counts) const {
    return counts[kShowsColumn] > 0 &&
           score_.of(counts[kShowsColumn], counts[kClicksColumn]) >= threshold_;
  }

  void draw_embedx(T* row, int64_t id, double range) const {
    const Distribution initial{Distribution::Kind::kUniform, -range, 2 * range};
    const Random random = parameter_.table->random_of(id);
    uint64_t element = 0;
    for (T& weight : embedx_.weights_in(row))
      weight = static_cast<T>(initial.draw(random, element++));
  }

  RowPart embed_;
  RowPart embedx_;
  bool has_count_columns_;
  int64_t counts_offset_ = 0;
  double threshold_;
  RowScore score_;
  std::optional<double> initial_range_;
};

// The options that every optimizer's Spec takes. Clipping or regularising would change the counts,
// and the rules have rates of their own.
struct PlainOptions {
  LearningRate learning_rate = 1.0;
  Regularizer regularization = {};
  GradientClip grad_clip = {};
};

// Makes the table's rows start within this range of 0, whatever its initializer.
void replace_initializer(const VarDesc& table, double range, const Program& startup) {
  for (OpDesc& op : ProgramAccess::edit(startup).blocks.front().ops) {
    if (op.type != "create_table" || name_in(op.outputs, "Out") != table.name) continue;
    op.attrs["initializer"] = std::string("uniform_random");
    op.attrs["min"] = -range;
    op.attrs["max"] = range;
  }
}

void prepare_table(const OpDesc& update, const VarDesc& table, const Program& startup) {
  if (table.attrs.contains("l1"))
    fail_argument("a CtrAccessor trains {}, so it cannot be regularised", quote(table.name));
  const RowPart embed(update, table, kEmbed);
  const RowPart embedx(update, table, kEmbedx);
  if (!table.attrs.contains(kCountsShows))
    append_table_state(startup, table.name, kCountsState, 0, kCountColumns);
  for (const RowPart* part : {&embed, &embedx}) {
    if (part->state_width() != 0)
      append_table_state(startup, table.name, part->state_name(), 0, part->state_width());
  }
  if (update.attrs.contains("initial_range")) {
    const double range = embedx.size() == 0 ? attr<double>(update, "initial_range") : 0;
    replace_initializer(table, range, startup);
  }
}

Attributes attributes_of(const CtrAccessorOptions& options) {
  if (!std::isfinite(options.score.of(1, 1) - options.embedx_threshold))
    fail_argument("embedx_threshold and the score's coefficients must be finite");
  Attributes attrs = {{"embedx_threshold", options.embedx_threshold},
                      {"nonclk_coeff", options.score.nonclk_coeff},
                      {"click_coeff", options.score.click_coeff}};
  store_rule(options.embed, kEmbed, attrs);
  store_rule(options.embedx, kEmbedx, attrs);
  if (options.initial_range) {
    expect_option("initial_range", *options.initial_range, 0);
    attrs["initial_range"] = *options.initial_range;
  }
  return attrs;
}

}  // namespace

void register_ctr_accessor_host_op(OpRegistry& registry) {
  register_update_op(registry, kCtrAccessor, {}, float_kernel<CtrAccessorKernel>, /*on_host=*/true);
}

CtrAccessor::CtrAccessor(const CtrAccessorOptions& options)
    : Optimizer([&] {
        Spec spec(kCtrAccessor, PlainOptions(), attributes_of(options));
        spec.prepare_table = prepare_table;
        return spec;
      }()) {}

}  // namespace flotilla
