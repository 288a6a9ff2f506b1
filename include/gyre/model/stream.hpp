#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <vector>

namespace gyre {

/// Runs a causal model one step at a time; `Model::stream` makes one. It has state of its own and may outlive its
/// model. Use one stream from one thread at a time. `step`, `reset` and `restore` allocate nothing and take no lock.
class Stream {
 public:
  Stream(Stream&& other) noexcept;
  Stream& operator=(Stream&& other) noexcept;
  ~Stream();

  /// The numbers of all inputs side by side. A token or a label takes one: its position in `Field::labels`.
  std::size_t input_size() const;
  /// The numbers of all outputs side by side.
  std::size_t output_size() const;

  /// Both are in raw units, and have exactly the sizes above.
  void step(std::span<const float> input, std::span<float> output);
  /// Back to before the first step.
  void reset();

  /// The state, for any stream of the same model to go on from.
  std::vector<std::byte> save() const;
  void restore(std::span<const std::byte> saved);

 private:
  friend class Model;
  struct State;

  explicit Stream(std::unique_ptr<State> state);

  std::unique_ptr<State> state_;
};

}  // namespace gyre
