#pragma once

#include <atomic>
#include <deque>
#include <string>
#include <vector>

#include "core/ops/host_call.hpp"
#include "train/loop/background.hpp"
#include "train/loop/cluster.hpp"

namespace gyre {

/// The sums over ranks that happen within a training step's function: batch norm's, and the gradient's. The gradient
/// goes in buckets. Each is sent as soon as the backward pass has made it, by a thread that sleeps most of the time.
///
/// So every rank must call that function for every batch. One that has no rows of it computes on any, and adds zeros.
class RankSums {
 public:
  explicit RankSums(Cluster& cluster);

  /// Copies of `values`, in which what a layer marked as a sum over the batch covers the rows of all ranks.
  std::vector<Expr> share_batch_sums(const std::vector<Expr>& values);
  /// Layers for which that could not be done.
  const std::vector<std::string>& warnings() const { return warnings_; }

  struct GradientSums {
    /// The function must compute these.
    std::vector<Expr> sends;
    /// An input that takes what `finish` gives, and each gradient's sum as a part of it.
    Expr input;
    std::vector<Expr> gradients;
  };
  /// Over the calls of a training step, and then over the ranks. `gradients` are float32, and come straight from the
  /// backward pass: further ops on them would be fused across the buckets, which then all wait for the last.
  GradientSums sum_gradients(Graph& graph, const std::vector<Expr>& gradients);

  struct Call {
    /// Whether the rows are the rank's own.
    bool has_rows;
    /// Whether no earlier call of the training step had rows.
    bool is_first;
    /// Whether this is the step's last call, which sends the totals.
    bool is_last;
  };
  /// Before each call of the function.
  void prepare(const Call& call);
  /// After the last. Until then, the cluster may not be used in any other way.
  Tensor finish();

 private:
  struct Bucket {
    std::size_t begin = 0;
    std::size_t size = 0;
    HostFunction send;
    bool is_filled = false;
  };

  void fill(Bucket& bucket, std::span<const Tensor* const> gradients);
  void sum_bucket(const Bucket& bucket);
  void wait_for_buckets();

  Cluster& cluster_;
  Call call_{};
  HostFunction batch_sum_;
  std::vector<std::string> warnings_;

  std::deque<Bucket> buckets_;
  std::size_t started_ = 0;
  std::vector<float> own_;
  Tensor sums_;
  std::span<float> sums_in_progress_;
  std::atomic<bool> awaited_ = false;
  Background thread_;
};

}  // namespace gyre
