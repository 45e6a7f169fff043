/* A fake libcuda with one sm_90 device. It runs no kernel, and is no evidence of what a GPU does.
 * It takes any kernel's name, checks a launch against Hopper's limits, and writes it down.
 *
 *   FAKE_GPU_LOG        a file that gets a line for each launch, such as "tile ptx 75"
 *   FAKE_GPU_REGISTERS  what every kernel takes (32)
 *   FAKE_GPU_FREE_MIB   the memory that is free (all)
 *   FAKE_GPU_GREEN_SMS  the SMs of the current context (all)
 *   FAKE_GPU_LINKED     a cubin that is the result of every link
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <elf.h>
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#pragma GCC diagnostic ignored "-Wunused-parameter"
#define ALIAS(name, other) extern __typeof__(name) other __attribute__((alias(#name)));
#define NOTHING(name) \
    int name(void) { return 0; }

enum { INVALID = 1, NO_MEMORY = 2, NO_DEVICE = 100, NO_BINARY = 209, BAD_PTX = 218, NEW_PTX = 222 };
enum { NO_FILE = 301, NOT_FOUND = 500, NO_RESOURCES = 701, TOO_LARGE = 720, BAD_CLUSTER = 912 };
enum { ARCH = 90, PTX_ISA = 90, SMS = 132, BLOCK_SHARED = 227 << 10, SM_SHARED = 228 << 10 };
enum { TOTAL_MIB = 81007 };

static long setting(const char *name, long otherwise) {
    const char *value = getenv(name);
    return value ? atol(value) : otherwise;
}

/* The device */

int cuInit(unsigned flags) {
    const char *visible = getenv("CUDA_VISIBLE_DEVICES");
    return visible && *visible != '0' ? NO_DEVICE : 0;
}
int cuDriverGetVersion(int *version) { return *version = 13000, 0; }
int cuDeviceGetCount(int *count) { return *count = 1, 0; }
int cuDeviceGet(int *device, int index) { return *device = index, 0; }
int cuCtxGetDevice(int *device) { return *device = 0, 0; }
int cuDeviceGetUuid(char *uuid, int device) { return memset(uuid, 0xfa, 16), 0; }
int cuDeviceGetName(char *name, int size, int device) {
    return snprintf(name, (size_t)size, "Fake GPU"), 0;
}
int cuDeviceComputeCapability(int *major, int *minor, int device) {
    return *major = ARCH / 10, *minor = ARCH % 10, 0;
}
int cuDeviceGetAttribute(int *value, int attribute, int device) {
    static const int values[160] = {
        [1] = 1024, [8] = 48 << 10,      [10] = 32,        [12] = 65536,     [16] = SMS,
        [39] = 2048, [75] = ARCH / 10,   [76] = ARCH % 10, [81] = SM_SHARED, [95] = 1,
        [106] = 32, [97] = BLOCK_SHARED, [111] = 1024,     [120] = 1,        [127] = 1};
    if (device || attribute < 1 || attribute >= 160) return INVALID;
    return *value = values[attribute], 0;
}
int cuGetExportTable(void **table, const void *id) { return *table = NULL, INVALID; }
NOTHING(cuCtxSynchronize)
NOTHING(cuCtxSetCurrent)
static void *const PRIMARY = (void *)1, *current = (void *)1;
static int retained = 1;
int cuDevicePrimaryCtxRetain(void **context, int device) { return retained++, *context = PRIMARY, 0; }
int cuDevicePrimaryCtxRelease_v2(int device) { return retained--, 0; }
int cuDevicePrimaryCtxGetState(int device, unsigned *flags, int *is_active) {
    return *is_active = retained > 0, 0;
}
int cuCtxCreate_v2(void **context) { return *context = current = malloc(1), 0; }
int cuCtxDestroy_v2(void *context) { return current = PRIMARY, 0; }
int cuCtxGetCurrent(void **context) { return *context = current, 0; }
int cuCtxGetDevResource(void *context, unsigned *resource) {
    return resource[24] = (unsigned)setting("FAKE_GPU_GREEN_SMS", SMS), 0;
}
NOTHING(cuTensorMapEncodeTiled)
NOTHING(cuMemMap)
NOTHING(cuMemUnmap)
int nvmlDeviceGetCudaComputeCapability(void *device, int *major, int *minor) {
    return cuDeviceComputeCapability(major, minor, 0);
}
int nvmlDeviceGetName(void *device, char *name, int size) { return cuDeviceGetName(name, size, 0); }
int nvmlDeviceGetMemoryInfo(void *device, uint64_t *memory) {
    return memory[0] = memory[1] = (uint64_t)TOTAL_MIB << 20, memory[2] = 0, 0;
}

/* A version of 99000 stands for a later driver, with forms that are unknown today. */
int cuGetProcAddress_v2(const char *name, void **function, int version, uint64_t flags, int *how) {
    const char *endings[] = {version >= 99000 ? "_v9" : "-", flags & 2 ? "_ptsz" : "-", "_v2", ""};
    Dl_info info;
    dladdr((void *)setting, &info);
    void *self = dlopen(info.dli_fname, RTLD_LAZY | RTLD_NOLOAD);
    *function = NULL;
    for (int i = 0; i < 4 && !*function; i++) {
        char full[128];
        snprintf(full, sizeof full, "%s%s", name, endings[i]);
        *function = dlsym(self, full);
    }
    return *function ? 0 : NOT_FOUND;
}
NOTHING(cuLaunchKernel_v9)

/* Memory. An address holds its allocation's size in MiB. */

static int64_t used_mib, allocations;

int cuDeviceTotalMem_v2(size_t *bytes, int device) { return *bytes = (size_t)TOTAL_MIB << 20, 0; }
int cuMemGetInfo_v2(size_t *left, size_t *total) {
    *left = (size_t)(setting("FAKE_GPU_FREE_MIB", TOTAL_MIB) - used_mib) << 20;
    return cuDeviceTotalMem_v2(total, 0);
}
int cuMemAlloc_v2(uint64_t *address, size_t size) {
    size_t left, total;
    cuMemGetInfo_v2(&left, &total);
    if (size > left) return NO_MEMORY;
    used_mib += (int64_t)(size >> 20);
    return *address = (uint64_t)++allocations << 32 | size >> 20, 0;
}
int cuMemFree_v2(uint64_t address) { return used_mib -= (uint32_t)address, 0; }
int cuMemAllocPitch_v2(uint64_t *address, size_t *pitch, size_t width, size_t height) {
    return *pitch = width, cuMemAlloc_v2(address, width * height);
}
int cuDevicePrimaryCtxReset_v2(int device) { return used_mib = 0, 0; }
ALIAS(cuMemAlloc_v2, cuMemAllocAsync)
ALIAS(cuMemAlloc_v2, cuMemAllocAsync_ptsz)
ALIAS(cuMemAlloc_v2, cuMemAllocFromPoolAsync)
ALIAS(cuMemAlloc_v2, cuMemCreate)
ALIAS(cuMemFree_v2, cuMemFreeAsync)
ALIAS(cuMemFree_v2, cuMemFreeAsync_ptsz)
ALIAS(cuMemFree_v2, cuMemRelease)

/* Modules. Of a fatbin it takes machine code for sm_90, or else the newest PTX that fits. */

struct image {
    int error, is_ptx, arch;
};
struct function {
    struct image image;
    char name[128];
    int max_dynamic_shared, carveout;
    /* Of a library's kernel: the function that it stands for. */
    struct function *inner;
    struct function *next;
};
struct module {
    struct image image;
    struct function *functions;
    /* The image, if the caller has promised to keep it. It is read when a kernel is asked for. */
    const char *preserved;
};

static uint32_t word_at(const char *data, size_t offset) {
    uint32_t word;
    return memcpy(&word, data + offset, sizeof word), word;
}

static struct image judged(int is_ptx, int arch, int isa) {
    int error = is_ptx ? (arch > ARCH ? BAD_PTX : isa > PTX_ISA ? NEW_PTX : 0)
                       : (arch == ARCH ? 0 : NO_BINARY);
    return (struct image){error, is_ptx, arch};
}

static struct image of_fatbin(const char *data) {
    struct image best = {NO_BINARY, 1, 0};
    for (const char *at = data + 16; at < data + 16 + word_at(data, 8);
         at += word_at(at, 4) + word_at(at, 8)) {
        int isa = (int)((word_at(at, 24) >> 16) * 10 + (word_at(at, 24) & 0xffff));
        struct image one = judged(*at == 1, (int)word_at(at, 28), isa);
        if (one.arch > ARCH || one.error == NO_BINARY) continue;
        if (!one.is_ptx) return one;
        if (one.arch > best.arch) best = one;
    }
    return best;
}

static struct image image_of(const char *data) {
    if (word_at(data, 0) == 0x466243b1) {
        const char *const *wrapper = (const void *)data;
        struct image linked = of_fatbin(wrapper[1]);
        /* With no image of a device link, its first input stands for all. */
        const char *const *inputs = word_at(data, 4) == 2 ? (const void *)wrapper[2] : NULL;
        return linked.error && inputs && *inputs ? of_fatbin(*inputs) : linked;
    }
    if (word_at(data, 0) == 0xba55ed50) return of_fatbin(data);
    if (!strncmp(data, ELFMAG, SELFMAG))
        return judged(0, word_at(data, 48) >> (data[EI_ABIVERSION] >= 8 ? 8 : 0) & 0xff, 0);
    const char *version = strstr(data, ".version "), *target = strstr(data, ".target sm_");
    if (!version || !target) return (struct image){BAD_PTX, 1, 0};
    return judged(1, atoi(target + 11), atoi(version + 9) * 10 + atoi(strchr(version + 9, '.') + 1));
}

static char *contents(const char *path, size_t *size) {
    int file = path ? open(path, O_RDONLY) : -1;
    if (file < 0) return NULL;
    *size = (size_t)lseek(file, 0, SEEK_END);
    char *data = calloc(*size + 8, 1);
    ssize_t got = pread(file, data, *size, 0);
    return close(file), got < 0 ? NULL : data;
}

static int load(struct module **module, const void *data) {
    if (!data) return NO_FILE;
    *module = calloc(1, sizeof **module);
    return (*module)->image = image_of(data), 0;
}
int cuModuleLoadData(struct module **module, const void *data) {
    return load(module, data) ?: (*module)->image.error;
}
int cuModuleLoad(struct module **module, const char *path) {
    size_t size;
    return cuModuleLoadData(module, contents(path, &size));
}
/* A library is loaded lazily, so its error comes with the first use of a kernel. */
int cuLibraryLoadData(struct module **module, const void *data, void *jit, void *jit_values,
                      unsigned jit_count, const int *options, void *values, unsigned count) {
    int error = load(module, data);
    if (!error && count && *options == 1) (*module)->preserved = data;
    return error;
}
int cuLibraryLoadFromFile(struct module **module, const char *path) {
    size_t size;
    return load(module, contents(path, &size));
}
ALIAS(cuModuleLoadData, cuModuleLoadDataEx)
ALIAS(cuModuleLoadData, cuModuleLoadFatBinary)
int cuLibraryGetModule(struct module **module, struct module *library) {
    *module = calloc(1, sizeof **module);
    return (*module)->image = library->image, library->image.error;
}

/* The handle of an unloaded module's function is used again, as an allocator would. */
static struct function *spare;

int cuModuleUnload(struct module *module) { return spare = module->functions, 0; }

int cuModuleGetFunction(struct function **found, struct module *module, const char *name) {
    for (*found = module->functions; *found; *found = (*found)->next)
        if (!strcmp((*found)->name, name)) return 0;
    *found = __atomic_exchange_n(&spare, NULL, __ATOMIC_RELAXED) ?: malloc(sizeof **found);
    **found = (struct function){module->image, "", 48 << 10, -1, NULL, module->functions};
    snprintf((*found)->name, sizeof(*found)->name, "%s", name);
    return module->functions = *found, 0;
}
int cuLibraryGetKernel(struct function **kernel, struct module *library, const char *name) {
    *kernel = calloc(1, sizeof **kernel);
    if (library->preserved) library->image = image_of(library->preserved);
    return cuModuleGetFunction(&(*kernel)->inner, library, name);
}
static struct function *own(struct function *function) { return function->inner ?: function; }
int cuKernelGetFunction(struct function **function, struct function *kernel) {
    return *function = own(kernel), (*function)->image.error;
}
int cuFuncGetName(const char **name, struct function *function) {
    return *name = own(function)->name, 0;
}
ALIAS(cuFuncGetName, cuKernelGetName)

/* Listed, every module holds one kernel, named "tile". */
int cuModuleGetFunctionCount(unsigned *count, struct module *module) { return *count = 1, 0; }
ALIAS(cuModuleGetFunctionCount, cuLibraryGetKernelCount)
int cuModuleEnumerateFunctions(struct function **found, unsigned room, struct module *module) {
    return cuModuleGetFunction(found, module, "tile");
}
int cuLibraryEnumerateKernels(struct function **found, unsigned room, struct module *library) {
    return cuLibraryGetKernel(found, library, "tile");
}

int cuLinkAddData_v2(void *link, int type, const char *data) { return image_of(data).error; }
int cuLinkAddFile_v2(void *link, int type, const char *path) {
    struct module *module;
    return cuModuleLoad(&module, path);
}
int cuLinkComplete(void *link, void **cubin, size_t *size) {
    return (*cubin = contents(getenv("FAKE_GPU_LINKED"), size)) ? 0 : INVALID;
}
NOTHING(cuLinkDestroy)

/* Kernels */

static int registers(void) { return (int)setting("FAKE_GPU_REGISTERS", 32); }

int cuFuncGetAttribute(int *value, int attribute, struct function *function) {
    const struct function *f = own(function);
    const int values[16] = {[0] = 1024, [4] = registers(),           [5] = f->image.arch,
                            [6] = ARCH, [8] = f->max_dynamic_shared, [9] = f->carveout};
    if (attribute < 0 || attribute >= 16) return INVALID;
    return *value = values[attribute], f->image.error;
}
ALIAS(cuFuncGetAttribute, cuKernelGetAttribute)

int cuFuncSetAttribute(struct function *function, int attribute, int value) {
    struct function *f = own(function);
    if (attribute == 8 && (value < 0 || value > BLOCK_SHARED)) return INVALID;
    if (attribute == 8) f->max_dynamic_shared = value;
    if (attribute == 9) f->carveout = value;
    return f->image.error;
}
int cuKernelSetAttribute(int attribute, int value, struct function *kernel, int device) {
    return cuFuncSetAttribute(kernel, attribute, value);
}

static int least(int a, int b) { return a < b ? a : b; }

int cuOccupancyMaxActiveBlocksPerMultiprocessor(int *blocks, struct function *function, int threads,
                                                size_t shared) {
    if (threads <= 0) return INVALID;
    *blocks = least(least(32, 2048 / threads), 65536 / registers() / threads);
    return *blocks = least(*blocks, (int)(SM_SHARED / (shared + 1024))), 0;
}
ALIAS(cuOccupancyMaxActiveBlocksPerMultiprocessor,
      cuOccupancyMaxActiveBlocksPerMultiprocessorWithFlags)
int cuOccupancyMaxPotentialBlockSize(int *grid, int *block) {
    return *grid = 2 * SMS, *block = 1024, 0;
}
ALIAS(cuOccupancyMaxPotentialBlockSize, cuOccupancyMaxPotentialBlockSizeWithFlags)
int cuOccupancyAvailableDynamicSMemPerBlock(size_t *bytes, struct function *function, int blocks) {
    return *bytes = (size_t)least(SM_SHARED / blocks, own(function)->max_dynamic_shared), 0;
}
int cuOccupancyMaxActiveClusters(int *count) { return *count = 8, 0; }
ALIAS(cuOccupancyMaxActiveClusters, cuOccupancyMaxPotentialClusterSize)

/* Launches and graphs */

struct shape {
    unsigned grid[3], block[3], shared;
};
struct params {
    struct function *function;
    struct shape shape;
    void **args, **extra;
    struct function *kernel;
    void *context;
};
struct node {
    struct params params;
    unsigned cooperative, cluster[3];
    struct graph *child;
};
struct graph {
    size_t count;
    struct node nodes[16];
};
struct stream {
    struct graph *capture;
};

static int refusal(const struct node *node) {
    const unsigned *grid = node->params.shape.grid, *block = node->params.shape.block;
    struct function *f = own(node->params.function ?: node->params.kernel);
    unsigned threads = block[0] * block[1] * block[2], shared = node->params.shape.shared;
    unsigned cluster = node->cluster[0] * node->cluster[1] * node->cluster[2];
    uint64_t blocks = (uint64_t)grid[0] * grid[1] * grid[2];
    int each = 0;
    if (f->image.error) return f->image.error;
    if (!blocks || grid[1] > 65535 || grid[2] > 65535 || !threads || threads > 1024) return INVALID;
    if (cluster && (cluster > 8 || blocks % cluster)) return BAD_CLUSTER;
    if (shared > (unsigned)f->max_dynamic_shared) return INVALID;
    cuOccupancyMaxActiveBlocksPerMultiprocessor(&each, f, (int)threads, shared);
    if (node->cooperative && blocks > (uint64_t)each * SMS) return TOO_LARGE;
    return each ? 0 : NO_RESOURCES;
}

static void write_down(const struct node *node) {
    if (node->child) {
        for (size_t i = 0; i < node->child->count; i++) write_down(&node->child->nodes[i]);
        return;
    }
    const struct function *f = own(node->params.function ?: node->params.kernel);
    const char *path = getenv("FAKE_GPU_LOG");
    int log = path ? open(path, O_WRONLY | O_APPEND | O_CREAT, 0666) : -1;
    if (log < 0) return;
    dprintf(log, "%s %s %d\n", f->name, f->image.is_ptx ? "ptx" : "sass", f->image.arch);
    close(log);
}

static int added(struct node **made, struct graph *graph, struct node node) {
    int error = graph->count == 16 ? NO_MEMORY : node.child ? 0 : refusal(&node);
    if (!error) *(*made = &graph->nodes[graph->count++]) = node;
    return error;
}

/* Streams 0, 1 and 2 are the default ones. */
static struct graph *capture_of(struct stream *stream) {
    return (uintptr_t)stream > 2 ? stream->capture : NULL;
}

static int launch(struct node node, struct stream *stream) {
    struct node *made;
    if (capture_of(stream)) return added(&made, stream->capture, node);
    return refusal(&node) ?: (write_down(&node), 0);
}

#define SHAPE \
    unsigned gx, unsigned gy, unsigned gz, unsigned bx, unsigned by, unsigned bz, unsigned shared
#define PARAMS .params = {.function = f, .shape = {{gx, gy, gz}, {bx, by, bz}, shared}}

struct attribute {
    int id, padding;
    unsigned value[16];
};
struct config {
    struct shape shape;
    struct stream *stream;
    const struct attribute *attributes;
    unsigned count;
};

static void apply(struct node *node, int id, const unsigned *value) {
    if (id == 2) node->cooperative = *value;
    if (id == 4) memcpy(node->cluster, value, sizeof node->cluster);
}

/* The forms for per-thread streams have addresses of their own, as in NVIDIA's driver. */
#define ON_STREAMS(ending)                                                                    \
    int cuLaunchKernel##ending(struct function *f, SHAPE, struct stream *stream) {            \
        return launch((struct node){PARAMS}, stream);                                         \
    }                                                                                         \
    int cuLaunchCooperativeKernel##ending(struct function *f, SHAPE, struct stream *stream) { \
        return launch((struct node){PARAMS, .cooperative = 1}, stream);                       \
    }                                                                                         \
    int cuLaunchKernelEx##ending(const struct config *config, struct function *f) {           \
        struct node node = {.params = {.function = f, .shape = config->shape}};               \
        for (unsigned i = 0; i < config->count; i++)                                          \
            apply(&node, config->attributes[i].id, config->attributes[i].value);              \
        return launch(node, config->stream);                                                  \
    }                                                                                         \
    int cuStreamIsCapturing##ending(struct stream *stream, int *status) {                     \
        return *status = capture_of(stream) != NULL, 0;                                       \
    }                                                                                         \
    int cuGraphLaunch##ending(struct graph *exec, struct stream *stream) {                    \
        return write_down(&(struct node){.child = exec}), 0;                                  \
    }
ON_STREAMS()
ON_STREAMS(_ptsz)

int cuLaunchGrid(struct function *f, unsigned x, unsigned y) {
    return cuLaunchKernel(f, x, y, 1, 1, 1, 1, 0, NULL);
}

int cuGraphCreate(struct graph **graph) { return *graph = calloc(1, sizeof **graph), 0; }
int cuStreamCreate(struct stream **stream) { return *stream = calloc(1, sizeof **stream), 0; }
int cuStreamBeginCapture_v2(struct stream *stream) { return cuGraphCreate(&stream->capture); }
int cuStreamEndCapture(struct stream *stream, struct graph **graph) {
    return *graph = stream->capture, stream->capture = NULL, 0;
}

struct any_params {
    int type, reserved[3];
    struct params kernel;
};

int cuGraphAddKernelNode_v2(struct node **node, struct graph *graph, void *after, size_t count,
                            const struct params *params) {
    return added(node, graph, (struct node){.params = *params});
}
int cuGraphAddKernelNode(struct node **node, struct graph *graph, void *after, size_t count,
                         const struct params *p) {
    struct params first = {.function = p->function, .shape = p->shape};
    return cuGraphAddKernelNode_v2(node, graph, after, count, &first);
}
int cuGraphAddNode_v2(struct node **node, struct graph *graph, void *after, void *edges,
                      size_t count, const struct any_params *params) {
    return cuGraphAddKernelNode_v2(node, graph, after, count, &params->kernel);
}
ALIAS(cuGraphAddNode_v2, cuGraphAddNode_v3)
NOTHING(cuGraphNodeSetEnabled)
int cuGraphAddChildGraphNode(struct node **node, struct graph *graph, void *after, size_t count,
                             struct graph *child) {
    return added(node, graph, (struct node){.child = child});
}
int cuGraphKernelNodeSetParams_v2(struct node *node, const struct params *params) {
    struct node changed = *node;
    changed.params = *params;
    return refusal(&changed) ?: (*node = changed, 0);
}
int cuGraphNodeSetParams(struct node *node, const struct any_params *params) {
    return cuGraphKernelNodeSetParams_v2(node, &params->kernel);
}
int cuGraphKernelNodeSetAttribute(struct node *node, int id, const unsigned *value) {
    struct node changed = *node;
    apply(&changed, id, value);
    return refusal(&changed) ?: (*node = changed, 0);
}
int cuGraphKernelNodeGetAttribute(struct node *node, int id, unsigned *value) {
    if (id == 2) *value = node->cooperative;
    if (id == 4) memcpy(value, node->cluster, sizeof node->cluster);
    return 0;
}
int cuGraphKernelNodeGetParams_v2(struct node *node, struct params *params) {
    return *params = node->params, 0;
}
int cuGraphGetNodes(struct graph *graph, struct node **nodes, size_t *count) {
    for (size_t i = 0; nodes && i < graph->count; i++) nodes[i] = &graph->nodes[i];
    return *count = graph->count, 0;
}
int cuGraphNodeGetType(struct node *node, int *type) { return *type = node->child ? 4 : 0, 0; }
int cuGraphChildGraphNodeGetGraph(struct node *node, struct graph **graph) {
    return *graph = node->child, 0;
}
int cuGraphExecUpdate_v2(struct graph *exec, struct graph *graph) { return *exec = *graph, 0; }
int cuGraphInstantiateWithFlags(struct graph **exec, struct graph *graph) {
    return cuGraphCreate(exec), cuGraphExecUpdate_v2(*exec, graph);
}
/* Whichever node is named, it is the first that changes. */
int cuGraphExecKernelNodeSetParams_v2(struct graph *exec, void *node, const struct params *params) {
    return cuGraphKernelNodeSetParams_v2(exec->nodes, params);
}
int cuGraphExecNodeSetParams(struct graph *exec, void *node, const struct any_params *params) {
    return cuGraphKernelNodeSetParams_v2(exec->nodes, &params->kernel);
}
