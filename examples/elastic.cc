// Trains on a CSV file with a column called label, and outlasts the loss of any one process:
//
//   flotilla launch --server-num 2 --worker-num 3 -- build/bin/elastic clicks.csv
//
// Kill a trainer or a server, and the others carry on. The saved model has the same bits as that of
// an undisturbed job, on any number of trainers or in a lone process.
#include <flotilla/flotilla.h>

#include <iostream>

namespace fl = flotilla;

namespace {

constexpr int kSlices = 4;
constexpr int kEpochs = 5;

fl::Variable build_logit(const fl::SchemaInputs& inputs) {
  std::vector<fl::Variable> weights;
  weights.reserve(inputs.slots.size());
  for (const fl::SchemaInputs::Slot& slot : inputs.slots)
    weights.push_back(fl::layers::sequence_pool(fl::layers::sparse_embedding(slot.ids, 1), "sum"));
  return fl::layers::fc(fl::layers::concat(weights, 1), 1);
}

// A slice that has moved to this process goes on from the position that it last set.
void train_slice(fl::Fleet& slice, const fl::DataSchema& schema, const fl::DataFiles& files) {
  fl::QueueDataset dataset(schema, {.files = files, .shuffle_buffer = 1000}, slice);
  if (const std::optional<fl::Position> at = slice.resume()) dataset.seek(*at);
  const auto note_position = [&](const fl::PassStep&) { slice.set_position(dataset.position()); };
  while (dataset.epoch() < kEpochs) {
    fl::train_from_dataset(slice.main_program(), dataset, {.fetch_handler = note_position});
    slice.set_position(dataset.position());
  }
}

void train(fl::Fleet& fleet, const fl::DataFiles& files) {
  const fl::DataSchema schema = fl::DataSchema::infer(files, {.format = "csv"});
  const fl::SchemaInputs inputs = schema.add_inputs();
  const fl::Variable logit = build_logit(inputs);
  const fl::Variable probability = fl::layers::sigmoid(logit);
  const fl::Variable loss =
      fl::layers::mean(fl::layers::sigmoid_cross_entropy_with_logits(logit, inputs.label));
  const fl::DistributedStrategy strategy{.slices = kSlices,
                                         .replicas = fleet.server_num() > 1 ? 2 : 1};
  fleet.distributed_optimizer(fl::Adagrad({.learning_rate = 0.05}), strategy).minimize(loss);

  if (fleet.is_server()) {
    fleet.init_server();
    fleet.run_server();
    return;
  }
  fleet.run_slices([&](fl::Fleet& slice) {
    slice.init_worker();
    train_slice(slice, schema, files);
    if (slice.is_first_worker()) {
      slice.save_inference_model("model", inputs.all, {probability},
                                 {.metadata = {{fl::kSchemaKey, schema.serialize()}}});
    }
    slice.stop_worker();
  });
}

}  // namespace

int main(int count, char** arguments) try {
  if (count != 2) {
    std::cerr << "Usage: elastic FILE.csv\n";
    return 2;
  }
  fl::Fleet fleet;
  fleet.init();
  train(fleet, {.paths = {arguments[1]}});
  return 0;
} catch (const fl::Error& error) {
  std::cerr << error.what() << '\n';
  return error.code() == fl::ErrorCode::kPeerLost ? 75 : 1;
}
