#include <cmath>
#include <utility>

#include "cli/commands.hpp"
#include "cli/model_arguments.hpp"
#include "cli/predict/predict_table.hpp"
#include "core/messages/message.hpp"
#include "io/files.hpp"
#include "model/file/saved_model.hpp"
#include "train/jobs/forecast_job.hpp"

namespace gyre {
namespace {

std::string cell_at(const ForecastTable::Column& column, std::size_t row) {
  if (column.is_text) return column.texts[row];
  const double value = column.numbers[row];
  if (std::isnan(value)) return {};
  return column.is_whole ? std::to_string(std::llround(value)) : Json(value).dump();
}

class ForecastCommand final : public Command {
 public:
  void declare(Arguments& arguments) override {
    add_model_argument(arguments, model_);
    arguments.add("FILE", request_.files, "The history. Each further file continues the series of those before it",
                  {.required = true});
    arguments.add("-o,--output", output_, "Where to write the table, a .csv or .tsv file", {.placeholder = "FILE"});
    add_reading_arguments(arguments, request_.settings);
    arguments.add_flag("--partial", request_.partial, "Only warn of the series that cannot be forecast");
    arguments.add_hardware();
    arguments.add_plugin();
    arguments.add_quiet();
  }

  int run(const CommandContext& context) override {
    std::vector<std::string> inputs = request_.files;
    inputs.push_back(model_file_at(model_));
    check_output_path(output_, inputs);
    refuse_binary_output(output_, ".csv or .tsv");
    warn_of_unknown_suffix(output_, {".csv", ".tsv"}, "CSV");
    const Callbacks callbacks = context.callbacks();
    const Model model =
        load_exact_model(model_, {.threads = context.hardware.threads, .device = context.hardware.device}, callbacks);
    const ForecastTable table = forecast(model, request_, context.registry, callbacks);

    TableWriter writer(output_);
    std::vector<std::string> cells;
    for (const ForecastTable::Column& column : table.columns) cells.push_back(column.name);
    writer.write(cells);
    for (std::size_t row = 0; row < table.rows; ++row) {
      for (std::size_t i = 0; i < cells.size(); ++i) cells[i] = cell_at(table.columns[i], row);
      writer.write(cells);
    }
    writer.commit();
    if (output_ != "-") context.note(message("wrote ", table.rows, " rows to ", output_));
    return 0;
  }

 private:
  std::string model_;
  ForecastRequest request_;
  std::string output_ = "-";
};

}  // namespace

std::shared_ptr<Command> make_forecast_command() { return std::make_shared<ForecastCommand>(); }

}  // namespace gyre
