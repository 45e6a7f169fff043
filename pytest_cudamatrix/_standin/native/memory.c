/* A named GPU's memory. What this process allocates counts against it. */
#include "driver.h"

#include <pthread.h>

static int64_t used;

static int64_t limit_for(int served) { return served ? cell_gpu()->memory : 0; }

static int64_t count(int64_t bytes) { return __atomic_add_fetch(&used, bytes, __ATOMIC_RELAXED); }

static int reserve(int64_t limit, size_t size) {
    if (size <= (size_t)limit) {
        if (count((int64_t)size) <= limit) return 0;
        count(-(int64_t)size);
    }
    ask_once(Q("no_memory", size > INT64_MAX ? INT64_MAX : (int64_t)size, count(0)));
    return OUT_OF_MEMORY;
}

/* What keeps an allocation: its context, or a count of handles and mappings, or only its pool. */
enum holder { CONTEXT, REFERENCES, POOL };

static int allocated(enum holder holder, const uint64_t *address, size_t size, int error) {
    count(error ? -(int64_t)size : -remember(Q("allocation", (int64_t)*address), (int64_t)size));
    if (error == OUT_OF_MEMORY) ask_once(Q("not_allocated", (int64_t)size));
    if (error) return error;
    handle context = NULL;
    if (holder == CONTEXT) REAL(cuCtxGetCurrent)(&context);
    remember(Q("context", (int64_t)*address), WORD(context));
    if (holder == REFERENCES) remember(Q("references", (int64_t)*address), 1);
    return 0;
}

static void freed(int64_t address) { count(-remember(Q("allocation", address), 0)); }

#define ALLOCATING(name, holder, size, parameters, ...)                                           \
    EXPORT int name parameters {                                                                  \
        int64_t limit = limit_for(SERVED);                                                        \
        if (!limit) return REAL(name)(__VA_ARGS__);                                               \
        return reserve(limit, size) ?: allocated(holder, address, size, REAL(name)(__VA_ARGS__)); \
    }

#define FREEING(name, parameters, ...)                   \
    EXPORT int name parameters {                         \
        if (cell_gpu()->memory) freed((int64_t)address); \
        return REAL(name)(__VA_ARGS__);                  \
    }

#define IN_STREAM_ORDER(ending)                                                                   \
    ALLOCATING(cuMemAllocAsync##ending, POOL, size,                                               \
               (uint64_t *address, size_t size, handle stream), address, size, stream)            \
    ALLOCATING(cuMemAllocFromPoolAsync##ending, POOL, size,                                       \
               (uint64_t *address, size_t size, handle pool, handle stream), address, size, pool, \
               stream)                                                                            \
    FREEING(cuMemFreeAsync##ending, (uint64_t address, handle stream), address, stream)

struct properties {
    int type, handle_types, location;
};
enum { ON_THE_DEVICE = 1 };

ALLOCATING(cuMemAlloc_v2, CONTEXT, size, (uint64_t *address, size_t size), address, size)
ALLOCATING(cuMemAllocPitch_v2, CONTEXT, width * height,
           (uint64_t *address, size_t *pitch, size_t width, size_t height, unsigned element),
           address, pitch, width, height, element)
ALLOCATING(cuMemCreate, REFERENCES, (p && p->location == ON_THE_DEVICE ? size : 0),
           (uint64_t *address, size_t size, const struct properties *p, uint64_t flags), address,
           size, p, flags)
FREEING(cuMemFree_v2, (uint64_t address), address)
IN_STREAM_ORDER()
IN_STREAM_ORDER(_ptsz)

static void refer(int64_t allocation, int change) {
    static pthread_mutex_t guard = PTHREAD_MUTEX_INITIALIZER;
    if (!cell_gpu()->memory) return;
    pthread_mutex_lock(&guard);
    int64_t before = recall(Q("references", allocation));
    if (before) remember(Q("references", allocation), before + change);
    if (before && !(before + change)) freed(allocation);
    pthread_mutex_unlock(&guard);
}

EXPORT int cuMemRelease(int64_t allocation) {
    refer(allocation, -1);
    return REAL(cuMemRelease)(allocation);
}

EXPORT int cuMemRetainAllocationHandle(int64_t *allocation, void *address) {
    int error = REAL(cuMemRetainAllocationHandle)(allocation, address);
    if (!error) refer(*allocation, 1);
    return error;
}

EXPORT int cuMemMap(int64_t address, int64_t size, size_t offset, int64_t allocation,
                    uint64_t flags) {
    int error = REAL(cuMemMap)(address, size, offset, allocation, flags);
    if (error || !cell_gpu()->memory) return error;
    remember(Q("mapped", address), allocation);
    remember(Q("extent", address), size);
    refer(allocation, 1);
    return 0;
}

/* One call can undo several mappings that lie side by side. */
EXPORT int cuMemUnmap(int64_t address, int64_t size) {
    int error = REAL(cuMemUnmap)(address, size);
    for (int64_t at = address, extent = !error; extent && at < address + size; at += extent)
        if ((extent = remember(Q("extent", at), 0))) refer(recall(Q("mapped", at)), -1);
    return error;
}

static int emptied(handle context, int error) {
    if (!error && context && cell_gpu()->memory) for_keys_with("context", WORD(context), freed);
    return error;
}

EXPORT int cuCtxDestroy_v2(handle context) {
    return emptied(context, REAL(cuCtxDestroy_v2)(context));
}

int cuDevicePrimaryCtxGetState(int device, unsigned *flags, int *is_active);
int cuDevicePrimaryCtxRetain(handle *context, int device);
EXPORT int cuDevicePrimaryCtxRelease_v2(int device);

/* NULL if it is not active. */
static handle primary_of(int device) {
    handle context = NULL;
    unsigned flags;
    int is_active = 0;
    if (cell_gpu()->memory) REAL(cuDevicePrimaryCtxGetState)(device, &flags, &is_active);
    if (is_active && !REAL(cuDevicePrimaryCtxRetain)(&context, device))
        REAL(cuDevicePrimaryCtxRelease_v2)(device);
    return context;
}

/* A release ends the context only if it was the last. */
#define ENDING_THE_PRIMARY(name, always)                                      \
    EXPORT int name(int device) {                                             \
        handle context = primary_of(device);                                  \
        int error = REAL(name)(device);                                       \
        return emptied(always || !primary_of(device) ? context : NULL, error); \
    }

ENDING_THE_PRIMARY(cuDevicePrimaryCtxReset, 1)
ENDING_THE_PRIMARY(cuDevicePrimaryCtxReset_v2, 1)
ENDING_THE_PRIMARY(cuDevicePrimaryCtxRelease, 0)
ENDING_THE_PRIMARY(cuDevicePrimaryCtxRelease_v2, 0)

EXPORT int cuDeviceTotalMem_v2(size_t *bytes, int device) {
    int error = REAL(cuDeviceTotalMem_v2)(bytes, device);
    int64_t limit = limit_for(SERVED);
    if (!error && limit) *bytes = (size_t)limit;
    return error;
}

EXPORT int cuMemGetInfo_v2(size_t *free_bytes, size_t *total) {
    int error = REAL(cuMemGetInfo_v2)(free_bytes, total);
    int64_t limit = limit_for(SERVED), left = limit - count(0);
    if (error || !limit) return error;
    if (total) *total = (size_t)limit;
    if (free_bytes && (int64_t)*free_bytes > left) *free_bytes = left > 0 ? (size_t)left : 0;
    return 0;
}
