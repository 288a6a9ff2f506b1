// What `gyre.torch` is built on. Nothing here knows PyTorch.
#include "bindings.hpp"
#include "host_threads.hpp"
#include "two_pass_function.hpp"

namespace gyre::python {
namespace {

using Tape = TwoPassFunction::Tape;

/// Nanobind's own holder would take the GIL to release it.
struct SharedFunction {
  std::shared_ptr<TwoPassFunction> function;
};

/// `source` is a model file, or else a list of layers as JSON.
Trace trace_source(const nb::bytes& source, bool is_model, const std::string& request,
                   std::optional<std::uint64_t> seed = {}) {
  return without_gil([&] {
    const CallRequest parsed(Json::parse(request));
    return is_model ? trace_model(view_of(source), parsed) : trace_layers(Json::parse(view_of(source)), parsed, seed);
  });
}

nb::tuple start_weights(const nb::bytes& source, bool is_model, const std::string& request, std::uint64_t seed) {
  const Trace trace = trace_source(source, is_model, request, seed);
  nb::list weights;
  for (const Weight& weight : trace.weights)
    weights.append(nb::make_tuple(weight.name, own_array(weight.value), weight.trainable, weight.is_statistic));
  return nb::make_tuple(weights, trace.draws, trace.has_penalty);
}

/// A size that each call decides is given by its name.
std::string describe_results(const nb::bytes& source, bool is_model, const std::string& request) {
  const Trace trace = trace_source(source, is_model, request);
  const auto describe = [](const std::vector<Expr>& values) {
    Json all = Json::array();
    for (const Expr& value : values) {
      Json shape = Json::array();
      for (const Dim& size : value.shape())
        shape.push_back(size.is_constant() ? Json(size.value()) : Json(to_string(size)));
      all.push_back({{"dtype", to_string(value.dtype())}, {"shape", shape}});
    }
    return all;
  };
  return Json{{"arguments", describe(trace.arguments)}, {"results", describe(trace.results)}}.dump();
}

SharedFunction compile_source(const nb::bytes& source, bool is_model, const std::string& request,
                              const std::vector<std::size_t>& wanted, int threads) {
  const Trace trace = trace_source(source, is_model, request);
  return without_gil([&] { return SharedFunction{std::make_shared<TwoPassFunction>(trace, wanted, threads)}; });
}

/// Calls `work` with the arrays as tensors, on the host's threads.
template <class Work>
nb::list compute(const std::vector<Array>& arrays, Tensor (*convert)(const Array&), const Work& work) {
  const std::vector<Tensor> results = without_gil([&] {
    const OnHostThreads threads;
    std::vector<Tensor> tensors;
    for (const Array& array : arrays) tensors.push_back(convert(array));
    return work(tensors);
  });
  nb::list list;
  for (const Tensor& result : results) list.append(shared_capsule(result));
  return list;
}

nb::list call_function(const SharedFunction& self, const std::vector<Array>& arguments) {
  return compute(arguments, borrowed, [&](const std::vector<Tensor>& tensors) { return self.function->call(tensors); });
}

/// The backward pass reads the arguments again. If it `borrows` them, it may run only while they are as they were.
nb::tuple run_forward(const SharedFunction& self, const std::vector<Array>& arguments, bool borrows) {
  std::unique_ptr<Tape> tape;
  const nb::list results = compute(arguments, borrows ? borrowed : copy_of, [&](const std::vector<Tensor>& tensors) {
    tape = std::make_unique<Tape>(self.function, tensors);
    return tape->results();
  });
  return nb::make_tuple(results, nb::cast(tape.release(), nb::rv_policy::take_ownership));
}

nb::list run_backward(Tape& tape, const std::vector<Array>& gradients) {
  return compute(gradients, borrowed, [&](const std::vector<Tensor>& tensors) { return tape.backward(tensors); });
}

void save_source(const nb::bytes& path, const nb::bytes& source, bool is_model, const std::string& request,
                 std::int64_t tokens, const std::map<std::string, Array>& weights) {
  without_gil([&] {
    const std::string file(view_of(path));
    if (is_model) return save_with_weights(file, view_of(source), copies_of(weights));
    save_layers(file, Json::parse(view_of(source)), CallRequest(Json::parse(request)), tokens, copies_of(weights));
  });
}

}  // namespace

void bind_layers(nb::module_& module) {
  nb::class_<Tape>(module, "Tape").def("backward", run_backward);
  nb::class_<SharedFunction>(module, "Function")
      .def("call", call_function)
      .def("forward", run_forward)
      .def("schedule", [](const SharedFunction& self) { return self.function->schedule(); });
  module.def("start_weights", start_weights);
  module.def("describe_results", describe_results);
  module.def("compile", compile_source);
  module.def("save", save_source);
  module.def("find_openmp_of", find_openmp_of);
}

}  // namespace gyre::python
