/* The library that is preloaded into every process of a cell. It keeps children in the cell, keeps
 * writes away from the user's files, and notes how children end.
 *
 * Its functions are called in signal handlers and between vfork and exec, so it never allocates.
 * It reads the file `settings` in its own folder, and appends to the file `events` there. */
#ifndef CUDAMATRIX_PROCESS_H
#define CUDAMATRIX_PROCESS_H
#define _GNU_SOURCE
/* The C library's headers would rename or wrap the very functions that are defined here. */
#undef _FORTIFY_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Defines the C library's function of this name, whatever its headers declare. The pointer is
 * volatile so that dlsym, which looks at its caller, is never reached by a tail call. */
#define REPLACE(type, name, parameters)                                                  \
    __attribute__((visibility("default"))) type our_##name parameters __asm__(#name);    \
    static __typeof__(our_##name) *volatile next_##name;                                 \
    __attribute__((constructor)) static void find_##name(void) {                         \
        next_##name = (__typeof__(our_##name) *)dlsym(RTLD_NEXT, #name);                 \
    }                                                                                    \
    type our_##name parameters
/* Another library's constructor may call it before ours have run. */
#define NEXT(name) (next_##name ? next_##name : (find_##name(), next_##name))

/* The kinds of setting, as `preload.py` writes them. */
enum { PROTECTED = 'P', WRITABLE = 'W', LIBRARY_PATH = 'L', PRELOADS = 'R', IS_BUILD = 'B' };
/* The value of the first setting of this kind after `previous`, which may be NULL. */
const char *setting(char kind, const char *previous);
const char *own_path(void);
const char *own_folder(void);
/* The name of the running program, without its folder. */
const char *program_name(void);
const char *base_name(const char *path);

/* A system call that no library sees. compute-sanitizer's own `close` would call our `open`. */
long raw(long number, long a, long b, long c, long d, long e);
int raw_open(int folder, const char *path, int flags);
int raw_close(int file);
void note(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* This process is a trial copy of a shell, and must change nothing. */
extern int is_trial;
#endif
