/* Reads /proc without stdio or malloc(), whose locks a frozen thread might hold. */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "common/error.h"

/* As much of the file as fits, as a string. False, with an empty one, if it cannot be read. */
bool procfs_read(const char *path, char *text, size_t size);

/* The decimal number after the line's start `label` in `text`, or `fallback`. */
uint64_t procfs_field(const char *text, const char *label, uint64_t fallback);

/* The fields of /proc/self/stat, by their numbers in proc(5). Those before the fourth are zero. */
#define STAT_FIELD_COUNT 52
struct process_stat {
    uint64_t fields[STAT_FIELD_COUNT];
};
struct process_stat procfs_stat(void);

struct line_reader {
    int fd;
    bool failed;
    size_t start;
    size_t end;
    char buffer[4 * PATH_MAX + 256]; /* a path's bytes may each be escaped as four */
};

int line_reader_open(struct line_reader *reader, const char *path, struct error *error);
/* Without its newline, and valid until the next call. NULL at the end. */
char *line_reader_next(struct line_reader *reader);
/* Fails if the end was not the file's. */
int line_reader_close(struct line_reader *reader, struct error *error);

/*
 * Calls `visit` with each number that names an entry of the directory, until it returns non-zero.
 * In /proc/self/fd, that leaves out the descriptor used for the listing.
 */
int procfs_each_number(const char *directory, int (*visit)(int number, void *context),
                       void *context, struct error *error);

struct mapping {
    uintptr_t start;
    uintptr_t end;
    int protection;
    bool shared;
    uint64_t offset;
    uint64_t device; /* on Btrfs and overlays, not the one that stat() gives */
    uint64_t inode;
    char path[PATH_MAX];

    /* Only with details. */
    uint64_t anonymous_bytes; /* that are resident */
    bool has_private_pages;
    bool grows_down;
    bool huge_pages;
    bool is_wiped_on_fork;
    bool is_unforkable;
    bool may_fault; /* though it is readable: it has guards, a protection key or a userfaultfd */
    bool is_marked; /* as the MPI's: see lower_half.h */
};

enum mapping_detail {
    MAPPINGS_BRIEF,
    MAPPINGS_DETAILED, /* takes time in proportion to the resident memory */
};

/* Calls `visit` with each of the process's mappings, in order, until it returns non-zero. */
int procfs_each_mapping(enum mapping_detail detail,
                        int (*visit)(const struct mapping *mapping, void *context), void *context,
                        struct error *error);

/* The vDSO, its data, and others that the kernel puts into each process. */
bool mapping_is_the_kernels(const struct mapping *mapping);
