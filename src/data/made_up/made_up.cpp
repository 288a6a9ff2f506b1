#include "data/made_up/made_up.hpp"

#include "core/messages/message.hpp"
#include "data/jsonl/json_lines.hpp"
#include "data/split_files.hpp"

namespace gyre {
namespace {

constexpr double max_steps_in_all = 2e8;

}  // namespace

MadeUpReader::MadeUpReader(const Options& options, const char* length_option, std::int64_t steps)
    : steps_(steps),
      counts_{options.get<std::int64_t>("train_examples", 10000, "The size of the training split.", at_least(1)),
              options.get<std::int64_t>("valid_examples", 1000, "The size of the validation split.", at_least(0)),
              options.get<std::int64_t>("test_examples", 1000, "The size of the test split.", at_least(0))},
      batch_size_(batch_size_option(options)) {
  for (const std::int64_t count : counts_) {
    if (static_cast<double>(count) * static_cast<double>(steps_) > max_steps_in_all) {
      options.fail(length_option, message("a split may hold ", static_cast<std::int64_t>(max_steps_in_all),
                                          " steps in all; use fewer ", length_option, " or examples"));
    }
  }
}

Dataset MadeUpReader::load(const DataContext& context) const {
  Dataset dataset;
  dataset.signature = signature();
  for (const SplitFiles::Part part : {SplitFiles::train, SplitFiles::valid, SplitFiles::test}) {
    if (counts_[part] == 0 || !SplitFiles::is_wanted(part, context)) continue;
    std::seed_seq words{context.seed, context.seed >> 32U, std::uint64_t{part}, static_cast<std::uint64_t>(steps_)};
    Draws draws(words);
    Examples examples(dataset.signature, Purpose::evaluate);
    while (examples.size() < counts_[part]) {
      add_example(examples, draws);
      examples.end_example(steps_);
    }
    SplitFiles::slot(dataset, part) = batched(std::move(examples), batch_size_,
                                              part == SplitFiles::train ? std::optional(context.seed) : std::nullopt);
  }
  return dataset;
}

std::shared_ptr<const Split> MadeUpReader::read(const std::string& path, Purpose purpose,
                                                const DataContext& context) const {
  return read_json_lines(path, *context.fitted, purpose, batch_size_);
}

}  // namespace gyre
