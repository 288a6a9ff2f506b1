#pragma once

#include <atomic>

#include "bindings.hpp"
#include "gyre/model/stream.hpp"

namespace gyre::python {

/// `gyre.Stream`. It has no Python around it, since a small model's step takes less time than a call of that.
class ArrayStream {
 public:
  explicit ArrayStream(Stream stream);

  std::size_t input_size() const { return stream_.input_size(); }
  std::size_t output_size() const { return stream_.output_size(); }

  nb::object step(nb::handle input);
  void reset();
  nb::bytes save();
  void restore(const nb::bytes& state);

 private:
  class Turn;

  /// False unless `input` is a buffer of floats that can be read as it is.
  bool read_input(nb::handle input);

  Stream stream_;
  std::vector<float> input_;
  std::atomic<bool> is_busy_ = false;
  /// `numpy.empty` and its arguments, which are the quickest way to a new array.
  nb::object make_array_, array_size_, array_type_;
};

}  // namespace gyre::python
