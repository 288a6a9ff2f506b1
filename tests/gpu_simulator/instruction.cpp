// Decodes the instructions that touch memory, other threads or the flow of control.
#include "instruction.hpp"

namespace gyre::simulator {
namespace {

bool choose_mode(Opcode& op, Instruction& i, std::initializer_list<std::string_view> modes) {
  const int mode = op.take_one(modes);
  i.mode = mode;
  return mode >= 0;
}

Space take_space(Opcode& op) {
  if (op.take("global") || op.take("const")) return Space::global;
  if (op.take("shared") || op.take("shared::cta")) return Space::shared;
  if (op.take("shared::cluster")) return Space::cluster;
  op.take_one({"local", "param"});
  return Space::generic;
}

bool decode_memory(Opcode& op, Instruction& i) {
  i.space = take_space(op);
  if (op.name == "atom") {
    i.kind = Kind::atomic;
    return choose_mode(op, i, {"cas", "min", "max", "exch", "add"}) && !i.type.is_float;
  }
  i.kind = op.name == "st" ? Kind::store : Kind::load;
  i.elements = 1 << (op.take_one({"v2", "v4"}) + 1);
  i.read_only = op.take("nc");
  op.take_one({"ca", "cg", "cs", "volatile"});
  return i.operands == i.elements + 1;
}

void decode_address_conversion(Opcode& op, Instruction& i) {
  const bool from_generic = op.take("to");
  const Space space = take_space(op);
  if (space == Space::shared || space == Space::cluster) i.constant[1] += from_generic ? -kShared : kShared;
  i.compute = [](const Instruction& self, Word* registers) { return self.operand(1, registers); };
}

bool decode_barrier(Opcode& op, Instruction& i) {
  i.aligned = op.take("aligned") || op.name == "bar";
  if (op.take("cluster")) {
    i.kind = op.take("arrive") ? Kind::cluster_arrive : Kind::cluster_wait;
    i.relaxed = op.take_one({"relaxed", "release", "acquire"}) == 0;
    return i.kind == Kind::cluster_arrive || op.take("wait");
  }
  op.take("cta");
  i.kind = op.take("warp") ? Kind::warp_barrier : Kind::block_barrier;
  return op.take("sync");
}

bool decode_parts(Opcode& op, Instruction& i) {
  const std::string_view name = op.name;
  if (name == "ld" || name == "st" || name == "atom") return decode_memory(op, i);
  if (name == "bar" || name == "barrier") return decode_barrier(op, i);
  if (name == "cvta") {
    decode_address_conversion(op, i);
  } else if (name == "bra" || name == "ret") {
    i.kind = Kind::branch;
    op.take("uni");
  } else if (name == "exit" || name == "trap") {
    i.kind = name == "exit" ? Kind::exit : Kind::trap;
  } else if (name == "prefetch") {
    // A prefetch never faults, so it is never executed.
    i.guard = kZero;
    i.skip_if = 0;
    op.take("global");
    return op.take_one({"L1", "L2"}) >= 0;
  } else if (name == "mapa") {
    i.kind = Kind::map_shared;
    i.space = take_space(op);
  } else if (name == "shfl") {
    i.kind = Kind::shuffle;
    return op.take("sync") && choose_mode(op, i, {"idx", "bfly", "up", "down"});
  } else if (name == "vote") {
    i.kind = Kind::vote;
    return op.take("sync") && choose_mode(op, i, {"ballot", "any", "all"});
  } else {
    return decode_arithmetic(op, i);
  }
  return true;
}

}  // namespace

Opcode::Opcode(std::string_view text) : name(text.substr(0, text.find('.'))) {
  for (std::size_t dot = text.find('.'); dot != text.npos; dot = text.find('.')) {
    text.remove_prefix(dot + 1);
    parts.push_back(text.substr(0, text.find('.')));
  }
}

int Opcode::take_one(std::initializer_list<std::string_view> choices) {
  for (const auto& choice : choices) {
    if (take(choice)) return &choice - choices.begin();
  }
  return -1;
}

Type Opcode::take_type() {
  const auto part = std::find_if(parts.begin(), parts.end(), [](auto text) { return type_named(text).bits > 0; });
  if (part == parts.end()) return {};
  const Type type = type_named(*part);
  parts.erase(part);
  return type;
}

Type type_named(std::string_view name) {
  if (name == "pred") return {1};
  if (name.find_first_of("busf") != 0 || name == "f16") return {};
  const std::string_view size = name.substr(1);
  const std::uint8_t bits = size == "8" ? 8 : size == "16" ? 16 : size == "32" ? 32 : size == "64" ? 64 : 0;
  return {bits, name[0] == 's', name[0] == 'f'};
}

bool decode(std::string_view opcode, Instruction& instruction) {
  Opcode op(opcode);
  instruction.type = op.take_type();
  instruction.source = op.take_type();
  return decode_parts(op, instruction) && op.parts.empty();
}

}  // namespace gyre::simulator
