#include "runtime/cpu/codegen/generated_code.hpp"

#include <hwy/targets.h>
#include <sys/mman.h>

#include <cstdlib>
#include <cstring>

#include "core/messages/message.hpp"
#include "runtime/cpu/codegen/product_code.hpp"
#include "runtime/cpu/codegen/region_code.hpp"

namespace gyre::cpu {
namespace {

/// A product with a few columns is one chain for each, written out.
constexpr std::int64_t max_narrow_vectors = 8;

struct InstructionSet {
  const char* name;
  /// Highway's targets, as bits, so that generated code and the kernels agree.
  std::int64_t targets;
  std::int64_t lanes;
  std::unique_ptr<Assembler> (*make_assembler)();
};

/// The best first.
constexpr InstructionSet instruction_sets[] = {
#ifdef GYRE_HAS_XBYAK
    {"AVX-512", HWY_AVX2 - 1, 16, [] { return make_x86_assembler(true); }},
    {"AVX2", HWY_AVX2, 8, [] { return make_x86_assembler(false); }},
#endif
    {"NEON", HWY_ARCH_ARM_A64 != 0 ? ~(HWY_SCALAR | HWY_EMU128) : 0, 4, make_arm_assembler}};

/// Null if the system refuses. The pages are never writable and executable at once.
std::shared_ptr<void> executable_copy(const void* code, std::size_t bytes) {
  void* pages = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (pages == MAP_FAILED) return nullptr;
  std::shared_ptr<void> memory(pages, [bytes](void* mapped) { munmap(mapped, bytes); });
  std::memcpy(pages, code, bytes);
  __builtin___clear_cache(static_cast<char*>(pages), static_cast<char*>(pages) + bytes);
  return mprotect(pages, bytes, PROT_READ | PROT_EXEC) == 0 ? memory : nullptr;
}

const InstructionSet* usable_instruction_set() {
  static const bool may_execute = executable_copy("", 1) != nullptr;
  const char* setting = std::getenv("GYRE_GENERATE_CODE");
  if (!may_execute || (setting != nullptr && std::strcmp(setting, "0") == 0)) return nullptr;
  const std::int64_t targets = hwy::SupportedTargets();
  const auto* found =
      std::ranges::find_if(instruction_sets, [&](const InstructionSet& set) { return (targets & set.targets) != 0; });
  return found == std::end(instruction_sets) ? nullptr : found;
}

void for_each_region(const std::vector<ScheduleItem>& items,
                     const std::function<void(const RowPlan&, std::span<const RowInstruction>)>& visit) {
  for (const ScheduleItem& item : items) {
    for_each_region(item.body, visit);
    for (std::size_t i = 0; item.rows && i < item.rows->instructions.size(); i = region_end(*item.rows, i)) {
      const RowPlan& plan = *item.rows;
      if (plan.instructions[i].region >= 0)
        visit(plan, std::span(plan.instructions).subspan(i, region_end(plan, i) - i));
    }
  }
}

}  // namespace

bool generates_code() { return usable_instruction_set() != nullptr; }

const char* generated_instructions() { return generates_code() ? usable_instruction_set()->name : "none"; }

bool can_generate(const RowInstruction& instruction) {
  if (instruction.op == RowOp::map) return can_trace(instruction);
  const ProductWeights& weights = instruction.weights;
  if (weights.is_int8) return false;
  const Dim size = weights.depth * weights.columns;
  // The weights are packed for the kernels' vectors.
  const ProductKernels& kernels = product_kernels();
  return kernels.lanes == usable_instruction_set()->lanes && size.is_constant() && size != 0 &&
         size.value() <= max_small_weights && instruction.result.count() == weights.columns &&
         (!kernels.is_narrow(weights.depth.value(), weights.columns.value()) ||
          weights.depth.value() <= max_narrow_vectors * kernels.lanes);
}

GeneratedCode::GeneratedCode(const std::vector<ScheduleItem>& items) {
  std::unique_ptr<Assembler> assembler;
  std::map<const RowInstruction*, std::size_t> offsets;
  for_each_region(items, [&](const RowPlan& plan, std::span<const RowInstruction> region) {
    if (assembler == nullptr) assembler = usable_instruction_set()->make_assembler();
    WrittenKernel kernel =
        is_product(region[0]) ? write_product(*assembler, plan, region[0]) : write_region(*assembler, plan, region);
    offsets[region.data()] = kernel.offset;
    regions_[region.data()].views = std::move(kernel.views);
  });
  if (assembler == nullptr) return;
  const std::span<const std::byte> code = assembler->finish();
  memory_ = executable_copy(code.data(), code.size());
  if (memory_ == nullptr)
    fail("compile: there is no memory for machine code; set GYRE_GENERATE_CODE=0 in the environment to do without");
  for (const auto& [first, offset] : offsets)
    regions_[first].kernel = reinterpret_cast<Kernel>(static_cast<std::byte*>(memory_.get()) + offset);
}

}  // namespace gyre::cpu
