// The loops of a region. Its widths are constants, so the innermost code is a block of a few vectors, written out.
// Which loop is innermost depends on the reductions, whose sums stay in registers:
//
//   without column reductions:   for each line { for each block of columns { ... }; finish the line's sums }
//   with them:                   for each block of columns { for each line { ... }; store the columns' sums }
//
// In the second order, a line's sum is not complete until the last block. So each line keeps a vector of partial sums
// on the stack, and these are added up as many lines at a time as it has lanes.
#include "runtime/cpu/codegen/region_code.hpp"

#include <algorithm>
#include <bit>
#include <limits>
#include <numeric>

#include "runtime/cpu/codegen/scheduling.hpp"

namespace gyre::cpu {
namespace {

using Reduction = ElementCode::Reduction;

/// Code with more instructions than this for each vector has long chains, such as those of `exp`.
constexpr int max_shallow_instructions = 14;
constexpr int registers_per_chain = 4;
constexpr int constants_at_hand = 3;

struct RegionAxis {
  /// Nothing for a number of lines that is known only at run time.
  std::optional<std::int64_t> size;
  /// For each view.
  std::vector<std::int64_t> strides;
};

/// Consecutive vectors of a line.
struct ColumnBlock {
  /// In floats, from where the pointers are.
  std::int64_t first = 0;
  int vectors = 0;
  int last_lanes = 0;
  /// Among those that are interleaved.
  int row = 0;
};

int identity_of(VectorCode& code, const Reduction& reduction) {
  return code.constant(reduction.is_sum ? 0 : std::bit_cast<std::uint32_t>(-std::numeric_limits<float>::infinity()));
}

class RegionWriter {
 public:
  RegionWriter(const RowPlan& plan, std::span<const RowInstruction> region)
      : plan_(plan),
        element_(plan, region),
        lines_first_(element_.column_reductions.empty()),
        scratch_lines_(lines_first_ ? 0 : static_cast<int>(element_.line_reductions.size())) {
    find_axes(extent_of(region[0]).shape());
    find_pointers();
  }

  WrittenKernel write(Assembler& assembler) {
    assembler.fit_vectors_to(*axes_.back().size);
    traits_ = &assembler.traits();
    lanes_ = traits_->lanes;
    choose_blocks(traits_->vector_registers);
    std::vector<LoopWriter::Pointer> pointers;
    std::vector<RowView> views;
    for (const int view : pointer_views_) {
      views.push_back(element_.views[view]);
      pointers.push_back({moves_with_chunk(plan_.buffer(views.back()).storage), row_stride_of(view)});
    }
    LoopWriter loops(assembler, plan_, pointers, scratch_lines_ * static_cast<int>(lines().size.value_or(0)));
    loops_ = &loops;
    if (const int rows = rows_to_interleave(traits_->vector_registers); rows > 1) {
      interleaved_rows_ = rows;
      loops.for_rows(rows, [&] { write_axis(0); });
      interleaved_rows_ = 1;
    }
    // Short rows that follow one another count as one long one, for as long as there are enough.
    const std::int64_t width = *axes_.back().size;
    for (const int rows : {4 * lanes_, lanes_, 1}) {
      if (rows > 1 &&
          (!rows_are_contiguous_ || width % (4 * lanes_) == 0 || width > 256 || (rows > lanes_ && width >= 4)))
        continue;
      axes_.back().size = width * rows;
      loops.for_rows(rows, [&] { write_axis(0); });
    }
    return {loops.finish(), views};
  }

 private:
  const RegionAxis& lines() const { return axes_[axes_.size() - 2]; }
  bool is_broadcast(int view) const { return axes_.back().strides[view] == 0; }
  bool is_in_memory(int view) const { return plan_.buffer(element_.views[view]).storage != Storage::registers; }

  std::optional<std::int64_t> row_stride_of(int view) const {
    const RowBuffer& buffer = plan_.buffer(element_.views[view]);
    if (!has_rows(buffer.storage)) return 0;
    return buffer.size.is_constant() ? std::optional(buffer.size.value()) : std::nullopt;
  }

  /// Joins the axes that all views cross alike. A reduction's result keeps its reduced axis apart from the others.
  void find_axes(const Shape& extent) {
    std::vector<Strided> views;
    for (const RowView& view : element_.views) views.push_back(view.strided());
    const std::size_t fixed = !lines_first_ ? 2 : element_.line_reductions.empty() ? 0 : 1;
    for (std::size_t axis = extent.size(); axis-- > 0;) {
      RegionAxis next{extent[axis].is_constant() ? std::optional(extent[axis].value()) : std::nullopt};
      for (std::size_t view = 0; view < views.size(); ++view)
        next.strides.push_back(is_in_memory(static_cast<int>(view)) ? views[view].axes[axis].stride.value() : 0);
      const auto continues = [&](std::int64_t outer, std::int64_t inner) { return outer == inner * *axes_[0].size; };
      const auto is_line = [](std::int64_t stride) { return stride <= 1; };
      const bool may_join = axes_.size() > fixed && axes_[0].size && next.size;
      if (may_join && axes_[0].size == 1 && (axes_.size() > 1 || std::ranges::all_of(next.strides, is_line))) {
        axes_[0] = next;
      } else if (may_join && (next.size == 1 || std::ranges::equal(next.strides, axes_[0].strides, continues))) {
        *axes_[0].size *= *next.size;
      } else {
        axes_.insert(axes_.begin(), next);
      }
    }
    if (axes_.size() == 1) axes_.insert(axes_.begin(), {1, std::vector<std::int64_t>(views.size())});
    // With one element, whether a view is broadcast shows in its rows.
    rows_are_contiguous_ = are_rows_contiguous();
    for (int view = 0; rows_are_contiguous_ && view < std::ssize(views); ++view)
      axes_.back().strides[view] = row_stride_of(view) == 0 ? 0 : 1;
  }

  bool are_rows_contiguous() const {
    const std::int64_t width = *axes_.back().size;
    bool contiguous = axes_.size() == 2 && lines().size == 1 && lines_first_ && element_.line_reductions.empty();
    for (int view = 0; view < std::ssize(element_.views); ++view) {
      const Storage storage = plan_.buffer(element_.views[view]).storage;
      const bool is_scalar = !has_rows(storage) && storage != Storage::accumulator && element_.views[view].count() == 1;
      contiguous = contiguous && (!is_in_memory(view) || is_scalar ||
                                  (row_stride_of(view) == width && element_.views[view].count() == width));
    }
    return contiguous;
  }

  /// Views that move together, such as a cell's gates, share a pointer. Those that the inner loop moves come first.
  void find_pointers() {
    std::vector<int> order(element_.views.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_partition(
        order, [&](int view) { return lines_first_ ? !is_broadcast(view) : lines().strides[view] != 0; });
    addresses_.resize(order.size());
    for (const int view : order) {
      if (!is_in_memory(view)) continue;
      const RowView& own = element_.views[view];
      const auto shared = std::ranges::find_if(pointer_views_, [&](int other) {
        const RowView& base = element_.views[other];
        return base.buffer == own.buffer && base.group_stride == own.group_stride &&
               (own.offset - base.offset).is_constant() && std::ranges::all_of(axes_, [&](const RegionAxis& axis) {
                 return axis.strides[view] == axis.strides[other];
               });
      });
      addresses_[view].pointer = static_cast<int>(shared - pointer_views_.begin()) + (scratch_lines_ > 0 ? 1 : 0);
      if (shared == pointer_views_.end()) {
        pointer_views_.push_back(view);
      } else {
        addresses_[view].offset = (own.offset - element_.views[*shared].offset).value();
      }
    }
  }

  LoopWriter::Steps steps_along(const RegionAxis& axis, std::int64_t count, std::int64_t scratch_step = 0) const {
    LoopWriter::Steps steps;
    if (scratch_lines_ > 0) steps.push_back(scratch_step);
    for (const int view : pointer_views_) steps.push_back(axis.strides[view] * count);
    return steps;
  }

  /// Shares the registers among the sums, the values of several vectors at a time, and operands that all lines share.
  void choose_blocks(int vector_registers) {
    int instructions = 0;
    int temporaries = 3;
    int scalars = 0;
    std::vector<int> row_operands;
    for (int value = 0; value < element_.code.size(); ++value) {
      const VectorInstruction& instruction = element_.code[value];
      if (element_.users[value].empty()) continue;
      if (instruction.op == VectorOp::load && is_broadcast(instruction.address.pointer)) ++scalars;
      if (instruction.op == VectorOp::load && !is_broadcast(instruction.address.pointer) &&
          lines().strides[instruction.address.pointer] == 0)
        row_operands.push_back(value);
      if (instruction.is_source()) continue;
      ++instructions;
      int live = 0;
      for (int other = 0; other <= value; ++other) {
        const std::vector<int>& users = element_.users[other];
        live += !element_.code[other].is_source() && !users.empty() && users.back() > value &&
                        users[0] < element_.code.size()
                    ? 1
                    : 0;
      }
      temporaries = std::max(temporaries, live);
    }
    const auto columns = static_cast<int>(element_.column_reductions.size());
    is_deep_ = instructions > max_shallow_instructions;
    const int others = static_cast<int>(element_.line_reductions.size()) + std::min(scalars, 3) + 1;
    block_vectors_ = columns == 1 && !is_deep_ && *axes_.back().size % (8 * lanes_) == 0 ? 8 : 4;
    while (block_vectors_ > 1 && columns * block_vectors_ + others + temporaries > vector_registers)
      block_vectors_ /= 2;
    int free = vector_registers - columns * block_vectors_ - others - temporaries * (is_deep_ ? block_vectors_ : 1);
    for (std::size_t i = 0; !lines_first_ && i < row_operands.size() && free >= block_vectors_;
         ++i, free -= block_vectors_)
      held_operands_.push_back(row_operands[i]);
    chain_registers_ = vector_registers - reserved_registers() - std::min(scalars, 3) - constants_at_hand;
  }

  /// A short row alone has too few independent chains to keep the processor busy.
  int rows_to_interleave(int vector_registers) const {
    const auto vectors = static_cast<int>((*axes_.back().size + lanes_ - 1) / lanes_);
    const auto is_apart = [&](int view) {
      return row_stride_of(view) && plan_.buffer(element_.views[view]).storage != Storage::accumulator;
    };
    if (!is_deep_ || !lines_first_ || rows_are_contiguous_ || vectors == 0 || vectors > block_vectors_ ||
        !std::ranges::all_of(pointer_views_, is_apart))
      return 1;
    return std::min(vector_registers / registers_per_chain / vectors, 4);
  }

  int lanes_of(const ColumnBlock& block, int vector) const {
    return vector + 1 == block.vectors ? block.last_lanes : lanes_;
  }

  VectorAddress address_of(int view, const ColumnBlock& block, int vector) const {
    VectorAddress address = addresses_[view];
    if (block.row > 0) address.offset += block.row * *row_stride_of(view);
    if (is_broadcast(view)) return {address.pointer, address.offset, 1};
    return {address.pointer, address.offset + block.first + vector * lanes_, lanes_of(block, vector)};
  }

  // The reserved registers: with lines first, one for each line reduction. Otherwise a block's worth for each column
  // reduction, and then for each held operand.
  int reserved_registers() const {
    if (lines_first_) return static_cast<int>(element_.line_reductions.size());
    return static_cast<int>(element_.column_reductions.size() + held_operands_.size()) * block_vectors_;
  }
  int register_of(std::size_t owner, int vector) const { return static_cast<int>(owner) * block_vectors_ + vector; }
  void write(const VectorCode& code) {
    loops_->write(is_deep_ ? scheduled(code, chain_registers_) : code, reserved_registers());
  }

  /// `sum` with one more term, which is a value of the element code. `sum` is negative before the first.
  int with_term(VectorCode& code, const Reduction& reduction, int sum, int term, int lanes) const {
    if (lanes < lanes_) {
      const int mask = code.add({.op = VectorOp::first_lanes, .immediate = static_cast<std::uint32_t>(lanes)});
      term = code.add(VectorOp::blend, identity_of(code, reduction), term, mask);
    }
    if (sum < 0) return term;
    const VectorInstruction product = code[term];
    if (reduction.is_sum && product.op == VectorOp::multiply && element_.users[reduction.term].size() == 1)
      return code.add(VectorOp::multiply_add, product.operands[0], product.operands[1], sum);
    return combine(code, reduction.is_sum, sum, term);
  }

  /// The element code for each vector of a block. `line_sums` are continued.
  void add_block(VectorCode& code, const ColumnBlock& block, std::vector<int>& line_sums) const {
    std::vector<int> own(element_.code.size());
    for (int vector = 0; vector < block.vectors; ++vector) {
      for (int value = 0; value < element_.code.size(); ++value) {
        VectorInstruction instruction = element_.code[value];
        for (int& operand : instruction.operands) operand = operand < 0 ? operand : own[operand];
        if (instruction.address.pointer >= 0)
          instruction.address = address_of(instruction.address.pointer, block, vector);
        const auto held = static_cast<std::size_t>(std::ranges::find(held_operands_, value) - held_operands_.begin());
        own[value] = held < held_operands_.size()
                         ? code.reserved(register_of(element_.column_reductions.size() + held, vector))
                         : add_for(*traits_, code, instruction);
        add_reductions_of(code, value, own[value], block, vector, line_sums);
      }
    }
  }

  void add_reductions_of(VectorCode& code, int element_value, int term, const ColumnBlock& block, int vector,
                         std::vector<int>& line_sums) const {
    for (std::size_t i = 0; i < element_.column_reductions.size(); ++i) {
      const Reduction& reduction = element_.column_reductions[i];
      if (reduction.term != element_value) continue;
      const int sum = register_of(i, vector);
      code.assign(sum, with_term(code, reduction, code.reserved(sum), term, lanes_));
    }
    for (std::size_t i = 0; i < line_sums.size(); ++i) {
      const Reduction& reduction = element_.line_reductions[i];
      if (reduction.term == element_value)
        line_sums[i] = with_term(code, reduction, line_sums[i], term, lanes_of(block, vector));
    }
  }

  /// Calls `write_block` for the whole blocks, in a loop if there are several, and then for what is left.
  void for_each_block(bool is_innermost, const std::function<void(const ColumnBlock&)>& write_block) {
    const std::int64_t width = *axes_.back().size;
    const std::int64_t block = block_vectors_ * lanes_;
    loops_->repeat(width / block, steps_along(axes_.back(), block), is_innermost,
                   [&] { write_block({0, block_vectors_, lanes_}); });
    const auto rest = static_cast<int>(width % block);
    if (rest > 0) write_block({width - rest, (rest + lanes_ - 1) / lanes_, (rest - 1) % lanes_ + 1});
  }

  void for_each_line(bool is_innermost, const LoopWriter::Body& body) {
    const LoopWriter::Steps steps = steps_along(lines(), 1, scratch_lines_ * lanes_);
    if (lines().size) return loops_->repeat(*lines().size, steps, is_innermost, body);
    loops_->for_each_line(steps, is_innermost, body);
  }

  void write_axis(std::size_t axis) {
    if (axis + 2 == axes_.size()) return lines_first_ ? write_lines_first() : write_columns_first();
    loops_->repeat(*axes_[axis].size, steps_along(axes_[axis], 1), false, [&] { write_axis(axis + 1); });
  }

  void write_lines_first() {
    const std::vector<Reduction>& reductions = element_.line_reductions;
    const bool has_one_block = *axes_.back().size <= block_vectors_ * lanes_;
    const auto store_sums = [&](VectorCode& code, const std::vector<int>& sums, int row) {
      for (std::size_t i = 0; i < sums.size(); ++i)
        code.store(reduce_lanes(code, reductions[i].is_sum, {sums[i]}, lanes_),
                   address_of(reductions[i].view, {.row = row}, 0));
    };
    for_each_line(*axes_.back().size < 2 * block_vectors_ * lanes_, [&] {
      VectorCode start;
      for (int i = 0; !has_one_block && i < std::ssize(reductions); ++i)
        start.assign(i, identity_of(start, reductions[i]));
      write(start);
      for_each_block(true, [&](ColumnBlock block) {
        VectorCode code;
        std::vector<int> sums;
        for (; block.row < interleaved_rows_; ++block.row) {
          sums.assign(reductions.size(), -1);
          add_block(code, block, sums);
          if (has_one_block) store_sums(code, sums, block.row);
        }
        for (int i = 0; !has_one_block && i < std::ssize(sums); ++i)
          code.assign(i, combine(code, reductions[i].is_sum, code.reserved(i), sums[i]));
        write(code);
      });
      VectorCode end;
      std::vector<int> sums;
      for (int i = 0; !has_one_block && i < std::ssize(reductions); ++i) sums.push_back(end.reserved(i));
      store_sums(end, sums, 0);
      write(end);
    });
  }

  void write_columns_first() {
    const bool has_one_block = *axes_.back().size <= block_vectors_ * lanes_;
    const auto scratch = [&](std::int64_t line, int reduction) {
      return VectorAddress{0, (line * scratch_lines_ + reduction) * lanes_, lanes_};
    };
    const std::int64_t height = scratch_lines_ > 0 ? *lines().size : 0;
    VectorCode clear;
    for (int i = 0; !has_one_block && i < height * scratch_lines_; ++i)
      clear.store(identity_of(clear, element_.line_reductions[i % scratch_lines_]), scratch(0, i));
    write(clear);

    for_each_block(false, [&](const ColumnBlock& block) {
      write_block_start(block);
      for_each_line(true, [&] {
        VectorCode code;
        std::vector<int> sums;
        for (int i = 0; i < scratch_lines_; ++i) sums.push_back(has_one_block ? -1 : code.load(scratch(0, i)));
        add_block(code, block, sums);
        for (int i = 0; i < scratch_lines_; ++i) code.store(sums[i], scratch(0, i));
        write(code);
      });
      VectorCode end;
      for (std::size_t i = 0; i < element_.column_reductions.size(); ++i) {
        for (int vector = 0; vector < block.vectors; ++vector)
          end.store(end.reserved(register_of(i, vector)),
                    address_of(element_.column_reductions[i].view, block, vector));
      }
      write(end);
    });

    VectorCode end;
    for (int i = 0; i < scratch_lines_; ++i) {
      const Reduction& reduction = element_.line_reductions[i];
      // Other groups' sums may lie between those of two lines, and then each needs a store of its own.
      const std::int64_t stride = lines().strides[reduction.view];
      const std::int64_t per_store = stride == 1 ? lanes_ : 1;
      for (std::int64_t first = 0; first < height; first += per_store) {
        std::vector<int> parts;
        for (std::int64_t line = first; line < std::min(height, first + per_store); ++line)
          parts.push_back(end.load(scratch(line, i)));
        const VectorAddress& sums = addresses_[reduction.view];
        end.store(reduce_lanes(end, reduction.is_sum, parts, lanes_),
                  {sums.pointer, sums.offset + first * stride, static_cast<int>(parts.size())});
      }
    }
    loops_->write(end, 0);
  }

  void write_block_start(const ColumnBlock& block) {
    const std::size_t sums = element_.column_reductions.size();
    VectorCode code;
    for (int vector = 0; vector < block.vectors; ++vector) {
      for (std::size_t i = 0; i < sums; ++i)
        code.assign(register_of(i, vector), identity_of(code, element_.column_reductions[i]));
      for (std::size_t i = 0; i < held_operands_.size(); ++i)
        code.assign(register_of(sums + i, vector),
                    code.load(address_of(element_.code[held_operands_[i]].address.pointer, block, vector)));
    }
    write(code);
  }

  const RowPlan& plan_;
  ElementCode element_;
  bool lines_first_;
  /// The vectors of partial sums that each line has on the stack.
  int scratch_lines_;
  /// At least the lines and the columns.
  std::vector<RegionAxis> axes_;
  bool rows_are_contiguous_ = false;
  /// For each pointer but the stack's, the view that it points at; and for each view, where it begins.
  std::vector<int> pointer_views_;
  std::vector<VectorAddress> addresses_;

  const Assembler::Traits* traits_ = nullptr;
  int lanes_ = 0;
  int block_vectors_ = 1;
  int interleaved_rows_ = 1;
  bool is_deep_ = false;
  /// For the values of the chains that are interleaved.
  int chain_registers_ = 0;
  /// Loads of the element code that are done once for all lines.
  std::vector<int> held_operands_;
  LoopWriter* loops_ = nullptr;
};

}  // namespace

WrittenKernel write_region(Assembler& assembler, const RowPlan& plan, std::span<const RowInstruction> region) {
  return RegionWriter(plan, region).write(assembler);
}

}  // namespace gyre::cpu
