#include "runtime/cpu/codegen/generated_code.hpp"

#include "runtime/cpu/codegen/element_code.hpp"

namespace gyre::cpu {

bool can_generate(const RowInstruction& instruction) {
  if (instruction.op == RowOp::map) return can_trace(instruction);
  const ProductWeights& weights = instruction.weights;
  if (weights.is_int8) return false;
  const Dim size = weights.depth * weights.columns;
  // With wider vectors, the kernel is the faster.
  const ProductKernels& kernels = product_kernels();
  return kernels.lanes == code_lanes && size.is_constant() && size != 0 && size.value() <= max_small_weights &&
         instruction.result.count() == weights.columns &&
         !kernels.is_narrow(weights.depth.value(), weights.columns.value());
}

}  // namespace gyre::cpu

#ifdef GYRE_GENERATES_CODE

#include <hwy/targets.h>
#include <sys/mman.h>

#include <cstdlib>
#include <cstring>

#include "core/messages/message.hpp"
#include "runtime/cpu/codegen/product_code.hpp"
#include "runtime/cpu/codegen/region_code.hpp"

namespace gyre::cpu {
namespace {

/// Null if the system refuses. The pages are never writable and executable at once.
std::shared_ptr<void> executable_copy(const void* code, std::size_t bytes) {
  void* pages = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (pages == MAP_FAILED) return nullptr;
  std::shared_ptr<void> memory(pages, [bytes](void* mapped) { munmap(mapped, bytes); });
  std::memcpy(pages, code, bytes);
  return mprotect(pages, bytes, PROT_READ | PROT_EXEC) == 0 ? memory : nullptr;
}

/// The assembler writes to ordinary memory.
struct PlainMemory : Xbyak::Allocator {
  bool useProtect() const override { return false; }
};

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

bool generates_code() {
  static const bool may_execute = executable_copy("", 1) != nullptr;
  const char* setting = std::getenv("GYRE_GENERATE_CODE");
  return may_execute && (hwy::SupportedTargets() & HWY_AVX2) != 0 &&
         (setting == nullptr || std::strcmp(setting, "0") != 0);
}

GeneratedCode::GeneratedCode(const std::vector<ScheduleItem>& items) {
  PlainMemory plain;
  Assembler assembler(4096, Xbyak::AutoGrow, &plain);
  VectorWriter vectors(assembler);
  std::map<const RowInstruction*, std::size_t> offsets;
  for_each_region(items, [&](const RowPlan& plan, std::span<const RowInstruction> region) {
    assembler.align(64);
    offsets[region.data()] = assembler.getSize();
    regions_[region.data()].views = is_product(region[0]) ? write_product(assembler, vectors, plan, region[0])
                                                          : write_region(assembler, vectors, plan, region);
  });
  if (regions_.empty()) return;
  vectors.write_constants();
  assembler.ready();
  // All addresses in the code are relative, so it runs wherever it is copied to.
  memory_ = executable_copy(assembler.getCode(), assembler.getSize());
  if (memory_ == nullptr)
    fail("compile: there is no memory for machine code; set GYRE_GENERATE_CODE=0 in the environment to do without");
  for (const auto& [first, offset] : offsets)
    regions_[first].kernel = reinterpret_cast<Kernel>(static_cast<std::byte*>(memory_.get()) + offset);
}

}  // namespace gyre::cpu

#else

namespace gyre::cpu {

bool generates_code() { return false; }

GeneratedCode::GeneratedCode(const std::vector<ScheduleItem>& /*items*/) {}

}  // namespace gyre::cpu

#endif
