// Generates the CUDA source for one row of a stage. It first chooses a memory space for each buffer, and then writes
// each instruction as a loop over the calling thread's elements, with a barrier wherever `Hazards` finds a need.
//
// In a persistent kernel, states stay in registers from step to step. Inputs are loaded one step ahead where registers
// allow, and prefetched into L2 from further ahead.
#include "cuda/rows/row_code.hpp"

#include <algorithm>
#include <set>
#include <utility>

#include "core/graph/op.hpp"
#include "core/graph/tensor_storage.hpp"
#include "core/messages/message.hpp"

namespace gyre::cuda {
namespace {

using Role = Buffer::Role;

/// Loads that are issued together wait for memory together, but each takes a register until it is used.
constexpr std::int64_t max_early_loads = 48;

enum class MemorySpace : std::uint8_t { registers, shared_memory, global_memory, literal, product };

/// Where a buffer lives in this kernel.
struct Placement {
  MemorySpace space = MemorySpace::registers;
  bool is_written = false;
  /// In the team's shared memory; or which product it is of.
  std::int64_t offset = 0;
  /// In registers: the units that hold their values by now, and the views of a state that have changed.
  std::set<std::int64_t> known_units;
  std::vector<RowView> changed;
  /// It has a second set of registers, which holds the next step's value.
  bool has_next = false;
  /// Its registers keep their values from step to step.
  bool spans_steps = false;
};

class RowWriter {
 public:
  RowWriter(const StagedRows& staged, const Stage& stage, const Team& team, const RowCode::Limits& limits)
      : staged_(staged),
        stage_(stage),
        team_(team),
        limits_(limits),
        hazards_(team.unit),
        arguments_(code_.arguments) {}

  RowCode write() {
    code_.floats = 2 * team_warps();
    choose_memory_spaces();
    for (const RowInstruction& instruction : stage_.instructions) {
      if (instruction.op == RowOp::product) {
        end_part();
        passed_barrier();
      } else {
        write(instruction);
        write_clearing(instruction);
      }
    }
    if (limits_.is_persistent) end_step();
    end_part();
    declare_registers();
    return std::move(code_);
  }

 private:
  std::int64_t team_warps() const { return team_.lanes > 32 ? team_.lanes / 32 : 0; }
  Placement& placement(const RowView& view) { return placements_.at(view.buffer); }
  std::string number(const Dim& dim) { return arguments_.row_size(dim); }

  // Where each buffer lives.

  bool suits_registers(const RowInstruction& instruction, const RowView& view) const {
    const Dim& size = staged_.buffer(view).size;
    if (size == 1) return is_scalar(view);
    const RowView& extent = extent_of(instruction);
    return team_.spread(extent) == Spread::units && is_one_line(view) && view.width == extent.width &&
           view.offset.is_constant() && view.offset.value() % team_.unit == 0 && size.is_constant() &&
           size.value() % team_.unit == 0 && team_.registers_for(size) <= 2 * max_early_loads;
  }

  void choose_memory_spaces() {
    std::int64_t products = 0;
    for (const RowInstruction& instruction : stage_.instructions) {
      std::vector<RowView> views = instruction.operands;
      views.push_back(instruction.result);
      for (const RowView& view : views) {
        Placement& found = placements_[view.buffer];
        if (instruction.op == RowOp::product) found.offset = products;
        if (!suits_registers(instruction, view)) found.space = MemorySpace::global_memory;
      }
      if (instruction.op != RowOp::store) placement(instruction.result).is_written = true;
      if (instruction.op == RowOp::product) ++products;
    }
    for (auto& [index, found] : placements_) {
      const Buffer& buffer = staged_.buffers[static_cast<std::size_t>(index)];
      if (buffer.role == Role::sent || buffer.role == Role::received) {
        found.space = MemorySpace::product;
      } else if (buffer.tensor.defined() && made_by(buffer.tensor, op::constant) &&
                 buffer.tensor.node()->attributes.tensor.size() == 1) {
        found.space = MemorySpace::literal;
      } else if (found.space == MemorySpace::global_memory && buffer.is_local && buffer.size.is_constant() &&
                 code_.floats + buffer.size.value() <= limits_.floats) {
        found.space = MemorySpace::shared_memory;
        found.offset = std::exchange(code_.floats, code_.floats + buffer.size.value());
        code_.is_divisible = false;
      }
      found.spans_steps = limits_.is_persistent && buffer.role == Role::state;
    }
  }

  void declare_registers() {
    for (const auto& [index, found] : placements_) {
      if (found.space != MemorySpace::registers) continue;
      const Dim& size = staged_.buffers[static_cast<std::size_t>(index)].size;
      const std::string array = message(index, "[", size == 1 ? 1 : team_.registers_for(size), "] = {};\n");
      (found.spans_steps ? code_.loop_registers : code_.step_registers) += "float value" + array;
      if (found.has_next) code_.loop_registers += "float next" + array;
    }
  }

  // One element of a view, by the `outer` indices, `line`, `column` and register `r` of the surrounding loop.

  std::string offset_in_row(const RowView& view) {
    std::string outer;
    for (std::size_t axis = 0; axis < view.outer.size(); ++axis) {
      if (view.outer[axis].size != 1) outer += message(" + outer", axis, " * ", number(view.outer[axis].stride));
    }
    return message(number(view.offset), outer, view.height == 1 ? "" : " + line * " + number(view.line_stride),
                   view.width == 1 ? "" : " + column");
  }

  std::string in_global_memory(const RowView& view) {
    const Buffer& buffer = staged_.buffer(view);
    const std::string steps = buffer.step_stride == 0 ? "" : " + position * " + arguments_.size(buffer.step_stride);
    const std::string rows = buffer.row_stride == 0 ? "" : " + row * " + arguments_.size(buffer.row_stride);
    return message("(", arguments_.buffer(view.buffer), steps, rows, ")[", offset_in_row(view), "]");
  }

  std::string in_registers(const RowView& view, const char* array = "value") const {
    return message(array, view.buffer, "[", is_scalar(view) ? "0" : message(team_.registers_for(view.offset), " + r"),
                   "]");
  }

  std::string element(const RowView& view) {
    const Placement& found = placement(view);
    switch (found.space) {
      case MemorySpace::registers:
        return in_registers(view);
      case MemorySpace::shared_memory:
        return message("team_memory[", found.offset, " + ", offset_in_row(view), "]");
      case MemorySpace::global_memory:
        return in_global_memory(view);
      case MemorySpace::product:
        return message("product", found.offset, ".receive(team, ", offset_in_row(view), ")");
      case MemorySpace::literal:
        break;
    }
    return message("__uint_as_float(", *elements<std::uint32_t>(staged_.buffer(view).tensor.node()->attributes.tensor),
                   "U)");
  }

  /// The element of a load's or a store's tensor.
  std::string in_tensor(const RowInstruction& instruction) {
    const Transfer& transfer = instruction.transfer;
    const auto term = [&](const std::string& index, const Dim& stride) {
      return stride == 0 ? "" : message(" + ", index, " * ", arguments_.size(stride));
    };
    std::string start = arguments_.tensor(transfer.tensor);
    if (transfer.initial.defined()) {
      start = message("step == ", transfer.stored_in_reverse ? "length - 1" : "0", " ? ",
                      arguments_.tensor(transfer.initial), " : ", start,
                      term(transfer.stored_in_reverse ? "(step + 1)" : "(step - 1)", transfer.step_stride));
    } else {
      start += term("step", transfer.step_stride);
    }
    const RowView& view = instruction.result;
    return message("(", start, ")[0", term("row", transfer.row_stride),
                   view.height == 1 ? "" : term("line", transfer.line_stride),
                   view.width == 1 ? "" : term("column", transfer.column_stride), "]");
  }

  // Loops over the elements.

  /// The last lanes of a unit may have no column. They go on with what is in their registers, but must skip a
  /// statement that `touches_memory`.
  std::string for_each(const RowView& extent, const std::string& statement, bool touches_memory, Spread spread) {
    if (spread == Spread::scalar) return "{ " + statement + " }\n";
    if (spread == Spread::units) {
      const std::int64_t each = team_.registers_per_unit();
      const bool is_guarded = touches_memory && team_.unit % team_.lanes != 0;
      return message("#pragma unroll\nfor (int r = 0; r < ", team_.registers_for(extent.width), "; ++r) {\n",
                     touches_memory ? message("  const int own = r % ", each, " * lanes + lane, column = r / ", each,
                                              " * ", team_.unit, " + own;\n")
                                    : "",
                     is_guarded ? message("  if (own >= ", team_.unit, ") continue;\n") : "", "  ", statement, "\n}\n");
    }
    const std::string width = number(extent.width);
    if (extent.count() == 0) return "";
    return message(
        "for (int e = first_lane; e < ", number(extent.count()), "; e += all_lanes) {\n  const int ",
        is_one_line(extent) ? "column = e" : message(line_indices(extent, "e / " + width), ", column = e % ", width),
        ";\n  ", statement, "\n}\n");
  }

  /// Declares `line` and the outer indices, from the position of a line among all.
  std::string line_indices(const RowView& extent, std::string position) {
    std::string indices = "line = " + position;
    Dim size = extent.height;
    for (std::size_t axis = extent.outer.size(); axis-- > 0; size = extent.outer[axis].size) {
      position += " / " + number(size);
      indices += message(" % ", number(size), ", outer", axis, " = ", position);
    }
    return indices;
  }

  std::string for_each(const RowView& extent, const std::string& statement, bool touches_memory = true) {
    return for_each(extent, statement, touches_memory, team_.spread(extent));
  }

  /// All threads have a scalar, and one writes it.
  static std::string assignment(const RowView& view, const std::string& target, const std::string& value) {
    return message(is_scalar(view) ? "if (lane == 0) " : "", target, " = ", value, ";");
  }

  // Order among the threads.

  void passed_barrier() {
    hazards_.pass_barrier();
    exchange_is_being_read_ = false;
    if (exchanges_ == 0) exchange_follows_barrier_ = true;
  }

  void write_barrier() {
    part_ += "team_barrier();\n";
    code_.is_divisible = false;
  }

  void make_accesses(const std::vector<Access>& accesses) {
    if (team_.lanes > 1 && hazards_.need_barrier(accesses)) write_barrier();
  }

  void note_access(std::vector<Access>& accesses, const RowView& view, bool writes, const RowView& extent,
                   bool is_own) {
    const Placement& found = placement(view);
    if (!found.is_written || (found.space != MemorySpace::shared_memory && found.space != MemorySpace::global_memory))
      return;
    const Spread spread = team_.spread(extent);
    if (spread != Spread::loop && !writes) code_.is_divisible = false;
    accesses.push_back({view, writes, spread, is_own && spread != Spread::scalar && view.shape() == extent.shape()});
  }

  /// The next step must not overtake what this one still reads or writes.
  void end_step() {
    const auto is_used_again = [&](const Access& access) { return staged_.buffer(access.view).step_stride == 0; };
    const bool exchange_returns = exchanges_ % 2 == 1 && exchange_is_being_read_ && !exchange_follows_barrier_;
    if (exchange_returns || std::ranges::any_of(hazards_.pending(), is_used_again)) write_barrier();
    for (auto& [index, found] : placements_) {
      for (const RowView& view : found.changed)
        code_.after_steps += for_each(view, assignment(view, in_global_memory(view), in_registers(view)));
    }
  }

  void end_part() {
    code_.parts.push_back(std::exchange(early_loads_, {}) + std::exchange(part_, {}));
    early_registers_ = 0;
  }

  // Values in registers that also have a copy in global memory.

  void load_if_unknown(const RowView& view) {
    Placement& found = placement(view);
    if (found.space != MemorySpace::registers || staged_.buffer(view).is_local) return;
    const std::int64_t unit = is_scalar(view) ? 1 : team_.unit;
    for (std::int64_t first = view.offset.value(); first < view.offset.value() + view.width.value(); first += unit) {
      if (found.known_units.insert(first).second) load_unit({view.buffer, first, 1, unit, unit});
    }
  }

  void load_unit(const RowView& view) {
    Placement& found = placement(view);
    const auto load = [&](const char* array) {
      return for_each(view, message(in_registers(view, array), " = ", in_global_memory(view), ";"));
    };
    const std::int64_t registers = is_scalar(view) ? 1 : team_.registers_per_unit();
    const bool moves = staged_.buffer(view).step_stride != 0;
    if (found.is_written && !found.spans_steps && is_scalar(view))
      make_accesses({{view, false, Spread::scalar, false}});
    if (limits_.is_persistent && moves)
      code_.prefetch += for_each(view, message("fetch_ahead(&", in_global_memory(view), ");"));
    // A value that is loaded ahead is held twice.
    const std::int64_t cost = moves ? 2 * registers : registers;
    if (limits_.is_persistent && staged_.buffer(view).role == Role::state) {
      code_.before_steps += load("value");
    } else if (limits_.is_persistent && cost <= limits_.registers) {
      limits_.registers -= cost;
      (moves ? found.has_next : found.spans_steps) = true;
      (moves ? code_.load_next : code_.before_steps) += load(moves ? "next" : "value");
      if (moves)
        code_.take_next += for_each(view, message(in_registers(view), " = ", in_registers(view, "next"), ";"), false);
    } else {
      early_registers_ += registers;
      (early_registers_ <= max_early_loads ? early_loads_ : part_) += load("value");
    }
  }

  void store_if_shared(const RowView& view) {
    Placement& found = placement(view);
    if (found.space != MemorySpace::registers || staged_.buffer(view).is_local) return;
    if (found.spans_steps) {
      // A row that takes no step must store the state that it had.
      load_if_unknown(view);
      return found.changed.push_back(view);
    }
    const std::int64_t unit = is_scalar(view) ? 1 : team_.unit;
    for (std::int64_t column = 0; column < view.width.value(); column += unit)
      found.known_units.insert(view.offset.value() + column);
    if (is_scalar(view)) make_accesses({{view, true, Spread::scalar, false}});
    part_ += for_each(view, assignment(view, in_global_memory(view), in_registers(view)));
  }

  // Instructions.

  bool is_in_memory(const RowView& view) {
    return placement(view).space != MemorySpace::registers && placement(view).space != MemorySpace::literal;
  }

  std::string written(const RowView& view, const std::string& value) {
    const Placement& found = placement(view);
    if (found.space == MemorySpace::registers) return message(in_registers(view), " = ", value, ";");
    if (found.space != MemorySpace::product) return assignment(view, element(view), value);
    return message(is_scalar(view) ? "if (lane == 0) " : "", "product", found.offset, ".send(row_in_group, ",
                   offset_in_row(view), ", ", value, ");");
  }

  std::string mapped(const RowInstruction& instruction) {
    std::vector<std::string> operands;
    for (const RowView& view : instruction.operands)
      operands.push_back(instruction.on_integers ? message("__float_as_int(", element(view), ")") : element(view));
    if (instruction.function == &op::cast) return operands[0];
    std::string call = message("op_", instruction.function->name, "(", operands[0]);
    for (std::size_t i = 1; i < operands.size(); ++i) call += ", " + operands[i];
    return call + ")";
  }

  /// Starts a sum or a maximum, and gives the statement that takes in one more element.
  std::pair<std::string, std::string> fold(const RowInstruction& instruction) {
    const std::string term = element(instruction.operands[0]);
    if (instruction.op == RowOp::line_max || instruction.op == RowOp::column_max)
      return {"float total = lowest<float>();", message("total = op_maximum(total, ", term, ");")};
    return {"float total = 0;", message("total += ", term, ";")};
  }

  void write_line_reduction(const RowInstruction& instruction) {
    const RowView& extent = instruction.operands[0];
    const auto [start, take] = fold(instruction);
    const char* is_max = instruction.op == RowOp::line_max ? "true" : "false";
    code_.is_divisible = false;
    if (!is_one_line(extent)) {
      if (instruction.result.count() == 0) return;
      part_ += message("for (int e = lane / warp_lanes; e < ", number(instruction.result.count()),
                       "; e += team_warps) {\n  const int ", line_indices(extent, "e"), ";\n  ", start,
                       "\n  for (int column = lane % warp_lanes; column < ", number(extent.width),
                       "; column += warp_lanes) ", take, "\n  total = warp_total<", is_max,
                       ">(total);\n  if (lane % warp_lanes == 0) ", element(instruction.result), " = total;\n}\n");
      return;
    }
    part_ += message("{\n", start, "\n", for_each(extent, take));
    if (!is_scalar(extent)) {
      // Double-buffered, so that each exchange's barrier protects the buffer of the one before.
      part_ += message("total = team_total<", is_max, ">(total, team_memory + ", exchanges_ % 2 * team_warps(), ");\n");
      if (team_warps() > 0) {
        hazards_.pass_barrier();
        exchange_is_being_read_ = true;
        ++exchanges_;
      }
    }
    std::vector<Access> accesses;
    note_access(accesses, instruction.result, true, extent, false);
    make_accesses(accesses);
    part_ += written(instruction.result, "total") + "\n}\n";
  }

  void write(const RowInstruction& instruction) {
    const RowView& result = instruction.result;
    const RowView& extent = extent_of(instruction);
    const bool is_own = !reduces_columns(instruction) && (!reduces_lines(instruction) || is_one_line(extent));
    const bool is_store = instruction.op == RowOp::store;
    std::vector<Access> accesses;
    bool touches_memory = instruction.transfer.tensor.defined() || is_in_memory(result);
    for (const RowView& view : views_read(instruction)) {
      load_if_unknown(view);
      note_access(accesses, view, false, extent, is_own);
      touches_memory = touches_memory || is_in_memory(view);
    }
    if (!is_store && !(reduces_lines(instruction) && is_one_line(extent)))
      note_access(accesses, result, true, extent, !reduces_lines(instruction));
    make_accesses(accesses);

    part_ += message("// ", describe(instruction), "\n");
    if (reduces_lines(instruction)) {
      write_line_reduction(instruction);
    } else if (reduces_columns(instruction)) {
      const auto [start, take] = fold(instruction);
      part_ += for_each(result, message(start, " for (int line = 0; line < ", number(instruction.operands[0].height),
                                        "; ++line) ", take, " ", written(result, "total")));
    } else if (is_store) {
      part_ += for_each(result, assignment(result, in_tensor(instruction), element(result)));
    } else {
      const std::string value = instruction.op == RowOp::map    ? mapped(instruction)
                                : instruction.op == RowOp::load ? in_tensor(instruction)
                                                                : element(instruction.operands[0]);
      part_ += for_each(result, written(result, value), touches_memory);
    }
    if (!is_store) store_if_shared(result);
  }

  void write_clearing(const RowInstruction& instruction) {
    const RowView& view = instruction.result;
    const bool is_store = instruction.op == RowOp::store;
    if (!staged_.lengths.defined() || !(is_store || staged_.buffer(view).needs_zeros)) return;
    code_.clear +=
        for_each(view, (is_store ? in_tensor(instruction) : in_global_memory(view)) + " = 0;", true, Spread::loop);
  }

  const StagedRows& staged_;
  const Stage& stage_;
  const Team& team_;
  RowCode::Limits limits_;
  RowCode code_;
  Hazards hazards_;
  Arguments& arguments_;
  std::map<int, Placement> placements_;

  std::string early_loads_;
  std::int64_t early_registers_ = 0;
  std::string part_;

  /// Of `team_total`, through shared memory.
  std::int64_t exchanges_ = 0;
  bool exchange_is_being_read_ = false;
  bool exchange_follows_barrier_ = false;
};

}  // namespace

RowCode RowCode::of(const StagedRows& staged, const Stage& stage, const Team& team, const Limits& limits) {
  return RowWriter(staged, stage, team, limits).write();
}

}  // namespace gyre::cuda
