#include "cuda/device/queue.hpp"

#include <algorithm>
#include <cstring>
#include <utility>

#include "core/messages/message.hpp"
#include "cuda/device/driver.hpp"

namespace gyre::cuda {
namespace {

constexpr std::size_t max_chunks = 4096;
/// Recording costs more than launching, and batches of many lengths meet a chunk twice by chance.
constexpr std::int64_t uses_before_recording = 2;
/// Starts a product. A launch starts with the number of its arguments.
constexpr std::int64_t product_tag = -1;

constexpr std::size_t word_bytes = sizeof(std::int64_t);
template <class Command>
constexpr std::size_t words_of = sizeof(Command) / word_bytes;

template <class Command>
Command take(std::span<const std::int64_t>& words) {
  Command command;
  std::memcpy(static_cast<void*>(&command), words.data(), sizeof(Command));
  words = words.subspan(words_of<Command>);
  return command;
}

void launch_now(const Launch& launch, const std::int64_t* arguments, CUstream stream) {
  CUlaunchAttribute cluster{.id = CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION};
  cluster.value.clusterDim = {static_cast<unsigned>(launch.cluster), 1, 1};
  const CUlaunchConfig config{.gridDimX = static_cast<unsigned>(launch.blocks),
                              .gridDimY = static_cast<unsigned>(launch.parts),
                              .gridDimZ = 1,
                              .blockDimX = static_cast<unsigned>(launch.threads),
                              .blockDimY = 1,
                              .blockDimZ = 1,
                              .sharedMemBytes = static_cast<unsigned>(launch.shared_bytes),
                              .hStream = stream,
                              .attrs = &cluster,
                              .numAttrs = launch.cluster > 1 ? 1U : 0U};
  void* parameter = const_cast<std::int64_t*>(arguments);
  check(driver().cuLaunchKernelEx(&config, launch.kernel, &parameter, nullptr), "launch a kernel");
}

}  // namespace

Queue::Queue(StreamHandle stream, Address staging, Address blas_workspace)
    : stream_(stream), staging_(staging), blas_(stream, blas_workspace) {}

template <class Command>
void Queue::add(std::int64_t tag, const Command& command, std::span<const std::int64_t> arguments) {
  static_assert(std::has_unique_object_representations_v<Command>);
  commands_.push_back(tag);
  commands_.resize(commands_.size() + words_of<Command>);
  std::memcpy(&commands_[commands_.size() - words_of<Command>], &command, sizeof(Command));
  commands_.insert(commands_.end(), arguments.begin(), arguments.end());
  if (++count_ == chunk_commands) flush();
}

void Queue::launch(const Launch& launch, std::span<const std::int64_t> arguments) {
  if (launch.blocks > INT32_MAX) fail("A tensor is too large for the GPU; lower data.batch_size or data.steps");
  if (launch.blocks > 0) add(std::ssize(arguments), launch, arguments);
}

void Queue::multiply(const Product& product) { add(product_tag, product, {}); }

Address Queue::stage(std::span<const std::byte> bytes) {
  const Address address = staging_ + std::ssize(staged_);
  staged_.insert(staged_.end(), bytes.begin(), bytes.end());
  staged_.resize(static_cast<std::size_t>(round_up(std::ssize(staged_), staged_bytes)));
  return address;
}

void Queue::send(Address to, const Tensor& from) {
  const std::span<const std::byte> bytes = sources_.emplace_back(from).bytes();
  check(driver().cuMemcpyHtoDAsync(static_cast<CUdeviceptr>(to), bytes.data(), bytes.size(), stream_), "receive data");
}

void Queue::upload(Address to, const Tensor& from) {
  if (from.size() == 0) return;
  flush();
  send(to, from);
}

void Queue::download(std::span<std::byte> to, Address from) {
  if (to.empty()) return;
  flush();
  check(driver().cuMemcpyDtoHAsync(to.data(), static_cast<CUdeviceptr>(from), to.size(), stream_), "send results");
}

void Queue::issue(std::span<const std::int64_t> commands) const {
  while (!commands.empty()) {
    const auto tag = take<std::int64_t>(commands);
    if (tag == product_tag) {
      blas_.multiply(take<Product>(commands));
    } else {
      const auto launch = take<Launch>(commands);
      launch_now(launch, commands.data(), stream_);
      commands = commands.subspan(static_cast<std::size_t>(tag));
    }
  }
}

CUgraphExec Queue::record(std::span<const std::int64_t> commands) const {
  const Driver& api = driver();
  CUgraph graph = nullptr;
  check(api.cuStreamBeginCapture(stream_, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL), "start a graph");
  try {
    issue(commands);
  } catch (...) {
    if (api.cuStreamEndCapture(stream_, &graph) == CUDA_SUCCESS) api.cuGraphDestroy(graph);
    throw;
  }
  check(api.cuStreamEndCapture(stream_, &graph), "record a graph");
  CUgraphExec executable = nullptr;
  const CUresult result = api.cuGraphInstantiateWithFlags(&executable, graph, 0);
  api.cuGraphDestroy(graph);
  if (result == CUDA_ERROR_OUT_OF_MEMORY) return nullptr;
  check(result, "prepare a graph");
  return executable;
}

void Queue::make_room() {
  if (chunks_.size() < max_chunks) return;
  std::vector<std::size_t> times;
  for (const auto& entry : chunks_) times.push_back(entry.second.last_use);
  std::ranges::sort(times);
  std::erase_if(chunks_, [&](const auto& entry) {
    const bool is_old = entry.second.last_use < times[max_chunks / 4];
    if (is_old && entry.second.graph != nullptr) driver().cuGraphExecDestroy(entry.second.graph);
    return is_old;
  });
}

void Queue::flush() {
  const Words commands = std::exchange(commands_, {});
  const std::vector<std::byte> staged = std::exchange(staged_, {});
  const std::int64_t count = std::exchange(count_, 0);
  if (!staged.empty()) {
    Tensor source = Tensor::zeros(int64, {std::ssize(staged) / std::int64_t{word_bytes}});
    std::ranges::copy(staged, source.mutable_bytes().begin());
    send(staging_, source);
  }
  // A graph costs about as much to launch as a few kernels.
  if (!uses_graphs || count < 4) return issue(commands);
  make_room();
  Chunk& chunk = chunks_[commands];
  chunk.last_use = ++clock_;
  if (chunk.uses++ == uses_before_recording) chunk.graph = record(commands);
  if (chunk.graph == nullptr) return issue(commands);
  check(driver().cuGraphLaunch(chunk.graph, stream_), "launch a graph");
}

void Queue::wait() {
  flush();
  check(driver().cuStreamSynchronize(stream_), "finish its work");
  sources_.clear();
}

void Queue::abandon() noexcept {
  commands_.clear();
  staged_.clear();
  count_ = 0;
  driver().cuStreamSynchronize(stream_);
  sources_.clear();
}

}  // namespace gyre::cuda
