/* Preloaded, for Numba and cuda.core, which link the cell's code path with nvJitLink. It is linked
 * for the present GPU instead. If that is older, the PTX of the link is kept to be lowered.
 * NVIDIA's libraries call nvJitLink by other names, and pass by. */
#include "link.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

enum { INTERNAL_ERROR = 6, KEEP_ITS_PTX = -1, PTX_INPUT = 2 };

static void *in_linker(const char *name) {
    void *library = dlopen("libnvJitLink.so.13", RTLD_LAZY | RTLD_NOLOAD)
                        ?: dlopen("libnvJitLink.so.12", RTLD_LAZY | RTLD_NOLOAD);
    return library ? dlsym(library, name) : NULL;
}

/* The answer's value is the code path, and its data the option that takes the place of `-arch`. */
EXPORT int nvJitLinkCreate(void **link, uint32_t count, const char **options) {
    int (*real)(void **, uint32_t, const char **) = in_linker("nvJitLinkCreate");
    if (!real) return INTERNAL_ERROR;
    const char *own[count + 2];
    struct bytes parts[count + 1];
    for (uint32_t i = 0; options && i < count; i++) parts[i] = text(options[i] ?: "");
    struct answer answer = options ? ask(Q("link_for", 0), parts, count) : (struct answer){0};
    for (uint32_t i = 0; answer.size && i < count; i++)
        own[i] = i == answer.detail ? answer.data : options[i];
    int error = real(link, count, answer.size ? own : options);
    free(answer.data);
    if (error) return error;
    /* A second link of the same inputs gives PTX, if they are LTO IR. */
    void *twin = NULL;
    if (answer.value == KEEP_ITS_PTX) {
        memcpy(own, options, count * sizeof *own);
        own[count] = "-ptx";
        if (real(&twin, count + 1, own)) twin = NULL;
    }
    remember(Q("link", WORD(*link)), answer.value);
    remember(Q("twin", WORD(*link)), WORD(twin));
    remember(Q("inputs", WORD(*link)), 0);
    return 0;
}

static void *twin_of(void *link) { return (void *)(uintptr_t)recall(Q("twin", WORD(link))); }

/* The PTX of a link whose only input that is. */
static void keep_text(void *link, char *ptx) {
    free((void *)(uintptr_t)remember(Q("text", WORD(link)), WORD(ptx)));
}

static int is_first_input(void *link) {
    keep_text(link, NULL);
    return recall(Q("link", WORD(link))) == KEEP_ITS_PTX && !remember(Q("inputs", WORD(link)), 1);
}

EXPORT int nvJitLinkAddData(void *link, int type, const void *data, size_t size, const char *name) {
    __typeof__(nvJitLinkAddData) *real = in_linker("nvJitLinkAddData");
    if (!real) return INTERNAL_ERROR;
    if (twin_of(link)) real(twin_of(link), type, data, size, name);
    if (is_first_input(link) && type == PTX_INPUT && data) keep_text(link, strndup(data, size));
    return real(link, type, data, size, name);
}

EXPORT int nvJitLinkAddFile(void *link, int type, const char *path) {
    __typeof__(nvJitLinkAddFile) *real = in_linker("nvJitLinkAddFile");
    if (!real) return INTERNAL_ERROR;
    if (twin_of(link)) real(twin_of(link), type, path);
    is_first_input(link);
    return real(link, type, path);
}

EXPORT int nvJitLinkDestroy(void **link) {
    __typeof__(nvJitLinkDestroy) *real = in_linker("nvJitLinkDestroy");
    if (!real) return INTERNAL_ERROR;
    void *twin = link ? (void *)(uintptr_t)remember(Q("twin", WORD(*link)), 0) : NULL;
    if (twin) real(&twin);
    if (link) keep_text(*link, NULL);
    return real(link);
}

static const char *ptx_of(void *link) {
    int (*complete)(void *) = in_linker("nvJitLinkComplete");
    int (*measure)(void *, size_t *) = in_linker("nvJitLinkGetLinkedPtxSize");
    int (*get)(void *, char *) = in_linker("nvJitLinkGetLinkedPtx");
    void *twin = twin_of(link);
    size_t size = 0;
    if (twin && complete && measure && get && !complete(twin) && !measure(twin, &size) && size) {
        char *ptx = calloc(size + 1, 1);
        if (ptx && get(twin, ptx)) *ptx = 0;
        keep_text(link, ptx);
    }
    return (const char *)(uintptr_t)recall(Q("text", WORD(link))) ?: "";
}

EXPORT int nvJitLinkGetLinkedCubin(void *link, void *cubin) {
    int (*real)(void *, void *) = in_linker("nvJitLinkGetLinkedCubin");
    int (*measure)(void *, size_t *) = in_linker("nvJitLinkGetLinkedCubinSize");
    if (!real || !measure) return INTERNAL_ERROR;
    struct bytes parts[2] = {{cubin, 0}};
    int error = real(link, cubin);
    int64_t code_path = recall(Q("link", WORD(link)));
    if (error || !code_path || measure(link, &parts[0].size)) return error;
    parts[1] = text(ptx_of(link));
    free(ask(Q("linked_for", code_path), parts, 2).data);
    return 0;
}
