#include "cli/commands.hpp"

namespace gyre {

std::vector<CommandEntry> all_commands() {
  return {
      {"init", "Write a commented config for a data file", make_init_command()},
      {"train", "Train a model from a config", make_train_command()},
      {"check", "Check a config and its data, and list the layers", make_check_command()},
      {"eval", "Score a trained model, as one JSON object", make_eval_command()},
      {"predict", "Write a trained model's outputs for a file, as JSON Lines", make_predict_command()},
      {"forecast", "Write the future of each series in a table, as CSV", make_forecast_command()},
      {"generate", "Sample text from a language model", make_generate_command()},
      {"quantize", "Write a model with int8 weights, and score it beside the original", make_quantize_command()},
      {"export", "Write a trained model in another tool's format", make_export_command()},
      {"import", "Make a model file from ONNX, or from RTNeural's or GuitarML's JSON", make_import_command()},
      {"report", "Compare runs", make_report_command()},
      {"tune", "Search the ranges of a config's \"search\" for the best settings", make_tune_command()},
      {"backtest", "Train anew at several points in time, and score what follows each", make_backtest_command()},
      {"refit", "Train a run's config once more, on all its data", make_refit_command()},
      {"ensemble", "Join trained models into one that gives their mean", make_ensemble_command()},
      {"schema", "Print every option of a config", make_schema_command()},
  };
}

}  // namespace gyre
