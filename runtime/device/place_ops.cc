#include "flotilla/runtime/device/place_ops.h"

#include <algorithm>

#include "flotilla/runtime/base/thread_team.h"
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

// Says for each op whether it runs on the device.
std::vector<bool> ops_on_device(const BlockDesc& block) {
  NameSet learning_rates;
  const auto is_learning_rate = [&](const std::string& name) {
    return learning_rates.contains(name);
  };
  const auto is_integer = [&](const std::string& name) {
    return !is_float(var_in(block, name).dtype);
  };
  const auto is_table = [&](const std::string& name) {
    return has_row_gradients(var_in(block, name));
  };
  std::vector<bool> on_device;
  for (const OpDesc& op : block.ops) {
    const Names inputs = all_inputs(op);
    const Names variables = all_variables(op);
    const bool gives_learning_rate =
        op.role == OpRole::kLearningRate ||
        (!inputs.empty() && std::ranges::all_of(inputs, is_learning_rate));
    for (const std::string& name : gives_learning_rate ? all_outputs(op) : Names())
      learning_rates.insert(name);
    on_device.push_back(!op_registry().find(op.type).on_host && !gives_learning_rate &&
                        !std::ranges::all_of(variables, is_integer) &&
                        std::ranges::none_of(variables, is_table));
  }
  return on_device;
}

// Follows each variable through the ops of a block, and inserts a copy wherever an op reads it in
// the other memory.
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
          if (name.empty()) continue;
          const bool is_read_on_device = on_device && is_float(var_in(block_, name).dtype);
          name = make_available(name, at, is_read_on_device);
        }
      }
      for_each_output(at, [&](const std::string& name, bool on_device) {
        locations_[name] = {on_device, at + 1};
      });
    }
    return assemble();
  }

 private:
  // Where a variable's present value is.
  struct Location {
    bool on_device;
    size_t ready_at;        // The value is ready before the op at this position.
    bool has_copy = false;  // Whether the other memory has a copy of it.
  };

  // Calls visit(name, whether it is written on the device) for each output of op `at`.
  template <typename Visit>
  void for_each_output(size_t at, Visit visit) const {
    const OpDesc& op = block_.ops[at];
    const Names& host_slots = op_registry().find(op.type).host_slots;
    for (const auto& [slot, names] : op.outputs) {
      for (const std::string& name : names)
        visit(name, on_device_[at] && !is_among(host_slots, slot));
    }
  }

  // Plans the copy, if one is needed, that lets op `at` read the variable on the device or on the
  // host. Returns the name that the op must read.
  std::string make_available(const std::string& name, size_t at, bool to_device) {
    const auto [entry, is_first_use] = locations_.try_emplace(name, Location{to_device, 0});
    Location& location = entry->second;
    if (is_first_use && to_device) placed_.starting_on_device.insert(name);
    if (location.on_device == to_device) return name;

    // A variable that will be written in the other memory moves there under its own name. Any other
    // is copied to a new variable.
    const char* type = to_device ? kToDevice : kToHost;
    const auto write = last_write_.find({name, to_device});
    if (write != last_write_.end() && write->second >= at) {
      copies_before_[at].push_back({type, {{"X", {name}}}, {{"Out", {name}}}});
      location = {to_device, at};
      return name;
    }
    VarDesc copy = var_in(block_, name);
    copy.name = to_device ? device_copy_name(name) : host_copy_name(name);
    copy.persistable = copy.is_parameter = false;
    block_.vars.emplace(copy.name, copy);
    if (!std::exchange(location.has_copy, true))
      copies_before_[location.ready_at].push_back({type, {{"X", {name}}}, {{"Out", {copy.name}}}});
    return copy.name;
  }

  // Puts the planned copies among the ops, with a wait before the first op that reads a download.
  PlacedOps assemble() {
    NameSet downloading;
    const auto is_downloading = [&](const std::string& name) { return downloading.contains(name); };
    const auto append = [&](OpDesc op, bool on_device) {
      block_.ops.push_back(std::move(op));
      placed_.is_on_device.push_back(on_device);
    };
    std::vector<OpDesc> ops = std::exchange(block_.ops, {});
    for (size_t at = 0; at < ops.size(); ++at) {
      for (OpDesc& copy : copies_before_[at]) {
        if (copy.type == kToHost && all_outputs(copy) != all_inputs(copy))
          downloading.insert(name_in(copy.outputs, "Out"));
        append(std::move(copy), false);
      }
      if (std::ranges::any_of(all_inputs(ops[at]), is_downloading)) {
        append({kWaitForDevice}, false);
        downloading.clear();
      }
      append(std::move(ops[at]), on_device_[at]);
    }
    return std::move(placed_);
  }

  BlockDesc& block_;
  std::vector<bool> on_device_;
  std::vector<std::vector<OpDesc>> copies_before_;
  // The position of the last op that writes each name, on the device (true) or on the host.
  std::map<std::pair<std::string, bool>, size_t> last_write_;
  std::map<std::string, Location> locations_;
  PlacedOps placed_;
};

}  // namespace

PlacedOps place_ops(BlockDesc& block, const Backend& backend) {
  for (const Rewrite& rewrite : op_registry().device_rewrites) rewrite(block);
  expect_kernels(block, backend);
  return CopyPlanner(block).plan();
}

// The other cores are left for parsing, and for other trainers and servers.
int host_threads_at(const Place& place) {
  constexpr int kMostThreads = 8;
  if (PlaceAccess::backend(place) == nullptr) return 1;
  return std::min(available_cores() / 2 + 1, kMostThreads);
}

}  // namespace flotilla
