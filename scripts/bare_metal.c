/* The program that bare_metal.py talks to, through the emulator's standard input and output. For each byte that it
 * reads, it reads the inputs and runs. Then it writes a `struct Report` and the outputs. The command line defines SIZES,
 * the bytes of each input and then of each output, and TOTAL, which is room for them all. */
#include <stdint.h>
#include <string.h>

#include "board.h"
#include "model.h"

enum { OPEN = 0x01, WRITE = 0x05, READ = 0x06, FOR_READING = 1, FOR_WRITING = 5 };
enum { COUNT = MODEL_INPUT_COUNT + MODEL_OUTPUT_COUNT, PAINT = 0xA5, FENCE = 64, PAINTED_STACK = 32 << 10 };

struct Report {
  int32_t status;
  uint32_t ticks, stack_bytes, overran;
};

static volatile struct {
  uint32_t control, reload, count;
} *const systick = (void *)0xE000E010;

static const unsigned sizes[] = {SIZES};
static _Alignas(MODEL_ARENA_ALIGNMENT) uint8_t fenced[FENCE + MODEL_ARENA_BYTES + FENCE];
static _Alignas(8) uint8_t tensors[TOTAL];

static int open_file(const char *name, int mode) { return semihost(OPEN, (int[]){(int)name, mode, strlen(name)}); }

/* Semihosting returns the bytes that it has not moved, which at the end of a file are all. */
static int move(int operation, int file, void *start, int size) {
  for (int wanted = size, left; wanted; wanted = left)
    if ((left = semihost(operation, (int[]){file, (int)start + size - wanted, wanted})) == wanted) return 0;
  return 1;
}

static struct Report run(void **buffers) {
  volatile uint8_t *top, *deepest;
  __asm__ volatile("mov %0, sp" : "=r"(top));
  for (deepest = top; deepest > top - PAINTED_STACK;) *--deepest = PAINT;

  struct Report report = {0};
  systick->count = 0;
  report.status = model_run(fenced + FENCE, (const void *const *)buffers, buffers + MODEL_INPUT_COUNT);
  report.ticks = -systick->count & systick->reload;

  while (*deepest == PAINT && deepest < top) deepest++;
  report.stack_bytes = top - deepest;
  for (int i = 0; i < FENCE; i++) report.overran |= fenced[i] != PAINT || fenced[sizeof fenced - 1 - i] != PAINT;
  return report;
}

int main(void) {
  int in = open_file("/dev/stdin", FOR_READING), out = open_file("/dev/stdout", FOR_WRITING);
  void *buffers[COUNT];
  for (unsigned i = 0, used = 0; i < COUNT; used += (sizes[i++] + 7) / 8 * 8) buffers[i] = tensors + used;
  memset(fenced, PAINT, sizeof fenced);
  model_init(fenced + FENCE);
  systick->reload = 0xFFFFFF;
  systick->control = 5; /* count the processor's clock */

  for (char request; move(READ, in, &request, 1);) {
    for (int i = 0; i < MODEL_INPUT_COUNT; i++) move(READ, in, buffers[i], sizes[i]);
    struct Report report = run(buffers);
    move(WRITE, out, &report, sizeof report);
    for (int i = MODEL_INPUT_COUNT; i < COUNT; i++) move(WRITE, out, buffers[i], sizes[i]);
  }
  return 0;
}
