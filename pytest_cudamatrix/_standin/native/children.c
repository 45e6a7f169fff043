/* Starting programs. A child stays in the cell whatever environment it is given. */
#include "process.h"

#include <elf.h>
#include <spawn.h>
#include <stdarg.h>
#include <sys/auxv.h>

#define CELL "_CUDAMATRIX_CELL"
typedef char *const *words;

static size_t count_of(words list) {
    size_t count = 0;
    while (list && list[count]) count++;
    return count;
}

static int is_variable(const char *entry, const char *name) {
    return !strncmp(entry, name, strlen(name)) && entry[strlen(name)] == '=';
}

static const char *value_in(words env, const char *name) {
    for (; env && *env; env++)
        if (is_variable(*env, name)) return *env + strlen(name) + 1;
    return "";
}

/* A static program loads no library, and one in Go makes its system calls itself. */
static int ignores_us(const char *path) {
    union {
        Elf64_Ehdr elf;
        char bytes[4096];
    } head = {0};
    int file = raw_open(AT_FDCWD, path, O_RDONLY | O_NONBLOCK);
    if (file < 0) return 0;
    ssize_t size = read(file, &head, sizeof head);
    raw_close(file);
    if (size < (ssize_t)sizeof head.elf || memcmp(head.bytes, ELFMAG, SELFMAG)) return 0;
    int is_dynamic = 0;
    for (size_t i = 0, at = head.elf.e_phoff; i < head.elf.e_phnum; i++, at += sizeof(Elf64_Phdr))
        is_dynamic |= at < sizeof head && head.bytes[at] == PT_INTERP && !head.bytes[at + 3];
    return !is_dynamic || memmem(head.bytes, sizeof head, "\4\0\0\0Go\0\0", 8);
}

static const char *on_path(const char *name, char found[PATH_MAX]) {
    for (const char *rest = getenv("PATH") ?: "/bin:/usr/bin"; !strchr(name, '/') && *rest;) {
        int size = (int)strcspn(rest, ":");
        snprintf(found, PATH_MAX, "%.*s%s%s", size, rest, size ? "/" : "", name);
        if (!access(found, X_OK)) return found;
        rest += size + !!rest[size];
    }
    return name;
}

/* With no `pid` the program replaces this process. */
struct start {
    int searches;
    pid_t *pid;
    const void *actions, *attributes;
};

static int started(struct start how, const char *path, words argv, words env);

REPLACE(int, execve, (const char *path, words argv, words env)) {
    return started((struct start){0}, path, argv, env);
}
REPLACE(int, execvpe, (const char *path, words argv, words env)) {
    return started((struct start){.searches = 1}, path, argv, env);
}
REPLACE(int, execv, (const char *path, words argv)) { return our_execve(path, argv, environ); }
REPLACE(int, execvp, (const char *path, words argv)) { return our_execvpe(path, argv, environ); }

#define SPAWN(name, searches)                                                                   \
    REPLACE(int, name,                                                                          \
            (pid_t *pid, const char *path, const void *actions, const void *attributes,         \
             words argv, words env)) {                                                          \
        pid_t unused;                                                                           \
        return started((struct start){searches, pid ?: &unused, actions, attributes}, path, argv, \
                       env);                                                                    \
    }
SPAWN(posix_spawn, 0)
SPAWN(posix_spawnp, 1)

#define LISTED(name, searches, has_env)                                        \
    REPLACE(int, name, (const char *path, char *first, ...)) {                 \
        va_list rest;                                                          \
        size_t count = 0;                                                      \
        va_start(rest, first);                                                 \
        for (char *word = first; word; word = va_arg(rest, char *)) count++;   \
        va_end(rest);                                                          \
        char *argv[count + 1];                                                 \
        argv[0] = first;                                                       \
        va_start(rest, first);                                                 \
        for (size_t i = 1; i <= count; i++) argv[i] = va_arg(rest, char *);    \
        words env = has_env ? va_arg(rest, words) : environ;                   \
        va_end(rest);                                                          \
        return started((struct start){searches, 0, 0, 0}, path, argv, env);    \
    }
LISTED(execl, 0, 0)
LISTED(execlp, 1, 0)
LISTED(execle, 0, 1)

static int start_as_given(struct start how, const char *path, words argv, words env) {
    if (!how.pid) return (how.searches ? NEXT(execvpe) : NEXT(execve))(path, argv, env);
    return (how.searches ? NEXT(posix_spawnp) : NEXT(posix_spawn))(how.pid, path, how.actions,
                                                                   how.attributes, argv, env);
}

/* Has one of the scripts in the cell's folder start the program. */
static int start_through(const char *script, struct start how, const char *path, words argv,
                         words env) {
    char file[PATH_MAX + 16], *line[count_of(argv) + 3];
    snprintf(file, sizeof file, "%s/%s", own_folder(), script);
    line[0] = file, line[1] = (char *)path;
    memcpy(line + 2, argv, (count_of(argv) + 1) * sizeof *line);
    return start_as_given(how, file, line, env);
}

/* The variable with `first` in front of its value, if that is `needed`. */
static char *with_entry(char *room, const char *name, const char *first, const char *old,
                        int needed) {
    sprintf(room, "%s=%s%s%s", name, needed ? first : "", needed && *old ? ":" : "", old);
    return room;
}

static int started(struct start how, const char *path, words argv, words env) {
    if (is_trial) _exit(0);
    const char *libraries = setting(LIBRARY_PATH, NULL), *cell = value_in(env, CELL);
    /* A cell within this one has a library of its own. */
    if (!libraries || !path || !argv || (*cell && strcmp(cell, own_folder())))
        return start_as_given(how, path, argv, env);
    const char *paths = value_in(env, "LD_LIBRARY_PATH"), *preload = value_in(env, "LD_PRELOAD");
    const char *ours = setting(PRELOADS, NULL) ?: own_path();
    char rooms[3][strlen(libraries) + strlen(paths) + strlen(preload) + strlen(ours) + 32];
    char *own[count_of(env) + 4], **next = own, found[PATH_MAX];
    int is_first = !strncmp(paths, own_folder(), strlen(own_folder()));
    *next++ = with_entry(rooms[0], CELL, own_folder(), "", 1);
    *next++ = with_entry(rooms[1], "LD_LIBRARY_PATH", libraries, paths, !is_first);
    *next++ = with_entry(rooms[2], "LD_PRELOAD", ours, preload, !strstr(preload, own_path()));
    for (words entry = env; entry && *entry; entry++)
        if (!is_variable(*entry, CELL) && !is_variable(*entry, "LD_LIBRARY_PATH") &&
            !is_variable(*entry, "LD_PRELOAD"))
            *next++ = *entry;
    *next = NULL;
    if (setting(PROTECTED, NULL) && !*value_in(env, "_CUDAMATRIX_CONFINED")) {
        const char *file = how.searches ? on_path(path, found) : path;
        if (!access(file, X_OK) && ignores_us(file))
            return start_through("confine", how, file, argv, own);
    }
    return start_as_given(how, path, argv, own);
}

/* Such as gcc, g++-12, x86_64-linux-gnu-c++ or clang-19. */
static int is_compiler(const char *name) {
    static const char *const drivers[] = {"nvcc", "gcc", "g++", "cc", "c++", "clang", "clang++"};
    size_t end = strlen(name), start;
    while (end && strchr("0123456789.-", name[end - 1])) end--;
    for (start = end; start && name[start - 1] != '-';) start--;
    for (size_t i = 0; i < sizeof drivers / sizeof *drivers; i++)
        if (strlen(drivers[i]) == end - start && !strncmp(name + start, drivers[i], end - start))
            return 1;
    return 0;
}

static int has_word(words argv, const char *start) {
    for (argv++; *argv; argv++)
        if (!strncmp(base_name(*argv), start, strlen(start))) return 1;
    return 0;
}

static int is_download(const char *name, words argv) {
    if (!strcmp(name, "git")) return has_word(argv, "clone");
    return !strcmp(name, "cmake") && has_word(argv, "-P") && has_word(argv, "download-");
}

/* In a project's build, a compiler or a download is handed to the stand-in tool, whatever path it
 * was started by. make and Ninja go on after a failure, which the GPU may turn out to excuse. */
__attribute__((constructor)) static void hand_over(int argc, char **argv) {
    const char *name = program_name(), *path = (const char *)getauxval(AT_EXECFN);
    if (!setting(IS_BUILD, NULL) || getenv("_CUDAMATRIX_IN_TOOL") || argc < 1) return;
    if (strcmp(value_in(environ, CELL), own_folder())) return;
    if (is_compiler(name) || is_download(name, argv))
        start_through("tool", (struct start){0}, path, argv + 1, environ);
    int is_make = !strcmp(name, "make") || !strcmp(name, "gmake");
    char *keep_going = is_make ? "-k" : !strcmp(name, "ninja") ? "-k0" : NULL;
    if (keep_going && (argc < 2 || strcmp(argv[1], keep_going))) {
        char *line[argc + 2];
        line[0] = argv[0], line[1] = keep_going;
        memcpy(line + 2, argv + 1, (size_t)argc * sizeof *line);
        NEXT(execve)(path, line, environ);
    }
}
