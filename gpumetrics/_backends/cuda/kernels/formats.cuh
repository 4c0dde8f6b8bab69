// The number formats that kernels read, and their order-preserving keys.
//
// A key is an unsigned integer that falls as the value rises, so an ascending sort puts the
// highest score first. keys.py is the same encoding in Python. Kernels compare keys, never floats:
// CuPy compiles with flush-to-zero, under which float32 subnormals would all tie with zero.
#pragma once

using u8 = unsigned char;
using u16 = unsigned short;
using u32 = unsigned int;
using u64 = unsigned long long;
using i64 = long long;

template <bool FIRST, class A, class B> struct Choice { using Type = A; };
template <class A, class B> struct Choice<false, A, B> { using Type = B; };
template <bool FIRST, class A, class B> using Either = typename Choice<FIRST, A, B>::Type;

template <class Bits_> struct Format {
  using Bits = Bits_;
  using Key = Either<sizeof(Bits) == 8, u64, u32>;
  static constexpr int WIDTH = 8 * sizeof(Bits);
  static constexpr Key SIGN = Key(1) << (WIDTH - 1);
  static constexpr bool IS_FLOAT = false, IS_BOOL = false;
  static __device__ bool is_missing(Bits) { return false; }
};

template <class Bits, class Value> struct Integer : Format<Bits> {
  using Key = typename Format<Bits>::Key;
  static constexpr Bits HIGHEST = Value(-1) < Value(1) ? Format<Bits>::SIGN - 1 : Bits(-1);
  static __device__ Key key(Bits bits) { return Bits(HIGHEST - bits); }
  static __device__ Bits bits(Key key) { return Bits(HIGHEST - key); }
  static __device__ Value value(Bits bits) { return Value(bits); }
};

template <class Bits, int MANTISSA> struct Float : Format<Bits> {
  using Key = typename Format<Bits>::Key;
  static constexpr bool IS_FLOAT = true;
  static constexpr Key MAGNITUDE = Format<Bits>::SIGN - 1;
  static constexpr Key INFINITE = MAGNITUDE >> MANTISSA << MANTISSA;
  static constexpr int BIAS = INFINITE >> (MANTISSA + 1);

  static __device__ bool is_missing(Bits bits) { return (bits & MAGNITUDE) > INFINITE; }
  // Both zeros get the key MAGNITUDE, so only negative numbers set a key's top bit.
  static __device__ Key key(Bits bits) { return bits > MAGNITUDE ? bits - 1 : MAGNITUDE - bits; }
  static __device__ Bits bits(Key key) { return key > MAGNITUDE ? key + 1 : MAGNITUDE - key; }

  // Widened by hand, since the hardware conversion would flush subnormals.
  static __device__ double value(Bits bits) {
    if constexpr (sizeof(Bits) == 8) {
      return __longlong_as_double(bits);
    } else {
      const u64 magnitude = bits & MAGNITUDE;
      const u64 exponent_shift = magnitude >= INFINITE ? 2047 - (INFINITE >> MANTISSA) : 1023 - BIAS;
      const double smallest = __longlong_as_double(u64(1024 - BIAS - MANTISSA) << 52);
      const double size =
          magnitude >> MANTISSA
              ? __longlong_as_double((magnitude << (52 - MANTISSA)) + (exponent_shift << 52))
              : u32(magnitude) * smallest;
      return bits > MAGNITUDE ? -size : size;
    }
  }
};

using Int8 = Integer<u8, signed char>;
using Int16 = Integer<u16, short>;
using Int32 = Integer<u32, int>;
using Int64 = Integer<u64, i64>;
using Uint8 = Integer<u8, u8>;
using Uint16 = Integer<u16, u16>;
using Uint32 = Integer<u32, u32>;
using Uint64 = Integer<u64, u64>;
using Float16 = Float<u16, 10>;
using Bfloat16 = Float<u16, 7>;
using Float32 = Float<u32, 23>;
using Float64 = Float<u64, 52>;

struct Bool : Uint8 {
  static constexpr bool IS_BOOL = true;
  static __device__ Key key(Bits bits) { return Uint8::key(bits != 0); }
  static __device__ u8 value(Bits bits) { return bits != 0; }
};

// Stands where the weights' format would.
struct Unweighted : Uint8 {};

template <class Weight> constexpr bool IS_WEIGHTED = true;
template <> constexpr bool IS_WEIGHTED<Unweighted> = false;
