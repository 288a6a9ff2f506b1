// The cluster over MPI. No call blocks inside MPI: each starts an operation and polls it. So a rank that waits for long
// gives up its core, and a second thread can find out that a rank has died, which MPI itself does not report.
#include <mpi.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <condition_variable>
#include <mutex>
#include <thread>

#include "gyre/core/error.hpp"
#include "train/loop/cluster.hpp"

namespace gyre {
namespace {

using std::chrono::microseconds;
using std::chrono::milliseconds;

constexpr const char* resume_advice = " With --resume, the run goes on from its last checkpoint.";

/// Calls `send(start, count)`. MPI counts in `int`.
template <class Send>
void in_pieces(std::size_t size, const Send& send) {
  constexpr std::size_t piece = std::size_t{1} << 27;
  for (std::size_t start = 0; start < size; start += piece)
    send(start, static_cast<int>(std::min(piece, size - start)));
}

class MpiCluster final : public Cluster {
 public:
  explicit MpiCluster(int timeout_seconds) : timeout_seconds_(timeout_seconds) {
    int provided = 0;
    MPI_Init_thread(nullptr, nullptr, MPI_THREAD_SERIALIZED, &provided);
    if (provided < MPI_THREAD_SERIALIZED) throw Error(library() + " was built without threads, which Gyre needs");
    MPI_Comm_rank(MPI_COMM_WORLD, &rank_);
    MPI_Comm_size(MPI_COMM_WORLD, &size_);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    call([&] { return MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &machine_); });
    MPI_Comm_size(machine_, &local_size_);
    MPI_Comm_rank(machine_, &local_rank_);
    call([&] { return MPI_Comm_dup(MPI_COMM_WORLD, &heartbeats_); });
    heartbeat_thread_ = std::thread([this] { exchange_heartbeats(); });
  }

  ~MpiCluster() override {
    if (heartbeat_thread_.joinable()) end_heartbeats(Phase::abandoned);
  }

  int rank() const override { return rank_; }
  int size() const override { return size_; }
  int local_size() const override { return local_size_; }
  int local_rank() const override { return local_rank_; }

  std::string library() const override {
    std::array<char, MPI_MAX_LIBRARY_VERSION_STRING> text{};
    int length = 0;
    MPI_Get_library_version(text.data(), &length);
    std::string name = text.data();
    std::ranges::replace(name, '\t', ' ');
    return name.substr(0, name.find_first_of(",\n"));
  }

  // Not in place, for which Open MPI would choose a slower algorithm.
  void sum(std::span<const float> own, std::span<float> sums, const std::atomic<bool>& awaited) override {
    in_pieces(own.size(), [&](std::size_t start, int count) {
      complete(awaited, [&](MPI_Request* request) {
        return MPI_Iallreduce(&own[start], &sums[start], count, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD, request);
      });
    });
  }

  void sum(std::span<double> values) override { sum_among(MPI_COMM_WORLD, values); }
  void sum_on_machine(std::span<double> values) override { sum_among(machine_, values); }

  void broadcast(std::string& bytes) override {
    std::uint64_t size = bytes.size();
    complete(true,
             [&](MPI_Request* request) { return MPI_Ibcast(&size, 1, MPI_UINT64_T, 0, MPI_COMM_WORLD, request); });
    bytes.resize(size);
    in_pieces(bytes.size(), [&](std::size_t start, int count) {
      complete(true, [&](MPI_Request* request) {
        return MPI_Ibcast(&bytes[start], count, MPI_BYTE, 0, MPI_COMM_WORLD, request);
      });
    });
  }

  void finish() override {
    end_heartbeats(Phase::finishing);
    // MPICH 4.0 over TCP often hangs if one rank disconnects while another is still in its last call: the first is
    // answered at once, and is gone when the second asks in turn.
    if (library().starts_with("MPICH")) std::this_thread::sleep_for(milliseconds(300));
    call([] { return MPI_Finalize(); });
  }

 private:
  enum class Phase : std::uint8_t { running, finishing, abandoned };

  /// One thread at a time may be inside MPI, and none after a failure, when pending operations have lost their memory.
  template <class Function>
  void call(const Function& function) {
    const std::scoped_lock lock(mutex_);
    if (failure_.empty()) {
      const int code = function();
      if (code == MPI_SUCCESS) return;
      std::array<char, MPI_MAX_ERROR_STRING> text{};
      int length = 0;
      MPI_Error_string(code, text.data(), &length);
      const std::string cause = text.data();
      failure_ =
          lost_contact() + "MPI reports \"" + cause.substr(0, cause.find_first_of(",\n")) + "\"." + resume_advice;
    }
    throw Error(failure_);
  }

  std::string lost_contact() const { return "Rank " + std::to_string(rank_) + " has lost contact with another rank: "; }

  bool is_done(MPI_Request& request) {
    int done = 0;
    call([&] { return MPI_Test(&request, &done, MPI_STATUS_IGNORE); });
    return done != 0;
  }

  template <class Start>
  void complete(const std::atomic<bool>& awaited, const Start& start) {
    MPI_Request request = MPI_REQUEST_NULL;
    call([&] { return start(&request); });
    // A longer wait is for a rank that does something else, such as writing a checkpoint.
    const auto patience = std::chrono::steady_clock::now() + milliseconds(100);
    while (!is_done(request)) {
      if (awaited && std::chrono::steady_clock::now() < patience) {
        std::this_thread::yield();
      } else {
        std::this_thread::sleep_for(microseconds(100));
      }
    }
  }

  void sum_among(MPI_Comm ranks, std::span<double> values) {
    in_pieces(values.size(), [&](std::size_t start, int count) {
      complete(true, [&](MPI_Request* request) {
        return MPI_Iallreduce(MPI_IN_PLACE, &values[start], count, MPI_DOUBLE, MPI_SUM, ranks, request);
      });
    });
  }

  /// Waits less if the phase changes, and hardly at all once the job ends.
  Phase pause(milliseconds time) {
    std::unique_lock lock(mutex_);
    const Phase before = phase_;
    phase_changed_.wait_for(lock, before == Phase::running ? time : milliseconds(1), [&] { return phase_ != before; });
    return phase_;
  }

  /// Each second, the ranks count those that have finished. However busy a rank is, this thread of it answers.
  void exchange_heartbeats() {
    try {
      while (finished_ranks_ < size_) {
        const Phase phase = pause(milliseconds(1000));
        if (phase == Phase::abandoned) return;
        finished_ranks_ = phase == Phase::finishing ? 1 : 0;
        MPI_Request request = MPI_REQUEST_NULL;
        call(
            [&] { return MPI_Iallreduce(MPI_IN_PLACE, &finished_ranks_, 1, MPI_INT, MPI_SUM, heartbeats_, &request); });
        if (!await_heartbeat(request)) return;
      }
    } catch (const Error&) {
      return;  // The next call throws it again.
    }
  }

  /// It adds up its pauses and reads no clock, so that a job may be suspended for any time.
  bool await_heartbeat(MPI_Request& request) {
    constexpr milliseconds interval(20);
    for (milliseconds waited(0); waited < std::chrono::seconds(timeout_seconds_);) {
      if (is_done(request)) return true;
      const Phase phase = pause(interval);
      if (phase == Phase::abandoned) return false;
      waited += phase == Phase::running ? interval : milliseconds(1);
    }
    const std::scoped_lock lock(mutex_);
    failure_ = lost_contact() + "there was no answer for " + std::to_string(timeout_seconds_) +
               " seconds (GYRE_RANK_TIMEOUT), so it has died or is cut off." + resume_advice;
    return false;
  }

  void end_heartbeats(Phase phase) {
    {
      const std::scoped_lock lock(mutex_);
      phase_ = phase;
    }
    phase_changed_.notify_all();
    heartbeat_thread_.join();
  }

  int timeout_seconds_;
  int rank_ = 0;
  int size_ = 1;
  int local_size_ = 1;
  int local_rank_ = 0;
  MPI_Comm machine_ = MPI_COMM_NULL;
  MPI_Comm heartbeats_ = MPI_COMM_NULL;

  std::mutex mutex_;
  std::string failure_;
  Phase phase_ = Phase::running;
  std::condition_variable phase_changed_;
  int finished_ranks_ = 0;
  std::thread heartbeat_thread_;
};

}  // namespace
}  // namespace gyre

extern "C" gyre::Cluster* gyre_join_mpi_cluster(int timeout_seconds) { return new gyre::MpiCluster(timeout_seconds); }
