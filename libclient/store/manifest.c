#include "libclient/store/manifest.h"

#include <endian.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/memory.h"
#include "libclient/platform/io.h"
#include "libclient/store/catalog.h"
#include "libclient/store/excerpts.h"
#include "libclient/store/hash.h"
#include "libclient/store/holders.h"

#define MAGIC "ckptsnap"
#define MAX_FILE_BYTES ((size_t)1 << 30)

/* Little-endian. The message follows, then a hash of all that came before. */
struct envelope {
    char magic[8];
    uint32_t format;
    uint32_t message_bytes;
};

#define OVERHEAD (sizeof(struct envelope) + sizeof(uint64_t))

static uint32_t format_for(const Store__Manifest *manifest)
{
    if (manifest->local || manifest->has_rank_folders) {
        return 3;
    }
    return manifest->has_journal ? 2 : 1;
}

int manifest_write(const char *path, const Store__Manifest *manifest, struct error *error)
{
    size_t message_bytes = excerpts_packed_size(manifest);
    size_t size = message_bytes + OVERHEAD;
    AUTO_FREE uint8_t *bytes = size <= MAX_FILE_BYTES ? malloc(size) : NULL;
    if (!bytes || !excerpts_pack(manifest, bytes + sizeof(struct envelope))) {
        return UNAVAILABLE(error, ENOMEM, "cannot write %s: no memory for its %zu bytes", path,
                           size);
    }
    struct envelope envelope = {.format = htole32(format_for(manifest)),
                                .message_bytes = htole32((uint32_t)message_bytes)};
    memcpy(envelope.magic, MAGIC, sizeof envelope.magic);
    memcpy(bytes, &envelope, sizeof envelope);
    uint64_t hash = htole64(hash_bytes(bytes, size - sizeof hash));
    memcpy(bytes + size - sizeof hash, &hash, sizeof hash);

    AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0 || io_write_at(fd, bytes, size, 0) < 0 || fsync(fd) < 0) {
        return error_from_errno(error, "cannot write %s", path);
    }
    return 0;
}

static int decode(const char *path, const uint8_t *bytes, size_t size, Store__Manifest **manifest,
                  struct error *error)
{
    struct envelope envelope;
    uint64_t hash = 0;
    memcpy(&envelope, bytes, sizeof envelope);
    memcpy(&hash, bytes + size - sizeof hash, sizeof hash);
    if (memcmp(envelope.magic, MAGIC, sizeof envelope.magic) != 0 ||
        le32toh(envelope.message_bytes) != size - OVERHEAD ||
        le64toh(hash) != hash_bytes(bytes, size - sizeof hash)) {
        return DAMAGED(error, "%s is damaged: its checksum does not match", path);
    }
    if (le32toh(envelope.format) > MANIFEST_FORMAT) {
        return REFUSE(error, EPROTONOSUPPORT,
                      "%s is in the newer format %u, and this ckptd reads up to format %d; "
                      "use the release that wrote it, or a later one",
                      path, le32toh(envelope.format), MANIFEST_FORMAT);
    }
    errno = 0;
    *manifest = store__manifest__unpack(NULL, size - OVERHEAD, bytes + sizeof envelope);
    if (!*manifest && errno == ENOMEM) {
        return store_fail_to_read(path, error);
    }
    if (!*manifest || (*manifest)->n_parts == 0) {
        manifest_free(*manifest);
        *manifest = NULL;
        return DAMAGED(error, "%s is damaged: it does not describe a snapshot", path);
    }
    if ((*manifest)->locator.len == 0 && !holders_note(*manifest)) {
        manifest_free(*manifest);
        *manifest = NULL;
        return NO_MEMORY(error, "for the manifest");
    }
    return 0;
}

int manifest_read(const char *path, Store__Manifest **manifest, struct error *error)
{
    *manifest = NULL;
    struct stat status;
    AUTO_CLOSE int fd = store_open(path);
    if (fd < 0 || fstat(fd, &status) < 0) {
        return store_fail_to_read(path, error);
    }
    size_t size = (size_t)status.st_size;
    if (size < OVERHEAD || size > MAX_FILE_BYTES) {
        return DAMAGED(error, "%s is damaged: it has %zu bytes", path, size);
    }
    AUTO_FREE uint8_t *bytes = calloc(1, size);
    if (!bytes || io_read_at(fd, bytes, size, 0) < 0) {
        return store_fail_to_read(path, error);
    }
    return decode(path, bytes, size, manifest, error);
}

/* False, with errno set, unless the envelope is sound and of a format that this release reads. */
static bool find_message(int fd, struct excerpt_source *message)
{
    struct stat status;
    struct envelope envelope = {0};
    if (fd < 0 || fstat(fd, &status) < 0 || io_read_at(fd, &envelope, sizeof envelope, 0) < 0) {
        return false;
    }
    *message = (struct excerpt_source){fd, sizeof envelope, le32toh(envelope.message_bytes)};
    errno = ENODATA;
    return memcmp(envelope.magic, MAGIC, sizeof envelope.magic) == 0 &&
           le32toh(envelope.format) <= MANIFEST_FORMAT &&
           message->bytes + OVERHEAD == (size_t)status.st_size;
}

int manifest_read_head(const char *path, Store__Manifest **manifest, struct error *error)
{
    AUTO_CLOSE int fd = store_open(path);
    struct excerpt_source message;
    *manifest = find_message(fd, &message) ? excerpts_read_head(message) : NULL;
    /* Only the whole file tells an older layout from a newer format, and both from damage. */
    return *manifest ? 0 : manifest_read(path, manifest, error);
}

int manifest_read_part(const char *path, const Store__Manifest *manifest, uint32_t rank,
                       struct error *error)
{
    if (manifest->parts[rank]) {
        return 0;
    }
    AUTO_CLOSE int fd = store_open(path);
    struct excerpt_source message;
    if (find_message(fd, &message) &&
        (manifest->parts[rank] = excerpts_read_part(message, manifest, rank))) {
        return 0;
    }
    return errno == ENODATA ? DAMAGED(error, "%s is damaged: its checksum does not match", path)
                            : store_fail_to_read(path, error);
}

void manifest_free(Store__Manifest *manifest)
{
    if (manifest) {
        store__manifest__free_unpacked(manifest, NULL);
    }
}

uint64_t manifest_bytes(const Store__Manifest *manifest)
{
    uint64_t bytes = 0;
    for (size_t rank = 0; rank < manifest->n_parts; rank++) {
        bytes += manifest->parts[rank]->bytes;
    }
    return bytes;
}

const char *manifest_kind_name(const Store__Manifest *manifest)
{
    switch (manifest->kind) {
    case STORE__KIND__KIND_IMAGE:
        return "image";
    case STORE__KIND__KIND_REGIONS:
        return "regions";
    default:
        return "unknown";
    }
}
