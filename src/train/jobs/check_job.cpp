#include "train/jobs/check_job.hpp"

#include "core/messages/message.hpp"
#include "data/table_split.hpp"
#include "runtime/slow_loops.hpp"
#include "train/evaluation/evaluator.hpp"
#include "train/evaluation/score_warnings.hpp"
#include "train/jobs/job_messages.hpp"
#include "train/jobs/prepared_job.hpp"
#include "train/report/run_report.hpp"
#include "train/report/wording.hpp"

namespace gyre {
namespace {

std::string describe_field(const Field& field) {
  if (field.is_label() && field.steps == "target_steps") {
    return message(field.name, ": ", grouped(field.width()), " labels, a sequence of them per example\n");
  }
  return message(field.name, ": ", grouped(field.width()), field.is_label() ? " label" : " number",
                 field.width() == 1 ? "" : "s", field.is_label() ? ", one" : "",
                 field.per_step() ? " per step\n" : " per example\n");
}

void warn_of_slow_loops(const Network& network, const Callbacks& callbacks) {
  std::vector<Expr> inputs;
  for (const Placeholder& input : network.inputs) inputs.push_back(input.value);
  for (const std::string& text : slow_loops(compile(inputs, {network.loss.train()}))) warn(callbacks, text);
}

}  // namespace

std::string run_check_job(const ConfigSource& source, const Registry& registry, const Callbacks& callbacks,
                          const Hardware& hardware) {
  const JobConfig config = load_config(source, registry, callbacks);
  const std::string processor = describe_hardware(hardware);
  const PreparedJob run(config, registry, callbacks);
  chosen_metrics(config.settings, run.model, run.data);
  for (const std::string& text : score_warnings(run.model, run.data, config.settings.best_metric))
    warn(callbacks, text);
  warn_of_slow_loops(run.network, callbacks);

  Table splits{{"split", run.data.signature.text_unit.empty() ? "examples" : "tokens", "batches"}, {}};
  for (const auto& [name, split] :
       {std::pair{"train", run.data.train}, std::pair{"valid", run.data.valid}, std::pair{"test", run.data.test}}) {
    if (split) splits.rows.push_back({name, grouped(split->examples()), grouped(split->batches())});
  }
  std::string fields;
  for (const Field& field : run.data.signature.inputs) fields += describe_field(field);
  for (const Field& field : run.data.signature.targets) fields += describe_field(field);
  for (const std::string& text : table_summaries(run.data)) fields += message('\n', text, '\n');
  return message(splits.text(), '\n', fields, "\ntraining would use ", processor, "\n\n",
                 describe_classes(run.model, run.data), layer_table(run.network, config.settings).text());
}

}  // namespace gyre
