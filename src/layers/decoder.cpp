#include "layers/decoder.hpp"

#include "core/messages/message.hpp"
#include "core/messages/suggest.hpp"
#include "gyre/core/loops.hpp"
#include "gyre/layers/shaping.hpp"
#include "io/tokens.hpp"
#include "layers/common.hpp"
#include "layers/network/layer_traits.hpp"

namespace gyre {
namespace {

using Values = std::vector<NeuralVariable>;

struct AttentionOptions {
  explicit AttentionOptions(const Options& options)
      : size(options.optional<std::int64_t>(
            "size",
            "The width that the query and the keys are projected to. Without it, additive scores take the encoder's "
            "width, and dot products project nothing.",
            between(1, max_units))),
        new_state_is_query(
            options.get("query", "previous_state",
                        "The state before the cell's step, which then takes the context (Bahdanau et al.); "
                        "or the state after it, and the cell takes the last context (Luong et al.).",
                        one_of({"previous_state", "new_state"})) == "new_state") {}

  std::optional<std::int64_t> size;
  bool new_state_is_query;
};

TypeFamily attention_family() {
  const auto declare = [](Options& options) { const AttentionOptions declared(options); };
  return {"attention",
          {{"additive", "Scores from a layer with tanh.", declare},
           {"dot", "Dot products, divided by the square root of the width.", declare},
           {"none", "Every step takes one vector that sums up the source.", [](Options&) {}}}};
}

std::int64_t read_embedding_size(const Options& options) {
  return options.get<std::int64_t>("embedding_size", 64, "The width of each target token's vector.",
                                   between(1, max_units));
}

}  // namespace

Decoder::Decoder(const Options& options, const Registry& registry)
    : Layer(options),
      embedding_size_(read_embedding_size(options)),
      embedding_(add<Embedding>("embedding", Options{{"size", embedding_size_}})),
      start_(add<Dense>("start", Options{{"activation", "tanh"}})),
      output_(add<Dense>("output", Options())) {
  const Options cell = options.required_typed("cell", "Any recurrent layer.", registry.family<Layer>());
  const Options attention =
      options.typed("attention", "additive", "How a step looks at the source.", attention_family());
  const std::vector<Options> readout = options.typed_list(
      "readout", "Layers, such as `maxout`, from a step's output, context and last token to the dense layer of logits.",
      registry.family<Layer>());
  const Options sampling =
      options.section("scheduled_sampling", "Training feeds the decoder some of its own tokens, not the target's.");
  sampling_rate_ = sampling.get("rate", 0.0, "Their share.", between(0, 1));
  sampling_ramp_ =
      sampling.get<std::int64_t>("ramp_batches", 0, "The share grows from 0 over so many batches.", at_least(0));
  if (sampling_ramp_ > 0 && sampling_rate_ == 0) sampling.fail("ramp_batches", "it needs a \"rate\" above 0");

  if (!cell.type().empty()) add_cell(cell, registry);
  add_attention(attention);
  for (const Options& layer : readout) {
    readout_.push_back(&add(message("readout.", readout_.size()), registry.make<Layer>(layer)));
    if (!readout_.back()->causal() || LayerTraits(*readout_.back()).recurrent != nullptr) {
      layer.fail({}, "a layer of the read-out must work on each step alone");
    }
  }
}

void Decoder::add_cell(const Options& cell, const Registry& registry) {
  cell_ = LayerTraits(add("cell", registry.make<Layer>(cell))).recurrent;
  if (cell_ == nullptr) cell.fail({}, message(in_quotes(cell.type()), " is no recurrent layer, as \"gru\" is"));
  const Json filled = cell.filled();
  const Json usual = {{"bidirectional", false},
                      {"reverse", false},
                      {"steps", nullptr},
                      {"output", "sequence"},
                      {"initial_state", "zeros"}};
  for (const std::string& key : usual.keys()) {
    if (const Json* value = filled.find(key); value != nullptr && *value != usual.at(key)) {
      cell.fail(key, "a decoder's cell starts from the source, and goes forward a step at a time; leave this out");
    }
  }
  if (const Json* layers = filled.find("layers")) layers_ = layers->as<int>();
  if (const Json* size = filled.find("size"); size != nullptr && !size->is_null())
    cell_size_ = size->as<std::int64_t>();
}

void Decoder::add_attention(const Options& attention) {
  if (attention.type() == "none") return;
  const AttentionOptions own(attention);
  new_state_is_query_ = own.new_state_is_query;
  attention_ =
      &add<Attention>("attention", Options{{"score", attention.type()}, {"size", own.size ? *own.size : Json()}});
}

bool Decoder::can_write(const Field& target) {
  return target.is_label() && target.ragged && target.steps != "steps" && target.shape.empty() &&
         target.labels[DecoderGraph::end_token] == end_of_line_token;
}

void Decoder::set_target(const Field& field, const NeuralVariable& tokens) {
  embedding_.set_classes(field.width());
  output_.set_size(field.width());
  target_ = tokens;
}

void Decoder::read_source(const Values& inputs) {
  const NeuralVariable& encoded = inputs[0];
  if (inputs.size() > 2 || (inputs.size() == 2 && (attention_ == nullptr || inputs[1].rank() != 2))) {
    fail("a decoder takes the encoder's output and, with attention, may take a vector [batch, width] to start from");
  }
  if (attention_ != nullptr) {
    if (encoded.rank() == 2) {
      fail("attention needs a sequence, not ", encoded.train(),
           R"(; let the encoder give one, or set "attention": "none")");
    }
    source_.memory = attention_->prepare(encoded, encoded);
  }
  source_.summary = inputs.back().rank() == 2 ? inputs.back() : Pool(Options{{"mode", "mean"}})(encoded);

  const std::int64_t context_width = attention_ != nullptr ? encoded.dim() : source_.summary.dim();
  const NeuralVariable like(
      encoded.graph().zeros(dtype(), {source_.summary.train().shape(0), embedding_size_ + context_width}));
  first_state_ = cell_->start(like);
  if (cell_->output_is_state()) {
    start_.set_size(layers_ * first_state_[0].dim());
    std::vector<RecurrentLayer::State> initial;
    for (const NeuralVariable& output : split(start_(source_.summary), layers_)) initial.push_back({output});
    first_state_ = cell_->start(like, initial);
  } else if (keeps_output()) {
    start_.set_size(cell_size_);
    first_state_.push_back(start_(source_.summary));
  }
  if (new_state_is_query_) {
    first_state_.emplace_back(encoded.graph().zeros(dtype(), {encoded.train().shape(1), encoded.dim()}));
  }
}

Decoder::Stepped Decoder::step(const NeuralVariable& embedded, State state, const Source& source) {
  Attention::Result seen{.context = source.summary};
  if (new_state_is_query_) {
    seen.context = state.back();
    state.pop_back();
  } else if (keeps_output()) {
    seen = attention_->attend(state.back(), source.memory);
    state.pop_back();
  } else if (attention_ != nullptr) {
    seen = attention_->attend(state[state.size() / layers_ * (layers_ - 1)], source.memory);  // The top layer's output.
  }
  auto [output, next] = cell_->advance(concat(embedded, seen.context), state);
  if (new_state_is_query_) {
    seen = attention_->attend(output, source.memory);
    next.push_back(seen.context);
  } else if (keeps_output()) {
    if (output.dim() != cell_size_) {
      fail("the cell's output has width ", output.dim(), " and not its size, ", cell_size_,
           R"(; give the attention "query": "new_state")");
    }
    next.push_back(output);
  }
  return {next, output, seen.context, seen.weights};
}

NeuralVariable Decoder::read_out(const NeuralVariable& output, const NeuralVariable& context,
                                 const NeuralVariable& embedded) {
  NeuralVariable x = concat(output, context, embedded);
  for (Layer* layer : readout_) x = (*layer)(x);
  return output_(x);
}

Values Decoder::run_teacher_forced(const NeuralVariable& embedded) {
  const auto body = [&](const State& state, const NeuralVariable& token) {
    const Stepped next = step(token, state, source_);
    return Emit{next.state, Values{next.output, next.context}};
  };
  Values results = scan(body, first_state_, embedded, {.name = name()}).outputs;
  results.push_back(embedded);
  return results;
}

Values Decoder::run_scheduled_sampling(const NeuralVariable& embedded) {
  Graph& graph = embedded.graph();
  const Expr table = embedding_.parameters()[0].variable.stored();
  const Dim steps = embedded.train().shape(0);
  const Dim batch = embedded.train().shape(1);
  Expr rate = graph.full(dtype(), {}, sampling_rate_);
  if (sampling_ramp_ > 0) rate = rate * minimum(cast(graph.random_state().stored()[0], dtype()) / sampling_ramp_, 1);
  const Expr takes_own =
      graph.uniform(dtype(), {steps, batch, 1}) < rate && reshape(graph.iota(int32, steps), {steps, 1, 1}) > 0;
  // With this noise, the largest logit is a draw from the softmax.
  const Expr noise = -log(-log(maximum(graph.uniform(dtype(), {steps, batch, table.shape(0)}), 1e-20)));

  const auto body = [&](State state, const Values& elements) {
    const NeuralVariable token(select(elements[1].train(), state.back().train(), elements[0].train()),
                               elements[0].test());
    state.pop_back();
    Stepped next = step(token, state, source_);
    // A product picks the vector, as a look-up would keep the loop from being fused.
    const Expr noisy = read_out(next.output, next.context, token).train() + elements[2].train();
    const Expr own = matmul(cast(noisy == max(noisy, {-1}, true), dtype()), table);
    next.state.emplace_back(own, token.test());
    return Emit{next.state, Values{next.output, next.context, token}};
  };
  State first = first_state_;
  first.emplace_back(graph.zeros(dtype(), {batch, embedded.dim()}));
  return scan(body, first, Values{embedded, NeuralVariable(takes_own), NeuralVariable(noise)}, {.name = name()})
      .outputs;
}

NeuralVariable Decoder::combine(const Values& inputs) {
  if (!target_.defined())
    fail("a decoder works only as the last layer of a config's model; it makes the logits itself");
  read_source(inputs);
  // Zero is the end token, which also stands in for the padding.
  const Expr& tokens = target_.train();
  const Expr before = slice(pad(maximum(tokens, 0), 0, 1, 0), 0, 0, tokens.shape(0));
  const NeuralVariable embedded = embedding_(NeuralVariable(before, before, target_.lengths()));
  const Values steps = sampling_rate_ > 0 ? run_scheduled_sampling(embedded) : run_teacher_forced(embedded);
  return read_out(steps[0], steps[1], steps[2]);
}

DecoderGraph Decoder::trace_step() {
  Graph& graph = target_.graph();
  const auto add_part = [&](std::vector<DecoderGraph::Part>& parts, const std::string& name, const Expr& first) {
    std::vector<Axis> axes{"batch"};
    for (int axis = 1; axis < first.rank(); ++axis) {
      const bool has_steps = first.rank() == 3 && axis == (first.dtype() == boolean ? 2 : 1);
      axes.push_back(has_steps ? Axis("source_steps") : Axis(first.shape(axis)));
    }
    parts.push_back({name, first, graph.input(message(DecoderGraph::input_prefix, name), first.dtype(), axes)});
    return NeuralVariable(parts.back().given);
  };

  DecoderGraph result{.token = graph.input(message(DecoderGraph::input_prefix, "token"), int32, {"batch"})};
  Source source;
  if (attention_ == nullptr) {
    source.summary = add_part(result.memory, "summary", source_.summary.test());
  } else {
    const auto& [keys, values, real] = source_.memory;
    source.memory.keys = source.memory.values = add_part(result.memory, "values", values.test());
    if (!keys.test().is(values.test())) source.memory.keys = add_part(result.memory, "keys", keys.test());
    if (real.defined()) source.memory.real = add_part(result.memory, "mask", real).test();
  }
  State state;
  for (const NeuralVariable& first : first_state_) {
    const bool is_context = new_state_is_query_ && &first == &first_state_.back();
    state.push_back(add_part(result.state, is_context ? "context" : message("state_", state.size()), first.test()));
  }

  const NeuralVariable embedded = embedding_(NeuralVariable(result.token));
  const Stepped next = step(embedded, state, source);
  for (std::size_t i = 0; i < state.size(); ++i) result.state[i].next = next.state[i].test();
  result.log_probabilities = log_softmax(read_out(next.output, next.context, embedded).test());
  result.alignment = next.weights.test();
  return result;
}

}  // namespace gyre
