// ONNX's sequences of tensors.
#include "exchange/onnx_import/operators/operators.hpp"

namespace gyre::onnx_import {
namespace {

constexpr std::size_t max_list_blocks = 4096;

const Value::List& list_at(Call& c, std::size_t input) {
  if (!c.value(input).list) fail("its input ", input + 1, " must be a sequence");
  return *c.value(input).list;
}

const std::vector<Expr>& all_blocks(Call& c) {
  if (list_at(c, 0).continues)
    fail<Unsupported>("Gyre's loops can append to a sequence that they carry, but not read it");
  return list_at(c, 0).blocks;
}

Dim list_length(const std::vector<Expr>& blocks) {
  Dim length = 0;
  for (const Expr& block : blocks) length = length + block.shape(0);
  return length;
}

Expr give_list(Call& c, Value::List list) {
  if (list.blocks.size() > max_list_blocks) fail<Unsupported>("a sequence has at most ", max_list_blocks, " parts");
  c.give(0, std::move(list));
  return {};
}

Expr empty_list(Call& c) {
  c.integer("dtype", 0);  // The elements bring their own.
  return give_list(c, {});
}

Expr construct_list(Call& c) {
  Value::List list;
  for (const Expr& element : c.all_inputs()) list.blocks.push_back(expand_dims(element, 0));
  return give_list(c, list);
}

Expr append_to_list(Call& c) {
  Value::List list = list_at(c, 0);
  if (c.has(2) && (list.continues || c.dim(2) != list_length(list.blocks)))
    fail<Unsupported>("Gyre inserts only at the end of a sequence");
  list.blocks.push_back(expand_dims(c[1], 0));
  return give_list(c, list);
}

Expr list_element(Call& c) {
  const std::vector<Expr>& blocks = all_blocks(c);
  Dim position = c.dim(1) + c.known.is_negative(c.dim(1)) * list_length(blocks);
  for (const Expr& block : blocks) {
    if (!position.is_constant() || !block.shape(0).is_constant() || position.value() < 0) break;
    if (position.value() < block.shape(0).value()) return block[position.value()];
    position = position - block.shape(0);
  }
  return gather(concat(blocks, 0), positions_in(c, c.scalar(1), list_length(blocks)));
}

Expr join_list(Call& c) {
  const bool adds_axis = c.flag("new_axis");
  std::vector<Expr> parts = all_blocks(c);
  if (parts.empty()) fail("its sequence is empty");
  const int axis =
      axis_in(c.required("axis", Attribute::Kind::integer).integers[0], parts[0].rank() - (adds_axis ? 0 : 1));
  for (Expr& part : parts) {
    part = move_axis(part, 0, axis);
    if (adds_axis) continue;
    const Shape before = joined(part_of_shape(part, 0, axis), {part.shape(axis) * part.shape(axis + 1)});
    part = reshape(part, joined(before, part_of_shape(part, axis + 2, part.rank())));
  }
  return concat(parts, axis);
}

Expr split_to_list(Call& c) {
  const Expr x = c[0];
  const int axis = c.axis(0, x.rank());
  // Parts of `size`, from `begin` on, as one block.
  const auto parts = [&](const Dim& begin, const Dim& count, const Dim& size) {
    const Shape apart = joined(joined(part_of_shape(x, 0, axis), {count, size}), part_of_shape(x, axis + 1, x.rank()));
    return move_axis(reshape(slice(x, axis, begin, begin + count * size), apart), axis, 0);
  };
  const bool keeps_axis = c.flag("keepdims", true);
  if (!c.has(1)) return give_list(c, {{keeps_axis ? parts(0, x.shape(axis), 1) : move_axis(x, axis, 0)}});
  Value::List list;
  Dim begin = 0;
  if (c[1].rank() == 0) {
    const Dim count = x.shape(axis) / c.dim(1);
    list.blocks.push_back(parts(0, count, c.dim(1)));
    begin = count * c.dim(1);
    const Dim rest = x.shape(axis) - begin;
    if (!rest.is_constant()) fail<Unsupported>("its last part may be shorter; fix the inputs' sizes with --shape");
    if (rest != 0) list.blocks.push_back(parts(begin, 1, rest));
    return give_list(c, list);
  }
  for (const Dim& size : c.dims(1)) {
    list.blocks.push_back(parts(begin, 1, size));
    begin = begin + size;
  }
  return give_list(c, list);
}

}  // namespace

Operators list_operators() {
  return {{"ConcatFromSequence", join_list},
          {"SequenceAt", list_element},
          {"SequenceConstruct", construct_list},
          {"SequenceEmpty", empty_list},
          {"SequenceInsert", append_to_list},
          {"SequenceLength", [](Call& c) { return c.graph.value_of(list_length(all_blocks(c))); }},
          {"SplitToSequence", split_to_list}};
}

}  // namespace gyre::onnx_import
