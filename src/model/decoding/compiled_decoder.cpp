// Joins a saved decoder to the search. The encoder runs once, and gives the memory and the first state for each input.
// The decoder's step is compiled with a gather before it, which gives each hypothesis its input's memory and its
// parent's state, so the search deals only in row numbers and tokens.

#include "model/decoding/compiled_decoder.hpp"

#include <algorithm>
#include <numeric>

#include "core/graph/rewrite.hpp"
#include "core/messages/message.hpp"
#include "core/signature/details.hpp"
#include "gyre/core/loops.hpp"
#include "model/decoding/decode.hpp"
#include "model/decoding/sampling.hpp"
#include "model/decoding/search.hpp"

namespace gyre {
namespace {

/// Wide beams take fewer inputs at a time.
constexpr std::int64_t rows_per_search = 1024;

/// From the tokens, each row's input and row before, the memory and the state before, to the next state, the log
/// probabilities and the alignment.
Function compile_search_step(const SavedModel& model, const DecoderGraph& decoder, const Hardware& hardware) {
  Graph graph;
  Rewriter copier(graph);
  const Scope* root = root_scope(*model.graph);
  const Expr sources = graph.input("sources", int32, {"batch"});
  const Expr rows = graph.input("rows", int32, {"batch"});
  std::vector<Expr> inputs{graph.input("tokens", int32, {"batch"}), sources, rows};
  copier.bind(decoder.token, inputs[0]);
  const auto take_rows = [&](const std::vector<DecoderGraph::Part>& parts, const char* count, const Expr& indices) {
    for (const DecoderGraph::Part& part : parts) {
      copier.run(part.given.node()->sizes, root);
      const Shape shape = copier(type_of(part.given)).shape;
      std::vector<Axis> axes(shape.begin(), shape.end());
      axes[0] = count;
      inputs.push_back(graph.input(part.given.node()->attributes.text, part.given.dtype(), axes));
      copier.bind(part.given, select_nbest(inputs.back(), indices));
    }
  };
  take_rows(decoder.memory, "inputs", sources);
  take_rows(decoder.state, "rows_before", rows);

  std::vector<Expr> results;
  for (const DecoderGraph::Part& part : decoder.state) results.push_back(part.next);
  results.push_back(decoder.log_probabilities);
  if (decoder.alignment.defined()) results.push_back(decoder.alignment);
  return compile(inputs, copier.run(results, root), hardware.options());
}

std::vector<std::int64_t> input_lengths(const Field& field, const CompiledDecoder::Inputs& inputs) {
  if (field.ragged) return inputs.at(field.lengths_name()).to_vector<std::int64_t>();
  const Sizes& shape = inputs.at(field.name).shape();
  return field.per_step() ? Sizes(shape[1], shape[0]) : Sizes(shape[0], 1);
}

}  // namespace

CompiledDecoder::CompiledDecoder(const SavedModel& model, const Hardware& hardware)
    : model_(model), graph_(*model.decoder), step_(compile_search_step(model, graph_, hardware)) {
  std::vector<Expr> inputs;
  for (const Placeholder& input : model.inputs) {
    const auto is_its = [&](const Field& field) {
      return input.name == field.name || (field.ragged && input.name == field.lengths_name());
    };
    if (std::ranges::none_of(model.signature.inputs, is_its)) continue;
    inputs.push_back(input.value);
    input_names_.push_back(input.name);
  }
  std::vector<Expr> results;
  for (const auto* parts : {&graph_.memory, &graph_.state}) {
    for (const DecoderGraph::Part& part : *parts) results.push_back(part.first);
  }
  encoder_ = compile(inputs, results, hardware.options());
}

std::vector<Tensor> CompiledDecoder::encode(const Inputs& inputs) const {
  std::vector<Tensor> arguments;
  for (const std::string& name : input_names_) arguments.push_back(inputs.at(name));
  return encoder_.call(arguments);
}

SearchStep CompiledDecoder::stepper(const std::vector<Tensor>& encoded, std::int32_t first) const {
  std::vector<std::int32_t> sources(encoded[0].shape()[0]);
  std::iota(sources.begin(), sources.end(), 0);
  return [this, first, sources, parts = encoded](const Tensor& given_rows, const Tensor& tokens) mutable {
    std::vector<std::int32_t> rows = given_rows.to_vector<std::int32_t>();
    std::vector<std::int32_t> next_sources;
    for (std::int32_t& row : rows) next_sources.push_back(sources[row += first]);
    first = 0;
    sources = std::move(next_sources);

    std::vector<Tensor> arguments{tokens, Tensor::of(sources), Tensor::of(rows)};
    arguments.insert(arguments.end(), parts.begin(), parts.end());
    const std::vector<Tensor> results = step_.call(arguments);
    std::copy_n(results.begin(), graph_.state.size(), parts.begin() + std::ssize(graph_.memory));
    return NextTokens{results[graph_.state.size()], graph_.alignment.defined() ? results.back() : Tensor()};
  };
}

void CompiledDecoder::complete(Hypothesis& hypothesis, const std::vector<Tensor>& encoded, std::int64_t row) const {
  hypothesis.text = text_of(hypothesis.tokens, model_.signature, *model_.signature.find(model_.outputs[0].target));
  const auto mask = std::ranges::find(encoded, boolean, &Tensor::dtype);
  if (hypothesis.alignment.size() == 0 || mask == encoded.end()) return;
  const Sizes shape = hypothesis.alignment.shape();
  if (mask->size() != mask->shape()[0] * shape[1]) fail("the decoder's mask does not fit its alignment");
  const std::int64_t real = std::ranges::count(mask->values<bool>().subspan(row * shape[1], shape[1]), true);
  std::vector<float> weights;
  for (std::int64_t step = 0; step < shape[0]; ++step) {
    std::ranges::copy(hypothesis.alignment.values<float>().subspan(step * shape[1], real), std::back_inserter(weights));
  }
  hypothesis.alignment = Tensor::of<float>({shape[0], real}, weights);
}

std::vector<std::vector<Hypothesis>> CompiledDecoder::decode(const Inputs& inputs, const DecodeOptions& options) const {
  check_decode_options(options);
  const std::vector<Tensor> encoded = encode(inputs);
  const std::vector<std::int64_t> lengths = input_lengths(model_.signature.inputs[0], inputs);
  const std::optional<std::int64_t> longest = SequencePairDetails::read(model_.signature).longest_target;
  const std::int64_t group = std::max<std::int64_t>(1, rows_per_search / std::max(options.beam_size, options.best));

  std::vector<std::vector<Hypothesis>> results;
  for (std::int64_t first = 0; first < std::ssize(lengths); first += group) {
    DecodeOptions own = options;
    own.seed = seed_after(options.seed, first);
    const SearchStep step = stepper(encoded, static_cast<std::int32_t>(first));
    const Sizes part(lengths.begin() + first, lengths.begin() + std::min(first + group, std::ssize(lengths)));
    std::ranges::move(longest ? search(step, part, DecoderGraph::end_token, own, static_cast<std::int32_t>(*longest))
                              : search(step, part, DecoderGraph::end_token, own),
                      std::back_inserter(results));
  }
  for (std::int64_t row = 0; row < std::ssize(results); ++row) {
    for (Hypothesis& hypothesis : results[row]) complete(hypothesis, encoded, row);
  }
  return results;
}

std::vector<Hypothesis> CompiledDecoder::score(const Inputs& inputs, std::span<const std::vector<std::int32_t>> targets,
                                               const DecodeOptions& options) const {
  const std::vector<Tensor> encoded = encode(inputs);
  std::vector<Hypothesis> results = follow(stepper(encoded, 0), targets, DecoderGraph::end_token, options);
  for (std::int64_t row = 0; row < std::ssize(results); ++row) complete(results[row], encoded, row);
  return results;
}

}  // namespace gyre
