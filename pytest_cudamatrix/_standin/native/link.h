/* What the stand-in libraries share. They decide nothing themselves: each question goes to the
 * process that made the cell's environment, and its answer is remembered here. */
#ifndef CUDAMATRIX_LINK_H
#define CUDAMATRIX_LINK_H

#define _GNU_SOURCE
#include <stddef.h>
#include <stdint.h>

#define EXPORT __attribute__((visibility("default")))
#define WORD(value) ((int64_t)(uintptr_t)(value))

/* The wrapped library's function of this name. One that it lacks returns MISSING. */
#define MISSING 500
#define REAL(name)                                                \
    ({                                                            \
        static void *found_;                                      \
        void *known_ = __atomic_load_n(&found_, __ATOMIC_RELAXED); \
        if (!known_) {                                            \
            known_ = real_or_missing(#name);                      \
            __atomic_store_n(&found_, known_, __ATOMIC_RELAXED);  \
        }                                                         \
        (__typeof__(name) *)known_;                               \
    })
void *real_symbol(const char *name);
void *real_or_missing(const char *name);
/* Ours where there is one, else the wrapped library's. */
void *own_symbol(const char *name);

struct bytes {
    const void *data;
    size_t size;
};
struct bytes text(const char *string);

/* All zero if nobody answered. `data` is the caller's to free, and ends in a zero byte. */
struct answer {
    int64_t value, detail;
    char *data;
    size_t size;
};

/* A verb and its numbers. Whole, it is also the key under which an answer is remembered. */
enum { NUMBERS = 13 };
struct question {
    const char *verb;
    int64_t numbers[NUMBERS];
};
#define Q(verb, ...) (&(struct question){verb, {__VA_ARGS__}})

struct answer ask(const struct question *question, const struct bytes *parts, size_t count);
/* The answer's value, asked for only the first time. */
int64_t ask_once(const struct question *question);
/* The same for a question about a name, which takes the place of the last number. */
int64_t ask_once_about(struct question *question, const char *name);
/* Launches, refusals and other events that were told once are to be told again. */
void ask_again(void);

/* These take no lock, so any thread and a forked child may use them. Unknown keys give 0. */
int64_t recall(const struct question *key);
/* Returns the value that it replaces. */
int64_t remember(const struct question *key, int64_t value);
void for_keys_with(const char *verb, int64_t value, void (*visit)(int64_t first_number));

#endif
