// Operator fusion outside row loops. Run one by one, each op of a chain would write a whole tensor to memory for the
// next to read back. Fused into a block, the chain runs on a few rows at a time, and its intermediate values stay in
// cache:
//
//   matmul, add, tanh    ->    block: product, tanh
//
// Fusion is greedy. Each node chooses which of its leading axes are rows, and its cluster then merges with those of the
// operands that it reads row by row, unless that would make a cycle among the clusters.
#include "compile/rows/fuse.hpp"

#include <algorithm>
#include <array>
#include <queue>
#include <tuple>

#include "compile/rows/block.hpp"
#include "core/graph/dim_terms.hpp"
#include "core/graph/op.hpp"
#include "core/ops/host_call.hpp"
#include "core/ops/int8.hpp"

namespace gyre {
namespace {

/// Keeps the work on one block, and the search for cycles, bounded.
constexpr std::size_t max_block_nodes = 192;
constexpr std::size_t max_search = 4096;
/// A value of a fixed size up to this, such as a stream's state, may be one row as a whole.
constexpr std::int64_t max_single_row = 1 << 16;

/// The value whose leading axes are the node's rows: the operand of a reduction, and else the result.
Expr value_with_rows(const Node& node) {
  return node.op == &op::sum || node.op == &op::max ? node.operands[0] : node.output();
}

Dim leading_count(const Expr& x, int axes) { return element_count({x.shape().begin(), x.shape().begin() + axes}); }

class Fuser {
 public:
  Fuser(std::span<Node* const> nodes, std::span<const Expr> results, bool fuse)
      : results_(results.begin(), results.end()) {
    entries_.reserve(nodes.size());
    for (const Node* node : nodes) add(*node, fuse);
  }

  /// The clusters in a topological order. Of those that are ready, the one whose last node is earliest goes first,
  /// unless another leads to an early host call.
  std::vector<Group> groups() {
    std::vector<std::size_t> waiting(entries_.size());
    for (const Entry& entry : entries_) {
      for (const Edge& edge : entry.users) waiting[cluster(edge.to)] += cluster(edge.to) != entry.cluster ? 1 : 0;
    }
    const std::vector<std::size_t> deadlines = first_early_calls();
    using Ready = std::tuple<std::size_t, std::size_t, std::size_t>;
    std::priority_queue<Ready, std::vector<Ready>, std::greater<>> ready;
    const auto release = [&](std::size_t index) {
      ready.emplace(deadlines[index], std::ranges::max(entries_[index].members), index);
    };
    for (std::size_t i = 0; i < entries_.size(); ++i) {
      if (cluster(i) == i && waiting[i] == 0) release(i);
    }
    std::vector<Group> ordered;
    while (!ready.empty()) {
      const std::size_t index = std::get<2>(ready.top());
      ready.pop();
      ordered.push_back(group_of(index));
      for (const std::size_t member : entries_[index].members) {
        for (const Edge& edge : entries_[member].users) {
          if (cluster(edge.to) != index && --waiting[cluster(edge.to)] == 0) release(cluster(edge.to));
        }
      }
    }
    return ordered;
  }

 private:
  struct Edge {
    std::size_t to;
    /// Whether the user needs of the value only the row that it is working on.
    bool row_by_row;
  };

  struct Entry {
    const Node* node;
    std::size_t cluster;
    /// If this entry represents its cluster: all the entries in it.
    std::vector<std::size_t> members;
    std::optional<RowRange> rows;
    Dim row_count;
    std::vector<Edge> users;
    /// The same edges from the other end: `to` made the operand.
    std::vector<Edge> sources;
    /// The last search that reached this cluster, downstream and upstream.
    std::array<std::size_t, 2> reached_in{};
  };

  /// For each cluster, the first early host call that needs it, or else the number of entries.
  std::vector<std::size_t> first_early_calls() const {
    std::vector<std::size_t> calls(entries_.size(), entries_.size());
    for (std::size_t call = 0; call < entries_.size(); ++call) {
      if (!is_early_host_call(*entries_[call].node)) continue;
      for (std::vector<std::size_t> pending{call}; !pending.empty();) {
        const std::size_t at = pending.back();
        pending.pop_back();
        if (calls[at] <= call) continue;
        calls[at] = call;
        for (const std::size_t member : entries_[at].members) {
          for (const Edge& edge : entries_[member].sources) pending.push_back(cluster(edge.to));
        }
      }
    }
    return calls;
  }

  std::size_t cluster(std::size_t entry) const { return entries_[entry].cluster; }

  const Entry* producer(const Expr& x) const {
    const auto found = positions_.find(x.node());
    return found == positions_.end() ? nullptr : &entries_[found->second];
  }

  bool gives_rows(const Entry* entry) const {
    return entry != nullptr && entry->rows && !sums_rows(*entry->node, *entry->rows);
  }

  bool is_sum_over_rows(Expr x) const {
    while (made_by(x, op::reshape)) x = x.node()->operands[0];
    const Entry* entry = producer(x);
    return entry != nullptr && entry->rows && !gives_rows(entry);
  }

  /// Nothing if the node is to run outside any block.
  std::optional<RowRange> choose_rows(const Node& node) const {
    if (node.op == &op::outer_sum || node.op == &op::loop || node.operands.empty()) return std::nullopt;
    const Expr x = value_with_rows(node);
    const auto fits = [&](int axes) {
      const std::optional<std::vector<RowRange>> ranges = axes >= 0 ? operand_rows(node, {0, axes}) : std::nullopt;
      // A block's rows are the leading axes of each of its values, so it cannot hold a transpose that moves them.
      return ranges &&
             std::ranges::all_of(*ranges, [](const RowRange& range) { return range.shared || range.first == 0; });
    };
    // With a batch of one, no axis need be the rows, and so ops along any axes can share a block.
    const Dim count = element_count(x.shape());
    const auto follows_one_row = [&](const Expr& operand) {
      return gives_rows(producer(operand)) && producer(operand)->row_count == 1 && element_count(operand.shape()) != 1;
    };
    const bool starts_one_row = x.rank() > 2 && x.shape(0) == 1 && !node.op->traits.view && node.op != &op::transpose;
    if (count.is_constant() && count.value() <= max_single_row &&
        (starts_one_row || std::ranges::any_of(node.operands, follows_one_row)) && fits(0)) {
      return RowRange{};
    }
    // Only a row program has integer kernels.
    if (node.op == &op::batch_matmul && is_int8(node) && fits(0)) return RowRange{};
    // BLAS is better at many large matrices, and an op's own kernel at moving whole lines.
    const bool moves_parts = node.op == &op::slice || node.op == &op::pad || node.op == &op::concat;
    if (node.op == &op::batch_matmul || (moves_parts && node.attributes.ints[0] != x.rank() - 1)) return std::nullopt;
    // Follow an operand, so as to join its block.
    for (const int axes : {x.rank() - 1, x.rank()}) {
      for (const Expr& operand : node.operands) {
        const Entry* source = producer(operand);
        if (gives_rows(source) && fits(axes) && leading_count(x, axes) == source->row_count) return RowRange{0, axes};
      }
    }
    // On its own, a view is free, and in a block it would be a copy.
    if (node.op->traits.view || node.op == &op::transpose) return std::nullopt;
    for (const int axes : {x.rank() - 1, x.rank() - 2, x.rank()}) {
      if (fits(axes)) return RowRange{0, axes};
    }
    return std::nullopt;
  }

  void add(const Node& node, bool fuse) {
    const std::size_t index = entries_.size();
    const std::optional<RowRange> rows = choose_rows(node);
    entries_.push_back({&node, index, {index}, rows, rows ? leading_count(value_with_rows(node), rows->count) : 0});
    const std::vector<RowRange> ranges =
        (rows ? operand_rows(node, *rows) : std::nullopt).value_or(std::vector<RowRange>());
    std::vector<std::size_t> partners;
    const auto link = [&](const Expr& x, bool row_by_row) {
      const Entry* source = producer(x);
      if (source == nullptr) return;
      row_by_row = row_by_row && gives_rows(source) && source->row_count == entries_[index].row_count;
      entries_[positions_[x.node()]].users.push_back({index, row_by_row});
      entries_[index].sources.push_back({positions_[x.node()], row_by_row});
      if (row_by_row && fuse) partners.push_back(positions_[x.node()]);
    };
    for (std::size_t i = 0; i < node.operands.size(); ++i)
      link(node.operands[i], i < ranges.size() && !ranges[i].shared);
    for (const Expr& size : node.sizes) link(size, false);
    positions_[&node] = index;
    // A scalar such as the mean loss must not hold back others, such as the factor that starts its gradient.
    const auto is_sum_over_rows = [&](const Expr& x) { return this->is_sum_over_rows(x); };
    if (rows && element_count(value_with_rows(node).shape()) == 1 &&
        std::ranges::any_of(node.operands, is_sum_over_rows))
      return;
    // The latest first: it is the likeliest to be where the work is.
    std::ranges::sort(partners, std::greater());
    for (const std::size_t partner : partners) try_to_merge(cluster(partner), cluster(index));
  }

  void try_to_merge(std::size_t a, std::size_t b) {
    if (a == b || entries_[a].members.size() + entries_[b].members.size() > max_block_nodes) return;
    if (must_finish_first(a, b) || must_finish_first(b, a)) return;
    for (const std::size_t member : entries_[b].members) entries_[member].cluster = a;
    entries_[a].members.insert(entries_[a].members.end(), entries_[b].members.begin(), entries_[b].members.end());
    entries_[b].members.clear();
  }

  /// Whether `to` needs the whole of something from `from`, or something that another cluster makes of it. The search
  /// goes from both ends, always on the side that will have followed fewer edges, since one side often holds all that
  /// is left of a deep model.
  bool must_finish_first(std::size_t from, std::size_t to) {
    struct Side {
      std::vector<Edge> Entry::* edges;
      std::vector<std::size_t> found;
      std::size_t next = 0;
      std::size_t work = 0;
    };
    std::array sides{Side{&Entry::users, {from}}, Side{&Entry::sources, {to}}};
    const auto count_next = [&](Side& side) {
      for (const std::size_t member : entries_[side.found[side.next]].members)
        side.work += 1 + (entries_[member].*side.edges).size();
    };
    entries_[from].reached_in[0] = entries_[to].reached_in[1] = ++searches_;
    std::ranges::for_each(sides, count_next);
    while (sides[0].next + sides[1].next <= max_search) {
      const std::size_t direction = sides[0].work < sides[1].work ? 0 : 1;
      Side& side = sides[direction];
      const bool is_start = side.next == 0;
      for (const std::size_t member : entries_[side.found[side.next++]].members) {
        for (const Edge& edge : entries_[member].*side.edges) {
          const std::size_t next = cluster(edge.to);
          if (is_start && edge.row_by_row && next == sides[1 - direction].found[0]) continue;
          std::array<std::size_t, 2>& reached_in = entries_[next].reached_in;
          if (reached_in[direction] == searches_) continue;
          if (reached_in[1 - direction] == searches_) return true;
          reached_in[direction] = searches_;
          side.found.push_back(next);
        }
      }
      if (side.next == side.found.size()) return false;
      count_next(side);
    }
    return true;
  }

  Group group_of(std::size_t index) {
    Entry& head = entries_[index];
    const Node& node = *head.node;
    const bool is_trivial =
        head.members.size() == 1 && head.rows &&
        (node.op->traits.view || (node.op->traits.elementwise && element_count(node.types[0].shape) == 1));
    if (!head.rows || is_trivial) return {&node};
    std::ranges::sort(head.members);
    std::vector<BlockMember> members;
    std::unordered_set<Expr> needed_outside;
    for (const std::size_t member : head.members) {
      for (const Edge& edge : entries_[member].users) {
        if (cluster(edge.to) != index) needed_outside.insert(entries_[member].node->output());
      }
    }
    std::vector<Expr> outputs;
    for (const std::size_t member : head.members) {
      const Expr x = entries_[member].node->output();
      members.push_back({x.node(), entries_[member].rows.value_or(RowRange())});
      if (needed_outside.contains(x) || results_.contains(x)) outputs.push_back(x);
    }
    return {nullptr, lower_block(members, head.row_count, outputs)};
  }

  std::unordered_set<Expr> results_;
  std::vector<Entry> entries_;
  std::unordered_map<const Node*, std::size_t> positions_;
  std::size_t searches_ = 0;
};

}  // namespace

std::vector<Group> fuse_nodes(std::span<Node* const> nodes, std::span<const Expr> results, bool fuse) {
  return Fuser(nodes, results, fuse).groups();
}

}  // namespace gyre
