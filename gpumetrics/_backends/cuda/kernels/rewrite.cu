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

// Readies weighted rows, or many tasks' rows, for sorting. A row's mass is its weight, negated if
// the row is negative. A 32-bit key leaves room for more, so that the sort need move nothing else.
enum Payload { NO_PAYLOAD, ROW_NUMBER, FLOAT32_MASS, TASK_AND_LABEL };

// A dropped row gets mass 0 and its task's highest word, as do the rows that pad each task to a
// multiple of 8.
template <class R, Payload PAYLOAD>
__global__ void __launch_bounds__(THREADS, R::RESIDENT)
    key_rows(Rows rows, u64* audit, u64* kept_rows, u64* words, double* masses) {
  const i64 pitch = (rows.length + 7) / 8 * 8;
  const u64 task = u64(blockIdx.x) << 34;
  const u64 dropped = PAYLOAD == TASK_AND_LABEL ? task | u64(1) << 33 : ~u64(0);
  R reader(rows);
  u64 kept = 0;
  for_each_tile(rows.length, [&](i64 first) {
    const auto tile = reader.read(first);
    const auto word_of = [&](int j) -> u64 {
      const u64 key = tile.key(j), positive = tile.positive >> j & 1;
      if constexpr (PAYLOAD == ROW_NUMBER) return key << 32 | (first + place_in_tile(j));
      if constexpr (PAYLOAD == FLOAT32_MASS) return key << 32 | (1 - positive) << 31 | tile.weights[j];
      return PAYLOAD == TASK_AND_LABEL ? task | key << 1 | positive : key;
    };
    kept += __popc(tile.kept);
#pragma unroll
    for (int run = 0; run < PER_THREAD; run += RUN) {
      const i64 row = first + place_in_tile(run), slot = blockIdx.x * pitch + row;
      if (row >= pitch) continue;
      Vector<u64, RUN> word;
      Vector<double, RUN> mass;
#pragma unroll
      for (int j = run; j < run + RUN; j++) {
        const double weight = tile.kept >> j & 1 ? tile.weight(j) : 0;
        word.values[j - run] = tile.kept >> j & 1 ? word_of(j) : dropped;
        mass.values[j - run] = tile.positive >> j & 1 ? weight : -weight;
      }
      *(Vector<u64, RUN>*)(words + slot) = word;
      if constexpr (PAYLOAD == NO_PAYLOAD || PAYLOAD == ROW_NUMBER)
        *(Vector<double, RUN>*)(masses + slot) = mass;
    }
  });
  add_across_warp(kept_rows + blockIdx.x, kept);
  reader.report(audit);
}
