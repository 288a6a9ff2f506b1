#pragma once

#include <array>
#include <random>

#include "data/examples.hpp"

namespace gyre {

/// Random numbers that are the same with every standard library, as its distributions are not.
class Draws {
 public:
  explicit Draws(std::seed_seq& seed) : engine_(seed) {}

  std::int64_t below(std::int64_t count) {
    return static_cast<std::int64_t>(engine_() % static_cast<std::uint64_t>(count));
  }

 private:
  std::mt19937_64 engine_;
};

/// The base of data that is made from the seed, with the same number of steps in each example. Other files are read as
/// JSON Lines.
class MadeUpReader : public Reader {
 public:
  Dataset load(const DataContext& context) const final;
  std::shared_ptr<const Split> read(const std::string& path, Purpose purpose, const DataContext& context) const final;

 protected:
  /// `length_option` is the one that `steps` comes from.
  MadeUpReader(const Options& options, const char* length_option, std::int64_t steps);

  std::int64_t steps() const { return steps_; }

 private:
  virtual Signature signature() const = 0;
  /// Appends one example's values to the columns.
  virtual void add_example(Examples& examples, Draws& draws) const = 0;

  std::int64_t steps_;
  std::array<std::int64_t, 3> counts_;
  std::int64_t batch_size_;
};

}  // namespace gyre
