#pragma once

#include <cstddef>
#include <map>
#include <span>

#include "cuda/device/blas.hpp"
#include "gyre/core/tensor.hpp"

struct CUgraphExec_st;

namespace gyre::cuda {

/// The one stream of a GPU's work. Commands go to it in chunks, and a chunk that comes a third time is recorded as a
/// CUDA graph and from then on launched whole. A graph is found by its commands' exact bytes, so it cannot be stale.
class Queue {
 public:
  static constexpr std::int64_t chunk_commands = 64;
  /// The most that `stage` takes.
  static constexpr std::int64_t staged_bytes = 16;
  static constexpr std::int64_t staging_bytes = chunk_commands * staged_bytes;

  /// `staging` and `blas_workspace` are memory of the sizes above.
  Queue(StreamHandle stream, Address staging, Address blas_workspace);

  /// Does nothing for an empty grid.
  void launch(const Launch& launch, std::span<const std::int64_t> arguments);
  void multiply(const Product& product);
  /// Where the next command, and no other, finds these bytes. They are not a part of it, so they may differ between
  /// launches of a graph.
  Address stage(std::span<const std::byte> bytes);

  void upload(Address to, const Tensor& from);
  /// `to` is filled when `wait` has returned.
  void download(std::span<std::byte> to, Address from);

  /// Hands the commands so far to the GPU.
  void flush();
  void wait();
  /// After an error: forgets the commands that were not handed over, and waits for the others.
  void abandon() noexcept;

  bool uses_graphs = true;

 private:
  struct Chunk {
    CUgraphExec_st* graph = nullptr;
    std::int64_t uses = 0;
    std::size_t last_use = 0;
  };

  template <class Command>
  void add(std::int64_t tag, const Command& command, std::span<const std::int64_t> arguments);
  void send(Address to, const Tensor& from);
  void issue(std::span<const std::int64_t> commands) const;
  /// Null if the GPU has no memory for it.
  CUgraphExec_st* record(std::span<const std::int64_t> commands) const;
  void make_room();

  StreamHandle stream_;
  Address staging_;
  Blas blas_;

  Words commands_;
  std::int64_t count_ = 0;
  std::vector<std::byte> staged_;
  /// Until the next wait, as the driver may read a copy's source at any time before it.
  std::vector<Tensor> sources_;
  std::map<Words, Chunk> chunks_;
  std::size_t clock_ = 0;
};

}  // namespace gyre::cuda
