/*
 * The restorer's reading of an image: all that it does with an index, short of jumping into it.
 *
 * The input is the index. Its paths are moved into a scratch folder, and the checksums that it
 * leaves at zero are filled in. Every index is judged. One that passes is restored as well, if its
 * addresses and descriptors are clear of the fuzzer's own.
 */
#include <fcntl.h>
#include <ftw.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "common/must.h"
#include "common/path.h"
#include "libclient/platform/io.h"
#include "libclient/platform/watch/descriptor_watch.h"
#include "libclient/platform/watch/mapping_watch.h"
#include "libclient/resources/descriptors/numbers.h"
#include "libclient/resources/resources.h"
#include "libclient/restorer/addresses.h"
#include "libclient/restorer/image_check.h"
#include "libclient/store/catalog.h"
#include "libclient/store/hash.h"
#include "tests/fuzz/target.h"

#define WINDOW_START UINT64_C(0x200000000000)
#define WINDOW_BYTES (UINT64_C(64) << 20)
#define MAX_FILE_BYTES (4 * CHUNK_BYTES)

enum {
    SNAPSHOT = 1,
    /* The fuzzer's own descriptors stay below the first. */
    FIRST_SPARE_FD = 48,
    FIRST_PROGRAM_FD = 64,
    LAST_PROGRAM_FD = 127,
};

static char scratch[] = "/dev/shm/ckptd-fuzz-XXXXXX";
/* What the rank's file holds before its index, and what the program's file "/data" holds. */
static uint8_t contents[3 * PAGE_BYTES];

/* The real ones come with stand-ins for libc's functions, which would displace the sanitizer's. */

bool mapping_may_be_wiped;

void *mapping_make(void *address, size_t size, int protection, int flags, int fd, off_t offset)
{
    return mmap(address, size, protection, flags, fd, offset);
}

void descriptor_claim(int fd)
{
    REQUIRE(fd >= 0);
}

void descriptor_disclaim(int fd)
{
    REQUIRE(fd >= 0);
}

void descriptor_forget_claims(void)
{
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place)
{
    (void)status;
    (void)kind;
    return place->level == 0 ? 0 : remove(path);
}

static void empty_scratch(void)
{
    REQUIRE(nftw(scratch, remove_entry, 8, FTW_DEPTH | FTW_PHYS) == 0);
}

static void remove_scratch(void)
{
    empty_scratch();
    rmdir(scratch);
}

static __attribute__((constructor)) void set_up(void)
{
    REQUIRE(mkdtemp(scratch) && atexit(remove_scratch) == 0);
    for (size_t i = 0; i < sizeof contents; i++) {
        contents[i] = (uint8_t)(i % 251);
    }
}

static void write_file(const char *path, const void *tail, size_t tail_size)
{
    AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    REQUIRE(io_write_at(fd, contents, sizeof contents, 0) == 0);
    REQUIRE(io_write_at(fd, tail, tail_size, sizeof contents) == 0);
}

/* Without dots, no path leads out of the folder. */
static void confine(char **path)
{
    char *confined = must_format("%s/files/%s", scratch, *path);
    for (char *dot = strchr(confined, '.'); dot; dot = strchr(dot, '.')) {
        *dot = '_';
    }
    if (*path != protobuf_c_empty_string) {
        free(*path);
    }
    *path = confined;
}

static bool is_in_contents(uint64_t offset, uint64_t size)
{
    return offset <= sizeof contents && size <= sizeof contents - offset;
}

static void fill_in_checksums(const Store__Blob *blob)
{
    for (size_t i = 0; i < blob->n_chunks; i++) {
        Store__Chunk *chunk = blob->chunks[i];
        if (chunk->hash_low == 0 && is_in_contents(chunk->offset, chunk->stored_bytes)) {
            struct wide_hash hash = hash_wide(contents + chunk->offset, chunk->stored_bytes);
            chunk->hash_low = hash.low;
            chunk->hash_high = hash.high;
        }
    }
}

static void adapt(Store__Index *index)
{
    index->snapshot = SNAPSHOT;
    for (size_t i = 0; i < index->n_blobs; i++) {
        fill_in_checksums(index->blobs[i]);
    }
    confine(&index->image->working_directory);
    for (size_t i = 0; i < index->image->n_files; i++) {
        Store__File *file = index->image->files[i];
        confine(&file->path);
        if (*file->target) {
            confine(&file->target);
        }
        if (file->hash == 0 && is_in_contents(file->hashed_offset, file->hashed_bytes)) {
            file->hash = hash_bytes(contents + file->hashed_offset, file->hashed_bytes);
        }
    }
}

static void lay_out(const Store__Index *index, Store__Part *part)
{
    size_t size = store__index__get_packed_size(index);
    AUTO_FREE uint8_t *bytes = must_alloc(size, 1);
    store__index__pack(index, bytes);
    part->index_offset = sizeof contents;
    part->index_hash = hash_bytes(bytes, size);
    part->bytes = sizeof contents + size;

    AUTO_FREE char *path =
        must_copy_text(store_part_path(scratch, SNAPSHOT, SNAPSHOT_COMMITTED, 0).text);
    AUTO_FREE char *folder = must_format("%.*s", (int)(strrchr(path, '/') - path), path);
    AUTO_FREE char *files = must_format("%s/files", scratch);
    AUTO_FREE char *program_file = must_format("%s/data", files);
    REQUIRE(mkdir(folder, 0700) == 0 && mkdir(files, 0700) == 0);
    write_file(path, bytes, size);
    write_file(program_file, NULL, 0);
}

static bool is_clear_of_fuzzer(const Store__Image *image)
{
    bool is_clear = true;
    for (size_t i = 0; i < image->n_mappings; i++) {
        is_clear &= image->mappings[i]->start >= WINDOW_START &&
                    image->mappings[i]->end <= WINDOW_START + WINDOW_BYTES;
    }
    for (size_t i = 0; i < image->n_files; i++) {
        is_clear &= image->files[i]->length <= MAX_FILE_BYTES;
    }
    for (size_t i = 0; i < image->n_descriptors; i++) {
        /* As the restorer takes it: one that it would see as negative must not get this far. */
        int number = (int)image->descriptors[i]->number;
        is_clear &=
            number < LAUNCH_STREAMS || (number >= FIRST_PROGRAM_FD && number <= LAST_PROGRAM_FD);
    }
    return is_clear;
}

/* In the order of the restorer's main(). */
static void restore(struct restore *files)
{
    struct error error;
    addresses_want(files->image);
    REQUIRE(numbers_want(files->image, &error) == 0);
    REQUIRE(addresses_reserve(NULL, &error) == 0 && numbers_reserve(&error) == 0);
    if (resources_check(files, &error) == 0 && resources_undo(files, &error) == 0 &&
        resources_roll_back(files, &error) == 0) {
        resources_restore(files, &error);
    }
    free(files->unlinked_fds);
    addresses_release(files->image);
    numbers_hand_over(files->image);
}

static void restore_and_undo(struct restore *files)
{
    for (int stream = 0; stream < LAUNCH_STREAMS; stream++) {
        dup2(stream, FIRST_SPARE_FD + stream);
    }
    bool was_open[FIRST_SPARE_FD];
    for (int fd = 0; fd < FIRST_SPARE_FD; fd++) {
        was_open[fd] = fcntl(fd, F_GETFD) >= 0;
    }
    struct path working_directory = path_absolute(".");
    restore(files);
    REQUIRE(chdir(working_directory.text) == 0);
    for (int stream = 0; stream < LAUNCH_STREAMS; stream++) {
        dup2(FIRST_SPARE_FD + stream, stream);
    }
    for (int fd = 0; fd < FIRST_SPARE_FD; fd++) {
        if (!was_open[fd]) {
            close(fd);
        }
    }
    close_range(FIRST_SPARE_FD, ~0U, 0);
    munmap((void *)WINDOW_START, WINDOW_BYTES);
}

static void judge_and_restore(Store__Part *part)
{
    Store__Manifest manifest = STORE__MANIFEST__INIT;
    manifest.id = SNAPSHOT;
    manifest.parts = &part;
    manifest.n_parts = 1;
    struct candidates candidates = {.directory = scratch};
    struct candidate candidate = {.id = SNAPSHOT, .is_good = true, .manifest = &manifest};
    const Store__Image *image = candidate_open(&candidates, &candidate);
    REQUIRE((image != NULL) == candidate.is_good);
    if (image && is_clear_of_fuzzer(image)) {
        static struct leave leave;
        static const struct moves no_moves;
        struct restore files = {
            .directory = scratch,
            .manifest = &manifest,
            .reader = &candidate.reader,
            .image = image,
            .leave = &leave,
            .moves = &no_moves,
            .all_moves = &no_moves,
        };
        restore_and_undo(&files);
    }
    part_reader_close(&candidate.reader);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    Store__Index *index = store__index__unpack(NULL, size, data);
    if (index && index->image) {
        /* The rank rolls back the files that have this key. */
        Store__Claim claim = STORE__CLAIM__INIT;
        claim.key = 1;
        Store__Part part = STORE__PART__INIT;
        part.claims = (Store__Claim *[]){&claim};
        part.n_claims = 1;
        adapt(index);
        lay_out(index, &part);
        judge_and_restore(&part);
        empty_scratch();
    }
    store__index__free_unpacked(index, NULL);
    return 0;
}
