// Runs a block as one fibre for each CUDA thread. Blocks and threads run in shuffled order, so code
// that lacks a barrier gives a wrong answer.
#include <setjmp.h>
#include <ucontext.h>

#include <algorithm>
#include <numeric>
#include <random>
#include <utility>
#include <vector>

struct Index { unsigned x, y, z; };
extern "C" { Index threadIdx, blockIdx, gridDim; }

namespace {
constexpr unsigned MOST_THREADS = 1024, WARP = 32, STACK_BYTES = 128 << 10;

struct Barrier { unsigned arrived, rounds; };

struct Fibre {
  jmp_buf resume;  // far cheaper than swapcontext, which makes a system call
  char* stack;
  Barrier* barrier;
  unsigned round, offered[2];
  bool finished;
};

Fibre fibres[MOST_THREADS];
Barrier block_barrier, warp_barriers[MOST_THREADS / WARP];
jmp_buf scheduler;
unsigned block_size;
void (*thread_body)(void**);
void** thread_arguments;
std::mt19937 shuffler;

void yield() {
  if (!_setjmp(fibres[threadIdx.x].resume)) _longjmp(scheduler, 1);
}

void wait_at(Barrier& barrier, unsigned threads) {
  Fibre& self = fibres[threadIdx.x];
  self.barrier = &barrier;
  self.round = barrier.rounds;
  if (++barrier.arrived == threads) barrier = {0, barrier.rounds + 1};
  yield();
}

void fibre_main() {
  for (;;) {
    thread_body(thread_arguments);
    fibres[threadIdx.x].finished = true;
    yield();
  }
}

void switch_to(Fibre& fibre) {
  if (_setjmp(scheduler)) return;
  if (fibre.stack) _longjmp(fibre.resume, 1);
  ucontext_t context;
  getcontext(&context);
  context.uc_stack.ss_sp = fibre.stack = new char[STACK_BYTES];
  context.uc_stack.ss_size = STACK_BYTES;
  makecontext(&context, fibre_main, 0);
  setcontext(&context);
}

std::vector<unsigned> shuffled(unsigned count) {
  std::vector<unsigned> order(count);
  std::iota(order.begin(), order.end(), 0);
  std::shuffle(order.begin(), order.end(), shuffler);
  return order;
}

bool can_run(const Fibre& fibre) {
  return !fibre.finished && !(fibre.barrier && fibre.barrier->rounds == fibre.round);
}

// Each warp runs as far as it can before the next starts, which pulls warps furthest apart.
bool run_block() {
  block_barrier = {};
  std::fill(std::begin(warp_barriers), std::end(warp_barriers), Barrier{});
  for (unsigned t = 0; t < block_size; t++) fibres[t].barrier = nullptr, fibres[t].finished = false;
  for (bool any_ran = true; std::exchange(any_ran, false);) {
    const auto lanes = shuffled(WARP);
    for (unsigned warp : shuffled(block_size / WARP))
      for (bool ran = true; std::exchange(ran, false);)
        for (unsigned lane : lanes)
          if (can_run(fibres[threadIdx.x = warp * WARP + lane])) {
            switch_to(fibres[threadIdx.x]);
            ran = any_ran = true;
          }
  }
  return std::all_of(fibres, fibres + block_size, [](const Fibre& f) { return f.finished; });
}
}  // namespace

extern "C" void __syncthreads() { wait_at(block_barrier, block_size); }

extern "C" unsigned emulated_shuffle_up(unsigned word, unsigned distance) {
  const unsigned self = threadIdx.x;
  Barrier& barrier = warp_barriers[self / WARP];
  const unsigned slot = barrier.rounds % 2;  // a lane can be at most one shuffle ahead
  fibres[self].offered[slot] = word;
  wait_at(barrier, WARP);
  return fibres[self % WARP >= distance ? self - distance : self].offered[slot];
}

// `shape` is the grid's x and y, and the block's size. Returns 1 if some threads never met.
extern "C" int emulated_launch(void (*thread)(void**), void** arguments, const unsigned* shape) {
  thread_body = thread, thread_arguments = arguments;
  gridDim = {shape[0], shape[1], 1}, block_size = shape[2];
  for (unsigned block : shuffled(shape[0] * shape[1])) {
    blockIdx = {block % shape[0], block / shape[0], 0};
    if (run_block()) continue;
    for (Fibre& fibre : fibres) delete[] std::exchange(fibre.stack, nullptr);
    return 1;
  }
  return 0;
}
