#include <algorithm>
#include <cmath>

#include "core/graph/tensor_storage.hpp"
#include "core/messages/message.hpp"
#include "model/model_state.hpp"
#include "runtime/caller.hpp"

namespace gyre {

struct Stream::State {
  Caller caller;
  /// For each input, the number of its labels, or 0 for numbers. The caller's inputs after these are the state.
  std::vector<std::size_t> label_counts;
  std::size_t outputs = 0;
  std::size_t states = 0;
  std::size_t input_size = 0;
  std::size_t output_size = 0;
  std::size_t state_bytes = 0;
  /// Looked up once, since a tiny model's step takes no longer than that.
  std::vector<std::span<std::byte>> input_memory;
  std::vector<const Tensor*> output_tensors;

  std::span<std::byte> state(std::size_t index) { return caller.input_bytes(label_counts.size() + index); }
};

namespace {

void copy_labels(std::span<const float> from, std::size_t label_count, std::span<std::int32_t> to) {
  for (std::size_t i = 0; i < from.size(); ++i) {
    const double label = from[i];
    if (label < 0 || label >= static_cast<double>(label_count) || label != std::floor(label)) {
      fail("step: ", label, " is not the position of one of the ", label_count, " labels");
    }
    to[i] = static_cast<std::int32_t>(label);
  }
}

}  // namespace

Stream Model::stream() const {
  if (!causal()) fail<InputError>(why_not_causal(state_->saved));
  auto state = std::make_unique<Stream::State>(Stream::State{
      .caller = Caller(state_->step()), .outputs = outputs().size(), .states = state_->saved.state.size()});
  for (const Field& field : signature().inputs) {
    state->input_size += state->caller.input(state->label_counts.size()).size();
    state->input_memory.push_back(state->caller.input_bytes(state->label_counts.size()));
    state->label_counts.push_back(field.labels.size());
  }
  for (std::size_t i = 0; i < state->states; ++i) {
    state->caller.feed_back(state->outputs + i, state->label_counts.size() + i);
    state->state_bytes += state->state(i).size();
  }
  // Only a first run allocates.
  state->caller.run();
  for (std::size_t i = 0; i < state->outputs; ++i)
    state->output_size += state->output_tensors.emplace_back(&state->caller.output(i))->size();
  Stream stream(std::move(state));
  stream.reset();
  return stream;
}

Stream::Stream(std::unique_ptr<State> state) : state_(std::move(state)) {}
Stream::Stream(Stream&& other) noexcept = default;
Stream& Stream::operator=(Stream&& other) noexcept = default;
Stream::~Stream() = default;

std::size_t Stream::input_size() const { return state_->input_size; }

std::size_t Stream::output_size() const { return state_->output_size; }

void Stream::step(std::span<const float> input, std::span<float> output) {
  State& state = *state_;
  if (input.size() != state.input_size || output.size() != state.output_size) {
    fail("step: the model takes ", state.input_size, " numbers and gives ", state.output_size, ", but the spans hold ",
         input.size(), " and ", output.size());
  }
  for (std::size_t i = 0; i < state.label_counts.size(); ++i) {
    std::byte* const memory = state.input_memory[i].data();
    const std::span<const float> part = input.first(state.input_memory[i].size() / sizeof(float));
    if (state.label_counts[i] == 0) {
      copy_few(memory, part.data(), part.size_bytes());
    } else {
      copy_labels(part, state.label_counts[i], {reinterpret_cast<std::int32_t*>(memory), part.size()});
    }
    input = input.subspan(part.size());
  }
  state.caller.run();
  for (const Tensor* tensor : state.output_tensors) {
    const std::span<const float> part(elements<float>(*tensor), static_cast<std::size_t>(tensor->size()));
    if (part.size() > output.size()) fail("step: the model's output changed its size");
    copy_few(output.data(), part.data(), part.size_bytes());
    output = output.subspan(part.size());
  }
  state.caller.advance();
}

void Stream::reset() {
  for (std::size_t i = 0; i < state_->states; ++i) std::ranges::fill(state_->state(i), std::byte{0});
}

std::vector<std::byte> Stream::save() const {
  std::vector<std::byte> saved(state_->state_bytes);
  auto out = saved.begin();
  for (std::size_t i = 0; i < state_->states; ++i) out = std::ranges::copy(state_->state(i), out).out;
  return saved;
}

void Stream::restore(std::span<const std::byte> saved) {
  if (saved.size() != state_->state_bytes) {
    fail("restore: this model's state has ", state_->state_bytes, " bytes, not ", saved.size());
  }
  for (std::size_t i = 0; i < state_->states; ++i) {
    const std::span<std::byte> bytes = state_->state(i);
    std::ranges::copy(saved.first(bytes.size()), bytes.begin());
    saved = saved.subspan(bytes.size());
  }
}

}  // namespace gyre
