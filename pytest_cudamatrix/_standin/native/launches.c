/* Launches on a stream. */
#include "driver.h"

#include <string.h>

enum { LARGEST_GRID_X = 0x7fffffff, LARGEST_GRID_YZ = 65535, ASK_IN_FULL = -1 };

/* With an `error` the question is in full. */
static int64_t ask_about(const char *verb, const struct launch *l, int error) {
    const unsigned *grid = l->shape.grid, *block = l->shape.block;
    struct question question = {verb, {l->kernel.number, 1, 1, 1, block[0], block[1], block[2],
                                       l->shape.shared, l->cluster, 0, -1, -1, error}};
    /* Grids often differ from launch to launch, and seldom matter. */
    if (error || l->cooperative || grid[0] - 1 >= LARGEST_GRID_X ||
        grid[1] - 1 >= LARGEST_GRID_YZ || grid[2] - 1 >= LARGEST_GRID_YZ)
        for (int i = 0; i < 3; i++) question.numbers[1 + i] = grid[i];
    if (error || l->cooperative) {
        question.numbers[9] = l->cooperative ? sm_count() : 0;
        question.numbers[10] = real_attribute(l->kernel, MAX_DYNAMIC_SHARED);
        question.numbers[11] = real_attribute(l->kernel, CARVEOUT);
    }
    return ask_once(&question);
}

/* After a refusal the server has to hear of a kernel's next launch, even if it is not its first. */
int refusal_of(const struct launch *launch) {
    int64_t answer = is_judged(launch->kernel) ? ask_about("launch", launch, 0) : 0;
    if (answer == ASK_IN_FULL) answer = ask_about("launch", launch, ASK_IN_FULL);
    if (answer) cudamatrix_tell_again();
    return (int)answer;
}

int passed_on(const struct launch *launch, int error) {
    if (error && launch->kernel.number > 0) {
        ask_about("refused", launch, error);
        cudamatrix_tell_again();
    }
    return error;
}

void record_launch(int64_t kernel) {
    ask_once(Q("launched", kernel));
    remember(Q("recorded", kernel), 1);
}

void apply_attribute(struct launch *launch, int id, const unsigned *value) {
    if (id == COOPERATIVE) launch->cooperative = *value != 0;
    if (id == CLUSTER_DIMENSION) launch->cluster = (int64_t)value[0] * value[1] * value[2];
}

int cuStreamIsCapturing(handle stream, int *status);
int cuStreamIsCapturing_ptsz(handle stream, int *status);

/* The plain launches that this thread last saw succeed. Repeating one asks nothing. */
static __thread struct settled {
    handle function;
    unsigned block[3], shared;
    int64_t generation;
} settled[32];

static struct settled *place_of(const struct launch *launch) {
    return &settled[(uint64_t)WORD(launch->kernel.function) * 0x9e3779b97f4a7c15u >> 59];
}

static struct settled settling(const struct launch *l) {
    const unsigned *block = l->shape.block;
    return (struct settled){l->kernel.function, {block[0], block[1], block[2]}, l->shape.shared,
                            __atomic_load_n(&handle_generation, __ATOMIC_RELAXED)};
}

static int is_settled(const struct launch *launch) {
    struct settled now = settling(launch);
    return !launch->cooperative && !launch->cluster && !memcmp(place_of(launch), &now, sizeof now);
}

static int checked(struct launch *launch) {
    launch->kernel = kernel_of(launch->kernel.function);
    return refusal_of(launch);
}

static int repeated(struct launch *launch, int error) {
    if (error) launch->kernel = kernel_of(launch->kernel.function);
    return passed_on(launch, error);
}

/* What is captured runs only when its graph is launched. */
static int started(const struct launch *launch, __typeof__(cuStreamIsCapturing) *is_capturing,
                   handle stream, int error) {
    int capturing = 0;
    if (!error && !recall(Q("recorded", launch->kernel.number))) {
        is_capturing(stream, &capturing);
        if (!capturing) record_launch(launch->kernel.number);
    }
    if (!error && !capturing) *place_of(launch) = settling(launch);
    return passed_on(launch, error);
}

#define JUDGED(launch, ending, stream, call) \
    (is_settled(launch)                      \
         ? repeated(launch, call)            \
         : checked(launch) ?: started(launch, REAL(cuStreamIsCapturing##ending), stream, call))

struct attribute {
    int id, padding;
    unsigned value[16];
};
struct config {
    struct shape shape;
    handle stream;
    const struct attribute *attributes;
    unsigned count;
};

#define SHAPE \
    unsigned gx, unsigned gy, unsigned gz, unsigned bx, unsigned by, unsigned bz, unsigned shared
#define PASSED gx, gy, gz, bx, by, bz, shared

/* Each comes twice: for the legacy default stream, and for per-thread default streams. */
#define LAUNCHES(ending)                                                                          \
    EXPORT int cuLaunchKernel##ending(handle f, SHAPE, handle stream, void **args, void **extra) { \
        __auto_type real = REAL(cuLaunchKernel##ending);                                          \
        if (!SERVED) return real(f, PASSED, stream, args, extra);                                 \
        struct launch launch = {{f, 0, 0}, {{gx, gy, gz}, {bx, by, bz}, shared}, 0, 0};           \
        return JUDGED(&launch, ending, stream, real(f, PASSED, stream, args, extra));             \
    }                                                                                             \
    EXPORT int cuLaunchCooperativeKernel##ending(handle f, SHAPE, handle stream, void **args) {   \
        __auto_type real = REAL(cuLaunchCooperativeKernel##ending);                               \
        if (!SERVED) return real(f, PASSED, stream, args);                                        \
        struct launch launch = {{f, 0, 0}, {{gx, gy, gz}, {bx, by, bz}, shared}, 0, 1};           \
        return JUDGED(&launch, ending, stream, real(f, PASSED, stream, args));                    \
    }                                                                                             \
    EXPORT int cuLaunchKernelEx##ending(const struct config *c, handle f, void **args,            \
                                        void **extra) {                                           \
        __auto_type real = REAL(cuLaunchKernelEx##ending);                                        \
        if (!SERVED || !c) return real(c, f, args, extra);                                        \
        struct launch launch = {{f, 0, 0}, c->shape, 0, 0};                                       \
        for (unsigned i = 0; c->attributes && i < c->count; i++)                                  \
            apply_attribute(&launch, c->attributes[i].id, c->attributes[i].value);                \
        return JUDGED(&launch, ending, c->stream, real(c, f, args, extra));                       \
    }

LAUNCHES()
LAUNCHES(_ptsz)

/* Deprecated ways to launch, which are not checked. Kernel 0 makes the cell claim nothing. */
#define UNCHECKED(name, parameters, ...) \
    EXPORT int name parameters {         \
        if (SERVED) record_launch(0);    \
        return REAL(name)(__VA_ARGS__);  \
    }

UNCHECKED(cuLaunch, (handle f), f)
UNCHECKED(cuLaunchGrid, (handle f, int x, int y), f, x, y)
UNCHECKED(cuLaunchGridAsync, (handle f, int x, int y, handle stream), f, x, y, stream)
UNCHECKED(cuLaunchCooperativeKernelMultiDevice, (void *list, unsigned count, unsigned flags), list,
          count, flags)
