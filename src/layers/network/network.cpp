#include "layers/network/network.hpp"

#include <algorithm>

#include "core/graph/dry_run.hpp"
#include "core/graph/node.hpp"
#include "core/messages/message.hpp"
#include "core/messages/suggest.hpp"
#include "core/neural/layer_values.hpp"
#include "core/options/plugin_types.hpp"
#include "layers/common.hpp"
#include "layers/decoder.hpp"
#include "layers/losses/likelihoods.hpp"
#include "layers/network/causality.hpp"
#include "layers/network/layer_graph.hpp"
#include "layers/network/loss_entry.hpp"
#include "layers/network/number_head.hpp"
#include "layers/windows.hpp"

namespace gyre {
namespace {

/// Such as `the lstm "encoder" at model[1]`. It leaves out the config's path, which a model file does not keep.
std::string describe_layer(const Options& layer) {
  const std::string location = layer.place();
  const std::string name = layer.given("name") ? " " + layer.filled().at("name").dump() : "";
  return message("the ", layer.type(), name, " at ", location.substr(location.rfind(' ') + 1));
}

void check_output(const Head& head, const Field& target, std::int64_t width) {
  if (head.per_step && !target.per_step()) {
    fail("the output ", head.output.train(), " has a value per step, but ", in_quotes(target.name),
         " has one per sequence; set \"output\": \"last\" on the recurrent layer, or add a pool layer");
  }
  if (!head.per_step && target.per_step()) {
    fail("the output ", head.output.train(), " has one value per sequence, but ", in_quotes(target.name),
         " has one per step; keep the steps with \"output\": \"sequence\"");
  }
  if (head.output.dim() != width) {
    fail("the output has width ", head.output.dim(), ", but ", in_quotes(target.name), " calls for ", width,
         "; end the model with a dense layer that has no size");
  }
}

Head make_head_with(const Loss& loss, const NeuralVariable& output, const Field& field, const Expr& raw_target,
                    const HeadOptions& options) {
  Head head{.target = field.name, .output = output, .per_step = is_sequence(output)};
  check_output(head, field, loss.output_size(field.width(), field.is_label()));
  if (field.is_label()) {
    head.prediction = head.point_prediction = loss.predict(output.test(), /*labels=*/true);
    head.loss = loss(output, raw_target);
  } else {
    compare_numbers(head, loss, field, raw_target, options);
  }
  return head;
}

/// The layers and losses of a config, made anew and checked against each other.
class Assembly {
 public:
  Assembly(const Options& config, const std::vector<Options>& layers, const std::vector<Options>& losses,
           const Registry& registry, const std::vector<std::string>& inputs)
      : initializers_(config, registry, true),
        wiring_(
            layers, registry, false,
            [this](const std::string& name, std::unique_ptr<Layer> layer) -> Layer& {
              layer->set_name(name);
              return *layers_.emplace_back(std::move(layer));
            },
            initializers_.over({})) {
    const std::vector<std::string> names = wiring_.names();
    for (const Options& options : losses) {
      const LossEntry& entry = losses_.emplace_back(options, options.type(), registry);
      const std::string& output = outputs_.emplace_back(entry.output.value_or(names.back()));
      if (std::ranges::find(names, output) == names.end()) {
        options.fail("output", message("no layer is named ", in_quotes(output), "; ", suggestion(output, names)));
      }
      refuse_probabilities(entry, wiring_.options_of(output));
    }
    if (std::ranges::all_of(losses_, [](const LossEntry& entry) { return entry.weight == 0; })) {
      losses[0].fail("weight", "at least one loss needs a weight above zero");
    }
    wiring_.check(inputs, outputs_, true);
  }

  /// Traces the whole network into `graph`: a placeholder for each field of a batch, the scalers, the layers, and for
  /// each loss a head that compares an output with its target. Nothing is computed yet.
  Network build(Graph& graph, const Signature& signature, const NetworkSettings& settings) {
    Network network{.inputs = make_placeholders(graph, signature)};
    wiring_.open_files(settings.folder);
    const std::vector<const Field*> targets = size_for_targets(signature);
    if ((settings.carry_state || settings.carry_state_if_causal) && wiring_.not_causal() == nullptr) {
      for (const std::unique_ptr<Layer>& layer : layers_) layer->carry_state();
    }
    Decoder* const decoder = prepare_decoder(network, *targets[0]);
    const LayerGraph::Values values = run(network, signature);
    network.penalties = penalty_terms(graph);
    if (decoder != nullptr && settings.decoder_step) {
      // The step names its values a second time.
      const std::size_t named = LayerValues::of(graph).named.size();
      on_behalf_of(wiring_.options_of(outputs_[0]), [&] { network.decoder = decoder->trace_step(); });
      LayerValues::of(graph).named.resize(named);
    }
    std::vector<NeuralVariable> outputs;
    outputs.reserve(outputs_.size());
    for (const std::string& name : outputs_) outputs.push_back(values.at(name));
    judge_causality(network, signature, outputs, settings.carry_state);
    if (settings.carry_state) outputs = with_training_state(signature, outputs, network.penalties);
    for (std::size_t i = 0; i < losses_.size(); ++i) add_head(network, signature, values, i, outputs[i], *targets[i]);

    if (!settings.dry_run) {
      initializers_.require_used();
      wiring_.require_used_initializers();
    }
    if (settings.preload) wiring_.preload(settings.folder);
    for (const std::unique_ptr<Layer>& layer : layers_) {
      std::ranges::copy(layer->parameters(), std::back_inserter(network.parameters));
    }
    network.ties = wiring_.ties();
    network.layers = wiring_.summaries();
    return network;
  }

 private:
  /// The target of each loss.
  std::vector<const Field*> size_for_targets(const Signature& signature) {
    std::vector<const Field*> targets;
    for (std::size_t i = 0; i < losses_.size(); ++i) {
      const Field& target = *targets.emplace_back(&target_of(losses_[i], outputs_[i], signature));
      check_target(losses_[i], target, signature);
      balance_classes(losses_[i], target, signature);
      for (const Options& layer : wiring_.from_columns_to(outputs_[i])) check_forecast_columns(layer, signature);
      on_behalf_of(losses_[i].options, [&] {
        wiring_.set_output_size(outputs_[i], losses_[i].loss->output_size(target.width(), target.is_label()));
      });
    }
    for (const Field& field : signature.targets) {
      if (std::ranges::find(targets, &field) != targets.end()) continue;
      losses_[0].options.fail({}, message("no loss uses the target ", in_quotes(field.name), "; list one for each"));
    }
    return targets;
  }

  /// The graph decides. Where a layer does not say that it is causal, the others keep no state of their own, so that
  /// layer takes the blame.
  void judge_causality(Network& network, const Signature& signature, const std::vector<NeuralVariable>& outputs,
                       bool required) const {
    const Options* blamed = wiring_.not_causal();
    network.says_causal = blamed == nullptr;
    if (std::ranges::any_of(signature.inputs, &Field::per_step)) {
      const std::optional<std::string> layer = layer_that_relates_steps(signature, outputs);
      if (!layer || blamed == nullptr) blamed = layer ? &wiring_.options_of_maker(*layer) : nullptr;
    }
    network.causal = blamed == nullptr;
    if (network.causal) return;
    if (required)
      blamed->fail({}, message(stream_data_needs_causality, network.says_causal ? earlier_steps_remedy : ""));
    network.non_causal_layer = describe_layer(*blamed);
  }

  /// Gives a last decoder its target. Null if there is none.
  Decoder* prepare_decoder(const Network& network, const Field& target) const {
    Decoder* const decoder = wiring_.traits_of(outputs_[0]).decoder;
    const Options& layer = wiring_.options_of(outputs_[0]);
    if (!Decoder::can_write(target)) {
      if (decoder != nullptr) layer.fail({}, R"(a decoder needs the targets of the data type "sequence_pairs")");
      return nullptr;
    }
    if (decoder == nullptr) {
      layer.fail({}, R"(these targets have lengths of their own, so the last layer must be a "decoder")");
    }
    if (losses_.size() > 1 || qualified_type(losses_[0].options) != "cross_entropy") {
      losses_.back().options.fail({}, "a decoder takes one loss, cross_entropy");
    }
    const Expr tokens = placeholder_named(network.inputs, target.name);
    decoder->set_target(target,
                        NeuralVariable(tokens, tokens, placeholder_named(network.inputs, target.lengths_name())));
    return decoder;
  }

  /// Scales the inputs, gives ragged ones their lengths, and calls each layer. Gives the outputs by name.
  LayerGraph::Values run(const Network& network, const Signature& signature) {
    LayerGraph::Values inputs;
    Provenance provenance;
    for (const Field& field : signature.inputs) {
      Expr value = placeholder_named(network.inputs, field.name);
      const Expr lengths = field.ragged ? placeholder_named(network.inputs, field.lengths_name()) : Expr();
      if (field.is_label()) {
        provenance.labels.emplace(value, &field);
      } else {
        value = network_input(signature, field, value, lengths);
      }
      inputs.emplace(field.name, NeuralVariable(value, value, lengths));
    }
    return wiring_.run(inputs, provenance);
  }

  /// Null unless loss `index` is a likelihood, and judges a `window_norm`.
  const WindowNorm::Parts* window_under_likelihood(std::size_t index) const {
    if (dynamic_cast<const Likelihood*>(losses_[index].loss.get()) == nullptr) return nullptr;
    const auto* window = dynamic_cast<const WindowNorm*>(wiring_.traits_of(outputs_[index]).group);
    const std::vector<Options> last = wiring_.from_columns_to(outputs_[index]);
    const auto is_window = [](const Options& layer) { return qualified_type(layer) == "window_norm"; };
    if (std::ranges::count_if(last, is_window) > (window != nullptr ? 1 : 0)) {
      std::ranges::find_if(last, is_window)
          ->fail({}, message("under the loss ", losses_[index].options.type(),
                             ", there may be one window_norm, as the model's last layer; move the others into it"));
    }
    return window != nullptr ? &window->parts() : nullptr;
  }

  /// Adds loss `index`, times its weight, to the network's loss.
  void add_head(Network& network, const Signature& signature, const LayerGraph::Values& values, std::size_t index,
                const NeuralVariable& output, const Field& target) const {
    const LossEntry& entry = losses_[index];
    const LayerLabel label(output.graph(), qualified_type(entry.options));
    std::string name = losses_.size() == 1 ? "output" : outputs_[index];
    while (std::ranges::find(network.heads, name, &Head::name) != network.heads.end())
      name += "_" + entry.options.type();
    HeadOptions options{.transform = TransformDetails::read(signature), .window = window_under_likelihood(index)};
    if (entry.calibrates) options.levels = entry.levels();
    if (!entry.factors.empty()) {
      options.calibration = output.graph().constant(Tensor::of(entry.factors).cast(float32));
    } else if (entry.calibrates) {
      const Variable factors =
          output.graph().variable(calibration_name(name), Tensor::full(float32, {std::ssize(options.levels)}, 1));
      network.parameters.push_back({factors, /*trainable=*/false});
      options.calibration = factors.read();
    }
    try {
      if (entry.scale_free > 0)
        options.unit = exp(entry.scale_free * log(seasonal_change(signature, values.at(signature.inputs[0].name))));
    } catch (const Error& error) {
      entry.options.fail("scale_free", error.what());
    }
    Head head;
    on_behalf_of(entry.options, [&] {
      head = make_head_with(*entry.loss, output, target, placeholder_named(network.inputs, target.name), options);
    });
    head.name = name;
    head.loss_type = qualified_type(entry.options);
    head.loss_weight = entry.weight;
    const NeuralVariable term = entry.weight == 1 ? head.loss.mean() : entry.weight * head.loss.mean();
    network.loss = network.loss.defined() ? network.loss + term : term;
    network.heads.push_back(std::move(head));
  }

  InitializerOptions initializers_;
  std::vector<std::unique_ptr<Layer>> layers_;
  LayerGraph wiring_;
  std::vector<LossEntry> losses_;
  /// The layer of each loss.
  std::vector<std::string> outputs_;
};

}  // namespace

Expr Network::penalty() const {
  Expr total = loss.graph().zeros(float32, {});
  for (const PenaltyTerm& term : penalties) total = total + cast(term.mean(), float32);
  return total;
}

Head make_head(const Loss& loss, const NeuralVariable& output, const Field& field, const Expr& raw_target) {
  return make_head_with(loss, output, field, raw_target, {});
}

std::string calibration_name(const std::string& head) { return head + ".calibration"; }

struct NetworkConfig::State {
  Options config;
  const Registry& registry;
  std::vector<Options> layers;
  std::vector<Options> losses;
};

NetworkConfig::NetworkConfig(const Options& config, const Registry& registry)
    : state_(std::make_shared<State>(State{
          config, registry, config.typed_list("model", "The layers, in order.", layer_family(registry), true),
          config.typed_list("loss", "One loss, or a list with one for each head.", loss_family(registry), true)})) {
  const InitializerOptions declared(config, registry, true);
}

void NetworkConfig::check(const std::vector<std::string>& inputs) const {
  const Assembly checked(state_->config, state_->layers, state_->losses, state_->registry, inputs);
}

std::optional<bool> NetworkConfig::takes_labels(const std::string& target) const {
  for (const Options& options : state_->losses) {
    const LossEntry entry(options, options.type(), state_->registry);
    const bool uses_it = entry.target ? *entry.target == target
                                      : state_->losses.size() == 1 || entry.output == target || target == "target";
    if (uses_it && entry.loss->targets() != Loss::Targets::either)
      return entry.loss->targets() == Loss::Targets::labels;
  }
  return std::nullopt;
}

Network NetworkConfig::build(Graph& graph, const Signature& signature, const NetworkSettings& settings) const {
  std::optional<DryRun> dry_run;
  if (settings.dry_run) dry_run.emplace(graph);
  return Assembly(state_->config, state_->layers, state_->losses, state_->registry, {})
      .build(graph, signature, settings);
}

}  // namespace gyre
