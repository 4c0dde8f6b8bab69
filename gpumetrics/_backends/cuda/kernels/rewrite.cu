// Kernels that write one result for each row, in the row's own position.
#include "rows.cuh"

// The threshold step alone. No score reaches a threshold above its format, and `reachable` is 0.
template <class Score>
__global__ void __launch_bounds__(THREADS)
    binarize(Column scores, i64 length, u64 cut, i64 reachable, u64* audit, u8* decisions) {
  u64 missing = 0;
  for_each_tile(length, [&](i64 first) {
    typename Score::Bits bits[PER_THREAD];
    const Mask present = rows_in_tile(first, length);
    if (scores.is_dense<typename Score::Bits>() && first + TILE <= length)
      scores.load<true>(first, present, bits);
    else
      scores.load<false>(first, present, bits);
#pragma unroll
    for (int j = 0; j < PER_THREAD; j++) {
      const i64 row = first + place_in_tile(j);
      if (row >= length) continue;
      missing += Score::is_missing(bits[j]);
      decisions[row] = reachable && Score::key(bits[j]) <= typename Score::Key(cut);
    }
  });
  add_across_warp(audit + MISSING_SCORES, missing);
}

// Copies rows into a meter. The host cannot know which are dropped without waiting, so those keep
// their place, with the class -1.
template <class R>
__global__ void __launch_bounds__(THREADS, R::RESIDENT)
    store_rows(Rows rows, i64 offset, i64 capacity, u64* audit, signed char* classes,
               typename R::Score::Bits* scores, double* weights) {
  R reader(rows);
  for_each_tile(rows.length, [&](i64 first) {
    const auto tile = reader.read(first);
#pragma unroll
    for (int j = 0; j < PER_THREAD; j++) {
      const i64 row = first + place_in_tile(j), slot = blockIdx.x * capacity + offset + row;
      if (row >= rows.length) continue;
      classes[slot] = tile.kept >> j & 1 ? int(tile.positive >> j & 1) : -1;
      scores[slot] = tile.scores[j];
      if constexpr (R::WEIGHTED) weights[slot] = tile.weight(j);
    }
  });
  reader.report(audit);
}

// Readies weighted rows for sorting. A mass is the weight, negated for a negative row and zero for
// a dropped one. With `numbered`, the row's number rides below its key, so the sort needs no values.
template <class R>
__global__ void __launch_bounds__(THREADS, R::RESIDENT)
    weigh_rows(Rows rows, i64 numbered, u64* audit, u64* keys, double* masses) {
  R reader(rows);
  for_each_tile(rows.length, [&](i64 first) {
    const auto tile = reader.read(first);
#pragma unroll
    for (int j = 0; j < PER_THREAD; j++) {
      const i64 row = first + place_in_tile(j);
      if (row >= rows.length) continue;
      const double weight = tile.kept >> j & 1 ? tile.weight(j) : 0;
      masses[row] = tile.positive >> j & 1 ? weight : -weight;
      keys[row] = numbered ? u64(tile.key(j)) << 32 | row : tile.key(j);
    }
  });
  reader.report(audit);
}
