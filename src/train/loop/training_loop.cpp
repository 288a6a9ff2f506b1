// The training loop. `Run::advance` takes one training step, validates if that is due, and saves if that is due, until
// `stop_reason` gives a reason to end. A step in this file is always a training step: one update of the weights, from
// `accumulate` batches.

#include "train/loop/training_loop.hpp"

#include <algorithm>
#include <array>
#include <chrono>
#include <cmath>
#include <utility>

#include "core/messages/message.hpp"
#include "core/messages/suggest.hpp"
#include "io/files.hpp"
#include "model/file/float64_model.hpp"
#include "model/int8/quantize.hpp"
#include "train/class_counts.hpp"
#include "train/evaluation/calibration.hpp"
#include "train/evaluation/evaluator.hpp"
#include "train/evaluation/score_warnings.hpp"
#include "train/evaluation/thresholds.hpp"
#include "train/loop/batch_supply.hpp"
#include "train/loop/launcher.hpp"
#include "train/report/predictions.hpp"
#include "train/report/run_report.hpp"
#include "train/run_folder/resume.hpp"
#include "train/run_folder/run_folder.hpp"

namespace gyre {
namespace {

constexpr double seconds_between_reports = 10;
/// Where epochs are tiny, syncing files after each would take longer than training.
constexpr double least_seconds_between_saves = 1;

class Stopwatch {
 public:
  double seconds() const { return std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count(); }

 private:
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

/// Gives the test side other weights while it lives.
class BorrowedWeights {
 public:
  BorrowedWeights(const Training& training, const Weights& weights) : variables_(training.model.weights) {
    if (training.model.graph.get() == &training.network.loss.graph()) own_ = values_of(variables_);
    set_values(variables_, weights);
  }
  BorrowedWeights(const BorrowedWeights&) = delete;
  BorrowedWeights& operator=(const BorrowedWeights&) = delete;
  ~BorrowedWeights() {
    if (!own_.empty()) set_values(variables_, own_);
  }

 private:
  const std::vector<Variable>& variables_;
  Weights own_;
};

/// Every rank runs this alike, and takes each decision from values that all ranks share. Only the first has a folder.
class Run {
 public:
  explicit Run(const Training& training)
      : training_(training),
        settings_(training.settings),
        cluster_(training.cluster),
        batches_(training.data.train->batches()),
        steps_per_epoch_((batches_ + settings_.accumulate - 1) / settings_.accumulate),
        rounded_(settings_.quantize ? with_int8_rounding(training.model) : SavedModel()),
        evaluator_(settings_.quantize ? rounded_ : training.model,
                   chosen_metrics(settings_, training.model, training.data), training.step.hardware),
        training_step_(training.network, training.data.signature, settings_, cluster_, training.step),
        supply_(training.data, training_step_.share_options(), has_threads()) {}

  std::vector<Function> functions() const { return training_step_.functions(); }

  TrainResult complete() {
    start();
    try {
      std::optional<StopReason> reason;
      while (!(reason = stop_reason())) advance();
      return finish(*reason);
    } catch (const Error& error) {
      supply_.wait();
      if (model_is_stale_ && folder_) write_model(best_);
      write_report(message("Failed: ", error.what()));
      throw;
    }
  }

 private:
  bool writes_files() const { return !training_.folder.empty(); }
  /// Whether batches and files may have a thread beside the computation.
  bool has_threads() const {
    const int threads = training_.step.hardware.threads;
    return (threads > 0 ? threads : default_threads()) > 1;
  }
  double seconds() const { return earlier_seconds_ + clock_.seconds(); }
  double epochs_done() const {
    return static_cast<double>(state_.epoch) + static_cast<double>(state_.batch) / static_cast<double>(batches_);
  }

  void note(const std::string& text) const {
    if (training_.callbacks.on_note) training_.callbacks.on_note(text);
  }
  void warn(const std::string& text) const {
    if (training_.callbacks.on_warning) training_.callbacks.on_warning(text);
  }

  void start() {
    for (const std::string& text : score_warnings(training_.model, training_.data, settings_.best_metric)) warn(text);
    for (const std::string& text : training_step_.warnings()) warn(text);
    if (const std::optional<Launch> launch = launch_among_several(); launch && cluster_.size() == 1) {
      warn(message("this process trains alone, although a launcher started it (", launch->evidence, ')'));
    }
    if (writes_files()) check_weight_names(training_.model.weights);
    if (writes_files() || cluster_.size() > 1) data_checksum_ = data_checksum(training_.data);
    if (cluster_.size() > 1) require_equal_ranks();
    if (writes_files() && cluster_.leads()) folder_.emplace(training_.folder, training_.existing);
    if (writes_files() && training_.existing == ExistingRun::resume) resume();
    if (folder_) {
      if (training_.on_folder_ready) training_.on_folder_ready(training_.folder);
      folder_->write_history(history_);
      Json config = training_.model.config;
      if (!training_.data_dir.empty()) config["data_dir"] = training_.data_dir;
      write_file(folder_->file(run_file::config), config.pretty() + '\n');
      // The run may have been killed between its checkpoint and its model.
      if (state_.best) write_model(best_);
    }
    count_sampled_classes(training_.network.loss.graph(), training_.data);
    earlier_seconds_ = state_.seconds;
    clock_ = Stopwatch();
    write_report({});
    agree_on_signals();
  }

  void require_equal_ranks() const {
    const std::string own = data_checksum_ + training_.model.config.dump();
    std::string leaders = own;
    cluster_.broadcast(leaders);
    if (leaders != own) fail<InputError>("Rank ", cluster_.rank(), " has another config or other data than rank 0");
  }

  void resume() {
    const std::string path = path_in(training_.folder, run_file::checkpoint);
    const bool found = folder_ && folder_->holds(run_file::checkpoint);
    std::string bytes = found ? read_file(path) : std::string();
    if (found && bytes.empty()) fail<InputError>(path, " is empty");
    cluster_.broadcast(bytes);
    if (bytes.empty()) {
      note(training_.folder + " holds no checkpoint, so the run starts from the beginning");
      return;
    }
    const Checkpoint checkpoint = parse_checkpoint(bytes, path);
    for (const std::string& edit : check_resumable(checkpoint, training_, data_checksum_, training_step_.state()))
      note(edit);
    set_values(training_step_.state(), checkpoint.variables);
    training_step_.set_carried_state(checkpoint.carried);
    state_ = checkpoint.state;
    checkpoint_step_ = state_.step;
    if (state_.best) best_ = checkpoint.best.empty() ? training_step_.model_weights() : checkpoint.best;
    if (folder_ && folder_->holds(run_file::metrics)) history_ = read_history(folder_->file(run_file::metrics));
    std::erase_if(history_, [&](const EvaluationRecord& record) {
      return record.step > state_.evaluated_step || !record.test.empty();
    });
    note(message("resuming after step ", state_.step));
  }

  /// Clocks and signals differ between ranks, so each of these holds for all if it does for one.
  void agree_on_signals() {
    const auto vote = [](bool yes) { return yes ? 1.0 : 0.0; };
    std::array votes{vote(training_.callbacks.should_stop && training_.callbacks.should_stop()),
                     vote(settings_.time_budget_seconds && seconds() >= *settings_.time_budget_seconds),
                     vote(since_checkpoint_.seconds() >= settings_.checkpoint_seconds),
                     vote(since_checkpoint_.seconds() >= least_seconds_between_saves)};
    cluster_.sum(std::span<double>(votes));
    stop_requested_ = votes[0] > 0;
    out_of_time_ = votes[1] > 0;
    checkpoint_due_ = votes[2] > 0;
    may_save_ = votes[3] > 0;
  }

  std::optional<StopReason> stop_reason() const {
    if (state_.epoch >= settings_.epochs) return StopReason::finished;
    const std::optional<std::int64_t>& patience = settings_.early_stopping.patience;
    if (patience && state_.patience.bad_evaluations >= *patience) return StopReason::early_stopping;
    if (stop_requested_) return StopReason::requested;
    if (out_of_time_) return StopReason::time_budget;
    return std::nullopt;
  }

  void advance() {
    take_training_step();
    writer_.check();
    const bool epoch_ended = state_.batch == 0;
    const bool evaluation_due = settings_.validate_unit == TimeUnit::step
                                    ? state_.step % settings_.validate_every == 0
                                    : epoch_ended && state_.epoch % settings_.validate_every == 0;
    if (evaluation_due) evaluate(/*scheduled=*/true);
    agree_on_signals();
    if (checkpoint_due_ || (may_save_ && (epoch_ended || model_is_stale_))) save();
    if (since_report_.seconds() >= std::max(seconds_between_reports, 10 * report_seconds_)) write_report({});
  }

  /// Fetches the next batches, has `TrainingStep` update the weights at the scheduled rates, and records the result.
  void take_training_step() {
    const std::int64_t first = state_.batch;
    const std::int64_t end = std::min(batches_, first + settings_.accumulate);
    const std::vector<BatchShare> batches = supply_.take({state_.epoch, first, end});
    const SchedulePosition position{state_.epoch, state_.step, steps_per_epoch_, state_.plateau.scale};
    std::vector<double> rates;
    for (const TrainedGroup& group : training_step_.groups()) {
      rates.push_back(scheduled_rate(settings_, group.learning_rate, position));
    }

    supply_.expect({state_.epoch, end, std::min(batches_, end + settings_.accumulate)});
    StepRecord record =
        training_step_.run(batches, state_.epoch * batches_ + first, rates, [&] { return supply_.upcoming(); });
    supply_.wait();
    record.epoch = state_.epoch + 1;
    record.step = ++state_.step;
    record.epochs = settings_.epochs;
    record.steps_per_epoch = steps_per_epoch_;
    if (settings_.time_budget_seconds) record.seconds_left = std::max(0.0, *settings_.time_budget_seconds - seconds());
    record.epochs_done = static_cast<double>(state_.epoch) + static_cast<double>(end) / static_cast<double>(batches_);
    state_.learning_rate = record.learning_rate;
    if (record.skipped) {
      count_skipped_step(end, /*last=*/end == batches_ && record.epoch == settings_.epochs);
    } else {
      state_.skipped_in_a_row = 0;
      state_.recent.add(record);
      state_.trace.add(record.epochs_done, record);
    }

    state_.batch = end % batches_;
    if (end == batches_) {
      ++state_.epoch;
      training_step_.reset_carried_state();
    }
    if (training_.callbacks.on_step) training_.callbacks.on_step(record);
  }

  /// A step whose gradient is not finite changes no weight. A few give a warning, and too many in a row end the run.
  void count_skipped_step(std::int64_t end, bool last) {
    ++state_.skipped;
    ++state_.skipped_in_a_row;
    const auto location = [&](std::int64_t index) {
      return message("batch ", index + 1, " of epoch ", state_.epoch + 1);
    };
    // A short run must not end well when its whole last epoch was skipped.
    const std::int64_t limit =
        last ? std::min(settings_.max_skipped_steps, steps_per_epoch_) : settings_.max_skipped_steps;
    if (state_.skipped_in_a_row < limit) {
      constexpr std::int64_t max_warnings = 10;
      if (state_.skipped > max_warnings) return;
      warn(message("skipped ", location(state_.batch), ": the gradient is not finite",
                   state_.skipped == max_warnings ? ". Further skips are only counted" : ""));
      return;
    }
    std::int64_t index = state_.batch;
    std::string cause;
    for (std::int64_t next = index; next < end && cause.empty(); ++next) {
      index = next;
      cause = training_step_.diagnose(*training_.data.train, state_.epoch, index);
    }
    if (state_.best) training_step_.set_model_weights(best_);
    fail("The gradient was not finite for ", state_.skipped_in_a_row, " steps in a row, up to ", location(index), ". ",
         cause, cause.empty() ? "" : " ", "Lower the learning rate, set train.clip_norm, or scale the data.",
         state_.best ? message(" The best weights, of step ", state_.best->step, ", are kept.") : "");
  }

  Scores validation_scores(const Weights& weights) const {
    const BorrowedWeights borrowed(training_, weights);
    return validate(evaluator_, training_.model, *training_.data.valid, cluster_);
  }

  /// With the thresholds that were chosen for the best weights.
  SavedModel decided(const SavedModel& model) const {
    return state_.best ? with_thresholds(model, state_.best->valid) : model;
  }

  double cost_of(const EvaluationRecord& record) const {
    return as_cost(settings_.best_metric, record.valid.at(settings_.best_metric));
  }

  /// Without validation data, the latest finite weights are the best.
  bool is_best(const EvaluationRecord& record, const Weights& weights) const {
    if (state_.step == 0) return true;
    if (!all_finite(weights)) return false;
    if (record.valid.empty()) return state_.recent.steps > 0;
    if (!std::isfinite(record.valid.at("loss"))) return false;
    return !state_.best || std::isnan(cost_of(*state_.best)) || cost_of(record) < cost_of(*state_.best);
  }

  EvaluationRecord new_record() const {
    return {.epoch = epochs_done(),
            .step = state_.step,
            .seconds = seconds(),
            .learning_rate = state_.learning_rate,
            .skipped_steps = state_.skipped};
  }

  /// One that is not `scheduled` uses up no patience, so that a run which is later extended trains as if never ended.
  void evaluate(bool scheduled) {
    const Weights weights = training_step_.model_weights();
    EvaluationRecord record = new_record();
    record.train = state_.recent.means();
    if (training_.data.valid) record.valid = validation_scores(weights);
    record.seconds = seconds();
    record.best = is_best(record, weights);
    state_.recent = {};
    state_.evaluated_step = state_.step;
    if (record.best) {
      state_.best = record;
      best_ = weights;
      model_is_stale_ = true;
      predictions_.clear();
    }
    publish(record);
    if (scheduled && training_.data.valid) update_patience_and_plateau(cost_of(record));
  }

  void publish(const EvaluationRecord& record) {
    history_.push_back(record);
    if (folder_) folder_->append_history(record);
    if (training_.callbacks.on_evaluation) training_.callbacks.on_evaluation(record);
  }

  void update_patience_and_plateau(double cost) {
    state_.patience.observe(settings_.early_stopping.min_improvement, cost);
    const auto* plateau = std::get_if<PlateauSchedule>(&settings_.schedule);
    if (plateau == nullptr || !state_.plateau.observe(*plateau, cost)) return;
    const bool restores = plateau->restore_best && state_.best;
    if (restores) training_step_.set_model_weights(best_);
    note(message(settings_.best_metric, " has stalled: lowering the learning rate",
                 restores ? message(", from the weights of step ", state_.best->step) : ""));
  }

  /// The checkpoint comes first: the model can be written again from it.
  void save() {
    const bool stale = std::exchange(model_is_stale_, false);
    checkpoint_step_ = state_.step;
    if (!writes_files()) return;
    const Weights carried = training_step_.carried_state();
    state_.seconds = seconds();
    if (folder_) {
      const bool best_is_present = state_.best && state_.best->step == state_.step;
      // Tensors are copied when they are next changed, so the writer's stay as they are now. It holds one set at most.
      writer_.wait();
      Checkpoint checkpoint{training_.model.config,
                            data_checksum_,
                            state_,
                            values_of(training_step_.state()),
                            carried,
                            best_is_present ? Weights() : best_};
      std::function<void()> write = [this, checkpoint = std::move(checkpoint),
                                     model = stale ? std::optional(model_file(best_)) : std::nullopt] {
        write_checkpoint(folder_->file(run_file::checkpoint), checkpoint);
        if (model) write_safetensors(folder_->file(run_file::model), *model);
      };
      has_threads() ? writer_.start(std::move(write)) : write();
    }
    since_checkpoint_ = Stopwatch();
  }

  TensorFile model_file(const Weights& weights) const {
    const BorrowedWeights borrowed(training_, weights);
    const std::string path = folder_->file(run_file::model);
    if (training_.float32_model == nullptr) return model_contents(path, decided(training_.model), nullptr);
    const SavedModel float32_model = decided(*training_.float32_model);
    return model_contents(path, decided(training_.model), &float32_model);
  }

  void write_model(const Weights& weights) {
    writer_.wait();
    write_safetensors(folder_->file(run_file::model), model_file(weights));
  }

  /// An empty `outcome` stands for a run that goes on.
  void write_report(const std::string& outcome) {
    if (!folder_) return;
    state_.seconds = seconds();
    const Stopwatch writing;
    try {
      if (state_.best && (predictions_.empty() || (!outcome.empty() && !training_.data.valid))) {
        const BorrowedWeights borrowed(training_, best_);
        predictions_ =
            view_predictions(decided(training_.model), training_.data, training_.step.hardware,
                             /*ended=*/!outcome.empty(), /*tested=*/!history_.empty() && !history_.back().test.empty());
      }
      write_file(folder_->file(run_file::report), run_report(training_, state_, history_, predictions_, outcome));
    } catch (const Error& error) {
      warn(message("the report was not refreshed: ", error.what()));
    }
    report_seconds_ = writing.seconds();
    since_report_ = Stopwatch();
  }

  TrainResult finish(StopReason reason) {
    TrainResult result{reason};
    if (reason == StopReason::requested) {
      if (checkpoint_step_ != state_.step) save();
      const bool latest_is_best = (!state_.best || !training_.data.valid) && all_finite(training_step_.model_weights());
      if (latest_is_best) best_ = training_step_.model_weights();
      if (latest_is_best && folder_) write_model(best_);
    } else {
      if (state_.evaluated_step != state_.step) {
        evaluate(/*scheduled=*/false);
        save();
      }
      if (checkpoint_step_ != state_.step) save();
      if (!state_.best) fail("No evaluation found finite weights with a finite loss, so there is no model.");
      calibrate_best_weights();
      if (training_.data.test) result.test = test_best_weights();
    }
    writer_.wait();
    if (state_.best) result.valid = state_.best->valid;
    for (const std::string& text : threshold_warnings(training_.model, result.valid)) warn(text);
    write_report(describe(reason));
    if (!best_.empty()) training_step_.set_model_weights(best_);
    result.history = history_;
    return result;
  }

  /// After the last checkpoint, so that a run which is later extended trains as if never ended.
  void calibrate_best_weights() {
    Weights factors;
    {
      const BorrowedWeights borrowed(training_, best_);
      factors = calibrate_quantiles(training_.model, training_.data.valid.get(), training_.step.hardware,
                                    training_.callbacks);
    }
    if (factors.empty() || !state_.best) return;
    for (const auto& [name, value] : factors) best_[name] = value;
    state_.best->valid = validation_scores(best_);
    predictions_.clear();
    if (folder_) write_model(best_);
  }

  Scores test_best_weights() {
    EvaluationRecord record = *state_.best;
    const BorrowedWeights borrowed(training_, best_);
    record.test = evaluator_.run(*training_.data.test, cluster_, record.valid);
    record.seconds = seconds();
    publish(record);
    return record.test;
  }

  static std::string describe(StopReason reason) {
    constexpr std::array words{"Finished", "Stopped early", "Out of time", "Interrupted"};
    return words.at(static_cast<std::size_t>(reason));
  }

  const Training& training_;
  const TrainOptions& settings_;
  Cluster& cluster_;
  std::int64_t batches_;
  std::int64_t steps_per_epoch_;
  SavedModel rounded_;
  Evaluator evaluator_;
  TrainingStep training_step_;
  BatchSupply supply_;

  TrainingState state_;
  Weights best_;
  std::vector<EvaluationRecord> history_;

  std::optional<RunFolder> folder_;
  /// After the folder, which must stay locked until this has ended.
  Background writer_;
  std::string data_checksum_;
  std::string predictions_;
  std::int64_t checkpoint_step_ = -1;
  bool model_is_stale_ = false;

  double earlier_seconds_ = 0;
  /// What the last report took. One that scores a large split is written less often.
  double report_seconds_ = 0;
  Stopwatch clock_, since_checkpoint_, since_report_;
  bool stop_requested_ = false;
  bool out_of_time_ = false;
  bool checkpoint_due_ = false;
  bool may_save_ = false;
};

}  // namespace

TrainResult train(const Training& training, std::vector<Function>* functions) {
  Run run(training);
  TrainResult result = run.complete();
  if (functions != nullptr) *functions = run.functions();
  return result;
}

}  // namespace gyre
