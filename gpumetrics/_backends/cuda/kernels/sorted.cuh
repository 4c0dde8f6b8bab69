// Sorted rows, as the scan reads them: each thread takes a run of neighbours.
#pragma once
#include "threads.cuh"

template <class Mass> struct Point {
  Mass tp, fp;
};

template <class A, class B> __device__ Point<A> operator+(Point<A> a, Point<B> b) {
  return {a.tp + b.tp, a.fp + b.fp};
}

// A stretch of sorted rows. A point of the curve falls on the last row of each distinct score.
template <class Mass, class Count> struct Stretch {
  Point<Mass> total, at_last_point;
  Count points;
};

// Joins a stretch to the one that follows it.
template <class Mass, class Count, class Next>
__device__ Stretch<Mass, Count> operator+(Stretch<Mass, Count> a, Next b) {
  return {a.total + b.total, b.points ? a.total + b.at_last_point : a.at_last_point,
          a.points + b.points};
}

inline __device__ u32 lowest_bits(int count) { return (1u << count) - 1; }

// The bit for row `row` among the N that start at `first`, if it is one of them.
template <int N> __device__ u32 bit_for(i64 row, i64 first) {
  return u64(row - first) < N ? 1u << (row - first) : 0;
}

// Unweighted rows from pack.cu, with the two sides adjacent. The buffer has spare words at its end.
template <class Key> struct LabelledRows {
  using Mass = u64;
  static constexpr int RUN = 64 / sizeof(Key);
  const Key* packed;
  i64 front_size, length;

  // One task's rows, of which the kept come first.
  __device__ LabelledRows task(i64 first, i64, i64 kept) const {
    return {packed + first, kept, kept};
  }

  struct Run {
    Vector<Key, RUN> words;
    u32 positive = 0, points = 0;
    int size = 0, front_size = 0;

    __device__ Point<u32> through(int j) const {
      const u32 tp = __popc(positive & lowest_bits(j + 1));
      return {tp, j + 1 - tp};
    }
    __device__ Stretch<u32, u32> stretch() const {
      return {through(size - 1), through(31 - __clz(points)), u32(__popc(points))};
    }
    __device__ Key key(int j) const {
      return words.values[j] >> 1 | Key(j >= front_size) << (8 * sizeof(Key) - 1);
    }
  };

  __device__ Run load(i64 first) const {
    Run run;
    if (first >= length) return run;
    run.words = *(const Vector<Key, RUN>*)(packed + first);
    const Key after = packed[first + RUN];
#pragma unroll
    for (int j = 0; j < RUN; j++) {
      const Key word = run.words.values[j], next = j + 1 < RUN ? run.words.values[j + 1] : after;
      if (word & 1) run.positive |= 1u << j;
      if ((word ^ next) > 1) run.points |= 1u << j;
    }
    run.size = min(length - first, i64(RUN));
    run.front_size = max(min(front_size - first, i64(RUN)), i64(0));
    run.points |= bit_for<RUN>(front_size - 1, first) | bit_for<RUN>(length - 1, first);
    run.points &= lowest_bits(run.size);
    return run;
  }
};

// Weighted rows from rewrite.cu: words whose lowest PAYLOAD_BITS do not count, and the masses in
// the same order. Without masses, each is its word's payload.
template <int PAYLOAD_BITS> struct WeightedRows {
  using Mass = double;
  static constexpr int RUN = 8;
  const u64* words;
  const double* masses;
  i64 length;

  // One task's rows. The dropped ones have no mass, so they only repeat a point.
  __device__ WeightedRows task(i64 first, i64 rows, i64) const {
    return {words + first, masses + first, rows};
  }

  struct Run {
    const u64* words;
    Point<double> sums[RUN], at_last_point = {};
    u32 points = 0;

    __device__ Point<double> through(int j) const { return sums[j]; }
    __device__ Stretch<double, u32> stretch() const {
      return {sums[RUN - 1], at_last_point, u32(__popc(points))};
    }
    __device__ u64 key(int j) const { return words[j] >> PAYLOAD_BITS; }
  };

  __device__ Run load(i64 first) const {
    Run run;
    run.words = words + first;
    Point<double> sum = {};
#pragma unroll
    for (int j = 0; j < RUN; j++) {
      const i64 row = first + j;
      if (row < length) {
        const double mass = masses ? masses[row] : Float32::value(words[row]);
        sum = sum + (mass > 0 ? Point<double>{mass, 0} : Point<double>{0, -mass});
        if (row + 1 == length || run.key(j) != run.key(j + 1)) {
          run.points |= 1u << j;
          run.at_last_point = sum;
        }
      }
      run.sums[j] = sum;
    }
    return run;
  }
};
