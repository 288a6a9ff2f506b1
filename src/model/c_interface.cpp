#include <algorithm>
#include <array>
#include <cstdio>

#include "core/graph/tensor_storage.hpp"
#include "core/messages/message.hpp"
#include "core/messages/suggest.hpp"
#include "gyre/gyre.h"
#include "gyre/inference.hpp"

struct gyre_model {
  gyre::Model model;
};

struct gyre_stream {
  gyre::Stream stream;
};

struct gyre_result {
  std::map<std::string, gyre::Tensor> tensors;
  /// They point into the former.
  std::vector<gyre_array> arrays;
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

/// In the type that the model takes under its name.
gyre::Tensor as_input(const gyre::Signature& signature, const gyre_array& array) {
  const std::string name = given(array.name, "name");
  const std::int64_t* const sizes = array.rank > 0 ? given(array.shape, "shape") : nullptr;
  gyre::Tensor numbers = gyre::Tensor::zeros(gyre::float32, {sizes, sizes + array.rank});
  if (numbers.size() > 0) std::copy_n(given(array.data, "data"), numbers.size(), gyre::elements<float>(numbers));
  const auto takes_integers = [&](const gyre::Field& field) {
    return name == field.name ? field.is_label() : field.ragged && name == field.lengths_name();
  };
  if (std::ranges::none_of(signature.inputs, takes_integers)) return numbers;
  gyre::Tensor integers = numbers.cast(gyre::int32);
  if (!std::ranges::equal(integers.to_vector<float>(), numbers.values<float>()))
    gyre::fail("run: ", gyre::in_quotes(name), " must hold whole numbers");
  return integers;
}

const gyre::Field& input_named(const gyre::Model& model, const std::string& name) {
  std::vector<std::string> names;
  for (const gyre::Field& field : model.signature().inputs) {
    if (names.emplace_back(field.name) == name) return field;
  }
  gyre::fail("the model has no input ", gyre::in_quotes(name), "; ", gyre::suggestion(name, names));
}

template <class T>
const T& item_at(const std::vector<T>& items, std::size_t index, const char* noun) {
  if (index >= items.size()) gyre::fail("there are only ", items.size(), ' ', noun);
  return items[index];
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
      gyre::fail("predict: the model has several inputs or outputs; use gyre_model_run");
    const gyre::Tensor result = own.predict(as_input(own.signature().inputs[0], {given(input, "input"), input_size}));
    const std::span<const float> numbers = result.values<float>();
    if (!numbers.empty() && numbers.size() <= capacity) std::ranges::copy(numbers, given(output, "output"));
    return result.size();
  });
}

const char* gyre_model_input_name(const gyre_model* model, size_t index) {
  return guarded<const char*>(
      nullptr, [&] { return item_at(given(model, "model")->model.signature().inputs, index, "inputs").name.c_str(); });
}

const char* gyre_model_output_name(const gyre_model* model, size_t index) {
  return guarded<const char*>(
      nullptr, [&] { return item_at(given(model, "model")->model.outputs(), index, "outputs").name.c_str(); });
}

ptrdiff_t gyre_model_input_width(const gyre_model* model, const char* input) {
  return guarded<ptrdiff_t>(
      -1, [&] { return gyre::checked_count(input_named(given(model, "model")->model, given(input, "input")).shape); });
}

const char* gyre_model_label(const gyre_model* model, const char* name, size_t position) {
  return guarded<const char*>(nullptr, [&] {
    const gyre::Model& own = given(model, "model")->model;
    const auto output = std::ranges::find(own.outputs(), std::string(given(name, "name")), &gyre::Model::Output::name);
    const gyre::Field* field =
        output != own.outputs().end() ? own.signature().find(output->target) : &input_named(own, name);
    if (field == nullptr) gyre::fail("the output ", gyre::in_quotes(name), " has no labels");
    return item_at(field->labels, position, "labels").c_str();
  });
}

gyre_result* gyre_model_run(const gyre_model* model, const gyre_array* inputs, size_t count) {
  return guarded<gyre_result*>(nullptr, [&] {
    const gyre::Model& own = given(model, "model")->model;
    std::map<std::string, gyre::Tensor> tensors;
    for (const gyre_array& array : std::span(given(inputs, "inputs"), count)) {
      gyre::Tensor tensor = as_input(own.signature(), array);
      if (!tensors.emplace(array.name, std::move(tensor)).second)
        gyre::fail("run: ", gyre::in_quotes(array.name), " is given twice");
    }
    auto result = std::make_unique<gyre_result>(gyre_result{own.run(tensors)});
    for (auto& [name, tensor] : result->tensors) {
      tensor = tensor.cast(gyre::float32);
      result->arrays.push_back(
          {name.c_str(), tensor.values<float>().data(), tensor.shape().data(), tensor.shape().size()});
    }
    return result.release();
  });
}

const gyre_array* gyre_result_output(const gyre_result* result, const char* name) {
  return guarded<const gyre_array*>(nullptr, [&] {
    std::vector<std::string> names;
    for (const gyre_array& array : given(result, "result")->arrays) {
      if (names.emplace_back(array.name) == given(name, "name")) return &array;
    }
    gyre::fail("the result has no output ", gyre::in_quotes(name), "; ", gyre::suggestion(name, names));
  });
}

void gyre_result_free(gyre_result* result) { delete result; }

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

ptrdiff_t gyre_stream_save(const gyre_stream* stream, void* state, size_t capacity) {
  return guarded<ptrdiff_t>(-1, [&] {
    const std::vector<std::byte> bytes = given(stream, "stream")->stream.save();
    if (!bytes.empty() && bytes.size() <= capacity)
      std::ranges::copy(bytes, static_cast<std::byte*>(given(state, "state")));
    return std::ssize(bytes);
  });
}

int gyre_stream_restore(gyre_stream* stream, const void* state, size_t size) {
  return guarded(-1, [&] {
    given(stream, "stream")
        ->stream.restore({static_cast<const std::byte*>(size > 0 ? given(state, "state") : state), size});
    return 0;
  });
}
