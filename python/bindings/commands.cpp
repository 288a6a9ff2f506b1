#include <chrono>

#include "bindings.hpp"
#include "cli/host.hpp"
#include "gyre/cli/command_line.hpp"

namespace gyre::python {
namespace {

Json json_of(const Scores& scores) {
  Json json = Json::object();
  for (const auto& [name, value] : scores) json.append(name, value);
  return json;
}

Json json_of(const StepRecord& record) {
  return {{"epoch", record.epoch},
          {"step", record.step},
          {"epochs", record.epochs},
          {"steps_per_epoch", record.steps_per_epoch},
          {"loss", record.loss},
          {"learning_rate", record.learning_rate},
          {"gradient_norm", record.gradient_norm},
          {"skipped", record.skipped}};
}

Json json_of(const EvaluationRecord& record) {
  return {{"epoch", record.epoch},          {"step", record.step},
          {"seconds", record.seconds},      {"learning_rate", record.learning_rate},
          {"train", json_of(record.train)}, {"valid", json_of(record.valid)},
          {"test", json_of(record.test)},   {"best", record.best}};
}

/// Passes a command's events to Python, from a thread that has released the GIL. An exception there, such as Ctrl-C's,
/// asks the command to stop, and waits until it has saved its work.
class Listener {
 public:
  explicit Listener(nb::handle listen) : listen_(listen) {}

  void tell(const char* kind, const std::string& text) {
    in_python([&] { stops_ = listen_(kind, bytes_of(text)).is(Py_True) || stops_; });
  }

  bool should_stop() {
    // Not at every step, since another thread may keep the GIL for milliseconds.
    if (const Clock::time_point now = Clock::now(); now - polled_at_ > std::chrono::milliseconds(50)) {
      in_python([] {
        if (PyErr_CheckSignals() != 0) throw nb::python_error();
      });
      polled_at_ = now;
    }
    return stops_;
  }

  void raise_what_waits() const {
    if (raised_) std::rethrow_exception(raised_);
  }

 private:
  using Clock = std::chrono::steady_clock;

  template <class Work>
  void in_python(const Work& work) {
    const nb::gil_scoped_acquire acquire;
    try {
      work();
    } catch (const nb::python_error&) {
      if (!raised_) raised_ = std::current_exception();
      stops_ = true;
    }
  }

  nb::handle listen_;
  bool stops_ = false;
  std::exception_ptr raised_;
  Clock::time_point polled_at_;
};

std::vector<std::string> strings_of(const std::vector<nb::bytes>& words) {
  std::vector<std::string> strings;
  for (const nb::bytes& word : words) strings.emplace_back(view_of(word));
  return strings;
}

nb::dict run_command(const std::vector<nb::bytes>& words, const nb::dict& inputs,
                     const std::vector<std::string>& outputs, nb::handle listen, bool tells_steps) {
  Listener listener(listen);
  CommandHost host;
  for (const auto& [path, bytes] : inputs)
    host.files.inputs.emplace(view_of(nb::cast<nb::bytes>(path)), view_of(nb::cast<nb::bytes>(bytes)));
  for (const std::string& name : outputs) host.files.outputs.emplace(name, "");
  host.callbacks = {
      .on_step =
          [&](const StepRecord& record) {
            if (tells_steps) listener.tell("step", json_of(record).dump());
          },
      .on_evaluation = [&](const EvaluationRecord& record) { listener.tell("evaluation", json_of(record).dump()); },
      .on_note = [&](const std::string& text) { listener.tell("note", text); },
      .on_warning = [&](const std::string& text) { listener.tell("warning", text); },
      .should_stop = [&] { return listener.should_stop(); }};
  host.on_progress = [&](const std::string& text) { listener.tell("progress", text); };

  const std::vector<std::string> arguments = strings_of(words);
  try {
    without_gil([&] { return host.run(arguments); });
  } catch (const Error&) {
    listener.raise_what_waits();
    throw;
  }
  listener.raise_what_waits();
  nb::dict written;
  for (const auto& [name, bytes] : host.files.outputs) written[name.c_str()] = bytes_of(bytes);
  return written;
}

int run_program(const std::vector<nb::bytes>& words) {
  std::vector<const char*> argv{"gyre"};
  for (const nb::bytes& word : words) argv.push_back(word.c_str());
  return without_gil([&] { return run_command_line(static_cast<int>(argv.size()), argv.data()); });
}

}  // namespace

void bind_commands(nb::module_& module) {
  module.def("run_command", run_command);
  module.def("run_program", run_program);
}

}  // namespace gyre::python
