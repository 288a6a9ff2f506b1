#include "train/jobs/forecast_job.hpp"

#include <limits>

#include "core/messages/message.hpp"
#include "core/messages/suggest.hpp"
#include "core/signature/details.hpp"
#include "core/signature/float64_fields.hpp"
#include "data/table/future.hpp"
#include "model/file/float64_model.hpp"
#include "train/jobs/job_messages.hpp"
#include "train/jobs/reading_options.hpp"
#include "train/output_columns.hpp"

namespace gyre {
namespace {

std::shared_ptr<const TableSplit> future_examples(const Model& model, const ForecastRequest& request,
                                                  const Registry& registry, const Callbacks& callbacks) {
  if (request.files.empty()) fail<InputError>("name a file with the history to forecast from");
  std::unique_ptr<Reader> reader;
  if (const Json* data = model.config().find("data")) {
    const Options root(Json{{"data", with_reading_options(*data, request.settings)}}, "the model's config");
    const Options options = root.required_typed("data", "", registry.family<Reader>());
    root.finish();
    reader = registry.make<Reader>(options);
  }
  const auto* table = dynamic_cast<const FutureReader*>(reader.get());
  if (table == nullptr || ForecastDetails::read(model.signature()).horizon.value_or(0) == 0) {
    fail<InputError>(R"(this model does not forecast: its data is not of type csv with a "horizon". )",
                     "For its outputs, use predict");
  }
  DataContext context = data_context({}, 0, callbacks);
  context.fitted = &model.signature();
  return table->read_future(request.files, request.partial, context);
}

void add_cell(ForecastTable::Column& column, const Json& cell) {
  if (column.is_text) return column.texts.push_back(cell.is_null() ? "" : cell.as_string());
  column.numbers.push_back(cell.is_null() ? std::numeric_limits<double>::quiet_NaN() : cell.as_number());
}

}  // namespace

ForecastTable forecast(const Model& model, const ForecastRequest& request, const Registry& registry,
                       const Callbacks& callbacks) {
  const std::shared_ptr<const TableSplit> examples = future_examples(model, request, registry, callbacks);
  if (callbacks.on_note) callbacks.on_note(examples->summary());
  const std::int64_t horizon = ForecastDetails::read(model.signature()).horizon.value_or(1);
  ForecastTable table;
  for (const std::string& name : examples->key_names()) table.columns.push_back({name, /*is_text=*/true});
  if (horizon > 1) table.columns.push_back({.name = "ahead", .is_whole = true});

  std::vector<OutputColumns> outputs;
  std::int64_t example = 0;
  std::int64_t not_finite = 0;
  for (std::int64_t index = 0; index < examples->batches(); ++index) {
    const Batch results = model.predict(examples->batch(0, index));
    for (std::size_t i = outputs.size(); i < model.outputs().size(); ++i) {
      const std::string& name = model.outputs()[i].name;
      const OutputColumns& output = outputs.emplace_back(model, i, results.at(name), horizon);
      if (!output.fits()) fail<InputError>("the output ", in_quotes(name), " does not make a table; use predict");
      for (const std::string& title : output.names())
        table.columns.push_back({title, output.starts_with_label() && &title == output.names().data()});
    }
    const std::vector<TableWindow> windows = examples->windows_in(index);
    for (std::int64_t row = 0; row < std::ssize(windows); ++row, ++example) {
      const TableWindow& window = windows[row];
      for (std::int64_t ahead = 0; ahead < horizon; ++ahead, ++table.rows) {
        std::vector<Json> cells = Json(examples->key_values(example, window.length - 1, ahead)).items();
        if (horizon > 1) cells.emplace_back(ahead + 1);
        for (const OutputColumns& output : outputs)
          not_finite += output.add(results, row, window.length - 1, ahead, cells) ? 0 : 1;
        for (std::size_t i = 0; i < cells.size(); ++i) add_cell(table.columns[i], cells[i]);
      }
    }
  }
  if (not_finite > 0) warn(callbacks, message(not_finite, " forecasts hold numbers that are not finite, left blank"));
  return table;
}

Model load_exact_model(const std::string& path, const ModelOptions& options, const Callbacks& callbacks) {
  Model model = Model::load(path, options);
  const std::string losses = float32_losses(model.signature());
  if (losses.empty()) return model;
  const std::string bytes = float64_model_bytes(path);
  if (!bytes.empty()) return Model::from_bytes(std::as_bytes(std::span(bytes)), options);
  warn(callbacks, "this model takes and gives float32, so it misses what is finer: " + losses);
  return model;
}

}  // namespace gyre
