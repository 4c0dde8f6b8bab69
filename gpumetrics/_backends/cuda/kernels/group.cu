// Finding groups: which keys of a short range occur, or else around a library sort of the keys.
#include "threads.cuh"

// A key for each row.
template <class Code> struct Codes {
  const char* data;
  i64 stride, length;

  __device__ u64 key(i64 row) const {
    return Code::key(*(const typename Code::Bits*)(data + row * stride));
  }
};

template <class Visit> __device__ void for_each_row(i64 length, Visit visit) {
#pragma unroll 4
  for (i64 row = i64(blockIdx.x) * THREADS + threadIdx.x; row < length; row += gridDim.x * THREADS)
    visit(row);
}

// Leaves the highest key in range[0], and the complement of the lowest in range[1].
template <class Code>
__global__ void __launch_bounds__(THREADS) find_range(Codes<Code> codes, u64* range) {
  u64 highest = 0, complement = 0;
  for_each_row(codes.length, [&](i64 row) {
    const u64 key = codes.key(row);
    highest = max(highest, key);
    complement = max(complement, ~key);
  });
  max_across_warp(range, highest);
  max_across_warp(range + 1, complement);
}

// Sets the bit of each offset from the highest key that occurs. A block collects the first words
// in shared memory, since with few keys every row would otherwise go to the same address.
template <class Code>
__global__ void __launch_bounds__(THREADS)
    mark_offsets(Codes<Code> codes, u64 highest, i64 words, u32* seen) {
  constexpr i64 NEARBY = 8192;
  __shared__ u32 nearby[NEARBY];
  const i64 near_words = min(words, NEARBY);
  for (i64 word = threadIdx.x; word < near_words; word += THREADS) nearby[word] = 0;
  __syncthreads();
  for_each_row(codes.length, [&](i64 row) {
    const u64 offset = highest - codes.key(row);
    const u32 bit = 1u << offset % 32;
    if (offset / 32 >= NEARBY) atomicOr(seen + offset / 32, bit);
    else if (!(nearby[offset / 32] & bit)) atomicOr(nearby + offset / 32, bit);
  });
  __syncthreads();
  for (i64 word = threadIdx.x; word < near_words; word += THREADS)
    if (nearby[word]) atomicOr(seen + word, nearby[word]);
}

// Offsets from the highest key rise with the codes, and are as narrow as their range allows: the
// sort makes a pass for each byte.
template <class Code, class Offset>
__global__ void __launch_bounds__(THREADS)
    write_offsets(Codes<Code> codes, u64 highest, Offset* offsets) {
  for_each_row(codes.length, [&](i64 row) { offsets[row] = highest - codes.key(row); });
}

// Lists, in no order, the positions in `order` at which a group starts.
template <class Offset, class Start>
__global__ void __launch_bounds__(THREADS)
    list_starts(const Offset* offsets, const i64* order, i64 length, u64* count, Start* starts) {
  // Whole warps go round, since their lanes pass offsets along.
  for_each_row((length + WARP - 1) / WARP * WARP, [&](i64 position) {
    const bool exists = position < length;
    const u64 offset = exists ? offsets[order[position]] : 0;
    u64 previous = from_lane_below(offset, 1);
    if (lane() == 0 && position) previous = offsets[order[position - 1]];
    if (exists && (position == 0 || offset != previous)) starts[atomicAdd(count, 1ull)] = position;
  });
}

// Writes each group's start, and then each one's offset.
template <class Offset, class Start>
__global__ void __launch_bounds__(THREADS)
    describe_groups(const Offset* offsets, const i64* order, const Start* starts, i64 count,
                    u64* description) {
  for_each_row(count, [&](i64 group) {
    const Start start = starts[group];
    description[group] = start;
    description[count + group] = offsets[order[start]];
  });
}
