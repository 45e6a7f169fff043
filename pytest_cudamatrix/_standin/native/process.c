#include "process.h"

#include <stdarg.h>
#include <sys/mman.h>

int is_trial;
static char library[PATH_MAX], folder[PATH_MAX], program[PATH_MAX];
/* Each is a letter and a value with a NUL after it. An empty one ends the list. */
static const char *settings;

long raw(long number, long a, long b, long c, long d, long e) {
    static long (*next)(long, ...);
    if (!next) next = (long (*)(long, ...))dlsym(RTLD_NEXT, "syscall");
    return next(number, a, b, c, d, e);
}

int raw_open(int at, const char *path, int flags) {
    return (int)raw(SYS_openat, at, (long)path, flags | O_CLOEXEC, 0600, 0);
}

int raw_close(int file) { return (int)raw(SYS_close, file, 0, 0, 0, 0); }

__attribute__((constructor)) static void set_up(void) {
    Dl_info info;
    char path[PATH_MAX + 16];
    if (settings || !dladdr((void *)set_up, &info)) return;
    int saved = errno;
    snprintf(library, sizeof library, "%s", info.dli_fname);
    snprintf(folder, sizeof folder, "%.*s", (int)(base_name(library) - library - 1), library);
    if (readlink("/proc/self/exe", program, sizeof program - 1) < 0) *program = 0;
    snprintf(path, sizeof path, "%s/settings", folder);
    int file = raw_open(AT_FDCWD, path, O_RDONLY);
    void *text = MAP_FAILED;
    if (file >= 0) {
        text = mmap(NULL, (size_t)lseek(file, 0, SEEK_END), PROT_READ, MAP_PRIVATE, file, 0);
        raw_close(file);
    }
    settings = text == MAP_FAILED ? "" : text;
    errno = saved;
}

const char *setting(char kind, const char *previous) {
    set_up();
    const char *entry = previous ? previous + strlen(previous) + 1 : settings ?: "";
    while (*entry && *entry != kind) entry += strlen(entry) + 1;
    return *entry ? entry + 1 : NULL;
}

const char *base_name(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

const char *own_path(void) { return set_up(), library; }
const char *own_folder(void) { return set_up(), folder; }
const char *program_name(void) { return set_up(), base_name(program); }

void note(const char *format, ...) {
    char line[PATH_MAX + 64], path[PATH_MAX + 16];
    int saved = errno;
    va_list values;
    va_start(values, format);
    vsnprintf(line, sizeof line, format, values);
    va_end(values);
    snprintf(path, sizeof path, "%s/events", own_folder());
    /* It is opened each time, since a program may close or reuse any descriptor. */
    int file = is_trial ? -1 : raw_open(AT_FDCWD, path, O_WRONLY | O_APPEND);
    if (file >= 0) {
        raw(SYS_write, file, (long)line, (long)strlen(line) + 1, 0, 0);
        raw_close(file);
    }
    errno = saved;
}
