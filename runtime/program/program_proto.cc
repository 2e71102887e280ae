// Converts a program to and from its stored form.
#include <climits>

#include "flotilla/proto/program.pb.h"
#include "flotilla/runtime/program/program_desc.h"
#include "flotilla/runtime/tensor/tensor_proto.h"

namespace flotilla {
namespace {

using StoredSlots = google::protobuf::RepeatedPtrField<proto::Op::Slot>;

template <typename List>
auto to_vector(const List& list) {
  return std::vector(list.begin(), list.end());
}

template <typename T, typename List>
void assign(const std::vector<T>& values, List* list) {
  list->Assign(values.begin(), values.end());
}

struct AttributeWriter {
  void operator()(bool value) const { out->set_flag(value); }
  void operator()(int64_t value) const { out->set_integer(value); }
  void operator()(double value) const { out->set_real(value); }
  void operator()(const std::string& value) const { out->set_text(value); }
  void operator()(const std::vector<int64_t>& values) const {
    assign(values, out->mutable_integers()->mutable_values());
  }
  void operator()(const std::vector<double>& values) const {
    assign(values, out->mutable_reals()->mutable_values());
  }
  void operator()(const Names& values) const {
    assign(values, out->mutable_texts()->mutable_values());
  }

  proto::Attribute* out;
};

Attribute read_attribute(const proto::Attribute& stored) {
  switch (stored.value_case()) {
    case proto::Attribute::kFlag:
      return stored.flag();
    case proto::Attribute::kInteger:
      return stored.integer();
    case proto::Attribute::kReal:
      return stored.real();
    case proto::Attribute::kText:
      return stored.text();
    case proto::Attribute::kIntegers:
      return to_vector(stored.integers().values());
    case proto::Attribute::kReals:
      return to_vector(stored.reals().values());
    case proto::Attribute::kTexts:
      return to_vector(stored.texts().values());
    case proto::Attribute::VALUE_NOT_SET:
      break;
  }
  fail_argument("the attribute {} has no value", quote(stored.name()));
}

using StoredAttributes = google::protobuf::RepeatedPtrField<proto::Attribute>;

void write_attributes(const Attributes& attrs, StoredAttributes& stored) {
  for (const auto& [name, value] : attrs) {
    proto::Attribute* attribute = stored.Add();
    attribute->set_name(name);
    std::visit(AttributeWriter{attribute}, value);
  }
}

Attributes read_attributes(const StoredAttributes& stored) {
  Attributes attrs;
  for (const proto::Attribute& attribute : stored)
    attrs[attribute.name()] = read_attribute(attribute);
  return attrs;
}

void write_slots(const Slots& slots, StoredSlots& stored) {
  for (const auto& [name, variables] : slots) {
    proto::Op::Slot& slot = *stored.Add();
    slot.set_name(name);
    assign(variables, slot.mutable_variables());
  }
}

Slots read_slots(const StoredSlots& stored) {
  Slots slots;
  for (const proto::Op::Slot& slot : stored) slots[slot.name()] = to_vector(slot.variables());
  return slots;
}

void write_op(const OpDesc& op, proto::Op& stored) {
  stored.set_type(op.type);
  write_slots(op.inputs, *stored.mutable_inputs());
  write_slots(op.outputs, *stored.mutable_outputs());
  write_attributes(op.attrs, *stored.mutable_attrs());
  stored.set_role(static_cast<proto::Op::Role>(op.role));
}

OpDesc read_op(const proto::Op& stored) {
  if (!proto::Op::Role_IsValid(stored.role())) fail_argument("an op has an unknown role");
  return {.type = stored.type(),
          .inputs = read_slots(stored.inputs()),
          .outputs = read_slots(stored.outputs()),
          .attrs = read_attributes(stored.attrs()),
          .role = static_cast<OpRole>(stored.role())};
}

void write_var(const VarDesc& var, proto::Variable& stored) {
  stored.set_name(var.name);
  stored.set_kind(static_cast<proto::Variable::Kind>(var.kind));
  write_tensor_desc(var.dtype, var.shape, *stored.mutable_tensor());
  stored.set_lod_level(var.lod_level);
  stored.set_persistable(var.persistable);
  stored.set_is_parameter(var.is_parameter);
  stored.set_stop_gradient(var.stop_gradient);
  write_attributes(var.attrs, *stored.mutable_attrs());
}

VarDesc read_var(const proto::Variable& stored) {
  if (!proto::Variable::Kind_IsValid(stored.kind())) fail_argument("a variable's kind is unknown");
  return {.name = stored.name(),
          .kind = static_cast<VarKind>(stored.kind()),
          .dtype = dtype_of(stored.tensor()),
          .shape = shape_of(stored.tensor()),
          .lod_level = stored.lod_level(),
          .persistable = stored.persistable(),
          .is_parameter = stored.is_parameter(),
          .stop_gradient = stored.stop_gradient(),
          .attrs = read_attributes(stored.attrs())};
}

ProgramDesc read_program(const proto::Program& stored, OpAppender append) {
  ProgramDesc desc{.blocks = {}, .random_seed = stored.random_seed()};
  for (const proto::Block& stored_block : stored.blocks()) {
    BlockDesc& block = desc.blocks.emplace_back();
    for (const proto::Variable& var : stored_block.vars()) declare_var(block, read_var(var));
    NameSet written;
    for (const proto::Op& op : stored_block.ops()) append(block, read_op(op), written);
  }
  for (const auto& counter : stored.name_counters()) {
    desc.name_counters[counter.prefix()] = counter.next();
  }
  return desc;
}

}  // namespace

std::string Program::serialize() const {
  const ProgramDesc& desc = ProgramAccess::read(*this);
  proto::Program stored;
  for (const BlockDesc& block : desc.blocks) {
    proto::Block& stored_block = *stored.add_blocks();
    for (const auto& [name, var] : block.vars) write_var(var, *stored_block.add_vars());
    for (const OpDesc& op : block.ops) write_op(op, *stored_block.add_ops());
  }
  stored.set_random_seed(desc.random_seed);
  for (const auto& [prefix, next] : desc.name_counters) {
    proto::Program::NameCounter& counter = *stored.add_name_counters();
    counter.set_prefix(prefix);
    counter.set_next(next);
  }
  return stored.SerializeAsString();
}

ProgramDesc parse_program_desc(std::string_view bytes, OpAppender append) {
  proto::Program stored;
  if (bytes.size() > INT_MAX ||
      !stored.ParseFromArray(bytes.data(), static_cast<int>(bytes.size())) ||
      stored.blocks().empty()) {
    fail(ErrorCode::kBadData, "these {} bytes are not a serialised program", bytes.size());
  }
  try {
    return read_program(stored, append);
  } catch (const Error& error) {
    fail(ErrorCode::kBadData, "the stored program is not valid: {}", error.what());
  }
}

}  // namespace flotilla
