/* A WAV file of the host, which stands in for a microphone. */
#ifndef RECORDING_H
#define RECORDING_H

#include <stdint.h>

typedef struct {
  int file;
  uint32_t samples_left;
} recording;

/* Returns NULL, or else what is wrong with the file. */
const char* recording_open(recording* self, const char* path, uint32_t sample_rate);
/* Returns the number of samples, which is 0 at the end. */
int recording_read(recording* self, int16_t* samples, int count);
void recording_close(recording* self);

#endif
