/* Reads the names of WAV files, one to a line, and prints the digit that is spoken in each. */
#include <stddef.h>

#include "board.h"
#include "listener.h"
#include "recording.h"

static listener ear;

/* Returns 0 if the file was heard. */
static int print_label(const char* path) {
  int16_t block[64];
  recording sound;
  const char* fault = recording_open(&sound, path, DIGITS_SAMPLE_RATE);
  board_print(path);
  board_print(": ");
  if (fault == NULL) {
    listener_start(&ear);
    for (int count; (count = recording_read(&sound, block, sizeof block / sizeof *block)) > 0;) {
      listener_hear(&ear, block, count);
    }
    recording_close(&sound);
  }
  board_print(fault == NULL ? listener_finish(&ear) : fault);
  board_print("\n");
  return fault != NULL;
}

static void print_figure(const char* name, uint64_t value, const char* unit) {
  board_print(name);
  board_print_number((uint32_t)value);
  board_print(unit);
}

int main(void) {
  char path[256];
  int status = 0;
#ifndef DIGITS_NO_SELF_TEST
  if (digits_self_test() != 0) {
    board_print("the model fails its self-test\n");
    return 1;
  }
#endif
  while (board_read_line(path, sizeof path)) {
    if (path[0] != '\0') status |= print_label(path);
  }
  if (ear.times.frames > 0) {
    print_figure("digits_frame takes ", ear.times.frame_nanoseconds / ear.times.frames, " ns\n");
    print_figure("digits_step takes ", ear.times.step_nanoseconds / ear.times.frames, " ns\n");
  }
  print_figure("the stack took ", board_stack_used(), " bytes\n");
  return status;
}
