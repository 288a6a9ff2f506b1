#include "board.h"

#include <string.h>

/* The core's own 24-bit timer, which counts down at the processor's clock: 25 MHz on the MPS2. */
#define SYSTICK_CONTROL (*(volatile uint32_t*)0xE000E010u)
#define SYSTICK_RELOAD (*(volatile uint32_t*)0xE000E014u)
#define SYSTICK_VALUE (*(volatile uint32_t*)0xE000E018u)
#define SYSTICK_MASK 0xFFFFFFu
#define CLOCK_MHZ 25u

enum { SYS_OPEN = 0x01, SYS_CLOSE = 0x02, SYS_WRITE = 0x05, SYS_READ = 0x06, SYS_EXIT_EXTENDED = 0x20 };
enum { MODE_READ = 1, MODE_WRITE = 4 };

static int call_host(int operation, uintptr_t first, uintptr_t second, uintptr_t third) {
  const uintptr_t block[] = {first, second, third};
  register int r0 __asm__("r0") = operation;
  register const uintptr_t* r1 __asm__("r1") = block;
  __asm__ volatile("bkpt 0xAB" : "+r"(r0) : "r"(r1) : "memory");
  return r0;
}

static int open_on_host(const char* path, uintptr_t mode) {
  return call_host(SYS_OPEN, (uintptr_t)path, mode, strlen(path));
}

void board_print(const char* text) {
  static int console = -1;
  if (console == -1) console = open_on_host(":tt", MODE_WRITE);
  call_host(SYS_WRITE, (uintptr_t)console, (uintptr_t)text, strlen(text));
}

void board_print_number(uint32_t number) {
  char digits[11] = "";
  char* first = digits + 10;
  do {
    *--first = (char)('0' + number % 10);
    number /= 10;
  } while (number > 0);
  board_print(first);
}

int board_read_line(char* line, int size) {
  static int console = -1;
  int length = 0;
  char next = 0;
  if (console == -1) console = open_on_host(":tt", MODE_READ);
  while (board_read(console, &next, 1) == 1 && next != '\n') {
    if (length + 1 < size && next != '\r') line[length++] = next;
  }
  line[length] = '\0';
  return length > 0 || next == '\n';
}

int board_open(const char* path) { return open_on_host(path, MODE_READ); }

int board_read(int file, void* bytes, int size) {
  /* The host answers with the number of bytes that it did not read. */
  const int left = call_host(SYS_READ, (uintptr_t)file, (uintptr_t)bytes, (uintptr_t)size);
  return left < 0 ? 0 : size - left;
}

void board_close(int file) { call_host(SYS_CLOSE, (uintptr_t)file, 0, 0); }

void board_start_clock(void) {
  SYSTICK_RELOAD = SYSTICK_MASK;
  SYSTICK_VALUE = 0;
  SYSTICK_CONTROL = 5; /* enabled, on the processor's clock, with no interrupt */
}

uint32_t board_clock(void) { return SYSTICK_VALUE; }

uint32_t board_nanoseconds_since(uint32_t start) {
  return (uint32_t)((uint64_t)((start - SYSTICK_VALUE) & SYSTICK_MASK) * 1000u / CLOCK_MHZ);
}

void board_exit(int status) {
  const uintptr_t application_exit = 0x20026;
  for (;;) call_host(SYS_EXIT_EXTENDED, application_exit, (uintptr_t)status, 0);
}
