// The ROC's cumulative sums over sorted rows, in two launches. Each block owns one share of the
// rows. `summarize` totals every share; `walk` then starts each block from the shares before it and
// hands the curve's points to a visitor, which writes them out or folds them into an area.
#include "sorted.cuh"

// ranking.py knows this, and launches at most this many blocks.
constexpr int SCAN_THREADS = 512;

template <class Sorted> using Share = Stretch<typename Sorted::Mass, u64>;

template <class T> struct Scanned {
  T before, total;
};

// Integers: a tree of sums.
template <class Mass, class Count>
__device__ Scanned<Stretch<Mass, Count>> scan_block(Stretch<Mass, Count> own) {
  using T = Stretch<Mass, Count>;
  constexpr int WARPS = SCAN_THREADS / WARP;
  __shared__ T warp_totals[WARPS], through_warp[WARPS];
  const T through = warp_prefix(own), in_warp = from_lane_below(through, 1);
  if (lane() == WARP - 1) warp_totals[warp()] = through;
  __syncthreads();
  if (warp() == 0) {
    const T sum = warp_prefix(lane() < WARPS ? warp_totals[lane()] : T{});
    if (lane() < WARPS) through_warp[lane()] = sum;
  }
  __syncthreads();
  const T before = warp() ? through_warp[warp() - 1] : T{};
  return {lane() ? before + in_warp : before, through_warp[WARPS - 1]};
}

// Weights: strictly left to right. A tree would round neighbouring sums differently, so that the
// curve could step back by an ulp or miss a sensitivity of exactly 1.
template <class Count>
__device__ Scanned<Stretch<double, Count>> scan_block(Stretch<double, Count> own) {
  using T = Stretch<double, Count>;
  __shared__ T before[SCAN_THREADS], total;
  before[threadIdx.x] = own;
  __syncthreads();
  if (threadIdx.x == 0) {
    T sum = {};
#pragma unroll 8
    for (T& entry : before) {
      const T next = sum + entry;
      entry = sum;
      sum = next;
    }
    total = sum;
  }
  __syncthreads();
  return {before[threadIdx.x], total};
}

// Calls visit(run, tiles before it, threads before it) on each run of one of the rows' shares.
template <class Sorted, class Visit>
__device__ Share<Sorted> scan_share(const Sorted& sorted, int share, int shares, Visit visit) {
  constexpr i64 TILE = SCAN_THREADS * Sorted::RUN;
  const i64 tiles = (sorted.length + TILE - 1) / TILE, stop = tiles * (share + 1) / shares;
  Share<Sorted> earlier_tiles = {};
  for (i64 tile = tiles * share / shares; tile < stop; tile++) {
    const auto run = sorted.load(tile * TILE + threadIdx.x * Sorted::RUN);
    const auto threads = scan_block(run.stretch());
    visit(run, earlier_tiles, threads.before);
    earlier_tiles = earlier_tiles + threads.total;
  }
  return earlier_tiles;
}

// Hands each point of a share to the visitor.
template <class Sorted, class Visitor>
__device__ Share<Sorted> walk_share(const Sorted& sorted, int share, int shares,
                                    Share<Sorted> earlier_shares, Visitor& visitor) {
  const auto visit = [&](const auto& run, const auto& earlier_tiles, const auto& earlier_threads) {
    // Sums nest exactly as the totals did, so rounding never makes two of them disagree.
    const Share<Sorted> start = earlier_shares + (earlier_tiles + earlier_threads);
    auto previous = start.at_last_point;
    u64 index = start.points;
#pragma unroll
    for (int j = 0; j < Sorted::RUN; j++) {
      if (!(run.points >> j & 1)) continue;
      const auto point =
          earlier_shares.total + (earlier_tiles.total + (earlier_threads.total + run.through(j)));
      visitor.visit(index++, run.key(j), previous, point);
      previous = point;
    }
  };
  return scan_share(sorted, share, shares, visit);
}

template <class Sorted>
__global__ void __launch_bounds__(SCAN_THREADS, 2) summarize(Sorted sorted, Share<Sorted>* shares) {
  const auto ignore = [](const auto&, const auto&, const auto&) {};
  const Share<Sorted> share = scan_share(sorted, blockIdx.x, gridDim.x, ignore);
  if (threadIdx.x == 0) shares[blockIdx.x] = share;
}

template <class Sorted, class Visitor>
__global__ void __launch_bounds__(SCAN_THREADS, 2)
    walk(Sorted sorted, const Share<Sorted>* shares, typename Visitor::Output output) {
  __shared__ Share<Sorted> earlier_shares;
  const auto scanned = scan_block(threadIdx.x < gridDim.x ? shares[threadIdx.x] : Share<Sorted>{});
  if (threadIdx.x == blockIdx.x) earlier_shares = scanned.before;
  __syncthreads();
  Visitor visitor{output, scanned.total.total};
  walk_share(sorted, blockIdx.x, gridDim.x, earlier_shares, visitor);
  visitor.finish();
}

// Writes the curve. tp and fp begin with the origin.
template <class Mass, class Score> struct WriteCurve {
  struct Output {
    typename Score::Bits* thresholds;
    Mass *tp, *fp;
  } output;
  Point<Mass> total;

  __device__ void visit(u64 index, u64 key, Point<Mass>, Point<Mass> point) {
    output.thresholds[index] = Score::bits(key);
    output.tp[index + 1] = point.tp;
    output.fp[index + 1] = point.fp;
  }
  __device__ void finish() {
    if (blockIdx.x == 0 && threadIdx.x == 0) output.tp[0] = output.fp[0] = 0;
  }
};

// Many tasks, each with `pitch` rows and one block. A curve repeats its last point to fill its row.
template <class Sorted, class Score>
__global__ void __launch_bounds__(SCAN_THREADS, 2)
    stack_curves(Sorted all, i64 pitch, const i64* kept,
                 typename WriteCurve<typename Sorted::Mass, Score>::Output output) {
  const i64 task = blockIdx.x, origin = task * (pitch + 1);
  WriteCurve<typename Sorted::Mass, Score> writer = {
      {output.thresholds + task * pitch, output.tp + origin, output.fp + origin}};
  const auto whole = walk_share(all.task(task * pitch, pitch, kept[task]), 0, 1, {}, writer);
  for (i64 index = whole.points + threadIdx.x; index < pitch; index += SCAN_THREADS)
    writer.visit(index, ~u64(0), {}, whole.total);
  if (threadIdx.x == 0) output.tp[origin] = output.fp[origin] = 0;
}

// The two folds below are those of areas.py, and give the same integers. Each adds its sums to
// output[0] and output[1], and leaves the numbers of positives and negatives after them.
template <class Mass> struct Fold {
  using Output = Mass*;
  static constexpr bool EXACT = Mass(0.5) == 0;
  Output output;
  Point<Mass> total;
  Mass high = 0, low = 0;

  __device__ void finish() {
    add_across_warp(output, high);
    add_across_warp(output + 1, low);
    if (blockIdx.x == 0 && threadIdx.x == 0) *(Point<Mass>*)(output + 2) = total;
  }
};

template <class Mass> struct FoldRoc : Fold<Mass> {
  __device__ void visit(u64, u64, Point<Mass> previous, Point<Mass> point) {
    Mass width = point.fp - previous.fp;
    if constexpr (!Fold<Mass>::EXACT) width /= this->total.fp;
    this->low += width * (point.tp + previous.tp);
  }
};

template <class Mass> struct FoldPrecision : Fold<Mass> {
  __device__ void visit(u64, u64, Point<Mass> previous, Point<Mass> point) {
    if constexpr (Fold<Mass>::EXACT) {
      // Exact folds have fewer than 2^32 rows, and 32-bit conversions are the faster ones.
      const u32 gain = point.tp - previous.tp;
      if (gain == 0) return;
      const double limb = u64(1) << (__clzll(this->total.tp) - 2);
      const double scaled = double(u32(point.tp)) / u32(point.tp + point.fp) * limb;
      const double whole = floor(scaled);
      this->high += gain * u64(whole);
      this->low += gain * u64((scaled - whole) * limb);
    } else {
      this->low += (point.tp - previous.tp) * (point.tp / (point.tp + point.fp));
    }
  }
};
