// An ensemble is an ordinary model: its members' graphs are copied into one graph, on the same inputs. So nothing that
// predicts, streams or exports knows of ensembles.

#include "train/experiments/ensemble.hpp"

#include <algorithm>
#include <limits>

#include "core/graph/rewrite.hpp"
#include "core/messages/message.hpp"
#include "core/messages/suggest.hpp"
#include "core/options/plugin_types.hpp"
#include "core/signature/compare.hpp"
#include "core/signature/decision_details.hpp"
#include "gyre/layers/losses.hpp"
#include "layers/losses/quantiles.hpp"
#include "layers/network/loss_entry.hpp"
#include "layers/network/number_head.hpp"
#include "model/file/shown_graph.hpp"
#include "model/prediction_form.hpp"
#include "train/run_folder/config_edits.hpp"
#include "train/saved_network.hpp"

namespace gyre {
namespace {

/// Null for a model that was not made from a config.
Json loss_of_output(const SavedModel& model, std::size_t output) {
  const Json* losses = model.config.find("loss");
  return losses == nullptr ? Json() : losses->is_array() ? losses->items().at(output) : *losses;
}

/// All that members must agree on for their mean to make sense.
Json ensemble_terms(const SavedModel& model) {
  Json terms = shared_form(model.signature);
  if (const Json* data = model.config.find("data")) {
    terms["data"] = *data;
    // These choose and order the training examples, and leave a file's examples as they are.
    for (const char* key :
         {"train", "valid", "test", "split", "batch_size", "shuffle", "stride", "scale", "continued_by"})
      terms["data"].erase(key);
  }
  for (std::size_t i = 0; i < model.outputs.size(); ++i) {
    const SavedModel::Output& output = model.outputs[i];
    Json entry{{"name", output.name},
               {"target", output.target},
               {"decoding", output.decoding},
               {"shape", to_string(output.value.shape())}};
    // Where there are several numbers for each target, the loss says what they are.
    const Field* target = model.signature.find(output.target);
    const Json loss = loss_of_output(model, i);
    if (loss.is_object() && target != nullptr && output.value.shape(-1) != target->width())
      entry["loss"] = qualified_type(loss);
    if (const Json* quantiles = loss.find("quantiles")) entry["quantiles"] = *quantiles;
    terms["outputs"].push_back(std::move(entry));
  }
  return terms;
}

void require_alike(const std::vector<EnsembleMember>& members) {
  const EnsembleMember& first = members.at(0);
  for (const SavedModel::Output& output : first.model.outputs) {
    if (output.decoding != "ctc") continue;
    fail<InputError>(first.source, " was trained with ctc. Such models emit a token at different steps, so their mean ",
                     "is worse than each of them; use the best one");
  }
  const Json terms = ensemble_terms(first.model);
  for (const EnsembleMember& member : members) {
    const std::vector<ConfigEdit> edits = config_edits(terms, ensemble_terms(member.model));
    if (edits.empty()) continue;
    fail<InputError>(member.source, " does not match ", first.source, ": ", edits[0].path, " is ",
                     excerpt(edits[0].after), ", and not ", excerpt(edits[0].before),
                     ". The members of an ensemble must read the same data in the same way, and predict the same");
  }
}

/// Copies one member's values into the ensemble's graph, and adds its weights and its state to the ensemble.
class MemberCopier : public Rewriter {
 public:
  MemberCopier(const SavedModel& member, std::string name, SavedModel& ensemble)
      : Rewriter(*ensemble.graph), member_(member), name_(std::move(name)) {
    for (const Placeholder& input : member.inputs) bind(input.value, placeholder_named(ensemble.inputs, input.name));
    for (const Variable& weight : member.weights) {
      ensemble.weights.push_back(target().variable(own(weight.name()), weight.value()));
      bind(weight.stored(), ensemble.weights.back().stored());
    }
    for (const auto& [alias, weight] : member.aliases) ensemble.aliases[own(alias)] = own(weight);
    const std::size_t first = ensemble.state.size();
    for (const Update& update : member.state) {
      const Expr stored = update.variable.stored();
      ensemble.state.push_back({target().carried_state(own(update.variable.name()), stored.dtype(), shape_of(stored))});
      bind(stored, ensemble.state.back().variable.stored());
    }
    for (std::size_t i = 0; i < member.state.size(); ++i) ensemble.state[first + i].value = of(member.state[i].value);
  }

  const SavedModel& member() const { return member_; }
  Expr of(const Expr& x) { return x.defined() ? run({&x, 1}, root_scope(*member_.graph))[0] : x; }

  void add_shown(std::vector<NamedValue>& shown) {
    if (const SavedModel::Output& output = member_.outputs[0]; member_.outputs.size() == 1 && !member_.decoder)
      shown.push_back({name_, cast(of(output.value), float32), output.per_step, of(output.lengths)});
    if (member_.shown.empty()) return;
    for (const NamedValue& named : shown_from_json(member_))
      shown.push_back({own(named.name), of(named.value), named.per_step, of(named.lengths)});
  }

  /// Adds its parts to `joint`, whose token it takes.
  void add_decoder(DecoderGraph& joint) {
    const auto add = [&](const std::vector<DecoderGraph::Part>& parts, std::vector<DecoderGraph::Part>& all) {
      for (const DecoderGraph::Part& part : parts) {
        const Shape shape = shape_of(part.given);
        const std::string name = own(part.name);
        bind(part.given, target().input(message(DecoderGraph::input_prefix, name), part.given.dtype(),
                                        {shape.begin(), shape.end()}));
        all.push_back({name, of(part.first), of(part.given)});
      }
    };
    const DecoderGraph& decoder = *member_.decoder;
    const std::size_t first = joint.state.size();
    bind(decoder.token, joint.token);
    add(decoder.memory, joint.memory);
    add(decoder.state, joint.state);
    for (std::size_t i = 0; i < decoder.state.size(); ++i) joint.state[first + i].next = of(decoder.state[i].next);
  }

 private:
  std::string own(const std::string& name) const { return message(name_, '.', name); }

  Shape shape_of(const Expr& leaf) {
    run(leaf.node()->sizes, root_scope(*member_.graph));
    return (*this)(type_of(leaf)).shape;
  }

  const SavedModel& member_;
  std::string name_;
};

using MemberCopiers = std::vector<std::unique_ptr<MemberCopier>>;

/// Undefined if any member lacks the value.
Expr mean_of_members(const MemberCopiers& copiers, const std::function<Expr(const SavedModel&)>& pick) {
  Expr total;
  for (const std::unique_ptr<MemberCopier>& copier : copiers) {
    const Expr value = copier->of(pick(copier->member()));
    if (!value.defined()) return {};
    total = total.defined() ? total + value : value;
  }
  return total / static_cast<double>(copiers.size());
}

DecoderGraph joint_decoder(const MemberCopiers& copiers, Graph& graph) {
  DecoderGraph joint{.token = graph.input(message(DecoderGraph::input_prefix, "token"), int32, {"batch"})};
  std::vector<Expr> each;
  for (const std::unique_ptr<MemberCopier>& copier : copiers) {
    copier->add_decoder(joint);
    each.push_back(copier->of(copier->member().decoder->log_probabilities));
  }
  joint.log_probabilities = log_softmax(squeeze(log_sum_exp(stack(each), 0), 0));
  joint.alignment = mean_of_members(copiers, [](const SavedModel& member) { return member.decoder->alignment; });
  return joint;
}

Expr floored_log(const Expr& x) { return log(maximum(x, std::numeric_limits<float>::min())); }

/// What a last layer would have to give for the loss to predict `prediction`. Undefined where that is not known.
Expr output_for(const Expr& prediction, const Json& loss, const Field& target, const TransformDetails& transform) {
  const std::string type = loss.is_object() ? qualified_type(loss) : "";
  if (type == "cross_entropy") return floored_log(prediction);
  if (type == "binary_cross_entropy") {
    if (!target.is_label()) return cast(floored_log(prediction) - floored_log(1 - prediction), float32);
    const std::vector<Expr> classes = split(floored_log(prediction), 2);
    return classes[1] - classes[0];
  }
  constexpr std::array of_values{"mse", "mae", "huber", "error_to_signal", "quantile"};
  if (std::ranges::count(of_values, type) == 0 && type != "gaussian") return {};
  std::vector<Expr> blocks = split(prediction, static_cast<int>(prediction.shape(-1).value() / target.width()));
  for (std::size_t i = 0; i < blocks.size(); ++i) {
    Field units = target;
    const bool is_deviation = type == "gaussian" && i == 1;
    if (is_deviation) std::ranges::fill(units.offset, 0.0);
    blocks[i] = cast(units.scaled(transform.apply(blocks[i])), float32);
    if (is_deviation) blocks[i] = 2 * log(blocks[i]);
  }
  return concat(blocks);
}

/// In which the loss sees the errors of a forecast. Undefined unless it is free of scale.
Expr error_unit(const SavedModel& ensemble, const LossEntry& entry) {
  if (entry.scale_free == 0) return {};
  const Field& field = ensemble.signature.inputs.at(0);
  const Expr lengths = field.ragged ? placeholder_named(ensemble.inputs, field.lengths_name()) : Expr();
  const Expr input = network_input(ensemble.signature, field, placeholder_named(ensemble.inputs, field.name), lengths);
  return exp(entry.scale_free * log(seasonal_change(ensemble.signature, NeuralVariable(input, input, lengths))));
}

/// The loss of the mean, which is not the mean of the members' losses.
Expr ensemble_loss_sum(const SavedModel& ensemble, std::size_t index) {
  const SavedModel::Output& output = ensemble.outputs[index];
  const Field& target = *ensemble.signature.find(output.target);
  const TransformDetails transform = TransformDetails::read(ensemble.signature);
  Json loss = loss_of_output(ensemble, index);
  const Expr given = output_for(output.value, loss, target, transform);
  if (!given.defined()) return ensemble.graph->full(float32, {}, std::numeric_limits<double>::quiet_NaN());
  // Only training draws classes.
  loss.erase("samples");
  const Registry builtins;
  const Options options = Options(Json{{"loss", loss}}).required_typed("loss", "", loss_family(builtins));
  LossEntry entry(options, options.type(), builtins);
  balance_classes(entry, target, ensemble.signature);
  Head head{.output = NeuralVariable(given, given, output.lengths)};
  const Expr targets = placeholder_named(ensemble.inputs, target.name);
  if (target.is_label()) return entry.weight * (*entry.loss)(head.output, targets).sum.test();
  compare_numbers(head, *entry.loss, target, targets, {.transform = transform, .unit = error_unit(ensemble, entry)});
  return entry.weight * head.loss.sum.test();
}

/// The mean errs less than its members, so the mean of their calibrated intervals is too wide. It gets factors of its
/// own, which start at 1.
void add_calibration(SavedModel& ensemble, const SavedModel& first, std::size_t index) {
  SavedModel::Output& output = ensemble.outputs[index];
  const std::string name = calibration_name(output.name);
  const std::vector<double> levels = PredictionForm(ensemble.config, index).block_levels();
  if (levels.empty() || std::ranges::count(first.weights, name, &Variable::name) == 0) return;
  ensemble.weights.push_back(ensemble.graph->variable(name, Tensor::full(float32, {std::ssize(levels)}, 1)));
  const Expr factors = cast(ensemble.weights.back().read(), output.value.dtype());
  const TransformDetails transform = TransformDetails::read(ensemble.signature);
  output.value = transform.invert(stretched(transform.apply(output.value), levels, factors));
}

/// Where the members' thresholds are numbers, as they are after a refit, their mean suits the mean probability.
void average_thresholds(SavedModel& ensemble, const std::vector<EnsembleMember>& members) {
  DecisionDetails decisions = DecisionDetails::read(ensemble.signature);
  for (auto& [output, decision] : decisions.outputs) {
    if (!decision.threshold) continue;
    double excess = 0;
    for (const EnsembleMember& member : members) {
      const Decision own = DecisionDetails::read(member.model.signature).of(output);
      const double threshold = own.threshold.value_or(0.5);
      excess += (own.positive == decision.positive ? threshold : 1 - threshold) - *decision.threshold;
    }
    *decision.threshold += excess / static_cast<double>(members.size());
  }
  decisions.write(ensemble.signature);
}

void add_ensemble_measures(SavedModel& ensemble, const MemberCopiers& copiers, std::size_t index) {
  const SavedModel::Output& output = ensemble.outputs[index];
  const SavedModel& first = copiers[0]->member();
  const Field* target = ensemble.signature.find(output.target);
  if (target == nullptr || !find_measure(first, measure::count, output).defined()) return;
  const auto add = [&](std::string_view kind, const Expr& value) {
    if (value.defined()) ensemble.measures.push_back({message(kind, '/', output.name), value});
  };
  add(measure::loss_sum, ensemble_loss_sum(ensemble, index));
  for (const std::string_view kind : {measure::loss_divisor, measure::count})
    add(kind, copiers[0]->of(find_measure(first, kind, output)));
  const auto predicted = [&](const SavedModel& member) { return find_measure(member, measure::predicted, output); };
  add(measure::predicted, target->is_label() ? cast(argmax(output.value), int32) : mean_of_members(copiers, predicted));
  if (!find_measure(first, measure::nll, output).defined()) return;
  const Expr logits = floored_log(output.value);
  const Expr labels = placeholder_named(ensemble.inputs, target->name);
  add(measure::nll, CrossEntropy()(NeuralVariable(logits, logits, output.lengths), labels).sum.test());
}

Json ensemble_config(const std::vector<EnsembleMember>& members) {
  Json config = Json::object();
  for (const char* key : {"seed", "data", "loss", "train"}) {
    if (const Json* value = members[0].model.config.find(key)) config[key] = *value;
  }
  for (const EnsembleMember& member : members) config["members"].push_back(member.model.config);
  return config;
}

}  // namespace

SavedModel average_models(const std::vector<EnsembleMember>& members) {
  require_alike(members);
  const SavedModel& first = members[0].model;
  SavedModel ensemble{
      .graph = std::make_shared<Graph>(), .config = ensemble_config(members), .signature = first.signature};
  ensemble.inputs = make_placeholders(*ensemble.graph, ensemble.signature);
  ensemble.causal = true;
  MemberCopiers copiers;
  for (const EnsembleMember& member : members) {
    const std::string name = message("member_", copiers.size() + 1);
    copiers.push_back(std::make_unique<MemberCopier>(member.model, name, ensemble));
    if (ensemble.causal && !member.model.causal && !member.model.non_causal_layer.empty())
      ensemble.non_causal_layer = message(member.model.non_causal_layer, " of ", name);
    ensemble.causal = ensemble.causal && member.model.causal;
    ensemble.says_causal = ensemble.says_causal && member.model.says_causal;
  }
  for (std::size_t i = 0; i < first.outputs.size(); ++i) {
    SavedModel::Output& output = ensemble.outputs.emplace_back(first.outputs[i]);
    output.value = mean_of_members(copiers, [&](const SavedModel& member) { return member.outputs[i].value; });
    output.lengths = copiers[0]->of(output.lengths);
    add_calibration(ensemble, first, i);
    add_ensemble_measures(ensemble, copiers, i);
  }
  average_thresholds(ensemble, members);
  if (first.decoder) ensemble.decoder = joint_decoder(copiers, *ensemble.graph);
  std::vector<NamedValue> shown;
  for (const std::unique_ptr<MemberCopier>& copier : copiers) copier->add_shown(shown);
  ensemble.shown = shown_to_json(shown);
  return ensemble;
}

bool has_ensemble_loss(const SavedModel& first) {
  for (std::size_t i = 0; i < first.outputs.size(); ++i) {
    const Field* target = first.signature.find(first.outputs[i].target);
    if (target == nullptr || !output_for(first.outputs[i].value, loss_of_output(first, i), *target, {}).defined())
      return false;
  }
  return true;
}

}  // namespace gyre
