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

// Readies weighted rows for sorting. A row's mass is its weight, negated if the row is negative.
// A 32-bit key leaves room below it for a payload, so that the sort need move nothing else.
enum Payload { NO_PAYLOAD, ROW_NUMBER, FLOAT32_MASS };

// A dropped row gets mass 0 and the highest word. The buffers end on a whole run.
template <class R, Payload PAYLOAD>
__global__ void __launch_bounds__(THREADS, R::RESIDENT)
    weigh_rows(Rows rows, u64* audit, u64* kept_rows, u64* words, double* masses) {
  R reader(rows);
  u64 kept = 0;
  for_each_tile(rows.length, [&](i64 first) {
    const auto tile = reader.read(first);
    kept += __popc(tile.kept);
#pragma unroll
    for (int j = 0; j < PER_THREAD; j += RUN) {
      const i64 row = first + place_in_tile(j);
      if (row >= rows.length) continue;
      Vector<u64, RUN> word;
      Vector<double, RUN> mass;
#pragma unroll
      for (int k = 0; k < RUN; k++) {
        const bool is_kept = tile.kept >> (j + k) & 1, negative = !(tile.positive >> (j + k) & 1);
        const u64 key = tile.key(j + k);
        const u64 payload =
            PAYLOAD == ROW_NUMBER ? row + k : tile.weights[j + k] | u32(negative) << 31;
        word.values[k] = !is_kept ? ~u64(0) : PAYLOAD == NO_PAYLOAD ? key : key << 32 | payload;
        mass.values[k] = !is_kept ? 0 : negative ? -tile.weight(j + k) : tile.weight(j + k);
      }
      *(Vector<u64, RUN>*)(words + row) = word;
      if constexpr (PAYLOAD != FLOAT32_MASS) *(Vector<double, RUN>*)(masses + row) = mass;
    }
  });
  add_across_warp(kept_rows, kept);
  reader.report(audit);
}
