// Wraps the code for one row, from `RowCode`, in a whole kernel. An ordinary kernel has a team of threads for each row
// of each step. A persistent one has a team for each row, and loops over the steps itself.
#include "cuda/rows/row_kernel.hpp"

#include "core/loops/loop.hpp"
#include "core/messages/message.hpp"
#include "cuda/rows/row_code.hpp"
#include "kernel_text.hpp"

namespace gyre::cuda {
namespace {

constexpr std::int64_t max_team_lanes = 512;
/// Little enough that several blocks fit a multiprocessor.
constexpr std::int64_t block_floats = 8192;

std::string opening(const StagedRows& staged, const RowCode& code, const Team& team, const Launch& launch,
                    const std::string& more) {
  const bool is_persistent = !more.empty();
  return message(
      "constexpr int lanes = ", team.lanes, ", threads = ", launch.threads,
      ";\nconstexpr bool teams_share_block = ", launch.threads > team.lanes ? "true" : "false", ";\n",
      kernel_text::team, more, "\n",
      code.arguments.declaration(staged.lengths.defined() ? staged.lengths.dtype() : int32), R"(
INLINE int length_of(const Arguments& p, Index row) {
  return )",
      staged.lengths.defined() ? "op_maximum(0LL, op_minimum(Index(p.lengths[row]), p.all_steps))" : "p.all_steps", R"(;
}

extern "C" __global__ void __launch_bounds__(threads)",
      is_persistent ? ", 1" : "", R"() kernel(const Arguments p) {
extern __shared__ float4 shared_fours[];
float* const shared = reinterpret_cast<float*>(shared_fours);
const int team = threadIdx.x / lanes, lane = threadIdx.x % lanes;
)");
}

std::string product_setup(const Stage& stage, const PersistentLayout& layout, Arguments& arguments) {
  std::string text;
  std::size_t count = 0;
  for (std::size_t i = 0; i < stage.instructions.size(); ++i) {
    if (stage.instructions[i].op != RowOp::product) continue;
    const ProductLayout& p = layout.products[count];
    const std::string name = message("product", count++);
    const std::string matrix = arguments.matrix(static_cast<int>(i));
    text += message("ResidentProduct<", p.depth, ", ", p.columns, ", ", p.splits_depth ? "true" : "false", ", ",
                    p.share, ", ", p.depth_lanes, ", ", p.tiles, ", ", p.held_tiles, "> ", name, "{shared + ",
                    p.operands, ", shared + ", p.results, ", shared_fours + ", p.spilled / 4, "};\n", name, ".load(",
                    matrix, ".data, ", matrix, ".depth_stride, ", matrix, ".column_stride);\n");
  }
  return text;
}

/// Does `work` for the step that is `distance` ahead, if the row takes it.
std::string ahead(int distance, const std::string& work) {
  if (work.empty()) return "";
  return message("if (const int position = position_of(taken + ", distance, "); taken + ", distance,
                 " < steps && first_step + position < length) {\n", work, "}\n");
}

}  // namespace

RowKernel RowKernel::for_all_rows(const StagedRows& staged, const Stage& stage) {
  const Team team = Team::choose(stage, max_team_lanes);
  RowKernel kernel;
  if (team.lanes > 32) kernel.launch.threads = team.lanes;
  kernel.rows = kernel.launch.threads / team.lanes;
  const RowCode code = RowCode::of(staged, stage, team, {.floats = block_floats / kernel.rows});
  kernel.launch.shared_bytes = 4 * kernel.rows * code.floats;
  kernel.arguments = code.arguments.all();
  if (code.is_divisible && staged.plan->loop == nullptr) {
    for (const RowInstruction& instruction : stage.instructions) {
      const RowView& extent = extent_of(instruction);
      if (team.spread(extent) == Spread::loop) kernel.divisible_extents.push_back(extent.count());
    }
  }

  const bool has_steps =
      staged.plan->loop != nullptr && stage.phase != RowPhase::start && stage.phase != RowPhase::finish;
  const bool has_several = has_steps && stage.phase != RowPhase::inside;
  kernel.source = message(
      opening(staged, code, team, kernel.launch, ""), "float* const team_memory = shared + team * ", code.floats, R"(;
const int first_lane = blockIdx.y * lanes + lane, all_lanes = gridDim.y * lanes;
const Bits item = Bits(blockIdx.x) * (threads / lanes) + team;
if (item >= p.rows * p.steps) return;
const int position = )",
      has_several ? "item / p.rows" : "0", R"(, step = p.first_step + position;
const Index row = item - position * p.rows;
)",
      has_steps ? "const int length = length_of(p, row);\n" : "",
      has_steps && staged.lengths.defined() ? "if (step >= length) {\n" + code.clear + "return;\n}\n" : "",
      code.step_registers, code.parts[0], "}\n");
  return kernel;
}

RowKernel RowKernel::persistent(const StagedRows& staged, const Stage& stage, const PersistentLayout& layout) {
  RowCode code =
      RowCode::of(staged, stage, layout.team, {true, layout.spare_floats / layout.teams, layout.spare_registers});
  const std::string products = product_setup(stage, layout, code.arguments);
  RowKernel kernel{.arguments = code.arguments.all(),
                   .launch = {.threads = layout.threads,
                              .shared_bytes = 4 * (layout.product_floats + layout.teams * code.floats),
                              .cluster = layout.cluster},
                   .rows = layout.group_rows,
                   .takes_all_steps = true};
  std::string step;
  for (std::size_t i = 0; i < code.parts.size(); ++i) {
    if (i > 0) step += message("if (step < longest) product", i - 1, ".multiply();\n");
    step += "if (step < length) {\n" + code.parts[i] + "}\n";
  }
  if (!code.clear.empty()) step += "if (has_row && step >= length) {\n" + code.clear + "}\n";

  const std::string more = message("constexpr int cluster = ", layout.cluster, ", group_rows = ", layout.group_rows,
                                   ", pass_rows = ", layout.pass_rows, ";\n", kernel_text::product);
  // In steps. One block's step is shorter than the latency of global memory, so it prefetches from further ahead.
  const int prefetch_distance = layout.cluster == 1 ? 8 : 2;
  kernel.source = message(opening(staged, code, layout.team, kernel.launch, more),
                          "float* const team_memory = shared + ", layout.product_floats, " + team * ", code.floats, R"(;
const int first_lane = lane, all_lanes = lanes;
const int row_in_group = team * cluster + block_in_cluster();
const Index first_row = Index(blockIdx.x / cluster) * group_rows, row = first_row + row_in_group;
const bool has_row = row_in_group < group_rows && row < p.rows;
const int length = has_row ? length_of(p, row) : 0, steps = p.steps, first_step = p.first_step;
int longest = 0;
for (int r = 0; r < group_rows && first_row + r < p.rows; ++r) longest = max(longest, length_of(p, first_row + r));
const auto position_of = [&](int taken) { return )",
                          loop_of(*staged.plan->loop).reverse ? "steps - 1 - taken" : "taken", "; };\n", products,
                          code.loop_registers, "if (has_row) {\n", code.before_steps, R"(}
group_barrier();
// The first round only loads ahead.
#pragma unroll 1
for (int taken = -1; taken < steps; ++taken) {
)",
                          code.step_registers, code.take_next, ahead(1, code.load_next),
                          ahead(prefetch_distance, code.prefetch), R"(if (taken < 0) continue;
const int position = position_of(taken), step = first_step + position;
)",
                          step, "}\nif (has_row) {\n", code.after_steps, "}\n}\n");
  return kernel;
}

}  // namespace gyre::cuda
