#include "libclient/profile/meters.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>

#include "common/clock.h"

THREAD_LOCAL struct sheet *thread_sheet;

static struct sheet *_Atomic newest_sheet;
static pthread_key_t departure_key;

/* A thread that ends has left MPI, but may have left regions open. */
static void give_back(void *value)
{
    struct sheet *sheet = value;
    for (size_t i = 0; i < subjects_count(); i++) {
        if (sheet->meters[i].depth > 0) {
            sheet->meters[i].depth = 0;
            meter_stop(&sheet->meters[i], clock_now_ns());
        }
    }
    thread_sheet = NULL;
    sheet->is_taken = false;
}

static void create_departure_key(void)
{
    pthread_key_create(&departure_key, give_back);
}

static struct sheet *find_or_add(void)
{
    for (struct sheet *sheet = newest_sheet; sheet; sheet = sheet->next) {
        if (!atomic_exchange(&sheet->is_taken, true)) {
            return sheet;
        }
    }
    struct sheet *sheet = calloc(1, sizeof *sheet);
    if (sheet) {
        sheet->is_taken = true;
        do {
            sheet->next = newest_sheet;
        } while (!atomic_compare_exchange_weak(&newest_sheet, &sheet->next, sheet));
    }
    return sheet;
}

struct sheet *sheet_take(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    int saved_errno = errno;
    pthread_once(&once, create_departure_key);
    thread_sheet = find_or_add();
    pthread_setspecific(departure_key, thread_sheet);
    errno = saved_errno;
    return thread_sheet;
}

struct sheet *sheets_first(void)
{
    return newest_sheet;
}
