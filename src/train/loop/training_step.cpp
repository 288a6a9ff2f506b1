#include "train/loop/training_step.hpp"

#include <algorithm>
#include <functional>

#include "core/messages/message.hpp"
#include "core/messages/suggest.hpp"
#include "core/streaming/loop_carrier.hpp"
#include "data/batch.hpp"
#include "gyre/core/grad.hpp"
#include "model/int8/int8_rewriter.hpp"
#include "train/loop/carried_rows.hpp"
#include "train/loop/diagnosis.hpp"
#include "train/loop/related_rows.hpp"
#include "train/saved_network.hpp"

namespace gyre {
namespace {

template <class T>
std::vector<T> joined(std::vector<T> first, const std::vector<T>& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

std::vector<Tensor> scalars(const std::vector<double>& values) { return {values.begin(), values.end()}; }

std::vector<double> numbers(const std::vector<Tensor>& tensors) {
  std::vector<double> values;
  values.reserve(tensors.size());
  for (const Tensor& tensor : tensors) values.push_back(tensor.item<double>());
  return values;
}

/// The network's values as training sees them: with `train.quantize` rounded, and else as they are.
class TrainingView {
 public:
  TrainingView(Graph& graph, const TrainOptions& settings) : rewriter_(graph), rounds_(settings.quantize) {}

  template <class Values>
  Values of(const Values& values) {
    return rounds_ ? rewriter_.rewritten(values) : values;
  }
  Updates of(Updates updates) {
    for (Update& update : updates) update.value = of(update.value);
    return updates;
  }

 private:
  Int8Rewriter rewriter_;
  bool rounds_;
};

// The order of a training step's results, and within those, of `TrainingStep::reported`.
constexpr std::size_t norm_position = 0, applied_position = 1, first_reported = 2;
constexpr std::size_t loss_position = 0, targets_position = 1, penalty_position = 2, first_monitor = 3;

}  // namespace

TrainingStep::TrainingStep(const Network& network, const Signature& signature, const TrainOptions& settings,
                           Cluster& cluster, StepOptions options)
    : network_(network),
      signature_(signature),
      settings_(settings),
      cluster_(cluster),
      options_(std::move(options)),
      graph_(network.loss.graph()),
      groups_(trained_groups(variables_of(network, true), settings)),
      rank_sums_(cluster) {
  if (groups_.empty() && settings.epochs > 0) {
    fail<InputError>("There is nothing to train: the model has no parameters, or all are frozen");
  }
  if (groups_.empty()) return;
  written_ = network_updates();
  if (allows_parts(signature) || cluster.size() > 1) relates_rows_ = node_that_relates_rows(network.objective());
  // Each part would update a statistic once more, and batch norm's would be those of the part.
  takes_parts_ = allows_parts(signature) && relates_rows_ == nullptr && written_.empty();
  if (always_accumulates()) {
    compile_accumulating();
  } else {
    compile_direct();
  }
}

std::vector<std::string> TrainingStep::warnings() const {
  std::vector<std::string> all = rank_sums_.warnings();
  if (relates_rows_ != nullptr && cluster_.size() > 1) {
    all.push_back(message(relates_rows_->layer.empty() ? "the model" : in_quotes(relates_rows_->layer),
                          " relates the rows of a batch, but sees only those of one rank, so the results differ from "
                          "one process's"));
  }
  return all;
}

ShareOptions TrainingStep::share_options() const {
  return {takes_parts_, [&cluster = cluster_](std::int64_t rows) {
            const Cluster::Rows own = cluster.share_of(rows);
            return own.begin < own.end ? std::pair(own.begin, own.end) : std::pair<std::int64_t, std::int64_t>(0, 1);
          }};
}

bool TrainingStep::has_rows_of(const BatchShare& batch) const {
  const Cluster::Rows own = cluster_.share_of(batch.all_rows);
  return own.begin < own.end;
}

Updates TrainingStep::network_updates() {
  Updates updates;
  for (const Update& update : graph_.get_updates()) {
    const bool carried = is_carried(update.variable);
    if (carried && !signature_.carry_state) continue;
    (carried ? carried_ : statistics_).push_back(update.variable);
    updates.push_back(update);
  }
  return updates;
}

std::vector<Expr> TrainingStep::reported(const Expr& loss, const Expr& penalty) const {
  Expr targets = graph_.zeros(int64, {});
  for (const Head& head : network_.heads) targets = targets + head.loss.count;
  std::vector<Expr> values{loss, targets, penalty};
  for (const Monitor& monitor : options_.monitors) values.push_back(monitor.value);
  return values;
}

CompileOptions TrainingStep::compile_options(Updates updates) const {
  CompileOptions options = options_.hardware.options(std::move(updates));
  options.profile = options_.profile;
  return options;
}

std::vector<Expr> TrainingStep::gradients_of(const Expr& objective) {
  std::vector<Expr> gradients = grad(objective, parameters_of(groups_));
  if (!tables_) {
    dense_groups_ = groups_;
    tables_.emplace(settings_, options_.hardware, options_.profile, dense_groups_, gradients);
  }
  return gradients;
}

void TrainingStep::compile_direct() {
  TrainingView view(graph_, settings_);
  const Expr objective = view.of(network_.objective());
  Updates written = view.of(written_);
  std::vector<Expr> gradients = gradients_of(objective);
  const Expr table_squares = tables_->collect(gradients, /*measured=*/true);
  optimizer_ = build_optimizer_step(settings_, dense_groups_, objective, gradients,
                                    {.other_squares = table_squares, .lazy = tables_->lazy()});
  // If the update is skipped, running statistics keep their values too.
  for (Update& update : written) {
    if (!is_carried(update.variable)) update.value = select(optimizer_.applied, update.value, update.variable.stored());
  }
  direct_ = compile(joined(expressions_of(network_.inputs), optimizer_.learning_rates),
                    joined({optimizer_.gradient_norm, optimizer_.applied},
                           view.of(reported(network_.loss.train(), network_.penalty()))),
                    compile_options(merge_updates(written, optimizer_.updates)));
}

void TrainingStep::compile_accumulating() {
  // The loss is a mean over all the batches and ranks of a training step. Each one's sum is divided by the divisor of
  // the whole, so that their gradients just add up.
  std::vector<Expr> own_divisors;
  std::vector<Expr> whole_divisors;
  Expr loss = graph_.zeros(float32, {});
  for (const Head& head : network_.heads) {
    own_divisors.push_back(head.loss.weight);
    whole_divisors.push_back(graph_.input("divisor/" + head.name, float32, {}));
    loss = loss + head.loss_weight * head.loss.sum.train() / whole_divisors.back();
  }
  // A penalty on weights counts once for each call, whatever the rows.
  Expr penalty = graph_.zeros(float32, {});
  for (const PenaltyTerm& term : network_.penalties) {
    whole_divisors.push_back(graph_.input(message("penalty_divisor/", own_divisors.size()), float32, {}));
    own_divisors.push_back(term.count);
    penalty = penalty + cast(term.sum, float32) / whole_divisors.back();
  }

  TrainingView view(graph_, settings_);
  std::vector<Expr> results = view.of(reported(loss, penalty));
  Updates updates = view.of(written_);
  if (cluster_.size() > 1) {
    for (const Update& update : updates) results.push_back(update.value);
    results = rank_sums_.share_batch_sums(results);
    for (auto update = updates.rbegin(); update != updates.rend(); ++update, results.pop_back())
      update->value = results.back();
  }
  std::vector<Expr> gradients = gradients_of(
      network_.penalties.empty() ? results[loss_position] : results[loss_position] + results[penalty_position]);
  const Expr collected = tables_->collect(gradients, /*measured=*/false);

  const Expr is_first = graph_.input("total/first", boolean, {});
  const Expr total_loss = graph_.input("total/loss", float32, {});
  const Expr table_squares = graph_.input("total/table_squares", float32, {});
  std::vector<Expr> totals_to_apply{total_loss, table_squares};
  std::vector<Expr> summed_gradients;
  if (cluster_.size() > 1) {
    const RankSums::GradientSums sums = rank_sums_.sum_gradients(graph_, gradients);
    results = joined(results, sums.sends);
    totals_to_apply.push_back(sums.input);
    summed_gradients = sums.gradients;
  } else if (!gradients.empty()) {
    summed_gradients = accumulate(gradients, is_first, updates);
  }
  if (collected.defined()) results.push_back(collected);

  // Building the optimizer starts its state anew, which the direct step may have used already.
  const Weights state = values_of(optimizer_.state);
  optimizer_ = build_optimizer_step(settings_, dense_groups_, total_loss, summed_gradients,
                                    {.other_squares = table_squares, .lazy = tables_->lazy()});
  if (direct_) set_values(optimizer_.state, state);

  const std::vector<Expr> inputs = expressions_of(network_.inputs);
  accumulating_ = {compile(inputs, own_divisors, {.threads = 1}),
                   compile(joined(joined(inputs, whole_divisors), {is_first}), results, compile_options(updates)),
                   compile(joined(totals_to_apply, optimizer_.learning_rates),
                           {optimizer_.gradient_norm, optimizer_.applied}, compile_options(optimizer_.updates))};
}

std::vector<Expr> TrainingStep::accumulate(const std::vector<Expr>& gradients, const Expr& is_first, Updates& updates) {
  std::int64_t size = 0;
  for (const Variable& parameter : parameters_of(dense_groups_)) size += parameter.value().size();
  accumulator_ = fresh_state(graph_, message("total/gradient/", size), Tensor::zeros(float32, {size}));

  std::vector<Expr> parts;
  std::vector<Expr> stored;
  Dim start = 0;
  for (const Expr& gradient : gradients) {
    const Expr flat = reshape(gradient, {-1});
    const Expr earlier = slice(accumulator_.stored(), 0, start, start + flat.shape(0));
    start = start + flat.shape(0);
    parts.push_back(select(is_first, 0, earlier) + flat);
    stored.push_back(reshape(earlier, gradient.shape()));
  }
  updates.push_back({accumulator_, concat(parts, 0)});
  return stored;
}

void TrainingStep::set_random_position(std::int64_t batch_number, std::int64_t first_row) const {
  graph_.random_state().set(Tensor::of<std::int64_t>({batch_number, first_row}));
}

StepRecord TrainingStep::run(std::span<const BatchShare> batches, std::int64_t first_batch,
                             const std::vector<double>& rates, const UpcomingBatch& upcoming) {
  const bool is_direct = direct_ && batches.front().parts.size() == 1;
  if (!is_direct && !accumulating_) compile_accumulating();
  // A direct step that is skipped keeps the old statistics by itself, so they need not leave a GPU.
  const Weights statistics = is_direct ? Weights() : values_of(statistics_);
  tables_->clear();
  const std::vector<double> results =
      is_direct ? run_direct(batches.front().parts.front().batch, first_batch, rates, upcoming)
                : run_accumulating(batches, first_batch, rates, upcoming);
  carried_rows_ = batches.back().all_rows;

  const std::span<const double> values = std::span(results).subspan(first_reported);
  StepRecord record;
  record.gradient_norm = results[norm_position];
  record.skipped = results[applied_position] == 0;
  record.loss = values[loss_position];
  record.targets = values[targets_position];
  record.learning_rate = rates.front();
  if (!network_.penalties.empty()) record.monitored["penalty"] = values[penalty_position];
  for (std::size_t i = 0; i < options_.monitors.size(); ++i) {
    record.monitored[options_.monitors[i].name] = values[first_monitor + i];
  }
  if (record.skipped) {
    if (!is_direct) set_values(statistics_, statistics);
    reset_carried_state();
  } else if (!tables_->empty()) {
    tables_->update(rates, record.gradient_norm, optimizer_.count.value().item<double>());
  }
  return record;
}

std::vector<double> TrainingStep::run_direct(const Batch& batch, std::int64_t batch_number,
                                             const std::vector<double>& rates, const UpcomingBatch& upcoming) {
  set_random_position(batch_number, 0);
  return numbers(
      call_and_prepare(*direct_, joined(arguments(&batch), scalars(rates)), [&] { return arguments(upcoming()); }));
}

std::vector<Tensor> TrainingStep::arguments(const Batch* batch) const {
  return batch != nullptr ? arguments_of(*batch, network_.inputs) : std::vector<Tensor>();
}

std::vector<Tensor> TrainingStep::divisors(std::span<const BatchShare> batches) const {
  std::vector<double> sums(network_.heads.size() + network_.penalties.size());
  for (const BatchShare& batch : batches) {
    if (!has_rows_of(batch)) continue;
    for (const BatchPart& part : batch.parts) {
      const std::vector<double> own = numbers(accumulating_->divisors.call(arguments(&part.batch)));
      std::ranges::transform(sums, own, sums.begin(), std::plus());
    }
  }
  cluster_.sum(std::span(sums));
  // A head with no targets has a loss of zero, not 0 / 0.
  std::ranges::replace(sums, 0.0, 1.0);
  return scalars(sums);
}

std::vector<double> TrainingStep::run_accumulating(std::span<const BatchShare> batches, std::int64_t first_batch,
                                                   const std::vector<double>& rates, const UpcomingBatch& upcoming) {
  struct Call {
    const BatchPart& part;
    std::int64_t batch_number;
    bool has_rows;
  };
  std::vector<Call> calls;
  double all_rows = 0;
  for (const BatchShare& batch : batches) {
    for (const BatchPart& part : batch.parts)
      calls.push_back({part, first_batch + (&batch - batches.data()), has_rows_of(batch)});
    all_rows += static_cast<double>(batch.all_rows);
  }
  const std::vector<Tensor> whole_divisors = divisors(batches);

  std::vector<double> values(first_monitor + options_.monitors.size());
  double own_share = 0;
  for (const Call& call : calls) {
    set_random_position(call.batch_number, call.part.first_row);
    const bool is_first = own_share == 0;
    const bool is_last = &call == &calls.back();
    rank_sums_.prepare({.has_rows = call.has_rows, .is_first = is_first, .is_last = is_last});
    tables_->ignore_batches(!call.has_rows);
    const std::vector<Tensor> results = call_and_prepare(
        accumulating_->add_gradient, joined(joined(arguments(&call.part.batch), whole_divisors), {is_first}),
        [&] { return arguments(is_last ? upcoming() : &std::next(&call)->part.batch); });
    if (!call.has_rows) continue;

    // The loss, the penalty and the count of targets add up. Monitors are averaged over the rows.
    const double share = static_cast<double>(batch_rows(call.part.batch, signature_)) / all_rows;
    for (std::size_t i = 0; i < values.size(); ++i) {
      values[i] += results[i].item<double>() * (i >= first_monitor ? share : 1);
    }
    own_share += share;
  }

  std::vector<Tensor> summed_gradients;
  if (cluster_.size() > 1) {
    summed_gradients.push_back(rank_sums_.finish());
    tables_->sum_over(cluster_);
    cluster_.sum(std::span(values));
    average_statistics(own_share);
  }
  const std::vector<Tensor> totals{values[loss_position] + values[penalty_position], tables_->sum_of_squares()};
  return joined(numbers(accumulating_->apply.call(joined(joined(totals, summed_gradients), scalars(rates)))), values);
}

void TrainingStep::average_statistics(double share) const {
  std::vector<double> all;
  for (const Variable& variable : statistics_) {
    // A count is the same wherever a batch was seen, and rank 0 sees them all.
    const double count_weight = cluster_.leads() ? 1 : 0;
    const double weight = is_floating(variable.value().dtype()) ? share : count_weight;
    for (const double value : variable.value().to_vector<double>()) all.push_back(weight * value);
  }
  if (all.empty()) return;
  cluster_.sum(std::span(all));
  auto next = all.begin();
  for (const Variable& variable : statistics_) {
    const Tensor old = variable.value();
    variable.set(Tensor::of<double>(old.shape(), {next, next + old.size()}).cast(old.dtype()));
    next += old.size();
  }
}

std::vector<Variable> TrainingStep::state() const {
  std::vector<Variable> variables = variables_of(network_, false);
  for (const Variable& variable : statistics_) {
    const auto same = [&](const Variable& other) { return other.is(variable); };
    if (std::ranges::none_of(variables, same)) variables.push_back(variable);
  }
  return joined(joined(variables, optimizer_.state), tables_ ? tables_->state() : std::vector<Variable>());
}

Weights TrainingStep::model_weights() const {
  Weights weights = values_of(variables_of(network_, false));
  const std::vector<Variable> parameters = parameters_of(groups_);
  for (std::size_t i = 0; i < optimizer_.averages.size(); ++i) {
    weights[parameters[i].name()] = optimizer_.averages[i].value();
  }
  return weights;
}

void TrainingStep::set_model_weights(const Weights& weights) const {
  set_values(variables_of(network_, false), weights);
  const std::vector<Variable> parameters = parameters_of(groups_);
  for (std::size_t i = 0; i < optimizer_.averages.size(); ++i) optimizer_.averages[i].set(parameters[i].value());
}

void TrainingStep::reset_carried_state() {
  for (const Variable& variable : carried_) variable.reset();
  carried_rows_ = 0;
}

Weights TrainingStep::carried_state() const {
  Weights state;
  if (carried_rows_ == 0) return state;
  for (const Variable& variable : carried_) state[variable.name()] = gather_rows(variable, carried_rows_, cluster_);
  return state;
}

void TrainingStep::set_carried_state(const Weights& state) {
  reset_carried_state();
  if (state.empty()) return;
  for (const Variable& variable : carried_) {
    const auto found = state.find(variable.name());
    // A checkpoint may be from a run in which this loop started anew with each batch.
    if (found == state.end() && is_loop_state(variable)) continue;
    if (found == state.end()) fail<InputError>("The checkpoint lacks the carried state ", variable.name());
    carried_rows_ = std::max(carried_rows_, set_own_rows(variable, found->second, cluster_));
  }
}

std::string TrainingStep::diagnose(const Split& split, std::int64_t epoch, std::int64_t index) {
  for (const BatchPart& part : share_of_batch(split, signature_, epoch, index, {.in_parts = takes_parts_}).parts) {
    reset_carried_state();
    set_random_position(epoch * split.batches() + index, part.first_row);
    std::string cause = find_non_finite(network_, parameters_of(groups_), part.batch);
    if (!cause.empty()) return cause;
  }
  return {};
}

std::vector<Function> TrainingStep::functions() const {
  if (groups_.empty()) return {};
  std::vector<Function> all;
  if (direct_) all.push_back(*direct_);
  if (accumulating_) all.insert(all.end(), {accumulating_->add_gradient, accumulating_->apply});
  if (!tables_->empty()) all.push_back(tables_->function());
  return all;
}

}  // namespace gyre
