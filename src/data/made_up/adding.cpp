// The adding problem: each step has a number from [0, 1) and a mark. One step in each half is marked, and the target is
// the sum of those two numbers.
#include "data/made_up/made_up.hpp"
#include "data/readers.hpp"

namespace gyre {
namespace {

class AddingReader final : public MadeUpReader {
 public:
  explicit AddingReader(const Options& options)
      : MadeUpReader(options, "steps",
                     options.get<std::int64_t>("steps", 100, "The length of each sequence.", between(2, 1e6))) {}

 private:
  Signature signature() const override {
    return {.inputs = {{.name = "input", .shape = {2}, .columns = {"value", "mark"}}},
            .targets = {{.name = "target", .steps = "", .shape = {1}, .columns = {"sum"}}}};
  }

  void add_example(Examples& examples, Draws& draws) const override {
    LargeVector<float>& inputs = examples.columns[0].numbers;
    const std::int64_t first = draws.below(steps() / 2);
    const std::int64_t second = steps() / 2 + draws.below(steps() - steps() / 2);
    float total = 0;
    for (std::int64_t step = 0; step < steps(); ++step) {
      const float value = static_cast<float>(draws.below(1 << 24)) * 0x1p-24F;
      const float mark = step == first || step == second ? 1 : 0;
      inputs.append(std::array{value, mark});
      total += mark * value;
    }
    examples.columns[1].numbers.push_back(total);
  }
};

}  // namespace

std::unique_ptr<Reader> make_adding_reader(const Options& options) { return std::make_unique<AddingReader>(options); }

}  // namespace gyre
