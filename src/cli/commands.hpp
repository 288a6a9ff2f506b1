#pragma once

#include "cli/command.hpp"

namespace gyre {

std::shared_ptr<Command> make_predict_command();
std::shared_ptr<Command> make_generate_command();
std::shared_ptr<Command> make_export_command();

}  // namespace gyre
