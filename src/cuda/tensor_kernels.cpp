#include "cuda/tensor_kernels.hpp"

#include <algorithm>
#include <bit>

#include "core/graph/op.hpp"
#include "core/messages/message.hpp"
#include "cuda/device/prelude.hpp"
#include "kernel_text.hpp"

namespace gyre::cuda {
namespace {

std::int64_t power_of_two_for(std::int64_t count, std::int64_t limit) {
  return static_cast<std::int64_t>(
      std::bit_ceil(static_cast<std::uint64_t>(std::clamp<std::int64_t>(count, 1, limit))));
}

}  // namespace

bool has_device_function(const Op& op) {
  return prelude().find(message(" op_", op.name, "(")) != std::string_view::npos;
}

void map_elements(Gpu& gpu, std::string_view expression, std::span<const std::int64_t> shape, const Strided& result,
                  const std::vector<Strided>& operands) {
  // The layout of map.cuh.
  constexpr std::size_t tensors = 4, count_word = 4, rank_word = 5, first_axis = 6, axis_words = 1 + tensors;
  std::array<Strided, tensors> all;
  all.fill({result.dtype, 0});
  all[0] = result;
  std::ranges::copy(operands, all.begin() + 1);
  std::array<std::int64_t, first_axis + max_rank * axis_words> words{};
  for (std::size_t i = 0; i < tensors; ++i) words[i] = all[i].address;
  words[count_word] = 1;
  std::int64_t* inner = nullptr;
  for (std::size_t axis = shape.size(); axis-- > 0;) {
    words[count_word] *= shape[axis];
    if (shape[axis] == 1) continue;
    bool continues = inner != nullptr;
    for (std::size_t i = 0; continues && i < tensors; ++i) continues = all[i].strides[axis] == inner[0] * inner[1 + i];
    if (continues) {
      inner[0] *= shape[axis];
      continue;
    }
    inner = &words[first_axis + axis_words * static_cast<std::size_t>(words[rank_word]++)];
    inner[0] = shape[axis];
    for (std::size_t i = 0; i < tensors; ++i) inner[1 + i] = all[i].strides[axis];
  }
  if (words[count_word] == 0) return;
  const Kernel kernel =
      gpu.kernel(message("using Result = ", all[0].dtype, ";\nusing A = ", all[1].dtype, ";\nusing B = ", all[2].dtype,
                         ";\nusing C = ", all[3].dtype, ";\n#define EXPRESSION ", expression),
                 kernel_text::map);
  gpu.queue().launch(one_thread_each(kernel, words[count_word]), words);
}

void copy_elements(Gpu& gpu, DType dtype, Address to, Address from, std::int64_t count) {
  map_elements(gpu, "a", {&count, 1}, {dtype, to, {1}}, {{dtype, from, {1}}});
}

void zero_elements(Gpu& gpu, DType dtype, Address to, std::int64_t count) {
  map_elements(gpu, "0", {&count, 1}, {dtype, to, {1}});
}

void reduce(Gpu& gpu, const Reduction& r) {
  if (r.outer * r.inner == 0) return;
  const Kernel kernel =
      gpu.kernel(message("using T = ", r.dtype, ";\n#define COMBINE ", r.is_max ? "op_maximum" : "op_add",
                         "\n#define START ", r.is_max ? "lowest<T>()" : "0"),
                 kernel_text::reduce);
  const std::int64_t threads = Launch().threads;
  const std::int64_t across = power_of_two_for(r.inner, 32);
  const std::int64_t along = power_of_two_for(divide_up(r.count, 4), threads / across);
  const std::int64_t blocks = divide_up(r.inner, across) * divide_up(r.outer, threads / (across * along));
  // Few results of many terms are found in parts, so that all multiprocessors work.
  const std::int64_t parts = std::min(4 * gpu.properties().multiprocessors / blocks, r.count / (16 * along));
  const auto run = [&](const Reduction& part, std::int64_t in_parts) {
    gpu.queue().launch({kernel, blocks, threads, in_parts},
                       Words{part.result, part.terms, part.term_stride, part.outer, part.count, part.inner, across,
                             along, part.adds ? 1 : 0});
  };
  if (parts < 2) return run(r, 1);
  const Memory partial = gpu.allocate(r.outer * parts * r.inner * static_cast<std::int64_t>(size_of(r.dtype)));
  Reduction first = r;
  first.result = partial->address;
  first.adds = false;
  run(first, parts);
  run({r.dtype, r.is_max, r.outer, parts, r.inner, r.result, partial->address, r.inner, r.adds}, 1);
}

void multiply(Gpu& gpu, const Product& p) {
  if (p.batch * p.rows * p.columns == 0) return;
  if (p.depth > 0) return gpu.queue().multiply(p);
  if (p.adds != 0) return;
  map_elements(gpu, "0", Sizes{p.batch, p.rows, p.columns},
               {p.precision == Product::float64 ? float64 : float32,
                p.result.address,
                {p.result.batch_stride, p.result.row_stride, 1}});
}

}  // namespace gyre::cuda
