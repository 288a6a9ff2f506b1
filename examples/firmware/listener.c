#include "listener.h"

#include <string.h>

#include "board.h"

#if DIGITS_FRAME_HOP > DIGITS_FRAME_SAMPLES || DIGITS_OUTPUT_SIZE != DIGITS_OUTPUT_LABEL_COUNT
#error "this needs a model of audio data, with no gaps between its frames and a probability for each label"
#endif

static void take_frame(listener* self) {
  float input[DIGITS_INPUT_SIZE];
  uint32_t start = board_clock();
  digits_frame(self->samples, input);
  self->times.frame_nanoseconds += board_nanoseconds_since(start);
  start = board_clock();
  digits_step(&self->state, input, self->probabilities);
  self->times.step_nanoseconds += board_nanoseconds_since(start);
  ++self->times.frames;

  self->filled = DIGITS_FRAME_SAMPLES - DIGITS_FRAME_HOP;
  memmove(self->samples, self->samples + DIGITS_FRAME_HOP, (size_t)self->filled * sizeof(float));
  self->is_behind = 0;
}

void listener_start(listener* self) {
  digits_reset(&self->state);
  self->filled = 0;
  self->is_behind = 1;
}

void listener_hear(listener* self, const int16_t* samples, int count) {
  for (int i = 0; i < count; ++i) {
    self->samples[self->filled++] = (float)samples[i] / 32768.0f;
    self->is_behind = 1;
    if (self->filled == DIGITS_FRAME_SAMPLES) take_frame(self);
  }
}

const char* listener_finish(listener* self) {
  static const char* const labels[] = DIGITS_OUTPUT_LABELS;
  int best = 0;
  if (self->is_behind) {
    /* Zeros fill the last frame, as in training. */
    while (self->filled < DIGITS_FRAME_SAMPLES) self->samples[self->filled++] = 0.0f;
    take_frame(self);
  }
  for (int i = 1; i < DIGITS_OUTPUT_SIZE; ++i) {
    if (self->probabilities[i] > self->probabilities[best]) best = i;
  }
  return labels[best];
}
