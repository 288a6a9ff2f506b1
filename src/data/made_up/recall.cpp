// Associative recall: pairs of a key and its value, and then each key again, in another order. At each of those, the
// target is the key's value.
#include <numeric>

#include "core/messages/message.hpp"
#include "data/made_up/made_up.hpp"
#include "data/readers.hpp"

namespace gyre {
namespace {

constexpr double max_recall_tokens = 10000;

std::vector<std::string> numbered_labels(char letter, std::int64_t count) {
  std::vector<std::string> labels;
  while (std::ssize(labels) < count) labels.push_back(message(letter, labels.size()));
  return labels;
}

/// Moves `count` elements of `items`, chosen at random, to its start.
void draw_to_front(std::vector<std::int32_t>& items, std::int64_t count, Draws& draws) {
  for (std::int64_t i = 0; i < count; ++i) std::swap(items[i], items[i + draws.below(std::ssize(items) - i)]);
}

class RecallReader final : public MadeUpReader {
 public:
  explicit RecallReader(const Options& options)
      : MadeUpReader(options, "pairs", 3 * read_pairs(options)),
        keys_(options.get("keys", 64, "How many keys there are to draw from.", between(1, max_recall_tokens))),
        values_(options.get("values", 64, "How many values there are.", between(2, max_recall_tokens))) {
    if (keys_ < read_pairs(options)) options.fail("keys", R"(the keys of an example differ, so give at least "pairs")");
  }

 private:
  static std::int64_t read_pairs(const Options& options) {
    return options.get("pairs", 16, "The pairs in each example.", between(1, max_recall_tokens));
  }

  Signature signature() const override {
    const std::vector<std::string> values = numbered_labels('v', values_);
    std::vector<std::string> tokens = numbered_labels('k', keys_);
    tokens.insert(tokens.end(), values.begin(), values.end());
    return {.inputs = {{.name = "input", .labels = tokens}}, .targets = {{.name = "target", .labels = values}}};
  }

  void add_example(Examples& examples, Draws& draws) const override {
    const std::int64_t pairs = steps() / 3;
    LargeVector<std::int32_t>& tokens = examples.columns[0].labels;
    LargeVector<std::int32_t>& targets = examples.columns[1].labels;
    std::vector<std::int32_t> keys(keys_);
    std::iota(keys.begin(), keys.end(), 0);
    draw_to_front(keys, pairs, draws);
    keys.resize(pairs);

    std::vector<std::int32_t> value_of(keys_);
    for (const std::int32_t key : keys) {
      value_of[key] = static_cast<std::int32_t>(draws.below(values_));
      tokens.append(std::array{key, keys_ + value_of[key]});
    }
    targets.resize(targets.size() + 2 * pairs, Field::missing_label);
    draw_to_front(keys, pairs, draws);
    for (const std::int32_t key : keys) {
      tokens.push_back(key);
      targets.push_back(value_of[key]);
    }
  }

  std::int32_t keys_;
  std::int32_t values_;
};

}  // namespace

std::unique_ptr<Reader> make_recall_reader(const Options& options) { return std::make_unique<RecallReader>(options); }

}  // namespace gyre
