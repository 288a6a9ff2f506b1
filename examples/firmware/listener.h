/* From samples to a label, in constant memory. It takes blocks of any size, as a microphone's driver hands them over.
 */
#ifndef LISTENER_H
#define LISTENER_H

#include <stdint.h>

#include "digits.h"

/* What all frames so far have taken. */
typedef struct {
  uint32_t frames;
  uint64_t frame_nanoseconds;
  uint64_t step_nanoseconds;
} listener_times;

typedef struct {
  digits_state state;
  float samples[DIGITS_FRAME_SAMPLES];
  int filled;
  /* Whether a frame has yet to see the latest sample. */
  int is_behind;
  float probabilities[DIGITS_OUTPUT_SIZE];
  listener_times times;
} listener;

/* Call it before each word. */
void listener_start(listener* self);
void listener_hear(listener* self, const int16_t* samples, int count);
/* The likeliest label of all that was heard since the start. */
const char* listener_finish(listener* self);

#endif
