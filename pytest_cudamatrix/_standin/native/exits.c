/* Noting how children end, so that a failure can be traced to the process that caused it. */
#include "process.h"

#include <signal.h>
#include <sys/resource.h>
#include <sys/wait.h>

/* No command fails with this by chance. */
enum { RARE_STATUS = 213, TRIAL_SECONDS = 2, OPEN_FILES = 256 };
static const char *role;
static pid_t last_failed;

__attribute__((constructor)) static void find_role(int argc, char **argv) {
    role = program_name();
    for (int i = 1; i < argc && !strcmp(role, "cmake"); i++)
        if (!strcmp(argv[i], "-P") || !strcmp(argv[i], "-E") || !strcmp(argv[i], "--build"))
            role = "cmake-script";
}

static int is_named(const char *name) { return role && !strcmp(role, name); }

/* The folder `denied` appears when the first process is denied the GPU. It has a file for each
 * such process, and for each that has waited for one of those. 0 is the folder itself. */
static int denied(pid_t process, int flags) {
    char path[PATH_MAX + 32];
    snprintf(path, sizeof path, "%s/denied/%.0d", own_folder(), process);
    int file = raw_open(AT_FDCWD, path, flags);
    return file >= 0 && !raw_close(file);
}

/* The trial must neither move the shell's place in its script, nor use its pipes. */
static void detach_files(void) {
    for (int file = 0; file < OPEN_FILES; file++) {
        char link[32];
        int flags = fcntl(file, F_GETFL);
        if (flags < 0) continue;
        off_t place = (flags & O_ACCMODE) == O_RDONLY ? lseek(file, 0, SEEK_CUR) : -1;
        snprintf(link, sizeof link, "/proc/self/fd/%d", file);
        int other = raw_open(AT_FDCWD, place < 0 ? "/dev/null" : link, place < 0 ? O_RDWR : 0);
        if (other < 0) _exit(1);
        lseek(other, place, SEEK_SET);
        dup2(other, file);
        raw_close(other);
    }
}

/* `./app || exit 1` and `./app; exit 1` look alike from outside. So a copy of the shell is told
 * another status for the child, and runs on with no effect: it starts no program and writes
 * nothing. The child's status is decisive if the copy then ends with that other status.
 * In the copy, this returns with `is_trial` set and `status` changed. */
static int is_decisive(int *status) {
    static const int others[] = {0, RARE_STATUS};
    for (size_t i = 0; i < sizeof others / sizeof *others; i++) {
        int ending = -1;
        /* With no signal at its end, so that the shell never hears of it. */
        pid_t copy = (pid_t)raw(SYS_clone, 0, 0, 0, 0, 0);
        if (!copy) {
            is_trial = 1;
            detach_files();
            alarm(TRIAL_SECONDS);
            setrlimit(RLIMIT_CPU, &(struct rlimit){TRIAL_SECONDS, TRIAL_SECONDS});
            *status = W_EXITCODE(others[i], 0);
            return 0;
        }
        while (copy > 0 && raw(SYS_wait4, copy, (long)&ending, __WALL, 0, 0) < 0 && errno == EINTR)
            continue;
        if (ending == W_EXITCODE(others[i], 0)) return 1;
    }
    return 0;
}

static void ended(pid_t child, int *status) {
    if (is_trial || !(WIFEXITED(*status) || WIFSIGNALED(*status))) return;
    int saved = errno, code = WIFEXITED(*status) ? WEXITSTATUS(*status) : -WTERMSIG(*status);
    int is_involved = denied(child, O_RDONLY) && denied(getpid(), O_WRONLY | O_CREAT);
    int is_shell = is_named("sh") || is_named("dash") || is_named("bash");
    int decides = code && is_involved && is_shell && is_decisive(status);
    const char *name = getenv("_CUDAMATRIX_IN_TOOL") && !is_shell ? "compiler" : role ?: "";
    if (code) last_failed = child;
    if (code || denied(0, O_RDONLY))
        note("exit %d %d %d %d %s", getpid(), child, code, decides, name);
    errno = saved;
}

#define WAIT(name, parameters, ...)                 \
    REPLACE(pid_t, name, parameters) {              \
        int own = 0, *given = status;               \
        status = &own;                              \
        pid_t child = NEXT(name)(__VA_ARGS__);      \
        if (child > 0) ended(child, &own);          \
        if (child > 0 && given) *given = own;       \
        return child;                               \
    }
WAIT(wait, (int *status), status)
WAIT(waitpid, (pid_t pid, int *status, int options), pid, status, options)
WAIT(wait3, (int *status, int options, void *usage), status, options, usage)
WAIT(wait4, (pid_t pid, int *status, int options, void *usage), pid, status, options, usage)

REPLACE(int, kill, (pid_t pid, int number)) { return is_trial ? 0 : NEXT(kill)(pid, number); }
REPLACE(int, killpg, (pid_t pid, int number)) { return is_trial ? 0 : NEXT(killpg)(pid, number); }

/* Only make knows which failures it ignores. It marks the others with three stars, and names the
 * target in brackets if a recipe failed. */
REPLACE(int, fputs, (const char *text, FILE *stream)) {
    const char *stars = is_named("make") || is_named("gmake") ? strstr(text, ": *** ") : NULL;
    if (stars && stream == stderr)
        note("make %d %d %s", getpid(), stars[6] == '[' ? last_failed : 0, stars + 2);
    return NEXT(fputs)(text, stream);
}
