/* Preloaded into a compiler and all that it starts. It notes each file that is read or looked
 * for, so that nothing has to be guessed from flags or #include lines.
 *
 * A note is a letter, a path and a NUL, appended to the file in CUDAMATRIX_TRACE:
 *   r  opened for reading     e  found to exist     a  found absent
 *   d  a folder was listed    x  a program that ran  w  opened for writing
 *   v  the name of a variable that was asked for, in place of a path
 * A relative path starts at CUDAMATRIX_TRACE_FOLDER.
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <linux/fcntl.h>
#include <stdarg.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/syscall.h>

/* The C library's headers would rename or wrap the very functions that are defined here. */
long syscall(long, ...);
int snprintf(char *, size_t, const char *, ...);

extern char **environ;
static char trace[PATH_MAX], home[PATH_MAX];

static void note(char kind, int folder, const char *path) {
    char line[2 * PATH_MAX + 2], start[PATH_MAX] = "", link[32];
    int saved = errno, file, size;
    if (!*trace || !path || !*path) return;
    if (*path != '/' && kind != 'v' && folder == AT_FDCWD) {
        if (syscall(SYS_getcwd, start, sizeof start) < 0 || !strcmp(start, home)) *start = 0;
    } else if (*path != '/' && kind != 'v') {
        snprintf(link, sizeof link, "/proc/self/fd/%d", folder);
        syscall(SYS_readlinkat, AT_FDCWD, link, start, sizeof start - 1);
    }
    size = snprintf(line, sizeof line, "%c%s%s%s", kind, start, *start ? "/" : "", path);
    /* It is opened each time, since a program may close or reuse any descriptor. */
    file = (int)syscall(SYS_openat, AT_FDCWD, trace, O_WRONLY | O_APPEND | O_CLOEXEC);
    if (file >= 0) {
        /* A trace with a gap must not pass for a whole one. */
        if (size >= (int)sizeof line || syscall(SYS_write, file, line, size + 1) != size + 1)
            syscall(SYS_unlinkat, AT_FDCWD, trace, 0);
        syscall(SYS_close, file);
    }
    errno = saved;
}

static void looked(int found, char kind, int folder, const char *path) {
    if (found || errno == ENOENT || errno == ENOTDIR) note(found ? kind : 'a', folder, path);
}

char *getenv(const char *name) {
    size_t size = strlen(name);
    note('v', AT_FDCWD, name);
    for (char **entry = environ; entry && *entry; entry++)
        if (!strncmp(*entry, name, size) && (*entry)[size] == '=') return *entry + size + 1;
    return NULL;
}

char *secure_getenv(const char *name) { return getauxval(AT_SECURE) ? NULL : getenv(name); }

/* A process that holds NVRTC calls this around each compile. */
void cudamatrix_trace(const char *file, const char *folder) {
    snprintf(trace, sizeof trace, "%s", file ? file : "");
    snprintf(home, sizeof home, "%s", folder ? folder : "");
}

__attribute__((constructor)) static void begin(void) {
    cudamatrix_trace(getenv("CUDAMATRIX_TRACE"), getenv("CUDAMATRIX_TRACE_FOLDER"));
    note('x', AT_FDCWD, (const char *)getauxval(AT_EXECFN));
}

#define NEXT(name) \
    static __typeof__(name) *next; \
    if (!next) next = (__typeof__(name) *)dlsym(RTLD_NEXT, #name)

#define OPEN(name, folder, parameters, ...) \
    int name parameters { \
        va_list rest; \
        int mode, file; \
        NEXT(name); \
        va_start(rest, flags); \
        mode = va_arg(rest, int); \
        va_end(rest); \
        file = next(__VA_ARGS__, flags, mode); \
        looked(file >= 0, flags & O_ACCMODE ? 'w' : 'r', folder, path); \
        return file; \
    }
OPEN(open, AT_FDCWD, (const char *path, int flags, ...), path)
OPEN(open64, AT_FDCWD, (const char *path, int flags, ...), path)
OPEN(openat, at, (int at, const char *path, int flags, ...), at, path)
OPEN(openat64, at, (int at, const char *path, int flags, ...), at, path)

#define WRAP(type, name, success, kind, folder, parameters, ...) \
    type name parameters { \
        type result; \
        NEXT(name); \
        result = next(__VA_ARGS__); \
        looked(success, kind, folder, path); \
        return result; \
    }
#define FORTIFIED(name) \
    WRAP(int, name, result >= 0, flags & O_ACCMODE ? 'w' : 'r', AT_FDCWD, \
         (const char *path, int flags), path, flags)
FORTIFIED(__open_2)
FORTIFIED(__open64_2)

#define STREAM(name) \
    WRAP(void *, name, !!result, *mode == 'r' ? 'r' : 'w', AT_FDCWD, \
         (const char *path, const char *mode), path, mode)
STREAM(fopen)
STREAM(fopen64)
WRAP(void *, opendir, !!result, 'd', AT_FDCWD, (const char *path), path)

/* clang and some linkers write under another name first. */
WRAP(int, rename, !result, 'w', AT_FDCWD, (const char *old, const char *path), old, path)

#define STATUS(name, folder, ...) WRAP(int, name, !result, 'e', folder, __VA_ARGS__)
#define STAT(name, old_name) \
    STATUS(name, AT_FDCWD, (const char *path, void *out), path, out) \
    STATUS(old_name, AT_FDCWD, (int abi, const char *path, void *out), abi, path, out)
STAT(stat, __xstat)
STAT(stat64, __xstat64)
STAT(lstat, __lxstat)
STAT(lstat64, __lxstat64)
STATUS(fstatat, at, (int at, const char *path, void *out, int flags), at, path, out, flags)
STATUS(fstatat64, at, (int at, const char *path, void *out, int flags), at, path, out, flags)
STATUS(statx, at, (int at, const char *path, int flags, unsigned mask, void *out), at, path, flags,
       mask, out)
STATUS(access, AT_FDCWD, (const char *path, int mode), path, mode)
STATUS(eaccess, AT_FDCWD, (const char *path, int mode), path, mode)
STATUS(faccessat, at, (int at, const char *path, int mode, int flags), at, path, mode, flags)
