// Counting: one pass that thresholds, validates and adds each row to a table of (bin, class) cells.
// Tables are added to, never overwritten, so a meter's update is one launch of these.
#include "bins.cuh"

// What a cell holds: in the table, and within one block, which sees fewer than 2^32 rows.
template <class R> using Total = Either<R::WEIGHTED, double, u64>;
template <class R> using Partial = Either<R::WEIGHTED, double, u32>;

// A threshold as the highest key that it flags. One above an integer format flags none.
struct Cut {
  u64 key, reachable;
};

// One threshold, or with `per_segment` one for each: the four cells stay in registers.
template <class R>
__global__ void __launch_bounds__(THREADS, R::RESIDENT)
    count_at_threshold(Rows rows, u64 shared_cut, const Cut* per_segment, u64* audit,
                       Total<R>* table) {
  __shared__ Partial<R> block_cells[4];
  if (threadIdx.x < 4) block_cells[threadIdx.x] = 0;
  __syncthreads();

  R reader(rows);
  const Cut cut = per_segment ? per_segment[reader.segment.index] : Cut{shared_cut, true};
  Partial<R> cells[4] = {};
  for_each_tile(reader.segment.length, [&](i64 first) {
    const auto tile = reader.read(first);
    const Mask flagged = cut.reachable ? tile.flagged(cut.key) : 0;
    const Mask negative = tile.kept & ~tile.positive;
    const Mask members[4] = {negative & ~flagged, tile.positive & ~flagged, negative & flagged,
                             tile.positive & flagged};
#pragma unroll
    for (int cell = 0; cell < 4; cell++) {
      if constexpr (R::WEIGHTED) {
#pragma unroll
        for (int j = 0; j < PER_THREAD; j++)
          if (members[cell] >> j & 1) cells[cell] += tile.weight(j);
      } else {
        cells[cell] += __popc(members[cell]);
      }
    }
  });

#pragma unroll
  for (int cell = 0; cell < 4; cell++) add_across_warp(block_cells + cell, cells[cell]);
  reader.report(audit);
  if (threadIdx.x < 4)
    atomicAdd(table + 4 * reader.segment.index + threadIdx.x, Total<R>(block_cells[threadIdx.x]));
}

// A block's cells in shared memory, where atomics on a popular cell are cheap. If not all fit, the
// first cells to arrive take the slots: those are the popular ones, and the rest contend little.
template <class R, u32 CELLS, u32 BYTES> struct BlockCells {
  static constexpr bool ALL_FIT = u64(CELLS) * sizeof(Partial<R>) <= BYTES;
  static constexpr u32 SLOTS = ALL_FIT ? CELLS : BYTES / (sizeof(Partial<R>) + sizeof(u32));
  static constexpr u32 VACANT = ~0u;
  Partial<R> sums[SLOTS];
  u32 owners[ALL_FIT ? 1 : SLOTS];

  __device__ void clear() {
    for (u32 slot = threadIdx.x; slot < SLOTS; slot += THREADS) {
      sums[slot] = 0;
      if constexpr (!ALL_FIT) owners[slot] = VACANT;
    }
  }

  static __device__ u32 first_choice(u32 cell) { return cell % SLOTS; }
  static __device__ u32 second_choice(u32 cell) { return (cell * 2654435761u >> 16) % SLOTS; }

  // False if the cell has no slot.
  __device__ bool add(u32 cell, Partial<R> amount) {
    u32 slot = cell;
    if constexpr (!ALL_FIT) {
      if (owners[slot = first_choice(cell)] != cell && owners[slot = second_choice(cell)] != cell)
        return false;
    }
    atomicAdd(sums + slot, amount);
    return true;
  }

  __device__ bool claim(u32 slot, u32 cell, Partial<R> amount) {
    const u32 owner = atomicCAS(owners + slot, VACANT, cell);
    if (owner != cell && owner != VACANT) return false;
    atomicAdd(sums + slot, amount);
    return true;
  }

  // Changes the owners, so a barrier must separate it from add().
  template <class Spill> __device__ void add_newcomer(u32 cell, Partial<R> amount, Spill spill) {
    if (!claim(first_choice(cell), cell, amount) && !claim(second_choice(cell), cell, amount))
      spill(cell, amount);
  }

  // Adds a tile's kept rows to their cells. Every thread calls this.
  template <class Spill>
  __device__ __forceinline__ void add_tile(const typename R::Tile& tile, const u32* cell, Spill spill) {
    const auto amount = [&](int j) { return R::WEIGHTED ? Partial<R>(tile.weight(j)) : 1; };
    const Mask newcomers =
        mask_of([&](int j) { return tile.kept >> j & 1 && !add(cell[j], amount(j)); });
    if constexpr (!ALL_FIT) {
      __syncthreads();
#pragma unroll
      for (int j = 0; j < PER_THREAD; j++)
        if (newcomers >> j & 1) add_newcomer(cell[j], amount(j), spill);
      __syncthreads();
    }
  }

  template <class Spill> __device__ void flush(Spill spill) const {
    for (u32 slot = threadIdx.x; slot < SLOTS; slot += THREADS)
      if (sums[slot] != 0) spill(ALL_FIT ? slot : owners[slot], sums[slot]);
  }
};

template <class R, class Bins>
__global__ void __launch_bounds__(THREADS, R::RESIDENT)
    count_in_bins(Rows rows, Bins given, i64 cells_each, u64* audit, Total<R>* table) {
  __shared__ BlockCells<R, Bins::CELLS, 46 * 1024> cells;
  cells.clear();
  const Bins bins = given.prepared();
  __syncthreads();

  R reader(rows);
  table += reader.segment.index * cells_each;
  const auto spill = [&](u32 cell, Total<R> amount) {
    atomicAdd(table + 2 * bins.shared(cell / 2) + cell % 2, amount);
  };
  for_each_tile(reader.segment.length, [&](i64 first) {
    const auto tile = reader.read(first);
    u32 cell[PER_THREAD];  // all found first, so that the searches overlap
#pragma unroll
    for (int j = 0; j < PER_THREAD; j++)
      cell[j] = 2 * bins.bin(tile.scores[j]) + (tile.positive >> j & 1);
    cells.add_tile(tile, cell, spill);
  });

  reader.report(audit);
  cells.flush(spill);
}

// Integer keys in a short range. A key's offset from the highest is its group, or else leads to it.
struct DenseKeys {
  Column codes;
  u64 highest;
  const u32* group_at;  // null if every offset occurs
  i64 count;
};

// The bins of one threshold, or with `per_segment` of one for each segment.
struct AtCut {
  u64 shared_cut;
  const Cut* per_segment;

  __device__ AtCut prepared() const { return *this; }
};

template <class R, class Tile> __device__ u32 bin_of(const Tile& tile, int j, i64 segment, AtCut bins) {
  const Cut cut = bins.per_segment ? bins.per_segment[segment] : Cut{bins.shared_cut, true};
  return R::IS_HARD ? tile.predicted >> j & 1 : cut.reachable && tile.key(j) <= typename R::Key(cut.key);
}

template <class R, class Tile, class Bins, u32 = Bins::CELLS>
__device__ u32 bin_of(const Tile& tile, int j, i64, const Bins& bins) {
  return bins.shared(bins.bin(tile.scores[j]));
}

// Groups with no sort: each row goes to its group's table. One task's cells number under 2^32 - 1.
template <class R, class Code, class Bins>
__global__ void __launch_bounds__(THREADS, 2)
    count_by_key(Rows rows, Bins given, i64 cells_each, DenseKeys keys, u64* audit, Total<R>* table) {
  __shared__ BlockCells<R, ~0u, 28 * 1024> cells;  // the rest is for the bins' tables
  cells.clear();
  const Bins bins = given.prepared();
  __syncthreads();

  R reader(rows);
  const i64 first_segment = reader.segment.index * keys.count;
  table += first_segment * cells_each;
  const auto spill = [&](u32 cell, Total<R> amount) { atomicAdd(table + cell, amount); };
  for_each_tile(reader.segment.length, [&](i64 first) {
    const auto tile = reader.read(first);
    typename Code::Bits codes[PER_THREAD];
    keys.codes.load_each<STRIDED>(0, first, tile.kept, codes);
    u32 cell[PER_THREAD] = {};
#pragma unroll
    for (int j = 0; j < PER_THREAD; j++) {
      if (!(tile.kept >> j & 1)) continue;
      const u32 offset = keys.highest - Code::key(codes[j]);
      const u32 group = keys.group_at ? keys.group_at[offset] : offset;
      const u32 bin = bin_of<R>(tile, j, first_segment + group, bins);
      cell[j] = group * u32(cells_each) + 2 * bin + (tile.positive >> j & 1);
    }
    cells.add_tile(tile, cell, spill);
  });

  reader.report(audit);
  cells.flush(spill);
}
