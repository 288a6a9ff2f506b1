#include "recording.h"

#include <string.h>

#include "board.h"

/* WAV files are little-endian, as the processor is. */
typedef struct {
  char name[4];
  uint32_t size;
} chunk_header;

typedef struct {
  uint16_t encoding, channels;
  uint32_t sample_rate, bytes_per_second;
  uint16_t bytes_per_sample, bits;
} sound_format;

enum { PLAIN_PCM = 1 };

static int read_all(int file, void* bytes, int size) { return board_read(file, bytes, size) == size; }

static const char* find_samples(recording* self, uint32_t sample_rate) {
  char riff[12];
  chunk_header chunk;
  sound_format format = {0};
  if (!read_all(self->file, riff, sizeof riff) || memcmp(riff, "RIFF", 4) != 0 || memcmp(riff + 8, "WAVE", 4) != 0) {
    return "it is not a WAV file";
  }
  while (read_all(self->file, &chunk, sizeof chunk)) {
    uint32_t left = chunk.size + chunk.size % 2;
    if (memcmp(chunk.name, "data", 4) == 0) {
      if (format.encoding != PLAIN_PCM || format.bits != 16 || format.channels != 1)
        return "save it as 16-bit mono PCM";
      if (format.sample_rate != sample_rate) return "its sample rate is not the model's; resample it";
      self->samples_left = chunk.size / sizeof(int16_t);
      if (self->samples_left > 0) return NULL;
    }
    if (memcmp(chunk.name, "fmt ", 4) == 0 && left >= sizeof format && read_all(self->file, &format, sizeof format)) {
      left -= sizeof format;
    }
    for (char skipped[2]; left > 0 && read_all(self->file, skipped, 2);) left -= 2;
  }
  return "it has no samples";
}

const char* recording_open(recording* self, const char* path, uint32_t sample_rate) {
  const char* fault;
  self->file = board_open(path);
  if (self->file == -1) return "it cannot be opened";
  fault = find_samples(self, sample_rate);
  if (fault != NULL) recording_close(self);
  return fault;
}

int recording_read(recording* self, int16_t* samples, int count) {
  if ((uint32_t)count > self->samples_left) count = (int)self->samples_left;
  count = board_read(self->file, samples, count * (int)sizeof *samples) / (int)sizeof *samples;
  self->samples_left -= (uint32_t)count;
  return count;
}

void recording_close(recording* self) { board_close(self->file); }
