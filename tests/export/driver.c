/* Runs an export on the floats of standard input: as windows if it is given an argument, else as steps, twice over. */
#include <stdio.h>
#include <string.h>

#include "model.h"

static float input[1 << 16];
static float output[1 << 12];

int main(int argc, char** argv) {
  const size_t count = fread(input, sizeof(float), sizeof input / sizeof(float), stdin);
  (void)argv;
  if (model_self_test() != 0) return 1;
#ifdef MODEL_WINDOW_STEPS
  for (size_t at = 0; argc > 1 && at < count; at += MODEL_WINDOW_INPUT_SIZE) {
    model_window(input + at, output);
    fwrite(output, sizeof(float), MODEL_WINDOW_OUTPUT_SIZE, stdout);
  }
#endif
#ifdef HAS_STEP
  model_state state;
  memset(&state, 0xFF, sizeof state);
  for (int pass = 0; argc == 1 && pass < 2; ++pass) {
    model_reset(&state);
    for (size_t at = 0; at < count; at += MODEL_INPUT_SIZE) {
      /* The second pass writes the output over the input. */
      memcpy(output, input + at, MODEL_INPUT_SIZE * sizeof(float));
      model_step(&state, pass == 0 ? input + at : output, output);
      fwrite(output, sizeof(float), MODEL_OUTPUT_SIZE, stdout);
    }
  }
#endif
  return 0;
}
