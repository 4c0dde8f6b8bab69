// Reads rows in their own formats and validates them on the way. Every kernel that looks at the
// caller's data starts here.
#pragma once
#include "threads.cuh"

// A block reads a tile of rows at a time. Each thread takes runs of RUN neighbours, which one
// instruction loads, and tracks its rows as the bits of a Mask. launch.py knows TILE.
constexpr int RUN = 4, PER_THREAD = 16, TILE = THREADS * PER_THREAD;
using Mask = u32;

// How far a thread's j-th row is from its first, and from the tile's.
constexpr __device__ int after_first(int j) { return j / RUN * THREADS * RUN + j % RUN; }
inline __device__ int place_in_tile(int j) { return threadIdx.x * RUN + after_first(j); }

template <class Test> __device__ Mask mask_of(Test test) {
  Mask mask = 0;
#pragma unroll
  for (int j = 0; j < PER_THREAD; j++)
    if (test(j)) mask |= 1u << j;
  return mask;
}

// Which of the thread's rows exist, in the tile that starts at row `first`.
inline __device__ Mask rows_in_tile(i64 first, i64 length) {
  const int remaining = int(min(length - first, i64(TILE))) - place_in_tile(0);
  return mask_of([&](int j) { return after_first(j) < remaining; });
}

// The grid's x axis runs over segments, and its y axis shares out each one's tiles. Where a task's
// rows lie in separate runs, which only the counting kernels allow, its z axis runs over those.
template <class Visit> __device__ void for_each_tile(i64 length, Visit visit) {
#pragma unroll 1
  for (i64 first = i64(blockIdx.y) * TILE; first < length; first += i64(gridDim.y) * TILE)
    visit(first);
}

// How a segment's rows lie. Each way is its own instance of a kernel, since the addresses that one
// needs would cost the others registers.
enum Access { CONTIGUOUS, STRIDED, GROUPED };

struct Column {
  const char* data;                         // null if the caller gave no such column
  i64 task_stride, run_stride, row_stride;  // in bytes

  __device__ const char* start(i64 task) const {
    return data + task * task_stride + blockIdx.z * run_stride;
  }

  template <class T> __device__ bool is_aligned(i64 task) const {
    return u64(start(task)) % alignof(Vector<T, RUN>) == 0;
  }

  // A whole tile of a contiguous, aligned column.
  template <class T> __device__ void load_runs(i64 task, i64 first, T* values) const {
    const auto* runs = (const Vector<T, RUN>*)((const T*)start(task) + first) + threadIdx.x;
#pragma unroll
    for (int j = 0; j < PER_THREAD; j += RUN) {
      const Vector<T, RUN> run = runs[j / RUN * THREADS];
#pragma unroll
      for (int k = 0; k < RUN; k++) values[j + k] = run.values[k];
    }
  }

  template <Access ACCESS, class T>
  __device__ void load_each(i64 task, i64 first, Mask present, T* values) const {
    const i64 stride = ACCESS == CONTIGUOUS ? sizeof(T) : row_stride;
    const char* at = start(task) + (first + place_in_tile(0)) * stride;
#pragma unroll
    for (int j = 0; j < PER_THREAD; j++) {
      values[j] = present >> j & 1 ? *(const T*)at : T(0);
      at += (after_first(j + 1) - after_first(j)) * stride;
    }
  }

  template <class T> __device__ void gather(i64 task, const i64* rows, Mask present, T* values) const {
#pragma unroll
    for (int j = 0; j < PER_THREAD; j++)
      values[j] = present >> j & 1 ? *(const T*)(start(task) + rows[j] * row_stride) : T(0);
  }
};

// Some or all of one group's rows: a range in the order that sorts the rows by group.
struct Piece {
  i64 group, first, length;
  i64 scratch;  // where among its task's scratch rows it may sort
};

// launch.py packs this.
struct Rows {
  Column scores, labels, weights, where;
  i64 length;
  u64 positive_label, positive_prediction;  // keys, each in its own column's format
  i64 declared;                             // whether the caller named the positive label
  const i64* order;                         // this and the rest are for GROUPED access
  const Piece* pieces;
  i64 piece_count, group_count;
};

// The rows that one position on the grid's x axis reads: a task's, or those of a piece of it.
struct Segment {
  i64 task, length;
  i64 index;  // among the results
  const i64* order = nullptr;
  i64 scratch = 0;

  // Every thread calls this.
  template <Access ACCESS> static __device__ Segment of(const Rows& rows) {
    if constexpr (ACCESS == GROUPED) {
      const u32 task = blockIdx.x / u32(rows.piece_count);
      __shared__ Piece piece;
      if (threadIdx.x == 0) piece = rows.pieces[blockIdx.x % u32(rows.piece_count)];
      __syncthreads();
      return {task, piece.length, task * rows.group_count + piece.group, rows.order + piece.first,
              piece.scratch};
    } else {
      return {blockIdx.x, rows.length, blockIdx.x};
    }
  }
};

// The words of an audit, which audit.py decodes. All zero means that nothing was seen.
enum { MISSING_SCORES, MISSING_LABELS, BAD_WEIGHTS, STRAY_LABELS, STRAY_PREDICTIONS, COUNTERS };
// After the counters come four ranges: labels, then predictions, each as integers, then as floats.
// A range is the highest 64-bit key seen and the highest complement of one.
enum { LABEL_RANGES = COUNTERS, PREDICTION_RANGES = COUNTERS + 4, AUDIT_WORDS = COUNTERS + 8 };

// Tells positives from the rest in a column of class codes, and remembers what the rest were.
template <class Code> struct Coding {
  using Key = typename Code::Key;
  const Key positive;
  const bool declared;
  Key familiar = positive;  // a code that has been looked at and needs no second look
  Key lowest = ~Key(0), highest = 0;
  u32 strays = 0;

  __device__ Mask read(const typename Code::Bits* codes, Mask kept) {
    const Mask positives = mask_of([&](int j) { return Code::key(codes[j]) == positive; });
    if constexpr (!Code::IS_BOOL) {
      const Mask novel =
          kept & ~positives & mask_of([&](int j) { return Code::key(codes[j]) != familiar; });
      if (novel) {
#pragma unroll
        for (int j = 0; j < PER_THREAD; j++)
          if (novel >> j & 1) inspect(codes[j]);
      }
    }
    return positives & kept;
  }

  __device__ void inspect(typename Code::Bits code) {
    const Key key = Code::key(code);
    lowest = min(lowest, key);
    highest = max(highest, key);
    const double value = Code::value(code);
    if (declared || value == 0 || value == -1) familiar = key;
    else strays++;
  }

  // Batches may differ in format, so a range is kept in the widest one of its kind.
  static __device__ u64 wide_key(Key key) {
    const auto value = Code::value(Code::bits(key));
    if constexpr (Code::IS_FLOAT) return Float64::key(__double_as_longlong(value));
    else return Int64::key(value);
  }

  __device__ void report(u64* stray_count, u64* ranges) const {
    if constexpr (!Code::IS_BOOL) {
      if (strays) atomicAdd(stray_count, u64(strays));
      const bool seen = lowest <= highest;
      const u64 a = wide_key(lowest), b = wide_key(highest);
      max_across_warp(ranges + 2 * Code::IS_FLOAT, seen ? max(a, b) : 0);
      max_across_warp(ranges + 2 * Code::IS_FLOAT + 1, seen ? ~min(a, b) : 0);
    }
  }
};

// One thread's view of the rows. With HARD, the scores are predictions coded like the labels.
template <class Score_, class Label, class Weight, bool HARD, Access ACCESS> struct Reader {
  using Score = Score_;
  using Key = typename Score::Key;
  static constexpr bool WEIGHTED = IS_WEIGHTED<Weight>, IS_HARD = HARD;
  // Blocks for each processor: as many as leave a thread the registers for its tile.
  static constexpr int BYTES = sizeof(typename Score::Bits) + sizeof(typename Label::Bits);
  static constexpr int RESIDENT = WEIGHTED || BYTES > 8 || ACCESS != CONTIGUOUS ? 2 : 4;

  struct Tile {
    typename Score::Bits scores[PER_THREAD];
    typename Label::Bits labels[PER_THREAD];
    typename Weight::Bits weights[PER_THREAD];
    Mask kept, positive, predicted;  // the last two lie within the first

    __device__ Key key(int j) const { return Score::key(scores[j]); }
    __device__ double weight(int j) const { return WEIGHTED ? Weight::value(weights[j]) : 1; }
    // The weight, negated if the row is negative.
    __device__ double signed_weight(int j) const {
      return positive >> j & 1 ? weight(j) : -weight(j);
    }
    __device__ Mask flagged(Key cut) const {
      return HARD ? predicted : kept & mask_of([&](int j) { return key(j) <= cut; });
    }
  };

  const Rows& rows;
  const Segment segment;
  const bool aligned;
  Coding<Label> labels;
  Coding<Score> predictions;
  u32 faults[STRAY_LABELS] = {};

  __device__ explicit Reader(const Rows& rows)
      : rows(rows),
        segment(Segment::of<ACCESS>(rows)),
        aligned(rows.scores.is_aligned<typename Score::Bits>(segment.task) &&
                rows.labels.is_aligned<typename Label::Bits>(segment.task) &&
                rows.weights.is_aligned<typename Weight::Bits>(segment.task) &&
                rows.where.is_aligned<u8>(segment.task)),
        labels{typename Label::Key(rows.positive_label), rows.declared != 0},
        predictions{Key(rows.positive_prediction), rows.declared != 0} {}

  __device__ __forceinline__ Tile read(i64 first) {
    Tile tile;
    if (ACCESS == CONTIGUOUS && aligned && first + TILE <= segment.length) {
      tile.kept = (1u << PER_THREAD) - 1;
      load(tile, [&](const Column& column, auto* values) {
        column.load_runs(segment.task, first, values);
      });
    } else {
      const Mask present = tile.kept = rows_in_tile(first, segment.length);
      i64 members[PER_THREAD];
      if constexpr (ACCESS == GROUPED)
        Column{(const char*)segment.order}.load_each<CONTIGUOUS>(0, first, present, members);
      load(tile, [&](const Column& column, auto* values) {
        if constexpr (ACCESS == GROUPED) column.gather(segment.task, members, present, values);
        else column.load_each<ACCESS>(segment.task, first, present, values);
      });
    }

    if constexpr (WEIGHTED) tile.kept &= mask_of([&](int j) { return tile.weight(j) != 0; });
    const Mask no_score = mask_of([&](int j) { return Score::is_missing(tile.scores[j]); });
    const Mask no_label = mask_of([&](int j) { return Label::is_missing(tile.labels[j]); });
    faults[MISSING_SCORES] += __popc(tile.kept & no_score);
    faults[MISSING_LABELS] += __popc(tile.kept & no_label);
    tile.kept &= ~(no_score | no_label);
    if constexpr (WEIGHTED) {
      // As bits, the negative numbers, infinity and NaN all lie above the finite positive ones.
      const Mask bad = mask_of(
          [&](int j) { return u64(__double_as_longlong(tile.weight(j))) >= Float64::INFINITE; });
      faults[BAD_WEIGHTS] += __popc(tile.kept & bad);
      tile.kept &= ~bad;
    }
    tile.positive = labels.read(tile.labels, tile.kept);
    if constexpr (HARD) tile.predicted = predictions.read(tile.scores, tile.kept);
    return tile;
  }

  template <class Load> __device__ __forceinline__ void load(Tile& tile, Load load_column) const {
    load_column(rows.scores, tile.scores);
    load_column(rows.labels, tile.labels);
    if constexpr (WEIGHTED) load_column(rows.weights, tile.weights);
    if (rows.where.data) {
      u8 where[PER_THREAD];
      load_column(rows.where, where);
      tile.kept &= mask_of([&](int j) { return where[j] != 0; });
    }
  }

  // Adds what the block saw to the audit. Every thread calls this, and it is a barrier.
  __device__ void report(u64* audit) const {
    __shared__ u64 seen[AUDIT_WORDS];
    if (threadIdx.x < AUDIT_WORDS) seen[threadIdx.x] = 0;
    __syncthreads();
#pragma unroll
    for (int word = 0; word < STRAY_LABELS; word++)
      if (faults[word]) atomicAdd(seen + word, u64(faults[word]));
    labels.report(seen + STRAY_LABELS, seen + LABEL_RANGES);
    if constexpr (HARD) predictions.report(seen + STRAY_PREDICTIONS, seen + PREDICTION_RANGES);
    __syncthreads();
    if (threadIdx.x < AUDIT_WORDS && seen[threadIdx.x]) {
      if (threadIdx.x < COUNTERS) atomicAdd(audit + threadIdx.x, seen[threadIdx.x]);
      else atomicMax(audit + threadIdx.x, seen[threadIdx.x]);
    }
  }
};
