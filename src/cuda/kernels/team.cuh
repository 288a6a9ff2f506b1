// The `lanes` threads that compute one row together: a part of a warp, or whole warps. Needs `lanes`, and
// `teams_share_block` for whether a team of whole warps is less than its block.
constexpr int warp_lanes = lanes < 32 ? lanes : 32;
constexpr int team_warps = lanes / warp_lanes;

// The threads of this warp that are in the team.
INLINE unsigned team_mask() { return ~0U >> (32 - warp_lanes) << (threadIdx.x % 32 / warp_lanes * warp_lanes); }

INLINE void team_barrier() {
  if constexpr (lanes <= 32) {
    __syncwarp(team_mask());
  } else if constexpr (teams_share_block) {
    // Not bar.sync, which all of a block must execute together: a team whose row has ended skips its barriers.
    asm volatile("barrier.sync %0, %1;" ::"r"(threadIdx.x / lanes + 1), "n"(lanes) : "memory");
  } else {
    __syncthreads();
  }
}

template <bool Max>
INLINE float combine(float a, float b) {
  return Max ? op_maximum(a, b) : a + b;
}

// Over the team's threads in this warp. All get the same bits.
template <bool Max>
INLINE float warp_total(float x) {
#pragma unroll
  for (int distance = warp_lanes / 2; distance > 0; distance /= 2)
    x = combine<Max>(x, __shfl_xor_sync(team_mask(), x, distance));
  return x;
}

// `exchange` has a float for each of the team's warps.
template <bool Max>
INLINE float team_total(float x, float* exchange) {
  x = warp_total<Max>(x);
  if constexpr (team_warps > 1) {
    if (threadIdx.x % 32 == 0) exchange[threadIdx.x % lanes / 32] = x;
    team_barrier();
    x = exchange[0];
#pragma unroll
    for (int warp = 1; warp < team_warps; ++warp) x = combine<Max>(x, exchange[warp]);
  }
  return x;
}
