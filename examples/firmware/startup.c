/* What runs from reset to main. */
#include <stdint.h>

#include "board.h"

/* From memory.ld. */
extern uint32_t stack_begin[], stack_end[], data_begin[], data_end[], data_in_flash[], bss_begin[], bss_end[];

#define COPROCESSOR_ACCESS (*(volatile uint32_t*)0xE000ED88u)
/* Fills the stack at the start, so that it shows later how much was used. */
#define UNUSED_STACK 0x5AFE57ACu

int main(void);

void reset(void) {
  volatile uint32_t* stack_pointer;
  /* Coprocessors 10 and 11 are the floating-point unit, which is off after a reset. */
  COPROCESSOR_ACCESS |= 0xFu << 20;
  __asm__ volatile("dsb\n\tisb" ::: "memory");

  for (uint32_t *to = data_begin, *from = data_in_flash; to < data_end;) *to++ = *from++;
  for (uint32_t* to = bss_begin; to < bss_end;) *to++ = 0;
  __asm__ volatile("mov %0, sp" : "=r"(stack_pointer));
  for (volatile uint32_t* to = stack_begin; to < stack_pointer;) *to++ = UNUSED_STACK;

  board_start_clock();
  board_exit(main());
}

uint32_t board_stack_used(void) {
  const uint32_t* deepest = stack_begin;
  while (*deepest == UNUSED_STACK) ++deepest;
  return (uint32_t)(stack_end - deepest) * sizeof *deepest;
}

static void fault(void) {
  board_print("the processor faulted\n");
  board_exit(1);
}

/* The other exceptions are disabled after a reset, or become hard faults. */
__attribute__((section(".vectors"), used)) static const struct {
  uint32_t* stack;
  void (*reset)(void);
  void (*non_maskable_interrupt)(void);
  void (*hard_fault)(void);
} vectors = {stack_end, reset, fault, fault};
