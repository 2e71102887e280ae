#include "flotilla/runtime/device/place_ops.h"

#include <algorithm>

#include "flotilla/runtime/device/copy_ops.h"

namespace flotilla {
namespace {

bool is_among(const Names& names, const std::string& name) {
  return std::ranges::count(names, name) != 0;
}

void expect_kernels(const BlockDesc& block, const Backend& backend) {
  NameSet lacking;
  for (const OpDesc& op : block.ops) {
    const OpDef& def = op_registry().find(op.type);
    if (def.kernel && !def.on_host && !op_registry().device_kernel(backend, op.type))
      lacking.insert(quote(op.type));
  }
  if (lacking.empty()) return;
  fail_argument("there is no {} kernel for {}; run the program on a CPUPlace, or use built-in ops",
                backend.name, join({lacking.begin(), lacking.end()}));
}

std::vector<bool> ops_on_device(const BlockDesc& block) {
  NameSet rates;
  const auto is_rate = [&](const std::string& name) { return rates.contains(name); };
  const auto is_whole = [&](const std::string& name) {
    return var_in(block, name).dtype == kInt64;
  };
  const auto is_table = [&](const std::string& name) {
    return var_in(block, name).kind == VarKind::kTable;
  };
  std::vector<bool> on_device;
  for (const OpDesc& op : block.ops) {
    const Names inputs = all_inputs(op);
    const Names variables = all_variables(op);
    const bool gives_rate = op.role == OpRole::kLearningRate ||
                            (!inputs.empty() && std::ranges::all_of(inputs, is_rate));
    for (const std::string& name : gives_rate ? all_outputs(op) : Names()) rates.insert(name);
    on_device.push_back(!op_registry().find(op.type).on_host && !gives_rate &&
                        !std::ranges::all_of(variables, is_whole) &&
                        std::ranges::none_of(variables, is_table));
  }
  return on_device;
}

class CopyPlanner {
 public:
  explicit CopyPlanner(BlockDesc& block)
      : block_(block), on_device_(ops_on_device(block)), copies_before_(block.ops.size()) {
    for (size_t at = 0; at < block.ops.size(); ++at) {
      for_each_output(at, [&](const std::string& name, bool on_device) {
        last_write_[{name, on_device}] = at;
      });
    }
  }

  PlacedOps plan() {
    for (size_t at = 0; at < block_.ops.size(); ++at) {
      OpDesc& op = block_.ops[at];
      const OpDef& def = op_registry().find(op.type);
      for (auto& [slot, names] : op.inputs) {
        if (is_among(def.shape_slots, slot)) continue;
        const bool on_device = on_device_[at] && !is_among(def.host_slots, slot);
        for (std::string& name : names) {
          if (!name.empty())
            name = bring(name, at, on_device && var_in(block_, name).dtype != kInt64);
        }
      }
      for_each_output(at, [&](const std::string& name, bool on_device) {
        whereabouts_[name] = {on_device, at + 1};
      });
    }
    return assemble();
  }

 private:
  struct Whereabouts {
    bool on_device;
    size_t ready_at;  // The first op before which it has its present value.
    bool has_copy = false;
  };

  template <typename Visit>
  void for_each_output(size_t at, Visit visit) const {
    const OpDesc& op = block_.ops[at];
    const Names& host_slots = op_registry().find(op.type).host_slots;
    for (const auto& [slot, names] : op.outputs) {
      for (const std::string& name : names)
        visit(name, on_device_[at] && !is_among(host_slots, slot));
    }
  }

  // The name under which op `at` finds the variable on that side.
  std::string bring(const std::string& name, size_t at, bool to_device) {
    const auto [entry, is_first_use] = whereabouts_.try_emplace(name, Whereabouts{to_device, 0});
    Whereabouts& now = entry->second;
    if (is_first_use && to_device) placed_.starting_on_device.insert(name);
    if (now.on_device == to_device) return name;

    // What is going to be changed over there moves, and anything else is copied.
    const char* type = to_device ? kToDevice : kToHost;
    const auto write = last_write_.find({name, to_device});
    if (write != last_write_.end() && write->second >= at) {
      copies_before_[at].push_back({type, {{"X", {name}}}, {{"Out", {name}}}});
      now = {to_device, at};
      return name;
    }
    VarDesc copy = var_in(block_, name);
    copy.name = to_device ? device_copy_name(name) : host_copy_name(name);
    copy.persistable = copy.is_parameter = false;
    block_.vars.emplace(copy.name, copy);
    if (!std::exchange(now.has_copy, true))
      copies_before_[now.ready_at].push_back({type, {{"X", {name}}}, {{"Out", {copy.name}}}});
    return copy.name;
  }

  PlacedOps assemble() {
    NameSet on_the_way;
    const auto is_on_the_way = [&](const std::string& name) { return on_the_way.contains(name); };
    const auto append = [&](OpDesc op, bool on_device) {
      block_.ops.push_back(std::move(op));
      placed_.is_on_device.push_back(on_device);
    };
    std::vector<OpDesc> ops = std::exchange(block_.ops, {});
    for (size_t at = 0; at < ops.size(); ++at) {
      for (OpDesc& copy : copies_before_[at]) {
        if (copy.type == kToHost && all_outputs(copy) != all_inputs(copy))
          on_the_way.insert(name_in(copy.outputs, "Out"));
        append(std::move(copy), false);
      }
      if (std::ranges::any_of(all_inputs(ops[at]), is_on_the_way)) {
        append({kWaitForDevice}, false);
        on_the_way.clear();
      }
      append(std::move(ops[at]), on_device_[at]);
    }
    return std::move(placed_);
  }

  BlockDesc& block_;
  std::vector<bool> on_device_;
  std::vector<std::vector<OpDesc>> copies_before_;
  std::map<std::pair<std::string, bool>, size_t> last_write_;  // By name and side.
  std::map<std::string, Whereabouts> whereabouts_;
  PlacedOps placed_;
};

}  // namespace

PlacedOps place_ops(BlockDesc& block, const Backend& backend) {
  for (const Rewrite& rewrite : op_registry().device_rewrites) rewrite(block);
  expect_kernels(block, backend);
  return CopyPlanner(block).plan();
}

}  // namespace flotilla
