#include "cli/commands.hpp"
#include "io/files.hpp"
#include "train/report/comparison.hpp"

namespace gyre {
namespace {

class ReportCommand final : public Command {
 public:
  void declare(Arguments& arguments) override {
    arguments.add("RUN", folders_, "Run folders", {.required = true});
    arguments.add("-o,--output", page_, "Also write an HTML page, with the runs' curves", {.placeholder = "FILE"});
  }

  int run(const CommandContext& /*context*/) override {
    const RunComparison comparison = compare_runs(folders_);
    if (!page_.empty()) write_file(page_, comparison.html);
    if (page_ != "-") CommandContext::print(comparison.text);
    return 0;
  }

 private:
  std::vector<std::string> folders_;
  std::string page_;
};

}  // namespace

std::shared_ptr<Command> make_report_command() { return std::make_shared<ReportCommand>(); }

}  // namespace gyre
