#include "train/loop/train_options.hpp"

#include <array>
#include <cmath>

#include "core/messages/message.hpp"
#include "train/evaluation/metrics.hpp"

namespace gyre {
namespace {

using Text = std::string_view;

/// Ties a member of the settings to its option, to read it from a config or to write it as JSON.
class Binding {
 public:
  explicit Binding(const Options& source) : source_(&source) {}
  explicit Binding(Json& target) : target_(&target) {}

  template <class T>
  void operator()(Text name, T& value, Text help, const Allowed& allowed = {}) const {
    if (reading()) {
      value = source_->get<T>(name, value, help, allowed);
    } else {
      write(name, value);
    }
  }

  template <class T>
  void operator()(Text name, std::optional<T>& value, Text help, const Allowed& allowed = {}) const {
    if (reading()) {
      value = source_->optional<T>(name, help, allowed);
    } else if (value) {
      write(name, *value);
    }
  }

  void operator()(Text name, TimeUnit& unit, Text help) const {
    std::string word = unit == TimeUnit::epoch ? "epoch" : "step";
    (*this)(name, word, help, one_of({"epoch", "step"}));
    unit = word == "epoch" ? TimeUnit::epoch : TimeUnit::step;
  }

  bool reading() const { return source_ != nullptr; }
  const Options& source() const { return *source_; }
  Json& target() const { return *target_; }

 private:
  void write(Text name, const Json& value) const {
    if (value.is_number() && !std::isfinite(value.as_number())) fail<InputError>("train: ", name, " must be finite");
    (*target_)[name] = value;
  }

  const Options* source_ = nullptr;
  Json* target_ = nullptr;
};

template <class Rule>
void bind_rate_and_decay(const Binding& option, Rule& rule) {
  option("learning_rate", rule.learning_rate, "The full rate, before warm-up and the schedule.", at_least(0));
  option("weight_decay", rule.weight_decay,
         std::same_as<Rule, AdamW> ? "Each step shrinks the weights by this times the learning rate."
                                   : "This times the weights is added to the gradient, after clipping.",
         at_least(0));
  if constexpr (requires { rule.epsilon; }) {
    option("epsilon", rule.epsilon, "Keeps the divisor above zero.", at_least(1e-30));
  }
}

template <class Rule>
  requires std::same_as<Rule, Adam> || std::same_as<Rule, AdamW>
void bind(const Binding& option, Rule& adam) {
  bind_rate_and_decay(option, adam);
  option("beta1", adam.beta1, "The decay of the gradient's running mean.", fraction());
  option("beta2", adam.beta2, "The decay of the squared gradient's running mean.", fraction());
  option("amsgrad", adam.amsgrad, "Divides by the largest mean of squares so far.");
}

void bind(const Binding& option, SGD& sgd) {
  bind_rate_and_decay(option, sgd);
  option("momentum", sgd.momentum, "The share of the last step that is kept.", fraction());
  option("dampening", sgd.dampening, "With momentum, the share of the gradient that is left out.", fraction());
  option("nesterov", sgd.nesterov, "Nesterov's momentum.");
}

void bind(const Binding& option, AdaGrad& adagrad) {
  bind_rate_and_decay(option, adagrad);
  option("learning_rate_decay", adagrad.learning_rate_decay, "Divides the rate by 1 plus this times the steps done.",
         at_least(0));
  option("initial_accumulator", adagrad.initial_accumulator, "Where the sum of squares starts.", at_least(0));
}

void bind(const Binding& option, AdaDelta& adadelta) {
  bind_rate_and_decay(option, adadelta);
  option("rho", adadelta.rho, "The decay of both running means.", fraction());
}

void bind(const Binding& option, RMSprop& rmsprop) {
  bind_rate_and_decay(option, rmsprop);
  option("alpha", rmsprop.alpha, "The decay of the squared gradient's running mean.", fraction());
  option("momentum", rmsprop.momentum, "The share of the last step that is kept.", fraction());
  option("centered", rmsprop.centered, "Divides by the gradient's deviation, not by its root mean square.");
}

constexpr Text unit_help = "What the schedule counts.";
constexpr Text factor_help = "What each reduction multiplies the rate by.";
constexpr Text least_rate_help = "The rate falls no further.";
constexpr Text after_steps_help = "Steps that are left out at the start.";

Allowed reduction() { return {.low = 0, .high = 1, .excludes_low = true, .choices = {}}; }

void bind(const Binding& /*option*/, ConstantSchedule& /*schedule*/) {}

void bind(const Binding& option, StepSchedule& schedule) {
  option("every", schedule.every, "The units between two reductions.", at_least(1));
  option("factor", schedule.factor, factor_help, reduction());
  option("unit", schedule.unit, unit_help);
}

void bind(const Binding& option, ExponentialSchedule& schedule) {
  option("factor", schedule.factor, factor_help, reduction());
  option("hold", schedule.hold, "The units that run at the full rate.", at_least(1));
  option("unit", schedule.unit, unit_help);
}

void bind(const Binding& option, CosineSchedule& schedule) {
  option("length", schedule.length, "The units until the minimum; by default, the whole run.", at_least(1));
  option("min_learning_rate", schedule.min_learning_rate, least_rate_help, at_least(0));
  option("unit", schedule.unit, unit_help);
}

void bind(const Binding& option, PlateauSchedule& schedule) {
  option("factor", schedule.factor, factor_help, reduction());
  option("patience", schedule.patience, "Evaluations without improvement that are let pass.", at_least(0));
  option("threshold", schedule.threshold, "The relative change that counts as an improvement.", fraction());
  option("cooldown", schedule.cooldown, "Evaluations after a reduction that do not count.", at_least(0));
  option("min_learning_rate", schedule.min_learning_rate, least_rate_help, at_least(0));
  option("restore_best", schedule.restore_best, "Goes back to the best weights at each reduction.");
}

void bind(const Binding& /*option*/, NoAverage& /*average*/) {}

void bind(const Binding& option, UniformAverage& average) {
  option("after_steps", average.after_steps, after_steps_help, at_least(0));
}

void bind(const Binding& option, ExponentialAverage& average) {
  option("decay", average.decay, "The share of the average that each step keeps.", fraction());
  option("after_steps", average.after_steps, after_steps_help, at_least(0));
}

void bind(const Binding& option, EarlyStopping& stopping) {
  option("patience", stopping.patience, "Stops at this many evaluations in a row without improvement.", at_least(1));
  option("min_improvement", stopping.min_improvement, "A smaller change of the metric is no improvement.", at_least(0));
}

void bind(const Binding& option, ParameterGroup& group) {
  option("parameters", group.parameters, "Names of layers or parameters, in which * stands for anything.");
  option("frozen", group.frozen, "Leaves them as they are.");
  option("learning_rate", group.learning_rate, "Their full rate, in place of the optimizer's.", at_least(0));
  option("weight_decay", group.weight_decay, "In place of the optimizer's.", at_least(0));
  option("l1", group.l1, "In place of the run's.", at_least(0));
  option("l2", group.l2, "In place of the run's.", at_least(0));
}

struct TypeName {
  const char* name;
  const char* help;
};

/// `types` are in the order of the variant's alternatives.
template <class... Kinds>
void bind_choice(const Binding& option, const std::string& name, std::variant<Kinds...>& choice, Text help,
                 const std::array<TypeName, sizeof...(Kinds)>& types) {
  using Choice = std::variant<Kinds...>;
  const auto bind_chosen = [](const Binding& inner, Choice& chosen) {
    std::visit([&](auto& kind) { bind(inner, kind); }, chosen);
  };
  if (!option.reading()) {
    Json& object = option.target()[name];
    object["type"] = types[choice.index()].name;
    bind_chosen(Binding(object), choice);
    return;
  }
  const std::array<Choice, sizeof...(Kinds)> defaults{Kinds{}...};
  TypeFamily family{name, {}};
  for (std::size_t i = 0; i < types.size(); ++i) {
    family.types.push_back({types[i].name, types[i].help, [bind_chosen, kind = defaults[i]](const Options& options) {
                              Choice unused = kind;
                              bind_chosen(Binding(options), unused);
                            }});
  }
  const Options chosen = option.source().typed(name, types[0].name, help, family);
  for (std::size_t i = 0; i < types.size(); ++i) {
    if (chosen.type() != types[i].name) continue;
    choice = defaults[i];
    bind_chosen(Binding(chosen), choice);
  }
}

void declare_group(const Options& options) {
  ParameterGroup unused;
  bind(Binding(options), unused);
}

std::vector<Options> group_options(const Options& train) {
  return train.sections("groups", "Parameters that are frozen or tuned apart.", declare_group);
}

Options early_stopping_options(const Options& train) {
  return train.section("early_stopping", "Ends the run when best_metric no longer improves.");
}

void bind_sections(const Binding& option, TrainOptions& settings) {
  if (option.reading()) {
    for (const Options& group : group_options(option.source())) bind(Binding(group), settings.groups.emplace_back());
    bind(Binding(early_stopping_options(option.source())), settings.early_stopping);
    return;
  }
  Json groups = Json::array();
  for (ParameterGroup& group : settings.groups) bind(Binding(groups.items().emplace_back()), group);
  option.target()["groups"] = groups;
  bind(Binding(option.target()["early_stopping"]), settings.early_stopping);
}

void bind(const Binding& option, TrainOptions& settings) {
  bind_choice(option, "optimizer", settings.optimizer, "How a gradient becomes a step.",
              {{{"adam", "Adam."},
                {"adamw", "Adam with decoupled weight decay."},
                {"sgd", "Gradient descent, with optional momentum."},
                {"adagrad", "AdaGrad."},
                {"adadelta", "AdaDelta."},
                {"rmsprop", "RMSprop."}}});
  bind_choice(option, "schedule", settings.schedule, "How the learning rate falls.",
              {{{"constant", "It stays."},
                {"step", "By a factor at fixed intervals."},
                {"exponential", "By a factor at each epoch or step."},
                {"cosine", "Along half a cosine."},
                {"plateau", "By a factor whenever best_metric stalls."}}});
  option("warm_up_steps", settings.warm_up_steps, "The rate rises linearly over this many steps.", at_least(0));
  option("epochs", settings.epochs, "Passes over the training data. 0 saves the initial weights.", between(0, 1e9));
  option("accumulate", settings.accumulate, "Batches per step of the optimizer.", between(1, 1e6));
  option("clip_norm", settings.clip_norm, "Scales the whole gradient down to this norm.", above(0));
  option("clip_value", settings.clip_value, "Limits each element of the gradient to this size.", above(0));
  option("lazy_update", settings.lazy_update,
         "Of an embedding, a step changes only the rows that it used. Faster for many words, but changes the results.");
  option("quantize", settings.quantize, "Trains with the rounding of gyre quantize, so that it costs less later.");
  option("l1", settings.l1, "Penalises this times the sum of the weights' sizes.", at_least(0));
  option("l2", settings.l2, "Penalises this times the sum of the weights' squares.", at_least(0));
  bind_choice(option, "average", settings.average, "Validates and saves a running average of the weights.",
              {{{"none", "The weights themselves."},
                {"uniform", "All steps count equally."},
                {"exponential", "Recent steps count most."}}});
  option("metrics", settings.metrics, "What validation measures beside the loss; by default, all that suit the data.");
  option("best_metric", settings.best_metric, "Picks the best weights, and drives early stopping and the plateau.");
  option("validate_every", settings.validate_every, "The units between two evaluations.", at_least(1));
  option("validate_unit", settings.validate_unit, "What validate_every counts.");
  option("time_budget_seconds", settings.time_budget_seconds, "Ends the run after this much training.", above(0));
  option("checkpoint_seconds", settings.checkpoint_seconds, "The time between checkpoints within an epoch.",
         at_least(0));
  option("max_skipped_steps", settings.max_skipped_steps,
         "The run fails at this many steps in a row whose gradient is not finite.", at_least(1));
  bind_sections(option, settings);
}

void check_groups(const TrainOptions& settings, const Options& train) {
  for (std::size_t i = 0; i < settings.groups.size(); ++i) {
    const ParameterGroup& group = settings.groups[i];
    const Options options = group_options(train)[i];
    if (group.parameters.empty()) options.fail("parameters", "name at least one layer or parameter");
    if (group.frozen && (group.learning_rate || group.weight_decay || group.l1 || group.l2)) {
      options.fail("frozen", "a frozen group is not trained, so remove its other settings");
    }
  }
}

}  // namespace

TrainOptions read_train_options(const Options& train) {
  TrainOptions settings;
  bind(Binding(train), settings);
  return settings;
}

void check_train_options(const TrainOptions& settings, const Options& train) {
  if (const auto* sgd = std::get_if<SGD>(&settings.optimizer)) {
    if (sgd->nesterov && (sgd->momentum == 0 || sgd->dampening != 0)) {
      train.fail("optimizer.nesterov", "needs a \"momentum\" above 0, and no \"dampening\"");
    }
    if (sgd->dampening != 0 && sgd->momentum == 0) train.fail("optimizer.dampening", "needs a \"momentum\" above 0");
  }
  if (!settings.early_stopping.patience && settings.early_stopping.min_improvement != 0) {
    train.fail("early_stopping.min_improvement", "needs a \"patience\"");
  }
  check_groups(settings, train);
  for (const std::string& name : settings.metrics.value_or(std::vector<std::string>())) {
    if (const std::string problem = check_metric_name(name); !problem.empty()) train.fail("metrics", problem);
  }
  if (const std::string problem = check_metric_name(settings.best_metric); !problem.empty()) {
    train.fail("best_metric", problem);
  }
}

Json checked_json(const TrainOptions& settings) {
  Json json = Json::object();
  TrainOptions copy = settings;
  bind(Binding(json), copy);
  const Options train(json, {}, "train");
  read_train_options(train);
  train.finish();
  check_train_options(settings, train);
  return train.filled();
}

}  // namespace gyre
