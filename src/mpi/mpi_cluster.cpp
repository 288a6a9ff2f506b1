#include <mpi.h>

#include <algorithm>

#include "train/loop/cluster.hpp"

namespace gyre {
namespace {

/// MPI counts in `int`.
template <class T, class Send>
void in_pieces(std::span<T> values, const Send& send) {
  constexpr std::size_t piece = std::size_t{1} << 27;
  for (std::size_t start = 0; start < values.size(); start += piece) {
    send(values.data() + start, static_cast<int>(std::min(piece, values.size() - start)));
  }
}

/// A failed call ends the whole job, as MPI's default error handler does.
class MpiCluster final : public Cluster {
 public:
  MpiCluster() {
    int provided = 0;
    MPI_Init_thread(nullptr, nullptr, MPI_THREAD_FUNNELED, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank_);
    MPI_Comm_size(MPI_COMM_WORLD, &size_);
    MPI_Comm machine = MPI_COMM_NULL;
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &machine);
    MPI_Comm_size(machine, &local_size_);
    MPI_Comm_rank(machine, &local_rank_);
    MPI_Comm_free(&machine);
  }

  int rank() const override { return rank_; }
  int size() const override { return size_; }
  int local_size() const override { return local_size_; }
  int local_rank() const override { return local_rank_; }

  void sum(std::span<float> values) override { sum_as(values, MPI_FLOAT); }
  void sum(std::span<double> values) override { sum_as(values, MPI_DOUBLE); }

  void broadcast(std::string& bytes) override {
    std::uint64_t size = bytes.size();
    MPI_Bcast(&size, 1, MPI_UINT64_T, 0, MPI_COMM_WORLD);
    bytes.resize(size);
    in_pieces(std::span(bytes), [](char* data, int count) { MPI_Bcast(data, count, MPI_BYTE, 0, MPI_COMM_WORLD); });
  }

  void finish() override { MPI_Finalize(); }

 private:
  template <class T>
  static void sum_as(std::span<T> values, MPI_Datatype type) {
    in_pieces(values,
              [&](T* data, int count) { MPI_Allreduce(MPI_IN_PLACE, data, count, type, MPI_SUM, MPI_COMM_WORLD); });
  }

  int rank_ = 0;
  int size_ = 1;
  int local_size_ = 1;
  int local_rank_ = 0;
};

}  // namespace
}  // namespace gyre

extern "C" gyre::Cluster* gyre_join_mpi_cluster() { return new gyre::MpiCluster; }
