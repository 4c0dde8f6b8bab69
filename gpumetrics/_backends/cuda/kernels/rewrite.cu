// Kernels that write one result for each row, in the row's own position.
#include "rows.cuh"

// The threshold step alone. No score reaches a threshold above its format, and `reachable` is 0.
template <class Score>
__global__ void __launch_bounds__(THREADS)
    binarize(Column scores, i64 length, u64 cut, i64 reachable, u64* audit, u8* decisions) {
  using Bits = typename Score::Bits;
  const bool is_dense = scores.row_stride == sizeof(Bits) && scores.is_aligned<Bits>(0);
  u64 missing = 0;
  for_each_tile(length, [&](i64 first) {
    Bits bits[PER_THREAD];
    if (is_dense && first + TILE <= length) scores.load_runs(0, first, bits);
    else scores.load_each<STRIDED>(0, first, rows_in_tile(first, length), bits);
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
// their place, with the class -1. Hard predictions become 0 and 1.
template <class R>
__global__ void __launch_bounds__(THREADS, R::RESIDENT)
    store_rows(Rows rows, i64 offset, i64 capacity, u64* audit, signed char* classes,
               Either<R::IS_HARD, u8, typename R::Score::Bits>* scores, double* weights) {
  R reader(rows);
  for_each_tile(rows.length, [&](i64 first) {
    const auto tile = reader.read(first);
#pragma unroll
    for (int j = 0; j < PER_THREAD; j++) {
      const i64 row = first + place_in_tile(j), slot = blockIdx.x * capacity + offset + row;
      if (row >= rows.length) continue;
      classes[slot] = tile.kept >> j & 1 ? int(tile.positive >> j & 1) : -1;
      if constexpr (R::IS_HARD) scores[slot] = tile.predicted >> j & 1;
      else scores[slot] = tile.scores[j];
      if constexpr (R::WEIGHTED) weights[slot] = tile.weight(j);
    }
  });
  reader.report(audit);
}

// One of a meter's chunks: `length` values for each task, which go to the places from `first` on.
struct Chunk {
  const char* data;
  i64 task_stride, length, first;
};

// Joins each task's chunks. The grid's axes run over the tasks, a chunk's tiles and the chunks.
template <class Bits>
__global__ void __launch_bounds__(THREADS) join_chunks(const Chunk* chunks, i64 total, Bits* joined) {
  const Chunk chunk = chunks[blockIdx.z];
  const Bits* from = (const Bits*)(chunk.data + blockIdx.x * chunk.task_stride);
  Bits* to = joined + blockIdx.x * total + chunk.first;
  for_each_tile(chunk.length, [&](i64 first) {
    for (i64 row = first + threadIdx.x; row < min(first + TILE, chunk.length); row += THREADS)
      to[row] = from[row];
  });
}

// Readies one task's weighted rows for a sort. Below a 32-bit key a word has room for the row's
// number, or for a float32 weight with the class as its sign, so the sort need move nothing else.
enum Payload { NO_PAYLOAD, ROW_NUMBER, FLOAT32_WEIGHT };

// A dropped row gets weight 0 and the highest word. The buffers have spare words at their end.
template <class R, Payload PAYLOAD>
__global__ void __launch_bounds__(THREADS, R::RESIDENT)
    key_rows(Rows rows, u64* audit, u64* kept_rows, u64* words, double* signed_weights) {
  R reader(rows);
  u64 kept = 0;
  for_each_tile(rows.length, [&](i64 first) {
    const auto tile = reader.read(first);
    const auto word_of = [&](int j) -> u64 {
      const u64 key = tile.key(j), negative = ~tile.positive >> j & 1;
      if constexpr (PAYLOAD == ROW_NUMBER) return key << 32 | (first + place_in_tile(j));
      if constexpr (PAYLOAD == FLOAT32_WEIGHT) return key << 32 | negative << 31 | tile.weights[j];
      return key;
    };
    kept += __popc(tile.kept);
#pragma unroll
    for (int run = 0; run < PER_THREAD; run += RUN) {
      const i64 row = first + place_in_tile(run);
      if (row >= rows.length) continue;
      Vector<u64, RUN> word;
      Vector<double, RUN> weight;
#pragma unroll
      for (int j = run; j < run + RUN; j++) {
        word.values[j - run] = tile.kept >> j & 1 ? word_of(j) : ~u64(0);
        weight.values[j - run] = tile.kept >> j & 1 ? tile.signed_weight(j) : 0;
      }
      *(Vector<u64, RUN>*)(words + row) = word;
      if constexpr (PAYLOAD != FLOAT32_WEIGHT) *(Vector<double, RUN>*)(signed_weights + row) = weight;
    }
  });
  add_across_warp(kept_rows, kept);
  reader.report(audit);
}
