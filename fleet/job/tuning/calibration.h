// Fits the slope and the offset that turn a model's logits into honest predictions.
#pragma once

#include <span>
#include <vector>

#include "flotilla/trainer/data/schema/schema.h"

namespace flotilla::job {

// The labels and weights of some rows, as they are fed.
struct Targets {
  std::vector<double> labels;  // Each row has one for each label of the schema.
  std::vector<double> weights;
};

// Returns the calibration with which logits of 0 predict the base rate of the schema's rows. Like
// every stored calibration, it is on the true scale, whatever share of the negatives the rows have.
std::vector<Calibration> base_calibration(const Schema& schema, double slope);

// Returns the loss that training would have if it predicted the base rate for every row.
double constant_training_loss(const Schema& schema);

// Returns the loss that training reports: the weighted mean over the rows and the labels.
double loss_of(const Schema& schema, std::span<const Calibration> calibration,
               std::span<const double> logits, const Targets& targets);

// Returns each row's part of that loss.
std::vector<double> row_losses(const Schema& schema, std::span<const Calibration> calibration,
                               std::span<const double> logits, const Targets& targets);

// Returns the calibration that fits rows which the model has not trained on. A slope stays near 1
// unless the rows are enough to say otherwise.
std::vector<Calibration> fit_calibration(const Schema& schema, std::span<const double> logits,
                                         const Targets& targets);

// Returns each output's weighted mean prediction, on the scale of the rows as they are fed. This
// and the next are not for classes.
std::vector<double> mean_predictions(const Schema& schema, std::span<const Calibration> calibration,
                                     std::span<const double> logits, const Targets& targets);

// Returns the calibration with its offsets moved, so that the rows get these mean predictions.
std::vector<Calibration> with_means(const Schema& schema, std::vector<Calibration> calibration,
                                    const std::vector<double>& means,
                                    std::span<const double> logits, const Targets& targets);

// Returns whether a loss is so far above the constant's that the steps must have run away.
bool has_diverged(double loss, double constant_loss);

}  // namespace flotilla::job
