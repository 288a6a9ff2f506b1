#include <gyre/cli/command_line.hpp>

int main(int argc, char** argv) { return gyre::run_command_line(argc, argv); }
