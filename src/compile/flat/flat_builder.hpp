#pragma once

#include <span>
#include <string>
#include <unordered_map>

#include "compile/flat/flat_program.hpp"

namespace gyre {

/// Where each element of a value lies. A positive address is in a buffer that has no memory yet. Any other stands for a
/// constant, and 0 for zero, so that the op `pad` pads addresses rightly.
using Addresses = std::vector<std::int32_t>;

/// A flat program whose buffers have no memory yet, and whose products are not yet cut into tiles.
struct FlatDraft {
  /// In tables, the addresses from this one on are positions in `constants`.
  static constexpr std::int32_t first_constant = 1 << 30;

  struct Buffer {
    std::int32_t start;
    std::int32_t size;
  };
  struct Step {
    /// For a product, `count` is the rows and `stride` the columns.
    FlatInstruction instruction;
    Addresses table;
    /// A product's `[depth, columns]`, and the rows of it that its terms use.
    Tensor matrix;
    std::vector<std::int32_t> matrix_rows;
    std::vector<float> bias;
  };

  int lanes;
  std::vector<Buffer> buffers;
  /// For each run of `lanes` addresses, its buffer.
  std::vector<std::int32_t> owners;
  std::vector<Step> steps;
  FlatProgram program;

  /// Negative for a constant.
  std::int32_t buffer_at(std::int32_t address) const {
    return address >= first_constant ? -1 : owners[address / lanes];
  }
};

/// Fuses steps, drops those that nothing needs, gives the buffers their memory, and packs the weights.
FlatProgram finish_flat_program(FlatDraft draft);

/// Writes the steps for operations on addresses, each of which gives the addresses of its results.
class FlatBuilder {
 public:
  explicit FlatBuilder(int lanes);

  std::int32_t constant(float value);
  Addresses input(std::int64_t size);
  void output(std::span<const std::int32_t> elements);

  Addresses map(const Op& function, const std::vector<Addresses>& operands);
  /// A `sum` or a `max` of each run of `terms` elements, or a `dot` of those of two operands.
  Addresses reduce(FlatOp op, const std::vector<Addresses>& operands, std::int64_t terms);
  /// `[rows, depth]` by a constant `[depth, columns]`.
  Addresses product(const Addresses& rows, const Tensor& matrix);

  FlatProgram finish() && { return finish_flat_program(std::move(draft_)); }

 private:
  /// For each result, its position among them in memory.
  using Order = std::vector<std::int32_t>;

  std::int32_t allocate(std::int64_t size);
  std::int32_t in_table(std::int32_t address);
  /// The start of a vector with these first lanes, which is assembled unless it exists.
  std::int32_t vector_of(std::span<const std::int32_t> elements);
  void finish_assembly();
  std::int32_t add_step(FlatDraft::Step step, std::int64_t size);
  Order best_order(const std::vector<Addresses>& operands, std::int64_t terms, std::int64_t& cost) const;
  Addresses along_results(FlatInstruction instruction, const std::vector<Addresses>& operands, const Order& order);
  Addresses along_terms(FlatInstruction instruction, const std::vector<Addresses>& operands);

  FlatDraft draft_;
  std::vector<float> numbers_;
  std::unordered_map<std::uint32_t, std::int32_t> number_addresses_;
  std::unordered_map<std::int32_t, std::int32_t> placed_numbers_;
  /// By the bytes of their lanes' addresses.
  std::unordered_map<std::string, std::int32_t> vectors_;
  /// The lanes of the vectors that the next step needs assembled. They will be the next buffer.
  Addresses assembly_;
};

}  // namespace gyre
