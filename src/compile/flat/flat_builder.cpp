// An operation may lay out its results in any order, since its users find them by address. It takes the order in which
// most vectors of its operands already lie in memory, and the others are assembled lane by lane, once for all users.
#include "compile/flat/flat_builder.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>
#include <unordered_set>

#include "core/messages/message.hpp"

namespace gyre {
namespace {

/// In loads of a vector.
constexpr std::int64_t assembly_cost = 8;
constexpr std::int64_t lane_reduction_cost = 4;

bool are_constants(std::span<const std::int32_t> lanes) {
  return std::ranges::all_of(lanes, [](std::int32_t address) { return address <= 0; });
}

bool are_consecutive(std::span<const std::int32_t> lanes) {
  return lanes[0] > 0 && std::ranges::adjacent_find(lanes, [](auto a, auto b) { return b != a + 1; }) == lanes.end();
}

std::string_view bytes_of(std::span<const std::int32_t> lanes) {
  return {reinterpret_cast<const char*>(lanes.data()), lanes.size_bytes()};
}

/// Adds up what it costs to load vectors.
class LoadCost {
 public:
  void add(std::span<const std::int32_t> lanes) {
    const bool is_ready = are_consecutive(lanes) || are_constants(lanes) ||
                          !assembled_.insert(std::hash<std::string_view>()(bytes_of(lanes))).second;
    total_ += is_ready ? 1 : assembly_cost;
  }
  std::int64_t total() const { return total_; }

 private:
  std::unordered_set<std::size_t> assembled_;
  std::int64_t total_ = 0;
};

/// Visits the operands' vectors in the order of a table, where each lane is another result.
template <class Visit>
void for_vectors_along_results(const std::vector<Addresses>& operands, std::size_t terms,
                               std::span<const std::int32_t> order, std::size_t lanes, const Visit& visit) {
  Addresses vector;
  for (std::size_t first = 0; first < order.size(); first += lanes) {
    vector.resize(std::min(lanes, order.size() - first));
    for (std::size_t term = 0; term < terms; ++term) {
      for (const Addresses& operand : operands) {
        for (std::size_t lane = 0; lane < vector.size(); ++lane)
          vector[lane] = operand[order[first + lane] * terms + term];
        visit(vector);
      }
    }
  }
}

/// The same where each lane is another term. They are taken in the order of memory, and filled up with neutral ones.
template <class Visit>
void for_vectors_along_terms(const std::vector<Addresses>& operands, std::size_t terms, bool is_max, std::size_t lanes,
                             const Visit& visit) {
  Addresses vector(lanes);
  std::vector<std::size_t> order(terms);
  const Addresses& leader = are_constants(operands[0]) ? operands.back() : operands[0];
  for (std::size_t start = 0; start < leader.size(); start += terms) {
    std::iota(order.begin(), order.end(), start);
    std::ranges::stable_sort(order, {}, [&](std::size_t i) { return leader[i]; });
    for (std::size_t first = 0; first < terms; first += lanes) {
      for (const Addresses& operand : operands) {
        for (std::size_t lane = 0; lane < lanes; ++lane)
          vector[lane] = first + lane < terms ? operand[order[first + lane]] : is_max ? operand[start] : 0;
        visit(vector);
      }
    }
  }
}

Addresses consecutive(std::int32_t start, std::int64_t count) {
  Addresses addresses(static_cast<std::size_t>(count));
  std::iota(addresses.begin(), addresses.end(), start);
  return addresses;
}

}  // namespace

FlatBuilder::FlatBuilder(int lanes) : draft_{.lanes = lanes, .owners = {-1}} { constant(0); }

std::int32_t FlatBuilder::constant(float value) {
  const auto [entry, is_new] =
      number_addresses_.try_emplace(std::bit_cast<std::uint32_t>(value), -static_cast<std::int32_t>(numbers_.size()));
  if (is_new) numbers_.push_back(value);
  return entry->second;
}

// A vector to spare keeps the buffers' addresses apart, and takes what a product writes past its last row.
std::int32_t FlatBuilder::allocate(std::int64_t size) {
  const std::int64_t vectors = (size + draft_.lanes - 1) / draft_.lanes + 1;
  const std::int64_t start = std::ssize(draft_.owners) * draft_.lanes;
  if (start + vectors * draft_.lanes >= FlatDraft::first_constant) fail("a flat program has too many values");
  draft_.owners.insert(draft_.owners.end(), vectors, static_cast<std::int32_t>(draft_.buffers.size()));
  draft_.buffers.push_back({static_cast<std::int32_t>(start), static_cast<std::int32_t>(vectors * draft_.lanes)});
  return draft_.buffers.back().start;
}

std::int32_t FlatBuilder::in_table(std::int32_t address) {
  if (address > 0) return address;
  const auto [entry, is_new] = placed_numbers_.try_emplace(address);
  std::vector<float>& constants = draft_.program.constants;
  if (is_new) {
    entry->second = FlatDraft::first_constant + static_cast<std::int32_t>(constants.size());
    constants.push_back(numbers_[-address]);
  }
  return entry->second;
}

std::int32_t FlatBuilder::vector_of(std::span<const std::int32_t> elements) {
  if (are_consecutive(elements)) return elements[0];
  const auto [entry, is_new] = vectors_.try_emplace(std::string(bytes_of(elements)));
  if (!is_new) return entry->second;
  const auto lanes = static_cast<std::size_t>(draft_.lanes);
  const auto lane_at = [&](std::size_t lane) { return elements[std::min(lane, elements.size() - 1)]; };
  if (are_constants(elements)) {
    std::vector<float>& constants = draft_.program.constants;
    constants.resize((constants.size() + lanes - 1) / lanes * lanes);
    entry->second = FlatDraft::first_constant + static_cast<std::int32_t>(constants.size());
    for (std::size_t lane = 0; lane < lanes; ++lane) constants.push_back(numbers_[-lane_at(lane)]);
  } else {
    entry->second = static_cast<std::int32_t>(draft_.owners.size() * lanes + assembly_.size());
    for (std::size_t lane = 0; lane < lanes; ++lane) assembly_.push_back(in_table(lane_at(lane)));
  }
  return entry->second;
}

void FlatBuilder::finish_assembly() {
  if (assembly_.empty()) return;
  const auto size = static_cast<std::int32_t>(assembly_.size());
  draft_.steps.push_back(
      {{.op = FlatOp::assemble, .count = size / draft_.lanes, .result = allocate(size)}, std::move(assembly_)});
  assembly_.clear();
}

std::int32_t FlatBuilder::add_step(FlatDraft::Step step, std::int64_t size) {
  finish_assembly();
  step.instruction.result = allocate(size);
  return draft_.steps.emplace_back(std::move(step)).instruction.result;
}

Addresses FlatBuilder::input(std::int64_t size) {
  return consecutive(draft_.program.inputs.emplace_back(FlatProgram::Input{allocate(size), size}).place, size);
}

void FlatBuilder::output(std::span<const std::int32_t> elements) {
  FlatProgram::Output output{.size = std::ssize(elements)};
  const auto lanes = static_cast<std::size_t>(draft_.lanes);
  for (std::size_t first = 0; first < elements.size(); first += lanes)
    output.table.push_back(vector_of(elements.subspan(first, std::min(lanes, elements.size() - first))));
  finish_assembly();
  draft_.program.outputs.push_back(std::move(output));
}

FlatBuilder::Order FlatBuilder::best_order(const std::vector<Addresses>& operands, std::int64_t terms,
                                           std::int64_t& cost) const {
  const Order plain = consecutive(0, std::ssize(operands[0]) / terms);
  const auto cost_of = [&](const Order& order) {
    LoadCost loads;
    for_vectors_along_results(operands, terms, order, draft_.lanes, [&](const Addresses& lanes) { loads.add(lanes); });
    return loads.total();
  };
  Order best = plain;
  cost = cost_of(plain);
  for (const Addresses& operand : operands) {
    if (are_constants(operand)) continue;
    Order order = plain;
    const auto address_of = [&](std::int32_t result) { return operand[result * terms + terms / 2]; };
    if (std::ranges::is_sorted(order, {}, address_of)) continue;
    std::ranges::stable_sort(order, {}, address_of);
    if (const std::int64_t own = cost_of(order); own < cost) {
      cost = own;
      best = std::move(order);
    }
  }
  return best;
}

Addresses FlatBuilder::along_results(FlatInstruction instruction, const std::vector<Addresses>& operands,
                                     const Order& order) {
  instruction.count = static_cast<std::int32_t>((std::ssize(order) + draft_.lanes - 1) / draft_.lanes);
  FlatDraft::Step step{instruction};
  for_vectors_along_results(operands, instruction.terms, order, draft_.lanes,
                            [&](const Addresses& lanes) { step.table.push_back(vector_of(lanes)); });
  std::int32_t next = add_step(std::move(step), std::ssize(order));
  Addresses results(order.size());
  for (const std::int32_t result : order) results[result] = next++;
  return results;
}

Addresses FlatBuilder::along_terms(FlatInstruction instruction, const std::vector<Addresses>& operands) {
  FlatDraft::Step step{instruction};
  for_vectors_along_terms(operands, instruction.terms, instruction.op == FlatOp::max, draft_.lanes,
                          [&](const Addresses& lanes) { step.table.push_back(vector_of(lanes)); });
  const auto count = static_cast<std::int32_t>(std::ssize(operands[0]) / instruction.terms);
  step.instruction.across_lanes = true;
  step.instruction.count = count;
  step.instruction.terms = (instruction.terms + draft_.lanes - 1) / draft_.lanes;
  return consecutive(add_step(std::move(step), count), count);
}

Addresses FlatBuilder::map(const Op& function, const std::vector<Addresses>& operands) {
  std::int64_t cost = 0;
  return along_results({.terms = 1, .function = &function}, operands, best_order(operands, 1, cost));
}

Addresses FlatBuilder::reduce(FlatOp op, const std::vector<Addresses>& operands, std::int64_t terms) {
  const FlatInstruction instruction{.op = op, .terms = static_cast<std::int32_t>(terms)};
  std::int64_t cost = 0;
  const Order order = best_order(operands, terms, cost);
  LoadCost loads;
  for_vectors_along_terms(operands, terms, op == FlatOp::max, draft_.lanes,
                          [&](const Addresses& lanes) { loads.add(lanes); });
  return loads.total() + lane_reduction_cost * std::ssize(order) < cost ? along_terms(instruction, operands)
                                                                        : along_results(instruction, operands, order);
}

Addresses FlatBuilder::product(const Addresses& rows, const Tensor& matrix) {
  const std::int64_t depth = matrix.shape()[0];
  const std::int64_t columns = matrix.shape()[1];
  const std::int64_t count = std::ssize(rows) / depth;
  FlatDraft::Step step{.matrix = matrix};
  draft_.program.multiply_adds += count * depth * columns;
  draft_.program.weights_read += depth * columns;
  // Weights that meet only padding are left out, unless zero times them is NaN.
  for (std::int32_t term = 0; term < depth; ++term) {
    bool is_needed = false;
    for (std::int64_t row = 0; row < count && !is_needed; ++row) is_needed = rows[row * depth + term] != 0;
    const auto is_finite = [](float weight) { return std::isfinite(weight); };
    if (is_needed || !std::ranges::all_of(matrix.values<float>().subspan(term * columns, columns), is_finite))
      step.matrix_rows.push_back(term);
  }
  for (std::int64_t row = 0; row < count; ++row) {
    for (const std::int32_t term : step.matrix_rows) step.table.push_back(in_table(rows[row * depth + term]));
  }
  step.instruction = {.op = FlatOp::product,
                      .count = static_cast<std::int32_t>(count),
                      .terms = static_cast<std::int32_t>(step.matrix_rows.size()),
                      .stride = static_cast<std::int32_t>(columns)};
  return consecutive(add_step(std::move(step), count * columns), count * columns);
}

}  // namespace gyre
