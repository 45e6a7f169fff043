/* How a process gets at the driver, and what it is told about the device. */
#include "driver.h"

#include <link.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static struct gpu gpu;

static void greet(void) { learn_of(&gpu); }

static void meet(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, greet);
}

static void reach(void) {
    meet();
    ask_once(Q("reached", 0));
}

const struct gpu *cell_gpu(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, reach);
    return &gpu;
}

struct search {
    uintptr_t address;
    const char *file;
};

static int holds(struct dl_phdr_info *info, size_t size, void *data) {
    struct search *search = data;
    (void)size;
    for (int i = 0; i < info->dlpi_phnum; i++) {
        const ElfW(Phdr) *part = &info->dlpi_phdr[i];
        if (part->p_type == PT_LOAD &&
            search->address - info->dlpi_addr - part->p_vaddr < part->p_memsz) {
            search->file = info->dlpi_name;
            return 1;
        }
    }
    return 0;
}

static const char *file_of(const void *address) {
    struct search search = {(uintptr_t)address, ""};
    dl_iterate_phdr(holds, &search);
    return search.file ?: "";
}

int origin_of(const void *address) {
    return (int)ask_once_about(Q("origin", 0), file_of(address));
}

int is_served(const void *caller) {
    static __thread struct {
        int64_t page, origin;
    } last;
    if (cell_gpu()->mode != STANDING_IN) return 0;
    int64_t page = WORD(caller) >> 12;
    if (page != last.page) {
        /* The 4 tells an answer of 0 from none. */
        last.origin = recall(Q("page", page));
        if (!last.origin) remember(Q("page", page), last.origin = origin_of(caller) | 4);
        last.page = page;
    }
    return !(last.origin & PREBUILT_CALLER);
}

/* The runtime gets every function by a plain name and a version. Which variant that is shows in
 * the address that the driver gives. */
static void substitute(const char *plain, void **function) {
    static const char *const endings[] = {"", "_v2", "_ptsz", "_v2_ptsz", "_v2_ptds", "_v3", "_v4"};
    int replaced = 0;
    for (size_t i = 0; i < sizeof endings / sizeof *endings; i++) {
        char name[128];
        snprintf(name, sizeof name, "%s%s", plain, endings[i]);
        void *real = real_symbol(name), *own = real ? own_symbol(name) : NULL;
        if (own && real == *function) {
            *function = own;
            return;
        }
        replaced |= own != real;
    }
    if (replaced) ask_once_about(Q("bypassed", 0), plain);
}

EXPORT int cuGetProcAddress_v2(const char *name, void **function, int version, uint64_t flags,
                               int *status) {
    int served = SERVED || cell_gpu()->mode == NO_GPU;
    int error = REAL(cuGetProcAddress_v2)(name, function, version, flags, status);
    if (!error && served && *function) substitute(name, function);
    return error;
}

EXPORT int cuGetProcAddress(const char *name, void **function, int version, uint64_t flags) {
    int served = SERVED || cell_gpu()->mode == NO_GPU;
    int error = REAL(cuGetProcAddress)(name, function, version, flags);
    if (!error && served && *function) substitute(name, function);
    return error;
}

/* NVRTC tries the driver for its cache, and does without. That is no reaching for a GPU, which
 * would excuse the program's failure. */
EXPORT int cuInit(unsigned flags) {
    const char *name = strrchr(file_of(__builtin_return_address(0)), '/');
    if (name && !strncmp(name, "/libnvrtc", strlen("/libnvrtc")))
        meet();
    else
        cell_gpu();
    return gpu.mode == NO_GPU ? NO_DEVICE : REAL(cuInit)(flags);
}

EXPORT int cuDriverGetVersion(int *version) {
    cell_gpu();
    return REAL(cuDriverGetVersion)(version);
}

enum { SM_COUNT = 16, MAJOR = 75, MINOR = 76 };

static void restate(int *value, int attribute) {
    if (attribute >= 0 && attribute < 256 && gpu.said.attributes[attribute] >= 0)
        *value = gpu.said.attributes[attribute];
}

EXPORT int cuDeviceGetAttribute(int *value, int attribute, int device) {
    int error = REAL(cuDeviceGetAttribute)(value, attribute, device);
    if (!error && SERVED) restate(value, attribute);
    return error;
}

EXPORT int cuDeviceComputeCapability(int *major, int *minor, int device) {
    int error = REAL(cuDeviceComputeCapability)(major, minor, device);
    if (!error && SERVED) {
        restate(major, MAJOR);
        restate(minor, MINOR);
    }
    return error;
}

EXPORT int cuDeviceGetName(char *name, int size, int device) {
    int error = REAL(cuDeviceGetName)(name, size, device);
    if (!error && SERVED && *gpu.said.name) snprintf(name, (size_t)size, "%s", gpu.said.name);
    return error;
}

/* It has room for any version's CUdevResource. */
struct resource {
    char head[96];
    unsigned sm_count, rest[255];
};
enum { OF_SMS = 1 };
int cuCtxGetDevResource(handle context, struct resource *resource, int type);

/* A green context has only some of the device's. */
int sm_count(void) {
    int device = 0, count = 0;
    handle context = NULL;
    struct resource own = {0};
    REAL(cuCtxGetDevice)(&device);
    REAL(cuDeviceGetAttribute)(&count, SM_COUNT, device);
    if (!REAL(cuCtxGetCurrent)(&context)) REAL(cuCtxGetDevResource)(context, &own, OF_SMS);
    int is_green = own.sm_count && (int)own.sm_count < count;
    restate(&count, SM_COUNT);
    return is_green && (int)own.sm_count < count ? (int)own.sm_count : count;
}

/* All their arguments are integers or pointers. */
#define TENSOR_MAP(name, parameters, ...)                                          \
    EXPORT int name parameters {                                                   \
        int error = SERVED ? (int)ask_once(Q("tensor_maps", 0)) : 0;               \
        if (error) cudamatrix_tell_again();                                        \
        return error ?: REAL(name)(__VA_ARGS__);                                   \
    }
#define TWELVE \
    handle a, handle b, handle c, handle d, handle e, handle f, handle g, handle h, handle i, \
        handle j, handle k, handle l
#define PASSED a, b, c, d, e, f, g, h, i, j, k, l

TENSOR_MAP(cuTensorMapEncodeTiled, (TWELVE), PASSED)
TENSOR_MAP(cuTensorMapEncodeIm2col, (TWELVE, handle m, handle n, handle o), PASSED, m, n, o)
TENSOR_MAP(cuTensorMapEncodeIm2colWide, (TWELVE, handle m, handle n, handle o, handle p), PASSED, m,
           n, o, p)
