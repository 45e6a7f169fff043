/* Loading code. The server picks the image, and numbers each module and kernel. */
#include "driver.h"

#include <elf.h>
#include <stdlib.h>
#include <string.h>

enum { WRAPPER_MAGIC = 0x466243b1, PRELINKED = 2 };
static const uint32_t FATBIN_MAGIC = 0xba55ed50;

/* What nvcc puts around a program's fatbin. After a device link it lists the inputs too. */
struct wrapper {
    int32_t magic, version;
    const void *fatbin;
    const void **inputs;
};

static size_t larger(size_t a, size_t b) { return a > b ? a : b; }

static int starts_with(const void *image, uint32_t magic) {
    return !strncmp(image, (const char *)&magic, sizeof magic);
}

/* The driver's calls take no size. */
static struct bytes whole(const void *image) {
    if (starts_with(image, FATBIN_MAGIC)) {
        uint64_t size;
        memcpy(&size, (const char *)image + 8, sizeof size);
        return (struct bytes){image, 16 + size};
    }
    if (strncmp(image, ELFMAG, SELFMAG)) return text(image);
    Elf64_Ehdr elf;
    memcpy(&elf, image, sizeof elf);
    return (struct bytes){image, larger(elf.e_shoff + (size_t)elf.e_shnum * elf.e_shentsize,
                                        elf.e_phoff + (size_t)elf.e_phnum * elf.e_phentsize)};
}

/* What to give the driver. `image` is NULL for a file that is to be loaded as it is. */
struct choice {
    int64_t number;
    int error;
    const void *image;
    void *memory;
};

static int is_set(const char *variable) { return atoi(getenv(variable) ?: "") == 1; }

/* The driver reads these from this process. */
static int jit_settings(void) {
    return is_set("CUDA_FORCE_PTX_JIT") | is_set("CUDA_DISABLE_PTX_JIT") << 1;
}

static struct choice chosen(struct answer answer, const void *image) {
    return (struct choice){answer.value, (int)answer.detail, answer.size ? answer.data : image,
                           answer.data};
}

/* The answer has as many fatbins as the question, back to back. A library's image must stay. */
static struct choice choose_wrapped(const struct wrapper *wrapper) {
    size_t inputs = 0;
    while (wrapper->version == PRELINKED && wrapper->inputs && wrapper->inputs[inputs]) inputs++;
    struct bytes parts[inputs + 1];
    parts[0] = whole(wrapper->fatbin);
    for (size_t i = 0; i < inputs; i++) parts[i + 1] = whole(wrapper->inputs[i]);
    struct answer answer = ask(Q("load", 0, jit_settings()), parts, inputs + 1);
    struct choice choice = chosen(answer, wrapper);
    if (!answer.size) return choice;
    struct wrapper *own = calloc(1, sizeof *own + (inputs + 1) * sizeof(void *));
    if (!own) return (struct choice){.error = OUT_OF_MEMORY, .memory = answer.data};
    *own = *wrapper;
    const char *next = own->fatbin = answer.data;
    if (inputs) own->inputs = (const void **)(own + 1);
    for (size_t i = 0; i < inputs; i++) own->inputs[i] = next += whole(next).size;
    return (struct choice){choice.number, choice.error, own, NULL};
}

static struct choice choose(int served, const void *image) {
    if (!served || !image || origin_of(image)) return (struct choice){PREBUILT, 0, image, NULL};
    if (starts_with(image, WRAPPER_MAGIC)) return choose_wrapped(image);
    struct bytes part = whole(image);
    return chosen(ask(Q("load", 0, jit_settings()), &part, 1), image);
}

static struct choice choose_file(int served, const char *path) {
    char *full = served && path ? realpath(path, NULL) : NULL;
    if (!full) return (struct choice){PREBUILT, 0, NULL, NULL};
    struct bytes part = text(full);
    struct choice choice = chosen(ask(Q("load_file", 0, jit_settings()), &part, 1), NULL);
    free(full);
    return choice;
}

static int failed(int64_t module, int error) {
    if (error && module > 0) ask_once(Q("unloaded", module, error));
    return error;
}

static int loaded(struct choice choice, const handle *module, int error) {
    if (!error) remember(Q("module", WORD(*module)), choice.number);
    free(choice.memory);
    return failed(choice.number, error);
}

EXPORT int cuModuleLoadData(handle *module, const void *image) {
    struct choice c = choose(SERVED, image);
    return loaded(c, module, c.error ?: REAL(cuModuleLoadData)(module, c.image));
}

EXPORT int cuModuleLoadDataEx(handle *module, const void *image, unsigned count, int *options,
                              void **values) {
    struct choice c = choose(SERVED, image);
    return loaded(c, module,
                  c.error ?: REAL(cuModuleLoadDataEx)(module, c.image, count, options, values));
}

EXPORT int cuModuleLoadFatBinary(handle *module, const void *image) {
    struct choice c = choose(SERVED, image);
    return loaded(c, module, c.error ?: REAL(cuModuleLoadFatBinary)(module, c.image));
}

EXPORT int cuModuleLoad(handle *module, const char *path) {
    struct choice c = choose_file(SERVED, path);
    return loaded(c, module,
                  c.error ?: c.image ? REAL(cuModuleLoadData)(module, c.image)
                                     : REAL(cuModuleLoad)(module, path));
}

#define LIBRARY_OPTIONS \
    int *jit, void **jit_values, unsigned jit_count, int *options, void **values, unsigned count
#define PASSED_OPTIONS jit, jit_values, jit_count, options, values, count

/* The caller may have promised the driver that the image stays, so ours is never freed. */
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wanalyzer-malloc-leak"
static struct choice lasting(struct choice choice) {
    if (choice.image == choice.memory) choice.memory = NULL;
    return choice;
}

EXPORT int cuLibraryLoadData(handle *library, const void *image, LIBRARY_OPTIONS) {
    struct choice c = lasting(choose(SERVED, image));
    return loaded(c, library, c.error ?: REAL(cuLibraryLoadData)(library, c.image, PASSED_OPTIONS));
}

EXPORT int cuLibraryLoadFromFile(handle *library, const char *path, LIBRARY_OPTIONS) {
    struct choice c = lasting(choose_file(SERVED, path));
    return loaded(c, library,
                  c.error ?: c.image ? REAL(cuLibraryLoadData)(library, c.image, PASSED_OPTIONS)
                                     : REAL(cuLibraryLoadFromFile)(library, path, PASSED_OPTIONS));
}
#pragma GCC diagnostic pop

static int64_t module_of(handle module) { return recall(Q("module", WORD(module))); }

EXPORT int cuLibraryGetModule(handle *module, handle library) {
    int error = REAL(cuLibraryGetModule)(module, library);
    if (!error) remember(Q("module", WORD(*module)), module_of(library));
    return failed(module_of(library), error);
}

int64_t handle_generation = 1;

struct kernel kernel_of(handle function) {
    int64_t known = recall(Q("function", WORD(function)));
    return (struct kernel){function, known >> 1, (int)(known & 1)};
}

static void register_kernel(handle function, int64_t number, int of_library) {
    int64_t known = number * 2 + of_library;
    if (remember(Q("function", WORD(function)), known) != known)
        __atomic_add_fetch(&handle_generation, 1, __ATOMIC_RELAXED);
}

static int named(handle owner, const handle *function, const char *name, int of_library,
                 int error) {
    int64_t module = module_of(owner);
    if (!error) {
        int64_t number = module > 0 ? ask_once_about(Q("kernel", module), name) : module;
        register_kernel(*function, number, of_library);
    }
    return failed(module, error);
}

EXPORT int cuModuleGetFunction(handle *function, handle module, const char *name) {
    return named(module, function, name, 0, REAL(cuModuleGetFunction)(function, module, name));
}

EXPORT int cuLibraryGetKernel(handle *kernel, handle library, const char *name) {
    return named(library, kernel, name, 1, REAL(cuLibraryGetKernel)(kernel, library, name));
}

EXPORT int cuKernelGetFunction(handle *function, handle kernel) {
    int64_t number = kernel_of(kernel).number;
    int error = REAL(cuKernelGetFunction)(function, kernel);
    if (!error) register_kernel(*function, number, 0);
    if (error && number > 0) ask_once(Q("unusable", number, error));
    return error;
}

int cuFuncGetName(const char **name, handle function);
int cuKernelGetName(const char **name, handle kernel);
int cuModuleGetFunctionCount(unsigned *count, handle module);
int cuLibraryGetKernelCount(unsigned *count, handle library);

EXPORT int cuModuleEnumerateFunctions(handle *functions, unsigned room, handle module) {
    unsigned count = 0;
    const char *name;
    int error = REAL(cuModuleEnumerateFunctions)(functions, room, module);
    if (!error) REAL(cuModuleGetFunctionCount)(&count, module);
    for (unsigned i = 0; i < count && i < room; i++)
        if (!REAL(cuFuncGetName)(&name, functions[i])) named(module, &functions[i], name, 0, 0);
    return failed(module_of(module), error);
}

EXPORT int cuLibraryEnumerateKernels(handle *kernels, unsigned room, handle library) {
    unsigned count = 0;
    const char *name;
    int error = REAL(cuLibraryEnumerateKernels)(kernels, room, library);
    if (!error) REAL(cuLibraryGetKernelCount)(&count, library);
    for (unsigned i = 0; i < count && i < room; i++)
        if (!REAL(cuKernelGetName)(&name, kernels[i])) named(library, &kernels[i], name, 1, 0);
    return failed(module_of(library), error);
}

/* The driver links for the present GPU, so the server has to know what went into the result. */
enum { CUBIN, PTX, FATBIN };

static int type_of(const void *image) {
    return starts_with(image, FATBIN_MAGIC) ? FATBIN : strncmp(image, ELFMAG, SELFMAG) ? PTX : CUBIN;
}

static struct answer link_input(handle link, const char *verb, struct bytes part) {
    struct answer answer = ask(Q(verb, recall(Q("link", WORD(link))), jit_settings()), &part, 1);
    if (answer.value) remember(Q("link", WORD(link)), answer.value);
    return answer;
}

EXPORT int cuLinkAddData_v2(handle link, int type, void *data, size_t size, const char *name,
                            unsigned count, int *options, void **values) {
    struct answer own = {0};
    if (SERVED && data) own = link_input(link, "link_data", (struct bytes){data, size});
    if (own.size) type = type_of(data = own.data), size = own.size + (type == PTX);
    int error = (int)own.detail
                    ?: REAL(cuLinkAddData_v2)(link, type, data, size, name, count, options, values);
    free(own.data);
    return error;
}

EXPORT int cuLinkAddFile_v2(handle link, int type, const char *path, unsigned count, int *options,
                            void **values) {
    char *full = SERVED && path ? realpath(path, NULL) : NULL;
    struct answer own = full ? link_input(link, "link_file", text(full)) : (struct answer){0};
    int error = (int)own.detail;
    if (!error && own.size) {
        type = type_of(own.data);
        error = REAL(cuLinkAddData_v2)(link, type, own.data, own.size + (type == PTX), path, count,
                                       options, values);
    } else if (!error)
        error = REAL(cuLinkAddFile_v2)(link, type, path, count, options, values);
    free(own.data);
    free(full);
    return error;
}

EXPORT int cuLinkComplete(handle link, void **cubin, size_t *size) {
    int error = REAL(cuLinkComplete)(link, cubin, size);
    if (!error && SERVED) {
        struct bytes part = whole(*cubin);
        free(ask(Q("linked", recall(Q("link", WORD(link)))), &part, 1).data);
    }
    return error;
}

EXPORT int cuLinkDestroy(handle link) {
    remember(Q("link", WORD(link)), 0);
    return REAL(cuLinkDestroy)(link);
}
