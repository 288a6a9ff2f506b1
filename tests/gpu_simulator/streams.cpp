// The driver's streams and graphs.
#include <pthread.h>

#include <cfenv>
#include <utility>

#include "driver.hpp"

using namespace gyre::simulator;

struct CUgraph_st {
  int device;
  std::vector<Work> work;
};

struct CUgraphExec_st {
  // A launch under way survives the destruction of its graph.
  std::shared_ptr<const CUgraph_st> graph;
};

struct CUstream_st {
  int device;
  std::vector<Work> pending, captured;
  std::string fault;
  bool capturing = false, spoiled = false;
  CUstreamCaptureMode mode{};
  pthread_t capturer{};
};

namespace gyre::simulator {
namespace {

auto& streams = *new Handles<CUstream_st>;
auto& graphs = *new Handles<CUgraph_st>;
auto& executables = *new Handles<CUgraphExec_st>;

CUstream_st& checked(CUstream handle) {
  const int device = current_device();
  require(handle, CUDA_ERROR_NOT_SUPPORTED, "the simulator does not support the default stream");
  CUstream_st& stream = streams.at(handle);
  require(stream.device == device, CUDA_ERROR_INVALID_HANDLE, "the stream belongs to another device");
  return stream;
}

void refuse_if_capturing(CUstream_st& stream) {
  stream.spoiled = stream.capturing;
  require(!stream.capturing, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "not permitted on a stream during its capture");
}

void drain(CUstream_st& stream) {
  // The caller may flush subnormal numbers, which a GPU does only where told to.
  std::fenv_t environment;
  std::fegetenv(&environment);
  std::fesetenv(FE_DFL_ENV);
  try {
    for (const Work& work : std::exchange(stream.pending, {})) {
      if (stream.fault.empty()) work();
    }
  } catch (const Fault& fault) {
    stream.fault = fault.message;
  }
  std::fesetenv(&environment);
}

}  // namespace

void enqueue(CUstream handle, Work work) {
  CUstream_st& stream = checked(handle);
  require(!stream.spoiled, CUDA_ERROR_STREAM_CAPTURE_INVALIDATED, "an earlier error spoiled the capture");
  (stream.capturing ? stream.captured : stream.pending).push_back(std::move(work));
}

bool is_capturing(CUstream stream) { return checked(stream).capturing; }

bool is_another_stream_busy(CUstream stream) {
  for (const auto& other : streams) {
    if (other.get() != stream && other->device == stream->device && !other->pending.empty()) return true;
  }
  return false;
}

void refuse_during_capture() {
  current_device();
  for (const auto& stream : streams) {
    if (stream->mode == CU_STREAM_CAPTURE_MODE_GLOBAL ||
        (stream->mode == CU_STREAM_CAPTURE_MODE_THREAD_LOCAL && pthread_equal(stream->capturer, pthread_self()))) {
      refuse_if_capturing(*stream);
    }
  }
}

void synchronize(CUstream handle) {
  CUstream_st& stream = checked(handle);
  refuse_if_capturing(stream);
  refuse_during_capture();
  drain(stream);
  if (!stream.fault.empty()) throw Refusal{CUDA_ERROR_LAUNCH_FAILED, std::exchange(stream.fault, {})};
}

void drain_device() {
  for (const auto& stream : streams) {
    if (stream->device == current_device()) drain(*stream);
  }
}

}  // namespace gyre::simulator

CUresult cuStreamCreate(CUstream* stream, unsigned flags) {
  return enter(__func__, [&] {
    require(flags <= CU_STREAM_NON_BLOCKING, CUDA_ERROR_INVALID_VALUE, "unknown flags");
    *stream = streams.add({current_device()});
  });
}

CUresult cuStreamSynchronize(CUstream stream) {
  return enter(__func__, [&] { synchronize(stream); });
}

CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode mode) {
  return enter(__func__, [&] {
    require(!is_capturing(stream), CUDA_ERROR_ILLEGAL_STATE, "the stream is already being captured");
    stream->capturing = true;
    stream->mode = mode;
    stream->capturer = pthread_self();
  });
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph* graph) {
  return enter(__func__, [&] {
    *graph = nullptr;
    require(is_capturing(stream), CUDA_ERROR_ILLEGAL_STATE, "the stream is not being captured");
    require(stream->mode == CU_STREAM_CAPTURE_MODE_RELAXED || pthread_equal(stream->capturer, pthread_self()),
            CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD, "another thread began the capture");
    stream->capturing = false;
    std::vector<Work> work = std::exchange(stream->captured, {});
    require(!std::exchange(stream->spoiled, false), CUDA_ERROR_STREAM_CAPTURE_INVALIDATED,
            "an earlier error spoiled the capture");
    *graph = graphs.add({stream->device, std::move(work)});
    ++counter("captures");
  });
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec* executable, CUgraph graph, unsigned long long flags) {
  return enter(__func__, [&] {
    require(flags == 0, CUDA_ERROR_NOT_SUPPORTED, "the simulator does not support flags");
    require(graphs.at(graph).device == current_device(), CUDA_ERROR_INVALID_VALUE, "the graph is of another device");
    *executable = executables.add({std::make_shared<CUgraph_st>(*graph)});
  });
}

CUresult cuGraphLaunch(CUgraphExec executable, CUstream stream) {
  return enter(__func__, [&] {
    refuse_if_capturing(checked(stream));
    const auto graph = executables.at(executable).graph;
    require(graph->device == stream->device, CUDA_ERROR_INVALID_VALUE, "the graph is of another device");
    enqueue(stream, [graph] {
      for (const Work& work : graph->work) work();
    });
    ++counter("graph launches");
  });
}

CUresult cuGraphDestroy(CUgraph graph) {
  return enter(__func__, [&] { graphs.remove(graph); });
}

CUresult cuGraphExecDestroy(CUgraphExec executable) {
  return enter(__func__, [&] { executables.remove(executable); });
}
