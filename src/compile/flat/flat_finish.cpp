// From a draft to a flat program.
#include <algorithm>
#include <bit>
#include <map>
#include <tuple>

#include "compile/flat/flat_builder.hpp"
#include "core/graph/op.hpp"
#include "core/messages/message.hpp"

namespace gyre {
namespace {

using Step = FlatDraft::Step;

/// For each buffer, the steps that read it, in order. The outputs count as the step after the last.
std::vector<std::vector<std::size_t>> find_readers(const FlatDraft& draft) {
  std::vector<std::vector<std::size_t>> readers(draft.buffers.size());
  const auto note = [&](const Addresses& table, std::size_t step) {
    for (const std::int32_t address : table) {
      const std::int32_t buffer = draft.buffer_at(address);
      if (buffer >= 0 && (readers[buffer].empty() || readers[buffer].back() != step)) readers[buffer].push_back(step);
    }
  };
  for (std::size_t step = 0; step < draft.steps.size(); ++step) note(draft.steps[step].table, step);
  for (const FlatProgram::Output& output : draft.program.outputs) note(output.table, draft.steps.size());
  return readers;
}

void drop_unneeded_steps(FlatDraft& draft) {
  const std::vector<std::vector<std::size_t>> readers = find_readers(draft);
  std::vector<bool> is_needed(draft.steps.size() + 1, true);
  for (std::size_t step = draft.steps.size(); step-- > 0;) {
    is_needed[step] = std::ranges::any_of(readers[draft.buffer_at(draft.steps[step].instruction.result)],
                                          [&](std::size_t reader) { return is_needed[reader]; });
  }
  std::vector<Step> kept;
  for (std::size_t step = 0; step < draft.steps.size(); ++step) {
    if (is_needed[step]) kept.push_back(std::move(draft.steps[step]));
  }
  draft.steps = std::move(kept);
}

/// Which operand of an addition is the whole result of `source` in its own order, and the other none of it; else -1.
int operand_that_is(const FlatDraft& draft, const Step& sum, const Step& source) {
  const FlatInstruction& made = source.instruction;
  const std::int32_t vectors =
      made.op == FlatOp::product ? (made.count * made.stride + draft.lanes - 1) / draft.lanes : made.count;
  for (int operand = 0; operand < 2 && sum.instruction.count == vectors; ++operand) {
    bool fits = true;
    for (std::int32_t i = 0; fits && i < vectors; ++i) {
      fits = sum.table[2 * i + operand] == made.result + i * draft.lanes &&
             draft.buffer_at(sum.table[2 * i + 1 - operand]) != draft.buffer_at(made.result);
    }
    if (fits) return operand;
  }
  return -1;
}

/// Makes a constant that is added to every row of a product its bias, and the product writes the sum.
bool absorb_bias(const FlatDraft& draft, Step& product, const Step& sum, int other) {
  const std::int32_t columns = product.instruction.stride;
  std::vector<float> bias;
  for (std::int32_t i = 0; i < product.instruction.count * columns; ++i) {
    const std::int32_t place = sum.table[2 * (i / draft.lanes) + other] - FlatDraft::first_constant;
    if (place < 0) return false;
    const float value = draft.program.constants[place + i % draft.lanes];
    if (i < columns) bias.push_back(value);
    if (value != bias[i % columns]) return false;
  }
  product.bias = std::move(bias);
  product.instruction.result = sum.instruction.result;
  return true;
}

/// Joins an addition with the product or the multiplication that only it reads.
void fuse_additions(FlatDraft& draft) {
  const std::vector<std::vector<std::size_t>> readers = find_readers(draft);
  for (Step& source : draft.steps) {
    const std::vector<std::size_t>& users = readers[draft.buffer_at(source.instruction.result)];
    const bool is_product = source.instruction.op == FlatOp::product;
    if ((!is_product && source.instruction.function != &op::multiply) || users.size() != 1 ||
        users[0] == draft.steps.size()) {
      continue;
    }
    Step& sum = draft.steps[users[0]];
    const int operand = sum.instruction.function == &op::add ? operand_that_is(draft, sum, source) : -1;
    if (operand < 0) continue;
    if (is_product) {
      const std::int32_t unread = source.instruction.result;
      if (absorb_bias(draft, source, sum, 1 - operand)) sum = {{.result = unread}};
      continue;
    }
    Addresses table;
    for (std::size_t i = 0; i < sum.table.size(); i += 2)
      table.insert(table.end(), {source.table[i], source.table[i + 1], sum.table[i + 1 - operand]});
    sum.table = std::move(table);
    sum.instruction.op = FlatOp::multiply_add;
    sum.instruction.function = nullptr;
  }
}

/// Replaces every address by a place in memory. A buffer takes over the memory of one that nothing reads any more.
void place_buffers(FlatDraft& draft) {
  FlatProgram& program = draft.program;
  const std::vector<std::vector<std::size_t>> readers = find_readers(draft);
  std::vector<std::vector<std::size_t>> released(draft.steps.size() + 1);
  for (std::size_t buffer = 0; buffer < readers.size(); ++buffer) {
    if (!readers[buffer].empty()) released[readers[buffer].back()].push_back(buffer);
  }
  std::vector<FlatDraft::Buffer> places(draft.buffers.size());
  std::multimap<std::int32_t, std::int32_t> free_by_size;
  auto end = static_cast<std::int32_t>((std::ssize(program.constants) + draft.lanes - 1) / draft.lanes * draft.lanes);
  const auto place = [&](std::int32_t& address) {
    const std::int32_t buffer = draft.buffer_at(address);
    const std::int32_t size = draft.buffers[buffer].size;
    const auto spare = free_by_size.lower_bound(size);
    if (spare != free_by_size.end() && spare->first <= 2 * size) {
      places[buffer] = {spare->second, spare->first};
      free_by_size.erase(spare);
    } else {
      places[buffer] = {end, size};
      end += size;
    }
    address = places[buffer].start;
  };
  const auto translate = [&](Addresses& table) {
    for (std::int32_t& address : table) {
      const std::int32_t buffer = draft.buffer_at(address);
      address += buffer < 0 ? -FlatDraft::first_constant : places[buffer].start - draft.buffers[buffer].start;
    }
  };
  for (FlatProgram::Input& input : program.inputs) place(input.place);
  for (std::size_t step = 0; step < draft.steps.size(); ++step) {
    place(draft.steps[step].instruction.result);
    translate(draft.steps[step].table);
    for (const std::size_t buffer : released[step]) free_by_size.emplace(places[buffer].size, places[buffer].start);
  }
  for (FlatProgram::Output& output : program.outputs) translate(output.table);
  program.memory_size = end + draft.lanes;
}

class FlatWriter {
 public:
  FlatWriter(FlatProgram& program, int lanes) : program_(program), lanes_(lanes) {}

  void write(const Step& step) {
    FlatInstruction instruction = step.instruction;
    instruction.table = static_cast<std::int32_t>(program_.tables.size());
    if (instruction.op == FlatOp::product) return write_product(step, instruction);
    program_.tables.insert(program_.tables.end(), step.table.begin(), step.table.end());
    program_.instructions.push_back(instruction);
  }

  const std::vector<float>& weights() const { return weights_; }

 private:
  static std::int32_t even_share(std::int32_t total, std::int32_t most) {
    const std::int32_t parts = (total + most - 1) / most;
    return (total + parts - 1) / parts;
  }

  void write_product(const Step& step, const FlatInstruction& whole) {
    const std::int32_t rows = whole.count;
    const std::int32_t vectors = (whole.stride + lanes_ - 1) / lanes_;
    // Besides its accumulators, a tile of several rows keeps a row of weights in registers.
    const std::int32_t widest = rows == 1 ? max_tile_side : rows == 2 ? 4 : rows <= 4 || vectors == 3 ? 3 : 2;
    const std::int32_t width = even_share(vectors, widest);
    const std::int32_t height = even_share(rows, std::min(max_tile_side, max_tile_vectors / width));
    for (std::int32_t first = 0; first < rows; first += height) {
      for (std::int32_t term = 0; term < whole.terms; ++term) {
        for (std::int32_t row = first; row < std::min(rows, first + height); ++row)
          program_.tables.push_back(step.table[row * whole.terms + term]);
      }
    }
    // The last panel goes first, since its last vector may reach into the next row.
    for (std::int32_t first = (vectors - 1) / width * width; first >= 0; first -= width) {
      FlatInstruction tiles = whole;
      tiles.width = static_cast<std::int16_t>(std::min(width, vectors - first));
      tiles.weights = panel(step, first * lanes_, tiles.width * lanes_);
      tiles.result += first * lanes_;
      for (std::int32_t left = rows; left > 0; left -= tiles.count * tiles.height) {
        tiles.height = static_cast<std::int16_t>(std::min(height, left));
        tiles.count = left / tiles.height;
        program_.instructions.push_back(tiles);
        tiles.table += tiles.count * tiles.height * whole.terms;
        tiles.result += tiles.count * tiles.height * whole.stride;
      }
    }
  }

  std::int32_t panel(const Step& step, std::int32_t first, std::int32_t width) {
    const float* matrix = step.matrix.values<float>().data();
    const std::int32_t columns = step.instruction.stride;
    const std::int32_t used = std::min(width, columns - first);
    std::vector<std::int32_t> key{columns, first, width, step.instruction.terms};
    key.insert(key.end(), step.matrix_rows.begin(), step.matrix_rows.end());
    for (std::int32_t i = 0; i < used && !step.bias.empty(); ++i)
      key.push_back(std::bit_cast<std::int32_t>(step.bias[first + i]));
    const auto [entry, is_new] = panels_[matrix].try_emplace(std::move(key), weights_.size());
    const auto add_row = [&](const float* row) {
      weights_.resize(weights_.size() + width);
      if (row != nullptr) std::copy_n(row + first, used, weights_.end() - width);
    };
    if (is_new) {
      add_row(step.bias.empty() ? nullptr : step.bias.data());
      for (const std::int64_t row : step.matrix_rows) add_row(matrix + row * columns);
    }
    return entry->second;
  }

  FlatProgram& program_;
  int lanes_;
  std::vector<float> weights_;
  /// The steps of a loop share their panels.
  std::map<const float*, std::map<std::vector<std::int32_t>, std::int32_t>> panels_;
};

std::string describe_flat(const FlatProgram& program) {
  constexpr std::string_view names[] = {"map", "multiply_add", "assemble", "sum", "max", "dot", "product"};
  std::map<std::string_view, int> counts;
  for (const FlatInstruction& instruction : program.instructions)
    ++counts[instruction.op == FlatOp::map ? instruction.function->name : names[static_cast<int>(instruction.op)]];
  std::string text;
  for (const auto& [name, count] : counts) text += message(text.empty() ? "" : ", ", count, " ", name);
  return text;
}

}  // namespace

FlatProgram finish_flat_program(FlatDraft draft) {
  drop_unneeded_steps(draft);
  fuse_additions(draft);
  drop_unneeded_steps(draft);
  place_buffers(draft);
  FlatWriter writer(draft.program, draft.lanes);
  for (const Step& step : draft.steps) writer.write(step);
  draft.program.weights = Tensor::of(writer.weights());
  return std::move(draft.program);
}

std::string describe(const FlatPlan& plan) {
  return message("flat", plan.chunk_steps > 1 ? message(" in chunks of ", plan.chunk_steps, " steps") : "",
                 plan.batch.defined() ? message(" for each of ", Dim::of(plan.batch), " rows") : "",
                 plan.max_rows ? message(", up to ", *plan.max_rows) : "", ": ",
                 describe_flat(plan.chunk_steps > 1 ? plan.chunk : plan.program));
}

}  // namespace gyre
