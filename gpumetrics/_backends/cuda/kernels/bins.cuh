// Ways to bin a score. Each has:
//   CELLS       a bound on its cells, of which each bin has two: negatives, then positives
//   prepared()  the object that a block bins with, ready after the next barrier
//   bin(bits)   a score's bin within the block
//   shared(b)   that bin's number in the table
#pragma once
#include "rows.cuh"

// By the number of thresholds reached. A score's bucket in the range of keys says which few of them
// are near it, and STEPS of bisection find its place among those. counting.py builds the tables.
template <class Score, int SIZE, int STEPS> struct ByThreshold {
  using Key = typename Score::Key;
  static constexpr u32 CELLS = 2 * SIZE, BUCKETS = 2048;
  static constexpr bool NEARBY = SIZE <= 1024;  // whether the tables go in shared memory
  const Key* cuts;                              // ascending keys, padded with the highest
  const u32* starts;                            // each bucket's first cut
  u64 count, lowest, shift;

  __device__ ByThreshold prepared() const {
    if constexpr (!NEARBY) {
      return *this;
    } else {
      __shared__ Key near_cuts[SIZE];
      __shared__ u32 near_starts[BUCKETS];
      for (int i = threadIdx.x; i < SIZE; i += THREADS) near_cuts[i] = cuts[i];
      for (int i = threadIdx.x; i < BUCKETS; i += THREADS) near_starts[i] = starts[i];
      return {near_cuts, near_starts, count, lowest, shift};
    }
  }

  // The number of thresholds missed.
  __device__ u32 bin(typename Score::Bits bits) const {
    const Key key = Score::key(bits);
    u32 missed = starts[min(Key(max(key, Key(lowest)) - Key(lowest)) >> shift, Key(BUCKETS - 1))];
#pragma unroll
    for (u32 step = 1u << STEPS >> 1; step; step /= 2)
      if (cuts[missed + step - 1] < key) missed += step;
    return missed;
  }

  __device__ u32 shared(u32 missed) const { return count - missed; }
};

// One bin for each value of an 8-bit or 16-bit format.
template <class Score> struct ByValue {
  static constexpr u32 CELLS = 2u << Score::WIDTH, TOP = Score::WIDTH - 1;
  u64 unused;

  __device__ ByValue prepared() const { return *this; }

  // A float's sign goes last, so that the popular values of both signs form one run of bins.
  __device__ u32 bin(typename Score::Bits bits) const {
    return Score::IS_FLOAT ? typename Score::Bits(bits << 1 | bits >> TOP) : bits;
  }

  __device__ u32 shared(u32 bin) const {
    return Score::key(Score::IS_FLOAT ? bin >> 1 | (bin & 1) << TOP : bin);
  }
};
