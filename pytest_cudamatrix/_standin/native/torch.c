/* Preloaded, so that PyTorch's own kernels are chosen for the present GPU. Told of an older one,
 * its attention picks a kernel that is empty in the image that runs, and returns wrong numbers.
 * Python and extensions still hear of the cell's GPU. */
#include "link.h"

#include <dlfcn.h>
#include <link.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#define TORCH "libtorch_cuda.so"
#define OF_DEVICE "_ZN2at4cuda19getDevicePropertiesEa"
#define OF_CURRENT "_ZN2at4cuda26getCurrentDevicePropertiesEv"

enum { INITIALIZATION_ERROR = 3 };

/* A cell shows one device. This has room for the cudaDeviceProp of any runtime. */
static int64_t truth[1024];
static int is_known;
static int (*true_attribute)(int *, int, int);

static int find_runtime(struct dl_phdr_info *info, size_t size, void *path) {
    (void)size;
    if (strstr(info->dlpi_name, "/libcudart")) *(const char **)path = info->dlpi_name;
    return *(const char **)path != NULL;
}

/* The runtime remembers what it was told. A copy of it, under a name to which the stand-in driver
 * tells the truth, fills in the same structure. */
static void learn(void) {
    const char *path = NULL;
    dl_iterate_phdr(find_runtime, &path);
    struct bytes part = text(path ?: "");
    struct answer copy = ask(Q("copy_runtime", 0), &part, 1);
    void *runtime = copy.size ? dlopen(copy.data, RTLD_LAZY | RTLD_LOCAL) : NULL;
    int (*get)(void *, int) = runtime ? dlsym(runtime, "cudaGetDeviceProperties_v2")
                                            ?: dlsym(runtime, "cudaGetDeviceProperties")
                                      : NULL;
    true_attribute = runtime ? dlsym(runtime, "cudaDeviceGetAttribute") : NULL;
    is_known = get && !get(truth, 0);
    if (!is_known) free(ask(Q("torch_misled", 0), NULL, 0).data);
    free(copy.data);
}

static pthread_once_t once = PTHREAD_ONCE_INIT;

static void *in_torch(const char *name) {
    void *library = dlopen(TORCH, RTLD_LAZY | RTLD_NOLOAD);
    return library ? dlsym(library, name) : dlsym(RTLD_NEXT, name);
}

static int is_torch(const void *caller) {
    int64_t known = recall(Q("caller", WORD(caller)));
    if (!known) {
        Dl_info info;
        known = 1 + (dladdr(caller, &info) && strstr(info.dli_fname, "/libtorch_cuda"));
        remember(Q("caller", WORD(caller)), known);
    }
    return known == 2;
}

/* PyTorch's two functions call each other, so only the outer call tells who is asking. */
static __thread int is_inside;

/* It runs when PyTorch throws, too. */
static void leave(const int *entered) { is_inside = !*entered; }

static void *answered(const void *caller, void *(*real)(signed char), signed char device) {
    if (is_inside) return real(device);
    __attribute__((cleanup(leave))) int entered = is_inside = 1;
    void *said = real(device);
    if (!is_torch(caller)) return said;
    pthread_once(&once, learn);
    return is_known ? truth : said;
}

#define PROPERTIES(name, symbol)                                      \
    EXPORT void *name(signed char device) __asm__(symbol);            \
    void *name(signed char device) {                                  \
        static void *real;                                            \
        if (!real) real = in_torch(symbol);                           \
        return answered(__builtin_return_address(0), real, device);   \
    }
PROPERTIES(of_device, OF_DEVICE)
PROPERTIES(of_current, OF_CURRENT)

/* The backward pass of its flash attention asks the runtime too, and both answers must agree.
 * Anyone else gets the runtime that they were linked with. */
EXPORT int cudaDeviceGetAttribute(int *value, int attribute, int device) {
    const void *caller = __builtin_return_address(0);
    if (is_torch(caller) && !pthread_once(&once, learn) && true_attribute)
        return true_attribute(value, attribute, device);
    __typeof__(true_attribute) real = (void *)(uintptr_t)recall(Q("runtime", WORD(caller)));
    if (!real) {
        Dl_info info;
        const char *path = NULL;
        dl_iterate_phdr(find_runtime, &path);
        const char *files[] = {dladdr(caller, &info) ? info.dli_fname : NULL, path};
        for (int i = 0; i < 2 && (!real || real == cudaDeviceGetAttribute); i++) {
            void *file = files[i] ? dlopen(files[i], RTLD_LAZY | RTLD_NOLOAD) : NULL;
            real = file ? dlsym(file, "cudaDeviceGetAttribute") : NULL;
        }
        if (!real || real == cudaDeviceGetAttribute) return INITIALIZATION_ERROR;
        remember(Q("runtime", WORD(caller)), WORD(real));
    }
    return real(value, attribute, device);
}
