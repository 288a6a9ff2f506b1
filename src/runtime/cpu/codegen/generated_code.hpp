#pragma once

#include <map>
#include <memory>

#include "compile/schedule.hpp"
#include "runtime/cpu/kernels.hpp"

namespace gyre::cpu {

/// Whether regions become machine code here. That takes 64-bit Arm, or x86-64 with AVX2 and Xbyak in the build, and a
/// system that lets a process execute what it wrote. GYRE_GENERATE_CODE=0 in the environment switches it off.
bool generates_code();
/// "AVX2", "AVX-512", "NEON" or "none".
const char* generated_instructions();

/// Whether a map can be in a region, or a product can be one.
bool can_generate(const RowInstruction& instruction);

struct GeneratedRegion {
  Kernel kernel = nullptr;
  /// What `Call::views` must point at. `Call::lines` must be the height of the region's extent.
  std::vector<RowView> views;
};

/// The machine code of all regions in a schedule. It depends on their widths and never on a length, so it is made once.
class GeneratedCode {
 public:
  GeneratedCode() = default;
  explicit GeneratedCode(const std::vector<ScheduleItem>& items);

  const GeneratedRegion& starting_at(const RowInstruction& first) const { return regions_.at(&first); }

 private:
  std::map<const RowInstruction*, GeneratedRegion> regions_;
  std::shared_ptr<void> memory_;
};

}  // namespace gyre::cpu
