#include "flotilla/runtime/program.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "flotilla/runtime/base/fail.h"
#include "flotilla/runtime/program/program_desc.h"

namespace flotilla {
namespace {

const BlockDesc& contents(const Block& block) {
  return ProgramAccess::read(block.program()).blocks[block.index()];
}

BlockDesc& editable_contents(const Block& block) {
  return ProgramAccess::edit(block.program()).blocks[block.index()];
}

// Turns a block that trains into one that tests.
void keep_forward_pass(BlockDesc& block) {
  // Even an input that nothing reads stays, so that one batch feeds both programs.
  NameSet inputs;
  const NameSet written = written_names(block);
  for (const auto& [name, var] : block.vars) {
    if (!var.persistable && var.stop_gradient && !written.contains(name)) inputs.insert(name);
  }
  std::erase_if(block.ops, [](const OpDesc& op) { return op.role != OpRole::kForward; });
  for (OpDesc& op : block.ops) {
    if (op.attrs.contains("is_test")) op.attrs["is_test"] = true;
  }
  drop_unused_vars(block, inputs);
}

std::string var_text(const VarDesc& var) {
  const char* lifetime = var.persistable ? "persistable" : "var";
  return fmt::format("  {} {}: {}\n", var.is_parameter ? "parameter" : lifetime,
                     printable(var.name), describe(var));
}

std::string op_text(const OpDesc& op) {
  Names attrs;
  for (const auto& [name, attribute] : op.attrs) {
    const auto text = [](const auto& value) {
      if constexpr (std::is_same_v<decltype(value), const std::string&>) {
        return fmt::format("{:?}", value);
      } else {
        return fmt::format("{}", value);
      }
    };
    attrs.push_back(printable(name) + "=" + std::visit(text, attribute));
  }
  return fmt::format("  {}{}\n", signature(op), attrs.empty() ? "" : " {" + join(attrs) + "}");
}

}  // namespace

struct Program::State {
  ProgramDesc desc;
  uint64_t revision = 0;
  std::vector<std::pair<std::weak_ptr<State>, uint64_t>> seed_followers;  // Each has its offset.
};

void ProgramAccess::follow_seed(const Program& follower, const Program& source, uint64_t offset) {
  auto& followers = source.state_->seed_followers;
  std::erase_if(followers, [](const auto& entry) { return entry.first.expired(); });
  followers.emplace_back(follower.state_, offset);
}

const ProgramDesc& ProgramAccess::read(const Program& program) { return program.state_->desc; }

ProgramDesc& ProgramAccess::edit(const Program& program) {
  ++program.state_->revision;
  return program.state_->desc;
}

uint64_t ProgramAccess::revision(const Program& program) { return program.state_->revision; }

Program ProgramAccess::make(ProgramDesc desc) {
  Program program;
  program.state_->desc = std::move(desc);
  return program;
}

Program::Program() : state_(std::make_shared<State>()) {}

Block Program::global_block() const { return block(0); }

Block Program::block(int index) const {
  if (index < 0 || index >= num_blocks()) {
    fail_argument("there is no block {} in a program of {}", index, num_blocks());
  }
  return {*this, index};
}

int Program::num_blocks() const { return static_cast<int>(state_->desc.blocks.size()); }

Block Program::create_block() {
  ProgramAccess::edit(*this).blocks.emplace_back();
  return block(num_blocks() - 1);
}

Program Program::clone(bool for_test) const {
  ProgramDesc copy = state_->desc;
  if (for_test) {
    for (BlockDesc& block : copy.blocks) keep_forward_pass(block);
  }
  return ProgramAccess::make(std::move(copy));
}

std::vector<Variable> Program::all_parameters() const {
  std::vector<Variable> parameters = global_block().vars();
  std::erase_if(parameters, [](const Variable& var) { return !var.desc().is_parameter; });
  return parameters;
}

uint64_t Program::random_seed() const { return state_->desc.random_seed; }

void Program::set_random_seed(uint64_t seed) {
  ProgramAccess::edit(*this).random_seed = seed;
  for (const auto& [state, offset] : state_->seed_followers) {
    Program follower;
    follower.state_ = state.lock();
    // Two programs may follow each other.
    if (follower.state_ && follower.random_seed() != seed + offset)
      follower.set_random_seed(seed + offset);
  }
}

std::string Program::unique_name(const std::string& prefix) {
  return fmt::format("{}_{}", prefix, state_->desc.name_counters[prefix]++);
}

std::string Program::to_string() const {
  std::string text;
  int index = 0;
  for (const BlockDesc& block : ProgramAccess::read(*this).blocks) {
    text += fmt::format("block {}:\n", index++);
    for (const auto& [name, var] : block.vars) text += var_text(var);
    for (const OpDesc& op : block.ops) text += op_text(op);
  }
  return text;
}

bool Block::has_var(std::string_view name) const { return contents(*this).vars.contains(name); }

Variable Block::var(std::string_view name) const {
  return {*this, var_in(contents(*this), name).name};
}

std::vector<Variable> Block::vars() const {
  std::vector<Variable> all;
  all.reserve(contents(*this).vars.size());
  for (const auto& [name, desc] : contents(*this).vars) all.push_back({*this, name});
  return all;
}

Variable Block::create_var(VarDesc desc) {
  std::string name = desc.name;
  declare_var(editable_contents(*this), std::move(desc));
  return {*this, std::move(name)};
}

std::vector<OpDesc> Block::ops() const { return contents(*this).ops; }

VarDesc Variable::desc() const { return var_in(contents(block_), name_); }

void Variable::set_stop_gradient(bool stop) {
  editable_contents(block_).vars.at(name_).stop_gradient = stop;
}

}  // namespace flotilla
