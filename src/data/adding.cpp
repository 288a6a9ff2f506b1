// The adding problem: each step has a number from [0, 1) and a mark. One step in each half is marked, and the target is
// the sum of those two numbers.
#include <random>

#include "core/messages/message.hpp"
#include "data/jsonl/json_lines.hpp"
#include "data/readers.hpp"
#include "data/split_files.hpp"

namespace gyre {
namespace {

constexpr double max_steps_in_all = 2e8;

class AddingReader : public Reader {
 public:
  explicit AddingReader(const Options& options)
      : steps_(options.get<std::int64_t>("steps", 100, "The length of each sequence.", between(2, 1e6))),
        counts_{options.get<std::int64_t>("train_examples", 10000, "The size of the training split.", at_least(1)),
                options.get<std::int64_t>("valid_examples", 1000, "The size of the validation split.", at_least(0)),
                options.get<std::int64_t>("test_examples", 1000, "The size of the test split.", at_least(0))},
        batch_size_(batch_size_option(options)) {
    for (const std::int64_t count : counts_) {
      if (static_cast<double>(count) * static_cast<double>(steps_) > max_steps_in_all) {
        options.fail("steps", message("a split may hold ", static_cast<std::int64_t>(max_steps_in_all),
                                      " steps in all; use fewer steps or examples"));
      }
    }
  }

  Dataset load(const DataContext& context) const override {
    Dataset dataset;
    dataset.signature = {.inputs = {{.name = "input", .shape = {2}, .columns = {"value", "mark"}}},
                         .targets = {{.name = "target", .steps = "", .shape = {1}, .columns = {"sum"}}}};
    for (const SplitFiles::Part part : {SplitFiles::train, SplitFiles::valid, SplitFiles::test}) {
      if (counts_[part] == 0 || !SplitFiles::is_wanted(part, context)) continue;
      SplitFiles::slot(dataset, part) = batched(generate(dataset.signature, part, context.seed), batch_size_,
                                                part == SplitFiles::train ? std::optional(context.seed) : std::nullopt);
    }
    return dataset;
  }

  std::shared_ptr<const Split> read(const std::string& path, Purpose purpose,
                                    const DataContext& context) const override {
    return read_json_lines(path, *context.fitted, purpose, batch_size_);
  }

 private:
  Examples generate(const Signature& signature, SplitFiles::Part part, std::uint64_t seed) const {
    std::seed_seq words{seed, seed >> 32U, std::uint64_t{part}, static_cast<std::uint64_t>(steps_)};
    std::mt19937_64 random(words);
    const auto below = [&](std::int64_t count) {
      return static_cast<std::int64_t>(random() % static_cast<std::uint64_t>(count));
    };
    Examples examples(signature, Purpose::evaluate);
    std::vector<float>& inputs = examples.columns[0].numbers;
    inputs.reserve(2 * steps_ * counts_[part]);
    for (std::int64_t example = 0; example < counts_[part]; ++example) {
      const std::int64_t first = below(steps_ / 2);
      const std::int64_t second = steps_ / 2 + below(steps_ - steps_ / 2);
      float total = 0;
      for (std::int64_t step = 0; step < steps_; ++step) {
        const float value = static_cast<float>(below(1 << 24)) * 0x1p-24F;
        const float mark = step == first || step == second ? 1 : 0;
        inputs.insert(inputs.end(), {value, mark});
        total += mark * value;
      }
      examples.columns[1].numbers.push_back(total);
      examples.end_example(steps_);
    }
    return examples;
  }

  std::int64_t steps_;
  std::array<std::int64_t, 3> counts_;
  std::int64_t batch_size_;
};

}  // namespace

std::unique_ptr<Reader> make_adding_reader(const Options& options) { return std::make_unique<AddingReader>(options); }

}  // namespace gyre
