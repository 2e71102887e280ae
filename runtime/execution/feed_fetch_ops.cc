#include "flotilla/runtime/execution/feed_fetch_ops.h"

#include "flotilla/runtime/tensor/tensor_access.h"

namespace flotilla {
namespace {

// Checks a tensor that the caller fed against its variable's declaration, and passes it on.
class FeedKernel : public Kernel {
 public:
  explicit FeedKernel(const KernelContext& context)
      : source_(context.input("X")),
        out_(context.output("Out")),
        var_(context.output_desc("Out")),
        description_("the feed " + quote(var_.name)) {}

  void run() override {
    expect_tensor(source_, var_.dtype, var_.shape, description_);
    if (source_.offsets().empty() == (var_.lod_level != 0)) {
      fail_argument("{} has {}offsets, but its variable has lod_level {}", description_,
                    source_.offsets().empty() ? "no " : "", var_.lod_level);
    }
    out_ = source_;
  }

 private:
  const Tensor& source_;
  Tensor& out_;
  VarDesc var_;
  std::string description_;
};

// Makes the result share memory with the variable. The variable takes other memory when it is next
// written, so the result never changes.
class FetchKernel : public Kernel {
 public:
  explicit FetchKernel(const KernelContext& context)
      : x_(context.value(name_in(context.op.inputs, "X"), context.input_desc("X").kind)),
        out_(context.value(name_in(context.op.outputs, "Out"), context.input_desc("X").kind)) {}

  void run() override {
    out_.tensor = x_.tensor;
    out_.rows = x_.rows;
  }

 private:
  const Value& x_;
  Value& out_;
};

void declare_tensor_like(BlockDesc& block, const std::string& name, const std::string& model) {
  const VarDesc& var = var_in(block, model);
  expect_var(var.kind == VarKind::kTensor, var, "a dense tensor to be fed or fetched");
  declare_var(block, {.name = name, .dtype = var.dtype, .shape = var.shape});
}

}  // namespace

Names feed_source_names(Names feeds) {
  for (std::string& name : feeds) name = feed_source_name(name);
  return feeds;
}

OpDesc fetch_op(const std::string& name, const std::string& target) {
  return {.type = "fetch", .inputs = {{"X", {name}}}, .outputs = {{"Out", {target}}}};
}

void add_feed_and_fetch_ops(BlockDesc& block, const Names& feeds, const Names& fetches) {
  std::vector<OpDesc> ops;
  const NameSet written = written_names(block);
  for (const std::string& name : feeds) {
    declare_tensor_like(block, feed_source_name(name), name);
    if (var_in(block, name).persistable || written.contains(name)) {
      fail_argument("{} cannot be fed, because it is not an input of the program", quote(name));
    }
    ops.push_back({"feed", {{"X", {feed_source_name(name)}}}, {{"Out", {name}}}});
  }
  block.ops.insert(block.ops.begin(), ops.begin(), ops.end());
  for (size_t position = 0; position < fetches.size(); ++position) {
    declare_tensor_like(block, fetch_target_name(position), fetches[position]);
    block.ops.push_back(fetch_op(fetches[position], fetch_target_name(position)));
  }
}

void register_feed_fetch_ops(OpRegistry& registry) {
  registry.add({.type = "feed", .kernel = make_kernel<FeedKernel>, .on_host = true});
  registry.add({.type = "fetch",
                .kernel = make_kernel<FetchKernel>,
                .has_side_effect = true,
                .on_host = true});
}

}  // namespace flotilla
