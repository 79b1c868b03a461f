#include "libclient/checkpoint/image/capture.h"

#include <locale.h>
#include <stdio.h>
#include <sys/resource.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/text.h"
#include "libclient/checkpoint/image/pinned.h"
#include "libclient/hooks/hook.h"
#include "libclient/include/lower_half.h"
#include "libclient/platform/glibc.h"
#include "libclient/platform/processor.h"
#include "libclient/platform/procfs.h"
#include "libclient/platform/register_state.h"
#include "libclient/rank/gate/gate_control.h"
#include "libclient/rank/split/first_mpi.h"
#include "libclient/rank/split/half.h"
#include "libclient/rank/split/libraries.h"
#include "libclient/resources/files/mpi_files.h"
#include "libclient/resources/memory/wiped_memory.h"
#include "libclient/resources/process/clocks.h"
#include "libclient/resources/process/freezer.h"
#include "libclient/resources/resources.h"

/* The oldest hand-over that has all that this code uses. */
#define NEEDED_LOWER_HALF_VERSION 2

/* Those of the first run, by which the program and its libraries chose their code. */
static struct {
    const char *names[MACHINE_MAX_FEATURES];
    size_t count;
} features;

struct attempt {
    struct writer *writer;
    enum writer_way way;
    int result;
};

int capture_prepare(struct error *error)
{
    char setting[16];
    procfs_read("/proc/sys/kernel/randomize_va_space", setting, sizeof setting);
    if (setting[0] == '0') {
        return FAIL(
            error, ENOTSUP,
            "process images need address randomisation, and kernel.randomize_va_space is 0");
    }
    int result = glibc_probe(error);
    if (result == 0) {
        result = register_state_admit(0, error);
    }
    if (result == 0) {
        features.count = machine_list_features(features.names);
        resources_prepare();
        libraries_pin_origin();
    }
    return result;
}

static void flush_streams(void *unused)
{
    (void)unused;
    fflush(NULL);
}

static void before_lower_exit(void)
{
    half_call_up(flush_streams, NULL);
}

static __attribute__((noinline)) _Noreturn void wake_up(struct lower_half *lower)
{
    half_attach(lower);
    lower->before_exit = before_lower_exit;
    resources_wake();
    freezer_revive_threads();
}

/* The image's entry point. No lock may be taken from here until the threads thaw. */
static SWITCHES_TLS void enter(struct lower_half *lower)
{
    clocks_find_vdso(lower);
    machine_set_thread_pointer(freezer_main_thread_pointer(), lower->switches_directly);
    wake_up(lower);
}

static int reconnect_transport(struct error *error)
{
    const struct transport *transport = gate_transport();
    half_act_as_main(true);
    int result = transport->reconnect ? transport->reconnect(error) : 0;
    half_act_as_main(false);
    return result;
}

static void finish_waking(void)
{
    struct error error;
    if (resources_resume(&error) < 0 || hooks_configure(&error) < 0 ||
        reconnect_transport(&error) < 0) {
        tell_user("cannot continue from the snapshot: %s", error.text);
        _exit(EXIT_FAILURE);
    }
    freezer_thaw();
    first_mpi_disable();
}

static void describe_process(struct writer *writer)
{
    Store__Image *image = &writer->scan.image;
    struct rlimit stack;
    getrlimit(RLIMIT_STACK, &stack);
    image->machine = MACHINE_NAME;
    image->page_bytes = (uint32_t)machine_page_bytes();
    image->cpu_features = (char **)features.names;
    image->n_cpu_features = features.count;
    image->entry = (uintptr_t)enter;
    image->lower_half_version = NEEDED_LOWER_HALF_VERSION;
    image->stack_limit = stack.rlim_cur;

    writer->part.claims = writer->scan.claims;
    writer->part.n_claims = writer->scan.claim_count;
    writer->part.shares = writer->scan.shares;
    writer->part.n_shares = writer->scan.share_count;
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    writer->part.captured_unix_ns = (uint64_t)now.tv_sec * NS_PER_S + (uint64_t)now.tv_nsec;
}

static void take_image(void *pointer)
{
    struct attempt *attempt = pointer;
    struct writer *writer = attempt->writer;
    wiped_memory_let_fork(&writer->scan, true);
    attempt->result = writer_start(writer, attempt->way, freezer_deadline_ns());
    wiped_memory_let_fork(&writer->scan, false);
}

int capture_freeze(struct error *error)
{
    struct lower_half *lower = half_lower();
    if (lower) {
        (void)HALF_CALL((lower->mark_memory(), 0));
    }
    pinned_prepare();
    /* The program's locale lies in memory that the writer lets go of. */
    uselocale(newlocale(LC_ALL_MASK, "C", (locale_t)0));

    mpi_files_hold();
    gate_hold_mutex();
    int result = freezer_freeze(error);
    gate_release_mutex();
    mpi_files_release();
    if (result == 0) {
        freezer_watch_holder();
        result = resources_flush(error);
    }
    if (result < 0) {
        freezer_thaw();
    }
    return result;
}

enum capture_result capture_process(struct writer *writer, enum writer_way way)
{
    struct attempt attempt = {writer, way, resources_scan(&writer->scan)};
    if (attempt.result < 0) {
        return CAPTURE_FAILED;
    }
    /* The watch would change the memory that is being saved, and come back with the image. */
    if (!freezer_stop_watching()) {
        error_format(writer->scan.error, "its threads did not stay frozen");
        return CAPTURE_FAILED;
    }
    describe_process(writer);
    resources_note(&writer->scan);
    if (freezer_run_resumable(take_image, &attempt)) {
        finish_waking();
        return CAPTURE_RESTORED;
    }
    freezer_watch_holder();
    return attempt.result == 0 ? CAPTURE_STARTED : CAPTURE_FAILED;
}
