/* All that the firmware needs of a board. Files and text go through semihosting, which QEMU or a debug probe serves. */
#ifndef BOARD_H
#define BOARD_H

#include <stdint.h>

void board_print(const char* text);
void board_print_number(uint32_t number);
/* Without its line break, and cut to fit. Returns 0 at the end of the input. */
int board_read_line(char* line, int size);

/* A file of the host. Returns -1 if it cannot be read. */
int board_open(const char* path);
/* Returns the number of bytes, which is less than `size` only at the end of the file. */
int board_read(int file, void* bytes, int size);
void board_close(int file);

void board_start_clock(void);
uint32_t board_clock(void);
/* For up to 2^24 ticks of the clock. */
uint32_t board_nanoseconds_since(uint32_t start);

/* The most bytes so far. */
uint32_t board_stack_used(void);
__attribute__((noreturn)) void board_exit(int status);

#endif
