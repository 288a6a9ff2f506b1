// The CPU back end. `CpuExecutable` optimises and schedules the program once. Each `CpuWorkspace` turns the schedule's
// items into tasks, bound to slots that hold its values. A call then sets the inputs, runs the tasks in order, and
// applies the updates.
#include <algorithm>

#include "core/graph/evaluate.hpp"
#include "core/graph/graph_state.hpp"
#include "core/ops/denormals.hpp"
#include "core/ops/support.hpp"
#include "runtime/backend.hpp"
#include "runtime/cpu/flat_kernels.hpp"
#include "runtime/cpu/parallel.hpp"
#include "runtime/cpu/task.hpp"

namespace gyre {
namespace cpu {
namespace {

/// Whether an update adds to some rows of its own variable, which can then be done where the variable lies.
bool is_sparse_update(const Expr& value, const Variable& variable) {
  if (!made_by(value, op::scatter_add)) return false;
  const Node& table = *value.node()->operands[0].node();
  return table.op == &op::variable && table.attributes.variable.is(variable) && !VariableState::of(variable).carried;
}

class CpuExecutable : public Executable {
 public:
  CpuExecutable(Program program, const CompileOptions& options)
      : products{.large = options.device.blas || !has_tuned_products() ? blas_kernels() : product_kernels()},
        threads(options.threads > 0 ? options.threads : default_threads()),
        profiles(options.profile) {
    const Passes& passes = options.passes;
    const Target target{.blocks_for_caches = true,
                        .fuses = passes.generate_code && generates_code() ? can_generate : nullptr,
                        .overlaps_loops = threads > 1};
    program_ = optimise(std::move(program), passes, target);
    const std::size_t outputs = program_.results.size() - program_.updated.size();
    for (std::size_t i = 0; i < program_.results.size(); ++i) {
      const Expr& x = program_.results[i];
      if (i >= outputs && is_sparse_update(x, program_.updated[i - outputs])) {
        kept.insert(kept.end(), x.node()->operands.begin() + 1, x.node()->operands.end());
      } else {
        kept.push_back(x);
      }
    }
    items = make_schedule(program_, kept, passes, target);
    if (passes.fuse) use_flat_programs(items, kept, flat_kernels().lanes);
    code = GeneratedCode(items);
    pack_constants(items);
  }

  const Program& program() const override { return program_; }
  std::string schedule() const override { return describe(items); }
  std::unique_ptr<Workspace> make_workspace() const override;

  const RowKernels& row_kernels = cpu::row_kernels();
  ProductChoice products;
  int threads;
  bool profiles;
  /// The values that are needed when the schedule has run.
  std::vector<Expr> kept;
  std::vector<ScheduleItem> items;
  std::map<WeightsKey, Tensor> packed_constants;
  GeneratedCode code;

 private:
  void pack_constants(const std::vector<ScheduleItem>& within) {
    for (const ScheduleItem& item : within) {
      pack_constants(item.body);
      if (!item.rows) continue;
      for (const RowInstruction& instruction : item.rows->instructions) {
        const ProductWeights& weights = instruction.weights;
        if (instruction.op != RowOp::product || !is_constant(weights)) continue;
        Slots slots;
        const ProductKernels& kernels = products.for_instruction(*item.rows, instruction);
        PackedWeights packed(weights, slots, kernels);
        packed.current(1);
        packed_constants[key_of(weights, kernels)] = packed.packed();
      }
    }
  }

  Program program_;
};

class CpuWorkspace : public Workspace {
 public:
  explicit CpuWorkspace(const CpuExecutable& executable)
      : program_(executable.program()),
        items_(executable.items),
        context_{executable.row_kernels,      executable.products, executable.threads,
                 executable.packed_constants, executable.code,     executable.profiles},
        slots_(context_.slots),
        tasks_(executable.items, context_),
        is_repeatable_(program_.updated.empty() && std::ranges::all_of(executable.items, is_repeatable)) {
    std::unordered_set<Expr> decided;
    for (const Expr& x : program_.inputs) {
      Input& input = inputs_.emplace_back(Input{&slots_[x], x.dtype()});
      for (const Dim& dim : x.shape()) {
        std::vector<Expr> atoms;
        collect_atoms(dim, atoms);
        const bool decides = atoms.size() == 1 && made_by(atoms[0], op::symbol) && Dim::of(atoms[0]) == dim &&
                             decided.insert(atoms[0]).second;
        const bool is_known = std::ranges::all_of(atoms, [&](const Expr& atom) { return decided.contains(atom); });
        input.axes.push_back({decides ? &slots_[atoms[0]] : nullptr, slots_.size(is_known ? dim : Dim(-1))});
      }
    }
    const std::size_t outputs = program_.results.size() - program_.updated.size();
    for (std::size_t i = 0; i < outputs; ++i) outputs_.push_back(&slots_[program_.results[i]]);
    for (std::size_t i = 0; i < program_.updated.size(); ++i) {
      const Expr& x = program_.results[outputs + i];
      VariableState* variable = &VariableState::of(program_.updated[i]);
      if (is_sparse_update(x, program_.updated[i])) {
        sparse_updates_.push_back(
            {variable,
             x.node(),
             {&variable->value, &slots_[x.node()->operands[1]].tensor, &slots_[x.node()->operands[2]].tensor}});
      } else {
        updates_.emplace_back(variable, &slots_[x]);
      }
    }
    const auto is_output = [&](const Slot* slot) { return std::ranges::count(outputs_, slot) > 0; };
    for (const Expr& x : executable.kept) {
      if (!made_by(x, op::constant) && !is_integer_scalar(x)) kept_.push_back(&slots_[x]);
    }
    for (const Input& input : inputs_) {
      if (!is_output(input.slot)) borrowed_inputs_.push_back(input.slot);
    }
  }

  void run(std::span<const Tensor> inputs) override {
    const FlushDenormals flush;
    for (Slot* slot : kept_) slots_.release(*slot);
    context_.estimate = {};
    bind(inputs);
    tasks_.run();
    if (!program_.updated.empty()) apply_updates();
    for (Slot* slot : borrowed_inputs_) TensorStorage::drop_memory(slot->tensor);
    slots_.finish_run();
  }

  void start(std::span<const Tensor> first) override {
    const FlushDenormals flush;
    for (Slot* slot : kept_) slots_.release(*slot);
    bind(first);
    const std::unordered_set<Expr> others(program_.inputs.begin() + std::ssize(first), program_.inputs.end());
    const auto must_wait = [&](const ScheduleItem& item) {
      return std::ranges::any_of(item.reads, [&](const Expr& x) { return others.contains(x); });
    };
    paused_at_ = static_cast<std::size_t>(std::ranges::find_if(items_, must_wait) - items_.begin());
    tasks_.run(0, paused_at_);
  }

  void finish(std::span<const Tensor> others) override {
    const FlushDenormals flush;
    for (std::size_t i = 0, input = inputs_.size() - others.size(); i < others.size(); ++i, ++input) {
      if (!bind(inputs_[input], others[i])) fail("the input ", program_.inputs[input], " was given ", others[i]);
    }
    tasks_.run(paused_at_, items_.size());
    for (Slot* slot : borrowed_inputs_) TensorStorage::drop_memory(slot->tensor);
    slots_.finish_run();
  }

  void run_in_place(std::span<const Tensor> inputs) override {
    if (!is_repeatable_) return run(inputs);
    const FlushDenormals flush;
    if (is_laid_out_) return tasks_.repeat();
    bind(inputs);
    // Twice, since a later task may move the scratch memory that an earlier one has found.
    tasks_.run_and_keep();
    tasks_.run_and_keep();
    // A first repeat may allocate too, as the check of a label does.
    tasks_.repeat();
    is_laid_out_ = true;
  }

  const Tensor& output(std::size_t index) const override { return outputs_[index]->tensor; }

  std::vector<ProfileEntry> profile() const override { return {context_.profile.begin(), context_.profile.end()}; }
  Estimate estimate() const override { return context_.estimate; }

 private:
  struct Input {
    struct Axis {
      /// The named size that this axis is the first to have, if any.
      Slot* decides;
      Size expected;
    };

    Slot* slot;
    DType dtype;
    std::vector<Axis> axes;
  };

  struct SparseUpdate {
    VariableState* variable;
    const Node* scatter;
    std::array<const Tensor*, 3> operands;
  };

  void bind(std::span<const Tensor> inputs) {
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      if (!bind(inputs_[i], inputs[i])) bind(inputs_[i], converted(inputs, i));
    }
  }

  bool bind(const Input& input, const Tensor& value) {
    if (value.dtype() != input.dtype || value.shape().size() != input.axes.size()) return false;
    for (std::size_t axis = 0; axis < input.axes.size(); ++axis) {
      if (Slot* size = input.axes[axis].decides) {
        slots_.prepare(*size, int64, {});
        *elements<std::int64_t>(size->tensor) = value.shape()[axis];
      } else if (input.axes[axis].expected() != value.shape()[axis]) {
        return false;
      }
    }
    input.slot->tensor = value;
    slots_.touch(*input.slot);
    return true;
  }

  /// An input that does not fit as it is: either a scalar to convert, or an error to explain.
  Tensor converted(std::span<const Tensor> inputs, std::size_t index) const {
    Bindings bindings;
    for (std::size_t i = 0; i <= index; ++i) bind_input(program_.inputs[i], inputs[i], bindings);
    return bindings[program_.inputs[index]];
  }

  /// Nothing changes until nothing can fail.
  void apply_updates() {
    for (const SparseUpdate& update : sparse_updates_) {
      const std::int64_t count =
          update.variable->value.shape()[static_cast<std::size_t>(update.scatter->attributes.ints[0])];
      const Tensor& indices = *update.operands[1];
      for (std::int64_t i = 0; i < indices.size(); ++i)
        check_in_range("scatter_add: an index", integer_at(indices, i), count);
      update.variable->fetch();
      update.variable->value.mutable_bytes();
    }
    for (const SparseUpdate& update : sparse_updates_) {
      op::scatter_add.evaluate({*update.scatter, update.operands, {}, update.variable->value});
      update.variable->note_change();
    }
    for (const auto& [variable, slot] : updates_) {
      slots_.recycle(variable->value);
      variable->store(slot->tensor);
    }
  }

  const Program& program_;
  const std::vector<ScheduleItem>& items_;
  Context context_;
  Slots& slots_;
  TaskList tasks_;
  bool is_repeatable_;
  bool is_laid_out_ = false;
  /// The first item that `start` left for `finish`.
  std::size_t paused_at_ = 0;
  std::vector<Input> inputs_;
  std::vector<Slot*> borrowed_inputs_;
  std::vector<Slot*> outputs_;
  std::vector<Slot*> kept_;
  std::vector<std::pair<VariableState*, Slot*>> updates_;
  std::vector<SparseUpdate> sparse_updates_;
};

std::unique_ptr<Workspace> CpuExecutable::make_workspace() const { return std::make_unique<CpuWorkspace>(*this); }

}  // namespace
}  // namespace cpu

std::unique_ptr<Executable> compile_for_cpu(Program program, const CompileOptions& options) {
  return std::make_unique<cpu::CpuExecutable>(std::move(program), options);
}

}  // namespace gyre
