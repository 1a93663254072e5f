// The module's entry points: a leader walks a list of commands, and workers help it with each.
//
// A command's items are dealt into one share a thread. A thread works through its own share from
// the front, then steals from the back of the others. The leader waits for items, never for
// threads, so a worker that is asleep or not scheduled holds nobody up.
#include "base.h"

enum { STACK_BYTES = 736 << 10 };  // twice the deepest that a kernel goes

typedef struct {
  Kernel *kernel;
  const void *arguments;
  u32 first, end;
  u32 grain;  // the fewest items that are worth taking at once
} Command;

extern const Symbol __start_symbols[], __stop_symbols[];
extern u8 __heap_base[];

const Symbol *EXPORT(first_symbol)(void) {
  return __start_symbols;
}

u32 EXPORT(symbol_count)(void) {
  return __stop_symbols - __start_symbols;
}

u8 *EXPORT(heap_start)(void) {
  return __heap_base;
}

// That the host must give each instance.
u32 EXPORT(stack_bytes)(void) {
  return STACK_BYTES;
}

#ifndef __wasm_atomics__

void EXPORT(run)(const Command *command, u32 count) {
  for (; count--; command++) command->kernel(command->arguments, command->first, command->end);
}

#else

#include <stdatomic.h>

enum : u32 { MAX_THREADS = 256, CACHE_LINE = 64, STOPPED = 1u << 31 };

typedef struct {
  alignas(CACHE_LINE) _Atomic u32 value;
  _Atomic u32 sleepers;
} Signal;

typedef struct {
  alignas(CACHE_LINE) _Atomic u64 items;  // a Range
} Share;

typedef struct {
  u32 first, end;
} Range;

static u32 thread_count, spin_count;
static const Command *_Atomic current;
static _Atomic u32 current_grain;
static Signal commands_dealt;
static Signal items_left;  // with STOPPED set once the pool has been stopped
static Share shares[MAX_THREADS];

static void wait_for_change(Signal *signal, u32 seen) {
  for (u32 spins = spin_count; spins; spins--) {
    if (signal->value != seen) return;
  }
  signal->sleepers++;
  __builtin_wasm_memory_atomic_wait32((int *)&signal->value, seen, -1);
  signal->sleepers--;
}

static void wake(Signal *signal, u32 count) {
  if (signal->sleepers) __builtin_wasm_memory_atomic_notify((int *)&signal->value, count);
}

// Takes a quarter of what is left, so pieces shrink and the threads finish together.
static Range take(Share *share, bool from_front) {
  u64 seen = share->items;
  for (;;) {
    Range left = BIT_CAST(Range, seen), taken = left;
    u32 count = left.end - left.first, grain = current_grain;
    if (!count) return left;
    count = count < 2 * grain ? count : MAX(grain, count / 4);
    if (from_front) {
      left.first = taken.end = left.first + count;
    } else {
      left.end = taken.first = left.end - count;
    }
    if (atomic_compare_exchange_strong(&share->items, &seen, BIT_CAST(u64, left))) return taken;
  }
}

static void work(u32 thread) {
  u32 done = 0;
  for (u32 turn = 0; turn < thread_count; turn++) {
    Share *share = &shares[(thread + turn) % thread_count];
    for (Range items; items = take(share, turn == 0), items.first < items.end;) {
      const Command *command = current;  // cannot change while we hold unfinished items
      command->kernel(command->arguments, items.first, items.end);
      done += items.end - items.first;
    }
  }
  if (done && atomic_fetch_sub(&items_left.value, done) == done) wake(&items_left, 1);
}

static void deal(const Command *command) {
  u64 count = command->end - command->first;
  current = command;
  current_grain = command->grain;
  items_left.value += count;
  for (u32 thread = 0; thread < thread_count; thread++) {
    Range items = {command->first + count * thread / thread_count,
                   command->first + count * (thread + 1) / thread_count};
    shares[thread].items = BIT_CAST(u64, items);
  }
  commands_dealt.value++;
  wake(&commands_dealt, count / command->grain - 1);
}

// Returns early if the pool is stopped.
void EXPORT(run)(const Command *command, u32 count) {
  for (; count--; command++) {
    if (thread_count < 2 || (command->end - command->first) / 2 < command->grain) {
      command->kernel(command->arguments, command->first, command->end);
      continue;
    }
    deal(command);
    work(0);
    for (u32 left; (left = items_left.value);) {
      if (left & STOPPED) return;
      wait_for_change(&items_left, left);
    }
  }
}

// Called before the first worker starts. A waiting thread looks `spins` times before it sleeps.
void EXPORT(configure)(u32 threads, u32 spins) {
  thread_count = threads;
  spin_count = spins;
}

// A worker's whole life.
void EXPORT(serve)(u32 thread) {
  for (;;) {
    u32 seen = commands_dealt.value;
    if (items_left.value & STOPPED) return;
    work(thread);
    wait_for_change(&commands_dealt, seen);
  }
}

// Ends every wait, for good. Any thread may call it, even after a trap.
void EXPORT(stop)(void) {
  items_left.value |= STOPPED;
  commands_dealt.value++;
  wake(&items_left, MAX_THREADS);
  wake(&commands_dealt, MAX_THREADS);
}

#endif
