/* Reads a handwritten digit with the demo model, on a Cortex-M with no operating system and no heap. */
#include <stdint.h>
#include <string.h>

#include "board.h"
#include "digits.h"

enum { SIDE = 8 };

static const char ink[] = " .+*#";
static const char *const drawing[SIDE] = {
    " .####* ",
    "  ..+#+ ",
    "    *#  ",
    "  *####.",
    "  +##*. ",
    "   #*   ",
    "  +#.   ",
    "  ##    ",
};

static _Alignas(DIGITS_ARENA_ALIGNMENT) unsigned char arena[DIGITS_ARENA_BYTES];
static int8_t image[SIDE][SIDE], scores[DIGITS_OUTPUT_0_BYTES];

int main(void) {
  for (int y = 0; y < SIDE; y++) {
    for (int x = 0; x < SIDE; x++) image[y][x] = (strchr(ink, drawing[y][x]) - ink) * 255 / 4 - 128;
    print(drawing[y]);
    print("\n");
  }

  digits_init(arena);
  if (digits_run(arena, (const void *[]){image}, (void *[]){scores}) != 0) return 1;

  unsigned best = 0;
  for (unsigned i = 1; i < sizeof scores; i++)
    if (scores[i] > scores[best]) best = i;
  print("The model reads a ");
  print_number(best);
  print(".\n");
  return 0;
}
