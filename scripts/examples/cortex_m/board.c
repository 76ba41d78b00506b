#include "board.h"

#include <string.h>

enum { WRITE_TEXT = 0x04, EXIT = 0x20, PROGRAM_ENDED = 0x20026, FAULT_STATUS = 70 };

extern char data_in_flash[], data_start[], data_end[], bss_start[], bss_end[], stack_top[]; /* from link.ld */

int main(void);

int semihost(int operation, const void *argument) {
  register int r0 __asm__("r0") = operation;
  register const void *r1 __asm__("r1") = argument;
  __asm__ volatile("bkpt 0xab" : "+r"(r0) : "r"(r1) : "memory");
  return r0;
}

void print(const char *text) { semihost(WRITE_TEXT, text); }

void print_number(unsigned number) {
  if (number >= 10) print_number(number / 10);
  print((char[]){'0' + number % 10, 0});
}

static void leave(int status) { semihost(EXIT, (int[]){PROGRAM_ENDED, status}); }

static void fault(void) {
  print("the processor faulted\n");
  leave(FAULT_STATUS);
}

void reset(void) {
#ifdef __ARM_FP
  *(volatile unsigned *)0xE000ED88 |= 0xF << 20; /* CPACR: turn on the FPU, and with it Helium */
  __asm__ volatile("dsb\n isb" ::: "memory");
#endif
  memcpy(data_start, data_in_flash, data_end - data_start);
  memset(bss_start, 0, bss_end - bss_start);
  leave(main());
}

__attribute__((section(".vectors"), used)) static const struct {
  char *stack;
  void (*handlers[3])(void); /* of a reset, a non-maskable interrupt and a hard fault */
} vectors = {stack_top, {reset, fault, fault}};
