// Random search with successive halving. All trials train for a quarter of their run, the better half goes on to the
// middle, and the better half of those to the end. A trial is an ordinary run that is stopped and resumed, and each
// round waits for the one before, so the result depends neither on the number of cores nor on interruptions.

#include "train/experiments/tune_job.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <mutex>
#include <set>

#include "core/messages/message.hpp"
#include "core/messages/suggest.hpp"
#include "io/config.hpp"
#include "io/files.hpp"
#include "train/evaluation/metrics.hpp"
#include "train/experiments/search_space.hpp"
#include "train/experiments/side_by_side.hpp"
#include "train/jobs/train_job.hpp"
#include "train/report/wording.hpp"
#include "train/run_folder/config_edits.hpp"
#include "train/run_folder/run_folder.hpp"

namespace gyre {
namespace {

constexpr std::array round_shares{0.25, 0.5, 1.0};
constexpr std::int64_t max_trials = 10'000;
constexpr std::string_view search_file = "search.json";
constexpr std::string_view best_file = "best.json";

struct Trial {
  std::string name;
  Json settings;
  /// The best validation score up to the end of each round that it has been through.
  std::vector<double> scores;
  /// Why it failed. This is not saved, so a resumed search tries it again.
  std::exception_ptr failure;
  std::string error;
};

/// Scores say nothing of trials that measure different things.
void require_comparable(const JobConfig& config, const SearchRange& range) {
  const auto varies = [&](std::initializer_list<const char*> sections) {
    return std::ranges::any_of(sections, [&](const char* section) { return ConfigEdit{range.path}.within(section); });
  };
  const std::string place = message("search.", in_quotes(range.path));
  if (range.path == "data" || range.path == "train" ||
      varies({"search", "data_dir", "data.valid", "data.test", "data.split", "data.targets", "data.label",
              "data.horizon", "train.best_metric"}))
    config.root.fail(place, "trials must be scored in the same way on the same targets; leave this out");
  if (varies({"data.train", "data.continued_by"}) && !config.data.given("valid"))
    config.root.fail(place, "the validation split is cut from these files; name files of its own in data.valid");
  const std::string& metric = config.settings.best_metric;
  if (changes_metric(ConfigEdit{range.path}, metric, config.filled())) {
    config.root.fail(place, message("this changes what the ", metric, " measures, so it cannot rank the trials; ",
                                    R"(set train.best_metric, such as to "mae" or "accuracy")"));
  }
}

class Search {
 public:
  Search(const TuneJob& job, const Registry& registry, const Callbacks& callbacks)
      : job_(job), registry_(registry), callbacks_(callbacks), folder_(job.folder("tune")), source_(job.config) {
    if (job.trials < 1 || job.trials > max_trials) fail<InputError>("--trials must be from 1 to ", max_trials);
    if (job.config.file == "-") fail<InputError>("each trial reads the config anew, so name a file, and not -");
    const JobConfig config = JobConfig::load(source_, registry);
    const std::vector<SearchRange> space = read_search_space(config.root);
    if (space.empty()) {
      config.root.fail("search", R"(name what to vary, such as "search": {"train.optimizer.learning_rate": )"
                                 R"({"low": 0.0001, "high": 0.01, "log": true}})");
    }
    for (const SearchRange& range : space) require_comparable(config, range);
    metric_ = config.settings.best_metric;
    config_ = read_config(source_.file, source_.overrides);
    config_["data_dir"] = config.data_dir;
    // Test files are not even opened. A test split within the training files is cut off, and never scored.
    const Json data = config.data.filled();
    if (const Json* test = data.find("test"); test != nullptr && test->is_array())
      source_.overrides.emplace_back("data.test=null");
    for (Json& settings : draw_trials(space, job.trials, config.seed))
      trials_.push_back({message("trial_", trials_.size() + 1), std::move(settings)});
    if (std::ssize(trials_) < job.trials && callbacks.on_note)
      callbacks.on_note(message("the search holds only ", trials_.size(), " different trials"));
  }

  std::optional<Json> run() {
    open_folder();
    std::vector<Trial*> running;
    for (Trial& trial : trials_) running.push_back(&trial);
    const bool on_gpu = job_.hardware.device.kind == Device::Kind::cuda;
    const int at_once = on_gpu ? 1 : job_.hardware.threads > 0 ? job_.hardware.threads : default_threads();
    for (std::size_t round = 0; round < round_shares.size(); ++round) {
      const auto task = [&](std::size_t index, const Callbacks& own) { advance(*running[index], round, own); };
      if (!run_side_by_side(running.size(), at_once, callbacks_, task)) return std::nullopt;
      const auto before = [&](const Trial* a, const Trial* b) { return cost(*a, round) < cost(*b, round); };
      std::ranges::stable_sort(running, before);
      if (running[0]->failure) std::rethrow_exception(running[0]->failure);
      std::erase_if(running, [](const Trial* trial) { return trial->failure != nullptr; });
      // Two go on to the end, as a lead at half time says little.
      running.resize(std::max((running.size() + 1) / 2, std::min<std::size_t>(running.size(), 2)));
    }
    return conclude();
  }

 private:
  double cost(const Trial& trial, std::size_t round) const {
    if (trial.failure) return std::numeric_limits<double>::infinity();
    const double score = trial.scores.at(round);
    return std::isfinite(score) ? as_cost(metric_, score) : std::numeric_limits<double>::max();
  }

  void open_folder() {
    namespace fs = std::filesystem;
    const std::string path = path_in(folder_, search_file);
    if (fs::exists(path) && job_.existing == ExistingRun::refuse)
      fail<InputError>(folder_, " holds a search already. Add --resume or --overwrite, or give another --out.");
    lock_.emplace(folder_);
    if (fs::exists(path)) {
      const Json saved = Json::parse(read_file(path), path);
      job_.existing == ExistingRun::resume ? restore(saved) : remove_trials(saved);
    }
    for (const Trial& trial : trials_) {
      if (job_.existing != ExistingRun::resume) RunFolder::check(path_in(folder_, trial.name), ExistingRun::refuse);
    }
  }

  void restore(const Json& saved) {
    for (const ConfigEdit& edit : config_edits(saved.at("config"), config_)) {
      if (edit.within("data_dir")) continue;
      fail<InputError>("Cannot resume the search in ", folder_, ": ", edit.describe(),
                       ". Undo that, or give --overwrite or another --out.");
    }
    const std::vector<Json>& earlier = saved.at("trials").items();
    if (earlier.size() > trials_.size())
      fail<InputError>("--trials: the search in ", folder_, " has ", earlier.size(), "; give at least as many");
    for (std::size_t i = 0; i < earlier.size(); ++i) {
      trials_[i].settings = earlier[i].at("settings");
      for (const Json& score : earlier[i].at("scores").items())
        trials_[i].scores.push_back(score.is_null() ? std::nan("") : score.as_number());
    }
  }

  /// Only the files that Gyre wrote.
  void remove_trials(const Json& saved) const {
    for (std::size_t i = 1; i <= saved.at("trials").items().size(); ++i) {
      const std::string trial = path_in(folder_, message("trial_", i));
      if (std::filesystem::exists(trial)) RunFolder::remove(trial);
    }
    std::filesystem::remove(path_in(folder_, best_file));
    std::filesystem::remove(path_in(folder_, search_file));
  }

  void save() const {
    Json trials = Json::array();
    for (const Trial& trial : trials_) trials.push_back({{"settings", trial.settings}, {"scores", trial.scores}});
    write_file(path_in(folder_, search_file), Json{{"config", config_}, {"trials", trials}}.pretty() + '\n');
  }

  static std::vector<std::string> overrides_of(const Trial& trial) {
    std::vector<std::string> overrides;
    for (const std::string& path : trial.settings.keys())
      overrides.push_back(message(path, '=', trial.settings.at(path).dump()));
    return overrides;
  }

  /// Trials that read the same data would all say the same of it.
  void warn_once(const std::string& cause, const std::string& text, const Callbacks& outer) {
    const std::scoped_lock lock(mutex_);
    if (warnings_.insert(cause).second) outer.on_warning(text);
  }

  /// Runs on a thread of its own.
  void advance(Trial& trial, std::size_t round, const Callbacks& outer) {
    if (trial.scores.size() > round) return;
    try {
      if (const std::optional<double> score = train_until(trial, round_shares[round], outer))
        record_score(trial, *score, outer);
    } catch (const Error& error) {
      trial.failure = std::current_exception();
      trial.error = error.what();
      warn_once(trial.error, message(trial.name, " failed: ", trial.error), outer);
    }
  }

  void record_score(Trial& trial, double score, const Callbacks& outer) {
    const std::scoped_lock lock(mutex_);
    trial.scores.push_back(score);
    save();
    outer.on_note(message(trial.name, "  round ", trial.scores.size(), " of ", round_shares.size(), "  valid ", metric_,
                          ' ', score_text(score), "  ", trial.settings.dump()));
  }

  /// The best score up to the first evaluation at or past `share` of the run. Empty if the search was stopped.
  std::optional<double> train_until(const Trial& trial, double share, const Callbacks& outer) {
    TrainJob job{.config = source_,
                 .out = path_in(folder_, trial.name),
                 .existing = ExistingRun::resume,
                 .hardware = job_.hardware,
                 .is_trial = true};
    job.hardware.threads = 1;
    std::ranges::copy(overrides_of(trial), std::back_inserter(job.config.overrides));
    const TrainOptions settings = JobConfig::load(job.config, registry_).settings;
    const auto ends_round = [&](const EvaluationRecord& record) {
      return share < 1 && (record.epoch >= share * static_cast<double>(settings.epochs) ||
                           (settings.time_budget_seconds && record.seconds >= share * *settings.time_budget_seconds));
    };
    job.on_folder_ready = [&](const std::string& /*folder*/) {
      const std::scoped_lock lock(mutex_);
      if (!std::exchange(is_saved_, true)) save();
    };
    const auto best_of = [&](const std::vector<EvaluationRecord>& history) {
      double score = std::nan("");
      for (const EvaluationRecord& record : history) {
        if (record.best) score = record.valid.at(metric_);
        if (ends_round(record)) break;
      }
      return score;
    };
    // With few evaluations, the round before may have ended past the end of this one.
    if (!trial.scores.empty()) {
      const std::vector<EvaluationRecord> history = read_history(path_in(job.out, run_file::metrics));
      if (std::ranges::any_of(history, ends_round)) return best_of(history);
    }
    bool ended = false;
    const Callbacks callbacks{
        .on_evaluation = [&](const EvaluationRecord& record) { ended = ended || ends_round(record); },
        .on_warning = [&](const std::string& text) { warn_once(text, text, outer); },
        .should_stop = [&] { return ended || outer.should_stop(); }};
    Cluster alone;
    const TrainResult result = run_train_job(job, registry_, alone, callbacks).training;
    if (result.reason == StopReason::requested && !ended) return std::nullopt;
    return best_of(result.history);
  }

  Json conclude() const {
    std::vector<const Trial*> ranked;
    for (const Trial& trial : trials_) ranked.push_back(&trial);
    const auto order = [&](const Trial* trial) {
      if (trial->failure) return std::pair{0, 0.0};
      return std::pair{-static_cast<int>(trial->scores.size()), cost(*trial, trial->scores.size() - 1)};
    };
    std::ranges::stable_sort(ranked, {}, order);
    Json best = config_;
    best.erase("search");
    for (const std::string& setting : overrides_of(*ranked[0])) apply_setting(best, setting);
    write_file(path_in(folder_, best_file), best.pretty() + '\n');

    Json result{{"metric", metric_}, {"best", path_in(folder_, best_file)}, {"trials", Json::array()}};
    for (const Trial* trial : ranked) {
      Json entry{{"run", path_in(folder_, trial->name)},
                 {"state", trial->failure                               ? "failed"
                           : trial->scores.size() < round_shares.size() ? "stopped"
                                                                        : "finished"},
                 {"score", trial->failure ? Json() : Json(trial->scores.back())},
                 {"settings", trial->settings}};
      if (trial->failure) entry["error"] = trial->error;
      result["trials"].push_back(std::move(entry));
    }
    return result;
  }

  const TuneJob& job_;
  const Registry& registry_;
  const Callbacks& callbacks_;
  std::string folder_;
  /// Of the trials, without test files.
  ConfigSource source_;
  /// As the user gave it, with an absolute "data_dir".
  Json config_;
  std::string metric_;
  std::optional<RunFolder::Lock> lock_;

  /// For the trials' scores, the file of the search, and what follows.
  std::mutex mutex_;
  std::vector<Trial> trials_;
  std::set<std::string> warnings_;
  bool is_saved_ = false;
};

}  // namespace

std::optional<Json> run_tune_job(const TuneJob& job, const Registry& registry, const Callbacks& callbacks) {
  return Search(job, registry, callbacks).run();
}

}  // namespace gyre
