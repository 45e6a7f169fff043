/* The stand-in for libcuda. It depends on the real driver, so what it doesn't define falls through.
 * It declares the few types that it needs, since a machine that only runs code has no cuda.h. */
#ifndef CUDAMATRIX_DRIVER_H
#define CUDAMATRIX_DRIVER_H

#include "link.h"

#include <stdlib.h>
#include <string.h>

typedef void *handle;

enum { INVALID_VALUE = 1, OUT_OF_MEMORY = 2, NO_DEVICE = 100 };

/* Without a server, everything is passed on. */
enum mode { UNSERVED, STANDING_IN, NO_GPU };
struct gpu {
    enum mode mode;
    /* 0 leaves it as it is. */
    int64_t memory;
    /* -1 leaves an attribute as it is. */
    struct {
        int32_t attributes[256];
        char name[256];
    } said;
};
const struct gpu *cell_gpu(void);

static inline void learn_of(struct gpu *gpu) {
    struct answer answer = ask(Q("hello", 0), NULL, 0);
    if (answer.size == sizeof gpu->said) {
        gpu->mode = (enum mode)answer.value;
        gpu->memory = answer.detail;
        memcpy(&gpu->said, answer.data, answer.size);
    }
    free(answer.data);
}

/* Of a loaded file: its kernels are not the user's; its calls need the truth as well. */
enum { PREBUILT_KERNELS = 1, PREBUILT_CALLER = 2 };
int origin_of(const void *address);
int is_served(const void *caller);
#define SERVED is_served(__builtin_return_address(0))

/* The server numbers modules and kernels from 1. 0 is a handle that we never saw being made. */
enum { PREBUILT = -1 };
struct kernel {
    handle function;
    int64_t number;
    /* A CUkernel, which may be given wherever a CUfunction is launched. */
    int of_library;
};
struct kernel kernel_of(handle function);
/* It grows whenever a handle comes to mean another kernel. */
extern int64_t handle_generation;
/* Tells the server what the driver made of it. False if it is not ours to judge. */
int is_judged(struct kernel kernel);

enum { MAX_THREADS, STATIC_SHARED, REGISTERS = 4, PTX_VERSION, MAX_DYNAMIC_SHARED = 8, CARVEOUT };
/* -1 if the driver doesn't say. */
int real_attribute(struct kernel kernel, int attribute);
int sm_count(void);

struct shape {
    unsigned grid[3], block[3], shared;
};
struct launch {
    struct kernel kernel;
    struct shape shape;
    int64_t cluster;
    int cooperative;
};
enum { COOPERATIVE = 2, CLUSTER_DIMENSION = 4 };
void apply_attribute(struct launch *launch, int id, const unsigned *value);
/* The error of the cell's GPU, or 0. */
int refusal_of(const struct launch *launch);
/* Records the real driver's error, if it is one, and returns it. */
int passed_on(const struct launch *launch, int error);
void record_launch(int64_t kernel);
/* From now on, launches and refusals that have been told already are told again. */
EXPORT void cudamatrix_tell_again(void);

EXPORT int cuDeviceGetAttribute(int *value, int attribute, int device);
int cuCtxGetDevice(int *device);
int cuCtxGetCurrent(handle *context);

#endif
