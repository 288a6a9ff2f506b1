#include <algorithm>
#include <array>
#include <cstdio>

#include "core/messages/message.hpp"
#include "gyre/gyre.h"
#include "gyre/inference.hpp"

struct gyre_model {
  gyre::Model model;
};

struct gyre_stream {
  gyre::Stream stream;
};

namespace {

/// Of a fixed size, so that reporting a failure cannot fail.
thread_local std::array<char, 1024> last_error{};

/// No exception may pass through a C caller.
template <class Result, class Action>
Result guarded(Result failure, const Action& action) noexcept {
  try {
    return action();
  } catch (const std::exception& error) {
    std::snprintf(last_error.data(), last_error.size(), "%s", error.what());
    return failure;
  }
}

template <class T>
T* given(T* pointer, const char* name) {
  if (pointer == nullptr) gyre::fail("the argument '", name, "' is NULL");
  return pointer;
}

/// As a batch of one.
gyre::Tensor as_input(const gyre::Field& field, std::span<const float> numbers) {
  std::int64_t row = 1;
  for (const std::int64_t size : field.shape) row *= size;
  if (field.per_step() ? std::ssize(numbers) % row != 0 : std::ssize(numbers) != row)
    gyre::fail("predict: the model takes ", field.per_step() ? "rows of " : "", row, " numbers, but was given ",
               numbers.size());
  gyre::Sizes shape = field.shape;
  shape.insert(shape.begin(), 1);
  if (field.per_step()) shape.insert(shape.begin(), std::ssize(numbers) / row);
  gyre::Tensor tensor = gyre::Tensor::of<float>(shape, {numbers.begin(), numbers.end()}).cast(field.dtype());
  if (field.is_label() && !std::ranges::equal(tensor.to_vector<float>(), numbers))
    gyre::fail("predict: the positions of labels must be whole numbers");
  return tensor;
}

}  // namespace

const char* gyre_last_error() { return last_error.data(); }

gyre_model* gyre_model_load(const char* path) {
  return guarded<gyre_model*>(nullptr, [&] { return new gyre_model{gyre::Model::load(given(path, "path"))}; });
}

gyre_model* gyre_model_from_bytes(const void* bytes, size_t size) {
  return guarded<gyre_model*>(nullptr, [&] {
    return new gyre_model{gyre::Model::from_bytes({static_cast<const std::byte*>(given(bytes, "bytes")), size})};
  });
}

void gyre_model_free(gyre_model* model) { delete model; }

ptrdiff_t gyre_model_predict(const gyre_model* model, const float* input, size_t input_size, float* output,
                             size_t capacity) {
  return guarded<ptrdiff_t>(-1, [&] {
    const gyre::Model& own = given(model, "model")->model;
    if (own.signature().inputs.size() != 1 || own.outputs().size() != 1)
      gyre::fail("predict: the model has several inputs or outputs; use a stream, or the C++ interface");
    const gyre::Tensor result = own.predict(as_input(own.signature().inputs[0], {given(input, "input"), input_size}));
    const std::span<const float> numbers = result.values<float>();
    if (!numbers.empty() && numbers.size() <= capacity) std::ranges::copy(numbers, given(output, "output"));
    return result.size();
  });
}

gyre_stream* gyre_stream_new(const gyre_model* model) {
  return guarded<gyre_stream*>(nullptr, [&] { return new gyre_stream{given(model, "model")->model.stream()}; });
}

void gyre_stream_free(gyre_stream* stream) { delete stream; }

size_t gyre_stream_input_size(const gyre_stream* stream) { return stream == nullptr ? 0 : stream->stream.input_size(); }

size_t gyre_stream_output_size(const gyre_stream* stream) {
  return stream == nullptr ? 0 : stream->stream.output_size();
}

int gyre_stream_step(gyre_stream* stream, const float* input, float* output) {
  return guarded(-1, [&] {
    gyre::Stream& own = given(stream, "stream")->stream;
    own.step({given(input, "input"), own.input_size()}, {given(output, "output"), own.output_size()});
    return 0;
  });
}

void gyre_stream_reset(gyre_stream* stream) {
  if (stream != nullptr) stream->stream.reset();
}
