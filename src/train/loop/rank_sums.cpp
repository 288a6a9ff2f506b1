#include "train/loop/rank_sums.hpp"

#include <algorithm>
#include <functional>
#include <numeric>

#include "core/graph/dim_terms.hpp"
#include "core/graph/rewrite.hpp"
#include "core/graph/tensor_storage.hpp"
#include "core/messages/suggest.hpp"
#include "core/ops/batch_sum.hpp"
#include "gyre/core/ops.hpp"

namespace gyre {
namespace {

/// A megabyte takes far longer to send than a message takes to start.
constexpr std::size_t least_bucket_size = std::size_t{1} << 18;

bool holds_batch_sum(const Node& node) {
  if (node.op != &op::loop) return is_batch_sum(node);
  return std::ranges::any_of(loop_of(node).nodes, [](const Node* inner) { return holds_batch_sum(*inner); });
}

/// Whether an integer is made only of sizes other than the batch, and of the steps of loops.
bool is_same_on_all_ranks(const Expr& x) {
  const Node& node = *x.node();
  if (node.op == &op::symbol) return node.attributes.text != "batch";
  if (node.op == &op::parameter) return x.is(node.scope->index);
  return x.rank() == 0 && node.op != &op::input && node.op != &op::loop &&
         std::ranges::all_of(node.operands, is_same_on_all_ranks) &&
         std::ranges::all_of(node.sizes, is_same_on_all_ranks);
}

bool takes_same_steps_on_all_ranks(const Loop& loop) {
  if (loop.stops() || !loop.steps) return false;
  std::vector<Expr> atoms;
  collect_atoms(*loop.steps, atoms);
  return std::ranges::all_of(atoms, is_same_on_all_ranks);
}

/// Copies, within one graph, only what depends on a sum over the batch.
class BatchSumSharer : public Rewriter {
 public:
  BatchSumSharer(Graph& graph, const HostFunction& sum, std::vector<std::string>& warnings)
      : Rewriter(graph), sum_(sum), warnings_(warnings) {}

 private:
  std::vector<Expr> visit(const Node& node) override {
    if (is_batch_sum(node) && uneven_loops_ == 0)
      return {map_on_host(sum_, "sum over ranks", (*this)(node.operands[0]))};
    if (is_batch_sum(node)) warn_about(node.layer);
    const auto is_kept = [&](const Expr& x) { return (*this)(x).is(x); };
    if (node.scope->parent == nullptr && !holds_batch_sum(node) && std::ranges::all_of(node.operands, is_kept) &&
        std::ranges::all_of(node.sizes, is_kept)) {
      return node.outputs();
    }
    // In such a loop, some ranks would wait for a sum that the others never come to.
    const int uneven = node.op == &op::loop && !takes_same_steps_on_all_ranks(loop_of(node)) ? 1 : 0;
    uneven_loops_ += uneven;
    std::vector<Expr> copied = copy(node);
    uneven_loops_ -= uneven;
    return copied;
  }

  void warn_about(std::string_view layer) {
    const std::string text = message(in_quotes(layer), " normalises each rank's rows separately, as it is in a loop ",
                                     "whose steps may differ between the ranks");
    if (std::ranges::count(warnings_, text) == 0) warnings_.push_back(text);
  }

  const HostFunction& sum_;
  std::vector<std::string>& warnings_;
  int uneven_loops_ = 0;
};

}  // namespace

RankSums::RankSums(Cluster& cluster) : cluster_(cluster) {
  batch_sum_.run = [this](std::span<const Tensor* const> operands, Tensor& result) {
    Tensor values = call_.has_rows ? operands[0]->cast(float64) : Tensor::zeros(float64, result.shape());
    wait_for_buckets();
    cluster_.sum(values.mutable_values<double>());
    convert_elements(values, result);
  };
}

std::vector<Expr> RankSums::share_batch_sums(const std::vector<Expr>& values) {
  Graph& graph = values.at(0).graph();
  return BatchSumSharer(graph, batch_sum_, warnings_).run(values, root_scope(graph));
}

RankSums::GradientSums RankSums::sum_gradients(Graph& graph, const std::vector<Expr>& gradients) {
  std::vector<std::size_t> order(gradients.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](std::size_t i) { return gradients[i].node()->id; });
  std::int64_t size = 0;
  for (const Expr& gradient : gradients) size += element_count(gradient.shape()).value();
  own_.resize(static_cast<std::size_t>(size));
  sums_ = Tensor::zeros(float32, {size});

  GradientSums sums{{}, graph.input("total/gradient", float32, {size}), gradients};
  std::size_t end = 0;
  for (auto next = order.begin(); next != order.end();) {
    Bucket& bucket = buckets_.emplace_back();
    bucket.begin = end;
    // The variable keeps a bucket of constants from being computed during compilation.
    std::vector<Expr> operands{graph.random_state().stored()};
    for (; next != order.end() && end - bucket.begin < least_bucket_size; ++next) {
      const Shape shape = operands.emplace_back(gradients[*next]).shape();
      const Dim first = static_cast<std::int64_t>(end);
      sums.gradients[*next] = reshape(slice(sums.input, 0, first, first + element_count(shape)), shape);
      end += static_cast<std::size_t>(element_count(shape).value());
    }
    bucket.size = end - bucket.begin;
    bucket.send.run = [this, &bucket](std::span<const Tensor* const> values, Tensor& result) {
      fill(bucket, values.subspan(1));
      fill_with_zeros(result);
    };
    sums.sends.push_back(call_on_host(bucket.send, "send gradients", operands, HostCallOrder::early));
  }
  return sums;
}

void RankSums::prepare(const Call& call) {
  call_ = call;
  started_ = 0;
  for (Bucket& bucket : buckets_) bucket.is_filled = false;
  if (!buckets_.empty()) sums_in_progress_ = sums_.mutable_values<float>();
}

void RankSums::fill(Bucket& bucket, std::span<const Tensor* const> gradients) {
  float* next = own_.data() + bucket.begin;
  if (call_.has_rows) {
    for (const Tensor* gradient : gradients) {
      const std::span<const float> values = gradient->values<float>();
      next = call_.is_first ? std::ranges::copy(values, next).out
                            : std::transform(values.begin(), values.end(), next, next, std::plus());
    }
  } else if (call_.is_first) {
    std::fill_n(next, bucket.size, 0.0F);
  }
  if (!call_.is_last) return;
  bucket.is_filled = true;
  // All ranks send them in one order. Nothing is left to overlap with the last, so `finish` sends that.
  for (; started_ + 1 < buckets_.size() && buckets_[started_].is_filled; ++started_)
    thread_.start([this, index = started_] { sum_bucket(buckets_[index]); });
}

void RankSums::sum_bucket(const Bucket& bucket) {
  cluster_.sum(std::span(own_).subspan(bucket.begin, bucket.size), sums_in_progress_.subspan(bucket.begin, bucket.size),
               awaited_);
}

void RankSums::wait_for_buckets() {
  awaited_ = true;
  thread_.wait();
  awaited_ = false;
}

Tensor RankSums::finish() {
  awaited_ = true;
  thread_.wait();
  if (!buckets_.empty()) sum_bucket(buckets_.back());
  awaited_ = false;
  return sums_;
}

}  // namespace gyre
