/* Inference from C, and from any language that can call it. Link gyre::inference or gyre::inference_static.
   A call that fails returns NULL or -1, and gyre_last_error says why. All numbers are in the data's own units. */
#ifndef GYRE_GYRE_H
#define GYRE_GYRE_H

#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

/* NOLINTBEGIN(modernize-use-using) */
/* May be used from many threads at once. */
typedef struct gyre_model gyre_model;
/* Has state of its own, and may outlive its model. Use it from one thread at a time. */
typedef struct gyre_stream gyre_stream;
/* NOLINTEND(modernize-use-using) */

/* Of this thread's last call that failed. The text is valid until its next one. */
const char* gyre_last_error(void);

/* From a model file or a run folder. */
gyre_model* gyre_model_load(const char* path);
/* The bytes of a model file are not needed afterwards. */
gyre_model* gyre_model_from_bytes(const void* bytes, size_t size);
void gyre_model_free(gyre_model* model);

/* Runs a model with one input and one output on a whole sequence: `input_size` floats, a row per step. Returns the
   number of floats in the result, and writes them if they fit in `capacity`. */
ptrdiff_t gyre_model_predict(const gyre_model* model, const float* input, size_t input_size, float* output,
                             size_t capacity);

/* Fails for a model that looks ahead. */
gyre_stream* gyre_stream_new(const gyre_model* model);
void gyre_stream_free(gyre_stream* stream);

/* The floats of one step, with several inputs or outputs side by side. A token or a label takes one: its position. */
size_t gyre_stream_input_size(const gyre_stream* stream);
size_t gyre_stream_output_size(const gyre_stream* stream);

/* Returns 0. Unless it fails, it allocates nothing and takes no lock; nor does gyre_stream_reset. */
int gyre_stream_step(gyre_stream* stream, const float* input, float* output);
void gyre_stream_reset(gyre_stream* stream);

#ifdef __cplusplus
}
#endif

#endif
