/* The program that emulated.py talks to. Its arguments are the sizes of the inputs and then of the outputs. It writes
 * one byte when it is ready. Then, for each byte that it reads, it reads the inputs, runs and writes the outputs. */
#include <stdio.h>
#include <stdlib.h>

#include "model.h"

static _Alignas(MODEL_ARENA_ALIGNMENT) unsigned char arena[MODEL_ARENA_BYTES];
#ifdef MODEL_THREADS
static _Alignas(MODEL_ARENA_ALIGNMENT) unsigned char pool[MODEL_POOL_BYTES];
#define model_run(...) model_run_on(pool, __VA_ARGS__)
#else
#define model_start(pool, threads)
#define model_stop(pool)
#endif

int main(int count, char **sizes) {
  void **buffers = calloc(count, sizeof *buffers);
  for (int i = 1; i < count; i++) buffers[i - 1] = malloc(atol(sizes[i]));
  model_init(arena);
  model_start(pool, MODEL_THREADS);
  putchar(0);
  while (fflush(stdout) == 0 && getchar() != EOF) {
    for (int i = 0; i < MODEL_INPUT_COUNT; i++)
      if (fread(buffers[i], 1, atol(sizes[i + 1]), stdin) != (size_t)atol(sizes[i + 1])) return 2;
    if (model_run(arena, (const void *const *)buffers, buffers + MODEL_INPUT_COUNT) != 0) return 1;
    for (int i = MODEL_INPUT_COUNT; i < count - 1; i++) fwrite(buffers[i], 1, atol(sizes[i + 1]), stdout);
  }
  model_stop(pool);
  return 0;
}
