#pragma once

#include "cli/command.hpp"

namespace gyre {

std::shared_ptr<Command> make_init_command();
std::shared_ptr<Command> make_train_command();
std::shared_ptr<Command> make_check_command();
std::shared_ptr<Command> make_eval_command();
std::shared_ptr<Command> make_predict_command();
std::shared_ptr<Command> make_forecast_command();
std::shared_ptr<Command> make_generate_command();
std::shared_ptr<Command> make_export_command();
std::shared_ptr<Command> make_import_command();
std::shared_ptr<Command> make_quantize_command();
std::shared_ptr<Command> make_schema_command();
std::shared_ptr<Command> make_report_command();
std::shared_ptr<Command> make_ensemble_command();
std::shared_ptr<Command> make_tune_command();
std::shared_ptr<Command> make_backtest_command();
std::shared_ptr<Command> make_refit_command();

}  // namespace gyre
