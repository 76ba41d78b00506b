/* What a program needs of a Cortex-M board under QEMU. It starts at `main`, and QEMU exits with what that returns. */
#ifndef BOARD_H
#define BOARD_H

/* Asks the emulator or a debugger to do one of Arm's semihosting operations. */
int semihost(int operation, const void *argument);

void print(const char *text);
void print_number(unsigned number);

#endif
