#include "link.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

static void *self, *wrapped;
/* The folder from which this library was loaded, where the environment's socket is. */
static char *folder;

__attribute__((constructor)) static void find_libraries(void) {
    Dl_info info;
    if (!dladdr((void *)find_libraries, &info)) return;
    self = dlopen(info.dli_fname, RTLD_LAZY | RTLD_NOLOAD);
    folder = strdup(info.dli_fname);
    char *slash = folder ? strrchr(folder, '/') : NULL;
    if (slash) *slash = 0;
    if (*WRAPPED_LIBRARY) wrapped = dlopen(WRAPPED_LIBRARY, RTLD_LAZY);
}

void *real_symbol(const char *name) { return wrapped ? dlsym(wrapped, name) : NULL; }
void *own_symbol(const char *name) { return self ? dlsym(self, name) : NULL; }

static int missing(void) { return MISSING; }

void *real_or_missing(const char *name) {
    void *found = real_symbol(name);
    return found ? found : (void *)missing;
}

struct bytes text(const char *string) { return (struct bytes){string, strlen(string)}; }

static int connected(void) {
    int directory = folder ? open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;
    if (directory < 0) return -1;
    /* A socket's path has to be short. */
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path, sizeof address.sun_path, "/proc/self/fd/%d/socket", directory);
    int peer = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    while (peer >= 0 && connect(peer, (struct sockaddr *)&address, sizeof address)) {
        if (errno == EINTR) continue;
        close(peer);
        peer = -1;
    }
    close(directory);
    /* It stays open, and so must not pass for a standard stream that the program has closed. */
    int moved = peer >= 0 ? fcntl(peer, F_DUPFD_CLOEXEC, STDERR_FILENO + 1) : -1;
    if (peer >= 0) close(peer);
    return moved;
}

/* A connection serves one question after another. This one is free for the next. */
static struct line {
    int peer;
    pid_t owner;
    struct stat identity;
} *spare;

/* The program may have closed the descriptor, and opened a file of its own in its place. */
static int is_intact(const struct line *line) {
    struct stat now;
    return !fstat(line->peer, &now) && now.st_dev == line->identity.st_dev &&
           now.st_ino == line->identity.st_ino;
}

static void hang_up(struct line *line) {
    if (line && is_intact(line)) close(line->peer);
    free(line);
}

static struct line *free_line(void) {
    struct line *line = __atomic_exchange_n(&spare, NULL, __ATOMIC_ACQ_REL);
    if (line && line->owner == getpid() && is_intact(line)) return line;
    hang_up(line);
    if (!(line = calloc(1, sizeof *line))) return NULL;
    line->owner = getpid();
    line->peer = connected();
    if (line->peer >= 0 && !fstat(line->peer, &line->identity)) return line;
    free(line);
    return NULL;
}

/* In one piece where that fits, so that the server wakes once. */
static void send_all(int peer, struct iovec *parts, size_t count) {
    while (count) {
        struct msghdr message = {.msg_iov = parts, .msg_iovlen = count < IOV_MAX ? count : IOV_MAX};
        ssize_t sent = sendmsg(peer, &message, MSG_NOSIGNAL);
        if (sent < 0 && errno != EINTR) return;
        size_t left = sent > 0 ? (size_t)sent : 0;
        for (; count && left >= parts->iov_len; parts++, count--) left -= parts->iov_len;
        if (count) *parts = (struct iovec){(char *)parts->iov_base + left, parts->iov_len - left};
    }
}

static int receive_all(int peer, void *into, size_t size) {
    for (size_t done = 0; done < size;) {
        ssize_t got = recv(peer, (char *)into + done, size - done, 0);
        if (!got || (got < 0 && errno != EINTR)) return 0;
        if (got > 0) done += (size_t)got;
    }
    return 1;
}

struct answer ask(const struct question *question, const struct bytes *parts, size_t count) {
    struct answer answer = {0};
    int before = errno;
    struct line *line = free_line();
    if (line) {
        struct {
            char verb[16];
            int64_t numbers[NUMBERS];
            uint32_t count, process;
        } head = {.count = (uint32_t)count, .process = (uint32_t)getpid()};
        snprintf(head.verb, sizeof head.verb, "%s", question->verb);
        memcpy(head.numbers, question->numbers, sizeof head.numbers);
        uint64_t sizes[count + 1];
        struct iovec pieces[2 * count + 1];
        pieces[0] = (struct iovec){&head, sizeof head};
        for (size_t i = 0; i < count; i++) {
            sizes[i] = parts[i].size;
            pieces[2 * i + 1] = (struct iovec){&sizes[i], sizeof *sizes};
            pieces[2 * i + 2] = (struct iovec){(void *)parts[i].data, parts[i].size};
        }
        send_all(line->peer, pieces, 2 * count + 1);
        int64_t reply[3];
        char *data = NULL;
        if (receive_all(line->peer, reply, sizeof reply) &&
            (data = calloc((size_t)reply[2] + 1, 1)) &&
            receive_all(line->peer, data, (size_t)reply[2])) {
            answer = (struct answer){reply[0], reply[1], data, (size_t)reply[2]};
            line = __atomic_exchange_n(&spare, line, __ATOMIC_ACQ_REL);
        } else
            free(data);
        hang_up(line);
    }
    errno = before;
    return answer;
}

/* A hash table that only grows. Verbs are literals, which may or may not share an address. */
enum { BUCKET_BITS = 16 };
static struct entry {
    struct entry *next;
    struct question key;
    int64_t value;
    int is_stale;
} *buckets[1 << BUCKET_BITS];

static struct entry **bucket_of(const struct question *key) {
    uint64_t hash = (unsigned char)key->verb[0];
    for (int i = 0; i < NUMBERS; i++) hash = hash * 129 + (uint64_t)key->numbers[i];
    return &buckets[hash * 0x9e3779b97f4a7c15u >> (64 - BUCKET_BITS)];
}

static struct entry *search(struct entry *entry, const struct question *key) {
    for (; entry; entry = entry->next)
        if (!memcmp(entry->key.numbers, key->numbers, sizeof key->numbers) &&
            (entry->key.verb == key->verb || !strcmp(entry->key.verb, key->verb)))
            break;
    return entry;
}

static struct entry *find(const struct question *key) {
    return search(__atomic_load_n(bucket_of(key), __ATOMIC_ACQUIRE), key);
}

int64_t recall(const struct question *key) {
    struct entry *entry = find(key);
    return entry ? __atomic_load_n(&entry->value, __ATOMIC_RELAXED) : 0;
}

int64_t remember(const struct question *key, int64_t value) {
    struct entry **bucket = bucket_of(key), *fresh = NULL;
    struct entry *first = __atomic_load_n(bucket, __ATOMIC_ACQUIRE);
    do {
        struct entry *known = search(first, key);
        if (known) {
            free(fresh);
            return __atomic_exchange_n(&known->value, value, __ATOMIC_RELAXED);
        }
        if (!fresh && !(fresh = malloc(sizeof *fresh))) return 0;
        *fresh = (struct entry){first, *key, value, 0};
    } while (!__atomic_compare_exchange_n(bucket, &first, fresh, 0, __ATOMIC_ACQ_REL,
                                          __ATOMIC_ACQUIRE));
    return 0;
}

void for_keys_with(const char *verb, int64_t value, void (*visit)(int64_t first_number)) {
    for (size_t i = 0; i < sizeof buckets / sizeof *buckets; i++)
        for (struct entry *e = __atomic_load_n(&buckets[i], __ATOMIC_ACQUIRE); e; e = e->next)
            if (__atomic_load_n(&e->value, __ATOMIC_RELAXED) == value && !strcmp(e->key.verb, verb))
                visit(e->key.numbers[0]);
}

/* The questions that tell of an event, since the last `ask_again`. */
static struct told {
    struct told *next;
    struct entry *entry;
} *told;

static int is_news(const struct question *question, int64_t value) {
    static const char *const always[] = {"reached",  "launched", "refused",   "not_set",
                                         "unusable", "unloaded", "no_memory", "not_allocated"};
    for (size_t i = 0; i < sizeof always / sizeof *always; i++)
        if (!strcmp(question->verb, always[i])) return 1;
    static const char *const if_refused[] = {"launch", "set", "clusters", "tensor_maps"};
    for (size_t i = 0; i < sizeof if_refused / sizeof *if_refused; i++)
        if (!strcmp(question->verb, if_refused[i])) return value > 0;
    return 0;
}

static void note_told(struct entry *entry) {
    struct told *fresh = entry ? malloc(sizeof *fresh) : NULL;
    if (!fresh) return;
    *fresh = (struct told){__atomic_load_n(&told, __ATOMIC_ACQUIRE), entry};
    while (!__atomic_compare_exchange_n(&told, &fresh->next, fresh, 0, __ATOMIC_ACQ_REL,
                                        __ATOMIC_ACQUIRE))
        continue;
}

void ask_again(void) {
    for (struct told *next, *t = __atomic_exchange_n(&told, NULL, __ATOMIC_ACQ_REL); t; t = next) {
        next = t->next;
        __atomic_store_n(&t->entry->is_stale, 1, __ATOMIC_RELAXED);
        if (!strcmp(t->entry->key.verb, "launched"))
            remember(Q("recorded", t->entry->key.numbers[0]), 0);
        free(t);
    }
}

static int64_t answered(const struct question *question, const struct bytes *part) {
    struct entry *known = find(question);
    if (known && !__atomic_load_n(&known->is_stale, __ATOMIC_RELAXED))
        return __atomic_load_n(&known->value, __ATOMIC_RELAXED);
    if (known) __atomic_store_n(&known->is_stale, 0, __ATOMIC_RELAXED);
    struct answer answer = ask(question, part, part != NULL);
    if (answer.data) remember(question, answer.value);
    if (answer.data && is_news(question, answer.value)) note_told(find(question));
    free(answer.data);
    return answer.value;
}

int64_t ask_once(const struct question *question) { return answered(question, NULL); }

int64_t ask_once_about(struct question *question, const char *name) {
    struct bytes part = text(name);
    uint64_t hash = 0xcbf29ce484222325u;
    for (; *name; name++) hash = (hash ^ (unsigned char)*name) * 0x100000001b3u;
    question->numbers[NUMBERS - 1] = (int64_t)hash;
    return answered(question, &part);
}
