// A model of one's own over a CSV file with a column called label, alone or as a cluster:
//
//   flotilla launch --server-num 2 --worker-num 2 -- build/bin/from_files clicks.csv
//
// Its saved model has the schema, so `flotilla predict` and a Predictor can both score raw rows.
#include <flotilla/flotilla.h>

#include <iostream>

namespace fl = flotilla;

namespace {

fl::Variable build_logit(const fl::SchemaInputs& inputs) {
  std::vector<fl::Variable> fields;
  fields.reserve(inputs.slots.size());
  for (const fl::SchemaInputs::Slot& slot : inputs.slots) {
    const fl::Variable rows = fl::layers::sparse_embedding(
        slot.ids, 8, {.param_attr = {"embedding"}, .limits = {.min_count = 5}});
    fields.push_back(fl::layers::sequence_pool(rows, "sum"));
  }
  return fl::layers::fc(fl::layers::fc(fl::layers::concat(fields, 1), 32, {.act = "relu"}), 1);
}

void train(fl::Fleet& fleet, const fl::DataFiles& files) {
  const fl::DataSchema schema = fl::DataSchema::infer(files, {.format = "csv"});
  const fl::SchemaInputs inputs = schema.add_inputs();
  const fl::Variable logit = build_logit(inputs);
  const fl::Variable probability = fl::layers::sigmoid(logit);
  const fl::Variable loss =
      fl::layers::mean(fl::layers::sigmoid_cross_entropy_with_logits(logit, inputs.label));
  fleet.distributed_optimizer(fl::Adagrad({.learning_rate = 0.05})).minimize(loss);

  if (fleet.is_server()) {
    fleet.init_server();
    fleet.run_server();
    return;
  }
  fleet.init_worker();
  fl::QueueDataset dataset(schema, {.files = files, .shuffle_buffer = 10'000}, fleet);
  for (int epoch = 0; epoch < 3; ++epoch)
    fl::train_from_dataset(fleet.main_program(), dataset,
                           {.fetch_list = {loss}, .fetch_info = {"loss"}});
  if (fleet.is_first_worker())
    fleet.save_inference_model("model", inputs.all, {probability},
                               {.metadata = {{fl::kSchemaKey, schema.serialize()}}});
  fleet.stop_worker();
}

}  // namespace

int main(int count, char** arguments) try {
  if (count < 2) {
    std::cerr << "Usage: from_files FILE.csv [ROW to score]...\n";
    return 2;
  }
  fl::Fleet fleet;
  fleet.init();
  train(fleet, {.paths = {arguments[1]}});
  if (!fleet.is_first_worker()) return 0;

  const fl::Predictor predictor("model");
  for (const char* row : std::vector(arguments + 2, arguments + count))
    std::cout << row << ": " << predictor.predict_row(row).value << '\n';
  return 0;
} catch (const fl::Error& error) {
  std::cerr << error.what() << '\n';
  return error.code() == fl::ErrorCode::kPeerLost ? 75 : 1;
}
