// The CtrAdagrad optimizer and its update op. ops/optimizer.h gives the formula.
#include <algorithm>
#include <cmath>

#include "flotilla/ops/optimizers/update.h"
#include "flotilla/ops/support/define_op.h"
#include "flotilla/ops/support/option_checks.h"
#include "flotilla/runtime/table/show_click.h"

namespace flotilla {
namespace {

template <typename Device, typename T>
class CtrAdagradKernel : public Kernel, UpdateVariables {
 public:
  explicit CtrAdagradKernel(const KernelContext& context)
      : UpdateVariables(context, {}),
        initial_squares_(attr<double>(context.op, "initial_g2sum")),
        bound_(attr<double>(context.op, "weight_bound")),
        threshold_(attr<double>(context.op, "embedx_threshold")),
        score_{attr<double>(context.op, "nonclk_coeff"), attr<double>(context.op, "click_coeff")} {
    const VarDesc& table = context.input_desc("Param");
    expect_var(is_table_ && table.shape.back() > kCountColumns, table, "a table with counts");
  }

  void run() override {
    const int64_t width = parameter_.table->width();
    begin_table_update(kDataTypeOf<T>, {});
    const T* gradients = data<T>(gradient_.rows.values);
    const int64_t* sightings = data<int64_t>(gradient_.rows.counts);
    update_table_rows([&](const FoundRows& found) {
      for (size_t r = 0; r < found.rows.size(); ++r) {
        const int64_t at = found.positions[r];
        update(reinterpret_cast<T*>(found.rows[r]), gradients + at * width, width, sightings[at]);
      }
    });
  }

 private:
  void update(T* row, const T* gradient, int64_t width, int64_t sightings) const {
    if (!(gradient[kShowsColumn] > 0)) return;
    const double examples = static_cast<double>(sightings) / gradient[kOccurrencesColumn];
    row[kShowsColumn] += static_cast<T>(gradient[kShowsColumn] * examples);
    row[kClicksColumn] += static_cast<T>(gradient[kClicksColumn] * examples);
    update_weights(row, gradient, kCountColumns, kCountColumns + 1, row[kFirstSquaresColumn]);
    if (score_.of(row[kShowsColumn], row[kClicksColumn]) >= threshold_)
      update_weights(row, gradient, kCountColumns + 1, width, row[kOtherSquaresColumn]);
  }

  void update_weights(T* row, const T* gradient, int64_t first, int64_t end, T& squares) const {
    const double rate = rate_.item() * std::sqrt(initial_squares_ / (initial_squares_ + squares));
    for (int64_t c = first; c < end; ++c) {
      const double per_show = double{gradient[c]} / gradient[kShowsColumn];
      row[c] = static_cast<T>(std::clamp(row[c] - rate * per_show, -bound_, bound_));
      squares += static_cast<T>(per_show * per_show / static_cast<double>(end - first));
    }
  }

  double initial_squares_;
  double bound_;
  double threshold_;
  RowScore score_;
};

// The options that every optimizer's Spec takes. Clipping or regularising would change the counts.
struct PlainOptions {
  LearningRate learning_rate;
  Regularizer regularization = {};
  GradientClip grad_clip = {};
};

}  // namespace

void register_ctr_adagrad_host_op(OpRegistry& registry) {
  register_update_op(registry, kCtrAdagrad, {}, float_kernel<CtrAdagradKernel>, /*on_host=*/true);
}

CtrAdagrad::CtrAdagrad(const CtrAdagradOptions& options)
    : Optimizer({kCtrAdagrad,
                 PlainOptions{options.learning_rate},
                 {{"initial_g2sum", options.initial_g2sum},
                  {"weight_bound", options.weight_bound},
                  {"embedx_threshold", options.embedx_threshold},
                  {"nonclk_coeff", options.score.nonclk_coeff},
                  {"click_coeff", options.score.click_coeff}}}) {
  expect_option("initial_g2sum", options.initial_g2sum, kLeastEpsilon);
  expect_option("weight_bound", options.weight_bound, 0);
}

}  // namespace flotilla
