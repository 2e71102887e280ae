// The readers of Paddle's programs, tensors and shards. An input is those three, with kGap between.
#include "flotilla/flotilla.h"
#include "flotilla/runtime/tensor/tensor_access.h"
#include "flotilla/tests/fuzz/harness.h"
#include "flotilla/trainer/paddle/export_model.h"

namespace flotilla::fuzz {

constexpr std::string_view kGap = "<<>>";

std::vector<std::string> seeds() {
  export_for_paddle(load_inference_model(FLOTILLA_STORED "/version-1/model"), scratch() / "seed");
  std::string seed;
  for (const char* name : {"seed.pdmodel", "seed.pdiparams"}) {
    (seed += read_whole(scratch() / name)) += kGap;
    std::filesystem::remove(scratch() / name);
  }
  return {seed + "1 0 0 0.1 1 0 0.5 1 0.25 1\n2 0 0 0.1 1 0 0.5 1\n"};
}

void try_input(std::string_view input) {
  std::filesystem::create_directory(scratch() / "000");
  for (const char* name : {"m.pdmodel", "m.pdiparams", "000/part-000-00000"}) {
    const size_t end = std::min(input.find(kGap), input.size());
    write_whole(scratch() / name, input.substr(0, end));
    input.remove_prefix(std::min(end + kGap.size(), input.size()));
  }
  const InferenceModel model = load_inference_model(scratch());
  Feed feed;
  for (const std::string& name : model.feed_names) {
    VarDesc var = model.program.global_block().var(name).desc();
    var.shape[0] = 2;
    if (element_count(var.shape) > 1 << 16) return;
    feed[name] = Tensor(var.dtype, var.shape);
    if (var.lod_level != 0) feed[name].set_offsets({0, 1, 2});
  }
  Executor().run(model.program, feed, model.targets, model.scope);
}

}  // namespace flotilla::fuzz
