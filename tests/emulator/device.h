// The part of CUDA that the kernels use, for g++. It includes nothing, to compile quickly.
#define __global__
#define __device__
#define __forceinline__ inline
#define __launch_bounds__(...)
#define __shared__ static  // blocks run one at a time
#define memcpy __builtin_memcpy
#define exp __builtin_exp
#define fabs __builtin_fabs
#define floor __builtin_floor
#define log __builtin_log
#define log1p __builtin_log1p

struct Index { unsigned x, y, z; };

extern "C" {
extern Index threadIdx, blockIdx, gridDim;
void __syncthreads();
unsigned emulated_shuffle_up(unsigned word, unsigned distance);
int emulated_launch(void (*thread)(void**), void** arguments, const unsigned* shape);
}

inline unsigned __shfl_up_sync(unsigned, unsigned word, unsigned distance) {
  return emulated_shuffle_up(word, distance);
}
template <class T> T min(T a, T b) { return b < a ? b : a; }
template <class T> T max(T a, T b) { return a < b ? b : a; }
template <class T> T atomicAdd(T* at, T value) { T old = *at; *at += value; return old; }
template <class T> T atomicMax(T* at, T value) { T old = *at; *at = max(old, value); return old; }
template <class T> T atomicCAS(T* at, T expected, T value) {
  T old = *at;
  if (old == expected) *at = value;
  return old;
}
inline int __popc(unsigned bits) { return __builtin_popcount(bits); }
inline int __clz(unsigned bits) { return bits ? __builtin_clz(bits) : 32; }
inline int __clzll(unsigned long long bits) { return bits ? __builtin_clzll(bits) : 64; }
inline double __longlong_as_double(long long bits) { double x; memcpy(&x, &bits, 8); return x; }
inline long long __double_as_longlong(double x) { long long bits; memcpy(&bits, &x, 8); return bits; }

// Calls a kernel on an array of pointers to its arguments.
template <auto KERNEL, class... Bound> struct Caller {
  template <class Next, class... Rest> static void call(void (*)(Next, Rest...), void** at, Bound... bound) {
    Caller<KERNEL, Bound..., Next>::call((void (*)(Rest...))nullptr, at + 1, bound..., *(Next*)*at);
  }
  static void call(void (*)(), void**, Bound... bound) { KERNEL(bound...); }
};

// Writes each parameter's size, then a zero.
template <class... Parameters> void parameter_sizes(void (*)(Parameters...), unsigned* sizes) {
  ((*sizes++ = sizeof(Parameters)), ...);
  *sizes = 0;
}
