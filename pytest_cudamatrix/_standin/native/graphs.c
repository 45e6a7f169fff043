/* Launches in graphs: refused when a node gets its shape, and recorded when the graph runs. */
#include "driver.h"

#include <stdlib.h>

enum { KERNEL_NODE = 0, CHILD_GRAPH_NODE = 4 };

struct kernel_node {
    handle function;
    struct shape shape;
    void **args, **extra;
    /* These came with the second version. */
    handle kernel, context;
};
struct any_node {
    int type, reserved[3];
    struct kernel_node kernel;
};

int cuGraphGetNodes(handle graph, handle *nodes, size_t *count);
int cuGraphNodeGetType(handle node, int *type);
int cuGraphChildGraphNodeGetGraph(handle node, handle *graph);
int cuGraphKernelNodeGetParams_v2(handle node, struct kernel_node *params);
int cuGraphKernelNodeGetAttribute(handle node, int id, unsigned *value);

static struct launch launch_of(const struct kernel_node *params, int version, handle node) {
    struct launch launch = {kernel_of(params->function), params->shape, 0, 0};
    if (!launch.kernel.number && version > 1) launch.kernel = kernel_of(params->kernel);
    for (int id = COOPERATIVE; node && id <= CLUSTER_DIMENSION; id += 2) {
        unsigned value[16] = {0};
        if (!REAL(cuGraphKernelNodeGetAttribute)(node, id, value))
            apply_attribute(&launch, id, value);
    }
    return launch;
}

/* An executable graph has a list of the kernels that its next launch is to record. Returns the
 * list's new length. */
static int64_t list_kernel(handle exec, handle node, struct kernel kernel, int64_t listed) {
    /* A kernel that we don't know was captured from a prebuilt library. */
    int64_t number = kernel.number ?: PREBUILT;
    int64_t place = recall(Q("place", WORD(exec), WORD(node)));
    if (place >= listed || recall(Q("owner", WORD(exec), place)) != WORD(node)) {
        if (recall(Q("recorded", number))) return listed;
        place = listed++;
        remember(Q("place", WORD(exec), WORD(node)), place);
        remember(Q("owner", WORD(exec), place), WORD(node));
    }
    remember(Q("node", WORD(exec), place), number);
    return listed;
}

static int shaped(handle exec, handle node, const struct launch *launch, int error) {
    const struct question *length = Q("nodes", WORD(exec));
    if (exec && !error) remember(length, list_kernel(exec, node, launch->kernel, recall(length)));
    return passed_on(launch, error);
}

#define SHAPING(name, kernel_params, version, exec, node, parameters, ...)                  \
    EXPORT int name parameters {                                                            \
        const struct kernel_node *given = kernel_params;                                    \
        if (!SERVED || !given) return REAL(name)(__VA_ARGS__);                              \
        struct launch launch = launch_of(given, version, node);                             \
        return refusal_of(&launch) ?: shaped(exec, node, &launch, REAL(name)(__VA_ARGS__)); \
    }

#define KERNEL_NODES(ending, version)                                                             \
    SHAPING(cuGraphAddKernelNode##ending, p, version, NULL, NULL,                                 \
            (handle *node, handle graph, handle *after, size_t count, const struct kernel_node *p), \
            node, graph, after, count, p)                                                         \
    SHAPING(cuGraphKernelNodeSetParams##ending, p, version, NULL, node,                           \
            (handle node, const struct kernel_node *p), node, p)                                  \
    SHAPING(cuGraphExecKernelNodeSetParams##ending, p, version, exec, node,                       \
            (handle exec, handle node, const struct kernel_node *p), exec, node, p)

KERNEL_NODES(, 1)
KERNEL_NODES(_v2, 2)

static const struct kernel_node *if_kernel(const struct any_node *params) {
    return params && params->type == KERNEL_NODE ? &params->kernel : NULL;
}

SHAPING(cuGraphAddNode, if_kernel(p), 2, NULL, NULL,
        (handle *node, handle graph, handle *after, size_t count, struct any_node *p), node, graph,
        after, count, p)
#define ANY_NODES(add, set)                                                                       \
    SHAPING(add, if_kernel(p), 2, NULL, NULL,                                                     \
            (handle *node, handle graph, handle *after, void *edges, size_t count,                \
             struct any_node *p),                                                                 \
            node, graph, after, edges, count, p)                                                  \
    SHAPING(set, if_kernel(p), 2, NULL, node, (handle node, struct any_node *p), node, p)

ANY_NODES(cuGraphAddNode_v2, cuGraphNodeSetParams)
ANY_NODES(cuGraphAddNode_v3, cuGraphNodeSetParams_v2)
SHAPING(cuGraphExecNodeSetParams, if_kernel(p), 2, exec, node,
        (handle exec, handle node, struct any_node *p), exec, node, p)

EXPORT int cuGraphKernelNodeSetAttribute(handle node, int id, const unsigned *value) {
    struct kernel_node params = {0};
    __auto_type real = REAL(cuGraphKernelNodeSetAttribute);
    if (!SERVED || !value || (id != COOPERATIVE && id != CLUSTER_DIMENSION) ||
        REAL(cuGraphKernelNodeGetParams_v2)(node, &params))
        return real(node, id, value);
    struct launch launch = launch_of(&params, 2, node);
    apply_attribute(&launch, id, value);
    return refusal_of(&launch) ?: passed_on(&launch, real(node, id, value));
}

/* Lists the graph's kernels that are yet to be recorded, and returns how many there are now.
 * Those in the body of a conditional node may never run, so they don't count. */
static int64_t list_kernels(handle exec, handle graph, int64_t listed) {
    size_t count = 0;
    handle *nodes = REAL(cuGraphGetNodes)(graph, NULL, &count) ? NULL : calloc(count, sizeof *nodes);
    if (!nodes || REAL(cuGraphGetNodes)(graph, nodes, &count)) count = 0;
    for (size_t i = 0; i < count; i++) {
        int type = -1;
        handle child;
        struct kernel_node params = {0};
        REAL(cuGraphNodeGetType)(nodes[i], &type);
        if (type == CHILD_GRAPH_NODE && !REAL(cuGraphChildGraphNodeGetGraph)(nodes[i], &child))
            listed = list_kernels(exec, child, listed);
        if (type != KERNEL_NODE || REAL(cuGraphKernelNodeGetParams_v2)(nodes[i], &params)) continue;
        listed = list_kernel(exec, nodes[i], launch_of(&params, 2, NULL).kernel, listed);
    }
    free(nodes);
    return listed;
}

static int instantiated(int served, const handle *exec, handle graph, int error) {
    if (!error) remember(Q("nodes", WORD(*exec)), served ? list_kernels(*exec, graph, 0) : 0);
    return error;
}

/* How often the driver has given out this handle. */
static int64_t instance_of(handle exec) { return recall(Q("instance", WORD(exec))); }

#define INSTANTIATING(name, parameters, ...)                                     \
    EXPORT int name parameters {                                                 \
        int error = REAL(name)(__VA_ARGS__);                                     \
        if (!error) remember(Q("instance", WORD(*exec)), instance_of(*exec) + 1); \
        return instantiated(SERVED, exec, graph, error);                         \
    }

INSTANTIATING(cuGraphInstantiate, (handle *exec, handle graph, handle *node, char *log, size_t size),
              exec, graph, node, log, size)
INSTANTIATING(cuGraphInstantiate_v2,
              (handle *exec, handle graph, handle *node, char *log, size_t size), exec, graph, node,
              log, size)
INSTANTIATING(cuGraphInstantiateWithFlags, (handle *exec, handle graph, uint64_t flags), exec, graph,
              flags)
INSTANTIATING(cuGraphInstantiateWithParams, (handle *exec, handle graph, void *p), exec, graph, p)
INSTANTIATING(cuGraphInstantiateWithParams_ptsz, (handle *exec, handle graph, void *p), exec, graph,
              p)

EXPORT int cuGraphExecUpdate_v2(handle exec, handle graph, void *result) {
    return instantiated(SERVED, &exec, graph, REAL(cuGraphExecUpdate_v2)(exec, graph, result));
}

/* The driver can't be asked at the launch, since the node's graph may be gone by then. */
EXPORT int cuGraphNodeSetEnabled(handle exec, handle node, unsigned is_enabled) {
    int error = REAL(cuGraphNodeSetEnabled)(exec, node, is_enabled);
    if (!error) remember(Q("disabled", WORD(exec), WORD(node), instance_of(exec)), !is_enabled);
    return error;
}

/* A disabled node stays on the list, for a later launch. */
static int ran(handle exec, int error) {
    int64_t listed = error ? 0 : remember(Q("nodes", WORD(exec)), 0), kept = 0;
    for (int64_t place = 0; place < listed; place++) {
        handle node = (handle)(uintptr_t)recall(Q("owner", WORD(exec), place));
        struct kernel kernel = {.number = recall(Q("node", WORD(exec), place))};
        if (recall(Q("disabled", WORD(exec), WORD(node), instance_of(exec))))
            kept = list_kernel(exec, node, kernel, kept);
        else
            record_launch(kernel.number);
    }
    if (kept) remember(Q("nodes", WORD(exec)), kept);
    return error;
}

EXPORT int cuGraphLaunch(handle exec, handle stream) {
    return ran(exec, REAL(cuGraphLaunch)(exec, stream));
}

EXPORT int cuGraphLaunch_ptsz(handle exec, handle stream) {
    return ran(exec, REAL(cuGraphLaunch_ptsz)(exec, stream));
}
