/* Runs a model that `tosajit build MODEL --name model` made. It reads the bytes of the model's one input from standard
 * input, as often as they come, and prints the index of the largest value of its int8 output.
 *
 *     cc -I DIR main.c DIR/model.o -lm -o classify
 */
#include <stdint.h>
#include <stdio.h>

#include "model.h"

static _Alignas(MODEL_ARENA_ALIGNMENT) unsigned char arena[MODEL_ARENA_BYTES];
static _Alignas(8) unsigned char input[MODEL_INPUT_0_BYTES];
static int8_t scores[MODEL_OUTPUT_0_BYTES];

int main(void) {
  const void *inputs[] = {input};
  void *outputs[] = {scores};
  model_init(arena);
  while (fread(input, sizeof input, 1, stdin) == 1) {
    if (model_run(arena, inputs, outputs) != 0) return 1;
    size_t best = 0;
    for (size_t i = 1; i < sizeof scores; i++)
      if (scores[i] > scores[best]) best = i;
    printf("%zu\n", best);
  }
  return 0;
}
