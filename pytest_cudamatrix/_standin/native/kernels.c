/* A kernel's attributes and occupancy. */
#include "driver.h"

EXPORT int cuKernelGetFunction(handle *function, handle kernel);
EXPORT int cuFuncGetAttribute(int *value, int attribute, handle function);
EXPORT int cuKernelGetAttribute(int *value, int attribute, handle kernel, int device);

/* One more than what the kernel was opted in to, if the present GPU has less than that. */
static int64_t opted_in(struct kernel kernel, int attribute) {
    return attribute == MAX_DYNAMIC_SHARED ? recall(Q("opted", kernel.number)) : 0;
}

int real_attribute(struct kernel kernel, int attribute) {
    int value = (int)opted_in(kernel, attribute) - 1;
    if (value >= 0) return value;
    handle function = kernel.function;
    /* What was set for the function beats what was set for the kernel, but takes a context. */
    if (kernel.of_library && REAL(cuKernelGetFunction)(&function, kernel.function))
        return REAL(cuKernelGetAttribute)(&value, attribute, kernel.function, 0) ? -1 : value;
    return REAL(cuFuncGetAttribute)(&value, attribute, function) ? -1 : value;
}

int is_judged(struct kernel kernel) {
    if (kernel.number <= 0) return 0;
    if (recall(Q("judged", kernel.number))) return 1;
    int registers = real_attribute(kernel, REGISTERS);
    if (registers < 0) return 0;
    ask_once(Q("compiled", kernel.number, registers, real_attribute(kernel, STATIC_SHARED),
               real_attribute(kernel, PTX_VERSION)));
    remember(Q("judged", kernel.number), 1);
    return 1;
}

static int restated(int served, handle function, int attribute, int *value, int error) {
    struct kernel kernel = kernel_of(function);
    /* One more than the value, so that 0 can mean no answer. */
    int64_t own = !error && served && is_judged(kernel)
                      ? opted_in(kernel, attribute)
                            ?: ask_once(Q("attribute", kernel.number, attribute))
                      : 0;
    if (own) *value = (int)own - 1;
    if (error && kernel.number > 0) ask_once(Q("unusable", kernel.number, error));
    return error;
}

EXPORT int cuFuncGetAttribute(int *value, int attribute, handle function) {
    int error = REAL(cuFuncGetAttribute)(value, attribute, function);
    return restated(SERVED, function, attribute, value, error);
}

EXPORT int cuKernelGetAttribute(int *value, int attribute, handle kernel, int device) {
    int error = REAL(cuKernelGetAttribute)(value, attribute, kernel, device);
    return restated(SERVED, kernel, attribute, value, error);
}

/* The answer is an error, or below 0 the complement of a smaller value for the real driver. */
static int may_set(int served, struct kernel kernel, int attribute, int *value) {
    if (!served || !is_judged(kernel)) return 0;
    int answer = (int)ask_once(Q("set", kernel.number, attribute, *value));
    if (answer > 0) return answer;
    if (attribute == MAX_DYNAMIC_SHARED) remember(Q("opted", kernel.number), answer ? *value + 1 : 0);
    if (answer) *value = ~answer;
    return 0;
}

static int was_set(struct kernel kernel, int attribute, int value, int error) {
    if (error && kernel.number > 0) ask_once(Q("not_set", kernel.number, attribute, value, error));
    return error;
}

EXPORT int cuFuncSetAttribute(handle function, int attribute, int value) {
    struct kernel k = kernel_of(function);
    return may_set(SERVED, k, attribute, &value)
               ?: was_set(k, attribute, value, REAL(cuFuncSetAttribute)(function, attribute, value));
}

EXPORT int cuKernelSetAttribute(int attribute, int value, handle kernel, int device) {
    struct kernel k = kernel_of(kernel);
    return may_set(SERVED, k, attribute, &value)
               ?: was_set(k, attribute, value,
                          REAL(cuKernelSetAttribute)(attribute, value, kernel, device));
}

/* The real driver is asked first, so that it is the one to refuse bad arguments. Answers are one
 * more than their value. */
static int64_t about_occupancy(const char *verb, struct kernel kernel, int threads, size_t amount) {
    return ask_once(Q(verb, kernel.number, threads, (int64_t)amount,
                      real_attribute(kernel, MAX_DYNAMIC_SHARED), real_attribute(kernel, CARVEOUT)));
}

static int occupancy(int served, int *blocks, handle function, int threads, size_t shared,
                     int error) {
    struct kernel kernel = kernel_of(function);
    int64_t own = !error && served && is_judged(kernel)
                      ? about_occupancy("occupancy", kernel, threads, shared)
                      : 0;
    if (own) *blocks = (int)own - 1;
    return error;
}

EXPORT int cuOccupancyMaxActiveBlocksPerMultiprocessor(int *blocks, handle function, int threads,
                                                       size_t shared) {
    int error = REAL(cuOccupancyMaxActiveBlocksPerMultiprocessor)(blocks, function, threads, shared);
    return occupancy(SERVED, blocks, function, threads, shared, error);
}

EXPORT int cuOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(int *blocks, handle function,
                                                                int threads, size_t shared,
                                                                unsigned flags) {
    int error = REAL(cuOccupancyMaxActiveBlocksPerMultiprocessorWithFlags)(blocks, function, threads,
                                                                           shared, flags);
    return occupancy(SERVED, blocks, function, threads, shared, error);
}

typedef size_t (*shared_for_threads)(int);

/* Of the blocks that put the most threads on an SM, the largest. */
static int best_block(int served, int *grid, int *block, handle function, shared_for_threads sized,
                      size_t shared, int limit, int error) {
    struct kernel kernel = kernel_of(function);
    if (error || !served || !is_judged(kernel)) return error;
    int most = (int)ask_once(Q("attribute", kernel.number, MAX_THREADS)) - 1;
    if (most < 0) return error;
    if (limit > 0 && limit < most) most = limit;
    int best = 0, blocks = 0;
    for (int threads = most; threads > 0; threads = (threads - 1) / 32 * 32) {
        size_t bytes = sized ? sized(threads) : shared;
        int fit = (int)about_occupancy("occupancy", kernel, threads, bytes) - 1;
        if (fit * threads > blocks * best) best = threads, blocks = fit;
    }
    *block = best;
    *grid = blocks * sm_count();
    return 0;
}

EXPORT int cuOccupancyMaxPotentialBlockSize(int *grid, int *block, handle function,
                                            shared_for_threads sized, size_t shared, int limit) {
    int error = REAL(cuOccupancyMaxPotentialBlockSize)(grid, block, function, sized, shared, limit);
    return best_block(SERVED, grid, block, function, sized, shared, limit, error);
}

EXPORT int cuOccupancyMaxPotentialBlockSizeWithFlags(int *grid, int *block, handle function,
                                                     shared_for_threads sized, size_t shared,
                                                     int limit, unsigned flags) {
    int error = REAL(cuOccupancyMaxPotentialBlockSizeWithFlags)(grid, block, function, sized, shared,
                                                                limit, flags);
    return best_block(SERVED, grid, block, function, sized, shared, limit, error);
}

EXPORT int cuOccupancyAvailableDynamicSMemPerBlock(size_t *bytes, handle function, int blocks,
                                                   int threads) {
    struct kernel kernel = kernel_of(function);
    int error = REAL(cuOccupancyAvailableDynamicSMemPerBlock)(bytes, function, blocks, threads);
    int64_t own = !error && SERVED && is_judged(kernel)
                      ? about_occupancy("spare_shared", kernel, threads, (size_t)blocks)
                      : 0;
    if (own > 0) *bytes = (size_t)own - 1;
    return own < 0 ? INVALID_VALUE : error;
}

static int lacks_clusters(int served) { return served ? (int)ask_once(Q("clusters", 0)) : 0; }

EXPORT int cuOccupancyMaxActiveClusters(int *clusters, handle function, const void *config) {
    return lacks_clusters(SERVED) ?: REAL(cuOccupancyMaxActiveClusters)(clusters, function, config);
}

EXPORT int cuOccupancyMaxPotentialClusterSize(int *size, handle function, const void *config) {
    return lacks_clusters(SERVED) ?: REAL(cuOccupancyMaxPotentialClusterSize)(size, function, config);
}
