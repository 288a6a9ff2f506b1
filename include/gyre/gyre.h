/* Inference from C, and from any language that can call it. Link gyre::inference or gyre::inference_static, or
   load libgyre_model.so. A call that fails returns NULL or -1, and gyre_last_error says why.
   All numbers are in the data's own units. */
#ifndef GYRE_GYRE_H
#define GYRE_GYRE_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* NOLINTBEGIN(modernize-use-using) */
/* May be used from many threads at once. */
typedef struct gyre_model gyre_model;
/* Has state of its own, and may outlive its model. Use it from one thread at a time. */
typedef struct gyre_stream gyre_stream;
/* The outputs of one call of gyre_model_run. It may outlive its model. */
typedef struct gyre_result gyre_result;
/* Row-major numbers under a name. Tokens, labels and lengths are whole numbers among them. */
typedef struct gyre_array {
  const char* name;
  const float* data;
  const int64_t* shape;
  size_t rank;
} gyre_array;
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

/* The name of an input or an output, from 0. NULL past the last. Valid while the model lives, as are labels. */
const char* gyre_model_input_name(const gyre_model* model, size_t index);
const char* gyre_model_output_name(const gyre_model* model, size_t index);
/* The numbers that an input takes for one step of one row. */
ptrdiff_t gyre_model_input_width(const gyre_model* model, const char* input);
/* The token or the class at a position, for the input or the output of that name. NULL past the last. */
const char* gyre_model_label(const gyre_model* model, const char* name, size_t position);

/* Runs a batch. Each input is [steps, batch, ...], or [batch, ...] if it has no steps. Rows that differ in length
   come with [batch] under "lengths". A model that was imported from ONNX keeps that file's names and axes. The arrays
   are not needed afterwards. */
gyre_result* gyre_model_run(const gyre_model* model, const gyre_array* inputs, size_t count);
/* An output, or its lengths under its name plus "_lengths". Valid until the result is freed. */
const gyre_array* gyre_result_output(const gyre_result* result, const char* name);
void gyre_result_free(gyre_result* result);

/* Fails for a model that looks ahead. */
gyre_stream* gyre_stream_new(const gyre_model* model);
void gyre_stream_free(gyre_stream* stream);

/* The floats of one step, with several inputs or outputs side by side. A token or a label takes one: its position. */
size_t gyre_stream_input_size(const gyre_stream* stream);
size_t gyre_stream_output_size(const gyre_stream* stream);

/* Returns 0. Unless it fails, it allocates nothing and takes no lock; nor does gyre_stream_reset. */
int gyre_stream_step(gyre_stream* stream, const float* input, float* output);
void gyre_stream_reset(gyre_stream* stream);

/* Returns the number of bytes in the state, and writes them if they fit in `capacity`. */
ptrdiff_t gyre_stream_save(const gyre_stream* stream, void* state, size_t capacity);
/* Goes on from what any stream of the same model saved. Returns 0. */
int gyre_stream_restore(gyre_stream* stream, const void* state, size_t size);

#ifdef __cplusplus
}
#endif

#endif
