#include "libclient/profile/subjects.h"

#include <errno.h>
#include <inttypes.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "common/memory.h"

#define OVERFLOW_NAME "(other)"

enum {
    HASH_SUFFIX_LENGTH = sizeof "...0123456789abcdef" - 1
};

struct subject *_Atomic subject_slots[1 << SUBJECT_SLOT_BITS];

static struct subject *_Atomic by_index[MOST_SUBJECTS];
static _Atomic size_t next_index;
static _Atomic size_t region_name_count;

/* The slot that has the key, or the empty one where it belongs. There is always one. */
static struct subject *_Atomic *find_slot(uint64_t key)
{
    for (size_t i = subject_first_slot(key);; i = (i + 1) % COUNT_OF(subject_slots)) {
        const struct subject *subject = subject_slots[i];
        if (!subject || subject->key == key) {
            return &subject_slots[i];
        }
    }
}

static struct subject *find(uint64_t key)
{
    struct subject *subject = *find_slot(key);
    return subject && subject->key == key ? subject : NULL;
}

static void copy_name(char *copy, const char *name, uint64_t key)
{
    size_t length = strlen(name);
    if (length <= SUBJECT_NAME_LIMIT) {
        memcpy(copy, name, length + 1);
        return;
    }
    int kept = SUBJECT_NAME_LIMIT - HASH_SUFFIX_LENGTH;
    for (int back = 0; back < 3 && (name[kept] & 0xc0) == 0x80; back++) {
        kept--;
    }
    snprintf(copy, SUBJECT_NAME_LIMIT + 1, "%.*s...%016" PRIx64, kept, name, key);
}

/* Returns the subject that has the key afterwards, which another thread may have added first. */
static struct subject *publish(struct subject *subject)
{
    for (;;) {
        struct subject *present = NULL;
        if (atomic_compare_exchange_strong(find_slot(subject->key), &present, subject)) {
            by_index[subject->index] = subject;
            return subject;
        }
        if (present->key == subject->key) {
            free(subject);
            return present;
        }
    }
}

static struct subject *add(uint64_t key, enum subject_kind kind, const char *name)
{
    size_t index = next_index++;
    if (index >= MOST_SUBJECTS) {
        return NULL;
    }
    int saved_errno = errno;
    struct subject *subject = malloc(sizeof *subject + strnlen(name, SUBJECT_NAME_LIMIT) + 1);
    errno = saved_errno;
    if (!subject) {
        return NULL;
    }
    subject->key = key;
    subject->index = index;
    subject->kind = kind;
    copy_name(subject->name, name, key);
    return publish(subject);
}

struct subject *subject_of_function_slowly(const char *function)
{
    struct subject *subject = find((uintptr_t)function);
    return subject ? subject : add((uintptr_t)function, SUBJECT_MPI, function);
}

/* No address in a program has the top bit set, so this is never a function's key. */
static uint64_t key_of_name(enum subject_kind kind, const char *name)
{
    return XXH3_64bits_withSeed(name, strlen(name), kind) | UINT64_C(1) << 63;
}

struct subject *subject_named(enum subject_kind kind, const char *name)
{
    uint64_t key = key_of_name(kind, name);
    struct subject *subject = find(key);
    if (!subject && kind != SUBJECT_CHECKPOINT && region_name_count++ >= MOST_REGION_NAMES) {
        name = OVERFLOW_NAME;
        key = key_of_name(kind, name);
        subject = find(key);
    }
    return subject ? subject : add(key, kind, name);
}

size_t subjects_count(void)
{
    size_t count = next_index;
    return count < MOST_SUBJECTS ? count : MOST_SUBJECTS;
}

const struct subject *subject_at(size_t index)
{
    return index < MOST_SUBJECTS ? by_index[index] : NULL;
}

const char *subject_kind_name(enum subject_kind kind)
{
    static const char *const names[] = {
        [SUBJECT_MPI] = "mpi",
        [SUBJECT_CHECKPOINT] = "checkpoint",
        [SUBJECT_KOKKOS_FOR] = "kokkos_for",
        [SUBJECT_KOKKOS_REDUCE] = "kokkos_reduce",
        [SUBJECT_KOKKOS_SCAN] = "kokkos_scan",
        [SUBJECT_KOKKOS_REGION] = "kokkos_region",
        [SUBJECT_CALIPER] = "caliper",
    };
    return names[kind];
}
