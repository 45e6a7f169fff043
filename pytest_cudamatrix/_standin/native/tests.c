/* For a process that runs many tests, each of which has a record of its own. */
#include "driver.h"

static int returned_error;

EXPORT void cudamatrix_tell_again(void) {
    ask_again();
    __atomic_add_fetch(&handle_generation, 1, __ATOMIC_RELAXED);
}

/* The last error with which one of the calls that wait for kernels has answered the program. */
EXPORT int cudamatrix_returned_error(void) { return returned_error; }

static int waited(int error) { return error ? returned_error = error : 0; }

#define WAITING(name, parameters, ...) \
    EXPORT int name parameters { return waited(REAL(name)(__VA_ARGS__)); }
WAITING(cuCtxSynchronize, (void), )
WAITING(cuCtxSynchronize_v2, (handle context), context)
WAITING(cuStreamSynchronize, (handle stream), stream)
WAITING(cuStreamSynchronize_ptsz, (handle stream), stream)
WAITING(cuEventSynchronize, (handle event), event)
WAITING(cuMemcpyDtoH_v2, (void *to, uint64_t from, size_t size), to, from, size)
WAITING(cuMemcpyDtoH_v2_ptds, (void *to, uint64_t from, size_t size), to, from, size)

/* The error with which the kernels so far have ended. */
EXPORT int cudamatrix_wait(void) { return REAL(cuCtxSynchronize)(); }
