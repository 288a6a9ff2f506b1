// A product whose matrix stays on the chip for a whole loop, spread over the `cluster` blocks that share a group of
// `group_rows` rows. Row r of the group belongs to team r / cluster of block r % cluster. Needs those two, `threads`,
// and `pass_rows`, the rows that are multiplied at once.
constexpr int staged_rows = (group_rows + pass_rows - 1) / pass_rows * pass_rows;

INLINE int block_in_cluster() { return blockIdx.x % cluster; }

INLINE void group_barrier() {
  if constexpr (cluster == 1) {
    __syncthreads();
  } else {
    asm volatile("barrier.cluster.arrive.release;\n\tbarrier.cluster.wait.acquire;" ::: "memory");
  }
}

// Writes to the shared memory of any block of the cluster, at the offset that `local` has in this block's.
INLINE void send_to(int block, float* local, float value) {
  if constexpr (cluster == 1) {
    *local = value;
  } else {
    unsigned remote;
    asm volatile("mapa.shared::cluster.u32 %0, %1, %2;"
                 : "=r"(remote)
                 : "r"(unsigned(__cvta_generic_to_shared(local))), "r"(block));
    asm volatile("st.shared::cluster.f32 [%0], %1;" ::"r"(remote), "f"(value) : "memory");
  }
}

// A block has a `Share` of the columns, or with `SplitsDepth` of the depth. A thread has four columns, and of the
// block's depth every `DepthLanes`th run of four: `Tiles` tiles of 4 by 4, the first `HeldTiles` of them in registers.
template <int Depth, int Columns, bool SplitsDepth, int Share, int DepthLanes, int Tiles, int HeldTiles>
struct ResidentProduct {
  static constexpr int own_depth = SplitsDepth ? Share : Depth;
  static constexpr int own_columns = SplitsDepth ? Columns : Share;
  static constexpr int padded_depth = 4 * DepthLanes * Tiles;
  static constexpr int workers = ((own_columns + 3) / 4 * DepthLanes + 31) / 32 * 32;
  static constexpr int terms = SplitsDepth ? cluster : 1;

  // In shared memory: [staged_rows][padded_depth], [teams][terms][Columns], and [Tiles - HeldTiles][4][workers].
  float* operands;
  float* results;
  float4* spilled;
  float4 held[HeldTiles > 0 ? HeldTiles : 1][4];

  INLINE int depth_lane() const { return threadIdx.x % DepthLanes; }
  INLINE int own_column() const { return threadIdx.x / DepthLanes * 4; }
  INLINE int first_column() const { return (SplitsDepth ? 0 : block_in_cluster() * Share) + own_column(); }
  INLINE bool has_column(int i) const { return own_column() + i < own_columns && first_column() + i < Columns; }

  INLINE float4 four_weights(const float* matrix, Index depth_stride, Index column_stride, int tile, int i) const {
    const int own = 4 * (tile * DepthLanes + depth_lane()) + i;
    const int depth = (SplitsDepth ? block_in_cluster() * Share : 0) + own;
    const float* first = matrix + depth * depth_stride + first_column() * column_stride;
    const auto at = [&](int j) {
      return own < own_depth && depth < Depth && has_column(j) ? first[j * column_stride] : 0.0F;
    };
    return {at(0), at(1), at(2), at(3)};
  }

  // A `group_barrier` must follow.
  INLINE void load(const float* matrix, Index depth_stride, Index column_stride) {
    for (int i = threadIdx.x; i < staged_rows * padded_depth; i += threads) operands[i] = 0;
#pragma unroll
    for (int i = 0; i < 4 * HeldTiles; ++i)
      held[i / 4][i % 4] = four_weights(matrix, depth_stride, column_stride, i / 4, i % 4);
    if (threadIdx.x >= workers) return;
#pragma unroll 4
    for (int i = 0; i < 4 * (Tiles - HeldTiles); ++i)
      spilled[i * workers + threadIdx.x] = four_weights(matrix, depth_stride, column_stride, HeldTiles + i / 4, i % 4);
  }

  // Gives the blocks that need it one element of a row's operand.
  INLINE void send(int row, int depth, float value) const {
    if constexpr (SplitsDepth) {
      send_to(depth / Share, operands + row * padded_depth + depth % Share, value);
    } else {
#pragma unroll
      for (int block = 0; block < cluster; ++block) send_to(block, operands + row * padded_depth + depth, value);
    }
  }

  INLINE float receive(int team, int column) const {
    float total = results[team * terms * Columns + column];
#pragma unroll
    for (int term = 1; term < terms; ++term) total += results[(team * terms + term) * Columns + column];
    return total;
  }

  static INLINE void add_scaled(float4& sum, float x, const float4& w) {
    sum = {fmaf(x, w.x, sum.x), fmaf(x, w.y, sum.y), fmaf(x, w.z, sum.z), fmaf(x, w.w, sum.w)};
  }

  INLINE void add_tile(float4 (&sums)[pass_rows], int first_row, int tile, const float4 (&w)[4]) const {
#pragma unroll
    for (int r = 0; r < pass_rows; ++r) {
      const float4 x =
          reinterpret_cast<const float4*>(operands + (first_row + r) * padded_depth)[tile * DepthLanes + depth_lane()];
      add_scaled(sums[r], x.x, w[0]);
      add_scaled(sums[r], x.y, w[1]);
      add_scaled(sums[r], x.z, w[2]);
      add_scaled(sums[r], x.w, w[3]);
    }
  }

  // The sum over the depth lanes of the column `depth_lane() % 4`. Lanes trade halves, which takes three shuffles
  // where four whole sums would take eight.
  INLINE float column_total(const float4& sum) const {
    const bool upper = depth_lane() & 2, odd = depth_lane() & 1;
    const float first = (upper ? sum.z : sum.x) + __shfl_xor_sync(~0U, upper ? sum.x : sum.z, 2);
    const float second = (upper ? sum.w : sum.y) + __shfl_xor_sync(~0U, upper ? sum.y : sum.w, 2);
    float total = (odd ? second : first) + __shfl_xor_sync(~0U, odd ? first : second, 1);
#pragma unroll
    for (int distance = 4; distance < DepthLanes; distance *= 2) total += __shfl_xor_sync(~0U, total, distance);
    return total;
  }

  // By all threads of the cluster, between the rows' `send` and their `receive`.
  INLINE void multiply() const {
    group_barrier();
#pragma unroll 1
    for (int first_row = 0; threadIdx.x < workers && first_row < group_rows; first_row += pass_rows) {
      float4 sums[pass_rows] = {};
#pragma unroll
      for (int tile = 0; tile < HeldTiles; ++tile) add_tile(sums, first_row, tile, held[tile]);
#pragma unroll 1
      for (int tile = HeldTiles; tile < Tiles; ++tile) {
        const float4* w = spilled + 4 * (tile - HeldTiles) * workers + threadIdx.x;
        add_tile(sums, first_row, tile, {w[0], w[workers], w[2 * workers], w[3 * workers]});
      }
#pragma unroll
      for (int r = 0; r < pass_rows; ++r) {
        const int row = first_row + r, term = SplitsDepth ? block_in_cluster() : 0;
        const float total = column_total(sums[r]);
        if (depth_lane() < 4 && has_column(depth_lane()) && row < group_rows)
          send_to(row % cluster, results + (row / cluster * terms + term) * Columns + first_column() + depth_lane(),
                  total);
      }
    }
    group_barrier();
  }
};

INLINE void fetch_ahead(const float* address) {
  asm volatile("prefetch.global.L2 [%0];" ::"l"(__cvta_generic_to_global(address)));
}
