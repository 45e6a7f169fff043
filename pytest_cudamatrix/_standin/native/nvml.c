/* The stand-in for NVML. It tells of the cell's GPU, except to NVIDIA's own libraries. */
#include "driver.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>

enum { MAJOR = 75, MINOR = 76, INSUFFICIENT_SIZE = 7 };

static struct gpu gpu;

static void greet(void) { learn_of(&gpu); }

static int is_told(const void *caller) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, greet);
    if (gpu.mode != STANDING_IN || gpu.said.attributes[MAJOR] < 0) return 0;
    Dl_info info;
    if (!dladdr(caller, &info) || !*info.dli_fname) return 1;
    return !(ask_once_about(Q("origin", 0), info.dli_fname) & PREBUILT_CALLER);
}
#define TOLD is_told(__builtin_return_address(0))

EXPORT int nvmlDeviceGetCudaComputeCapability(handle device, int *major, int *minor) {
    int error = REAL(nvmlDeviceGetCudaComputeCapability)(device, major, minor);
    if (!error && TOLD) *major = gpu.said.attributes[MAJOR], *minor = gpu.said.attributes[MINOR];
    return error;
}

EXPORT int nvmlDeviceGetArchitecture(handle device, unsigned *architecture) {
    int error = REAL(nvmlDeviceGetArchitecture)(device, architecture);
    /* Where Maxwell, Pascal, Volta, Turing, Ampere, Ada, Hopper and Blackwell begin: 3 to 10. */
    static const int firsts[] = {50, 60, 70, 75, 80, 89, 90, 100};
    for (unsigned i = 0; !error && i < sizeof firsts / sizeof *firsts && TOLD; i++)
        if (gpu.said.attributes[MAJOR] * 10 + gpu.said.attributes[MINOR] >= firsts[i])
            *architecture = 3 + i;
    return error;
}

EXPORT int nvmlDeviceGetName(handle device, char *name, unsigned size) {
    int error = REAL(nvmlDeviceGetName)(device, name, size);
    if (error || !TOLD) return error;
    return (unsigned)snprintf(name, size, "%s", gpu.said.name) < size ? 0 : INSUFFICIENT_SIZE;
}

/* What is in use on the present GPU counts against the cell's. */
static void restate(uint64_t *total, uint64_t *left, uint64_t *used) {
    if (!gpu.memory) return;
    *total = (uint64_t)gpu.memory;
    if (*used > *total) *used = *total;
    *left = *total - *used;
}

struct memory {
    uint64_t total, left, used;
};
struct memory_v2 {
    uint64_t version, total, reserved, left, used;
};

EXPORT int nvmlDeviceGetMemoryInfo(handle device, struct memory *m) {
    int error = REAL(nvmlDeviceGetMemoryInfo)(device, m);
    if (!error && TOLD) restate(&m->total, &m->left, &m->used);
    return error;
}

EXPORT int nvmlDeviceGetMemoryInfo_v2(handle device, struct memory_v2 *m) {
    int error = REAL(nvmlDeviceGetMemoryInfo_v2)(device, m);
    if (!error && TOLD && gpu.memory) restate(&m->total, &m->left, &m->used), m->reserved = 0;
    return error;
}
