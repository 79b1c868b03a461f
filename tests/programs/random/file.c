/* MPI-IO on a file that stays open. Each rank writes its own block, and reads its neighbour's. */
#include "tests/programs/random/engine.h"
#include "tests/programs/support/pause.h"

#include <limits.h>
#include <stdlib.h>

enum {
    BLOCK_INTS = 500,
    MAX_SEED = 1 << 20
};

struct shared_file {
    MPI_File handle;
    int seed;
    int *written; /* NULL unless a write is still to be checked */
    MPI_Request request;
};

void file_open(struct engine *engine)
{
    struct shared_file *file = engine->file = test_allocate(1, sizeof(*file));
    char path[PATH_MAX];
    test_path(path, sizeof(path), "random.data");
    int mode = MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE;
    CHECK_EQUAL(MPI_File_open(engine->control, path, mode, MPI_INFO_NULL, &file->handle), 0);
    MPI_File_set_errhandler(file->handle, MPI_ERRORS_ARE_FATAL);
    MPI_File_set_view(file->handle, 0, MPI_INT, MPI_INT, "native", MPI_INFO_NULL);
    file->request = MPI_REQUEST_NULL;
}

static void write_block(struct engine *engine, struct shared_file *file)
{
    MPI_Offset offset = (MPI_Offset)world_rank * BLOCK_INTS;
    file->seed = draw(engine, MAX_SEED);
    int *values = file->written = payload_new(file->seed + world_rank, BLOCK_INTS);
    switch (draw(engine, 3)) {
    case 0:
        MPI_File_write_at_all(file->handle, offset, values, BLOCK_INTS, MPI_INT, MPI_STATUS_IGNORE);
        break;
    case 1:
        MPI_File_iwrite_at(file->handle, offset, values, BLOCK_INTS, MPI_INT, &file->request);
        break;
    default:
        MPI_File_seek(file->handle, offset, MPI_SEEK_SET);
        MPI_File_write(file->handle, values, BLOCK_INTS, MPI_INT, MPI_STATUS_IGNORE);
    }
}

/* MPI_File_sync would wait for the disk, and ranks that share a kernel do not need it. */
static void read_block(struct engine *engine, struct shared_file *file)
{
    int neighbor = (world_rank + 1) % world_size;
    MPI_Wait(&file->request, MPI_STATUS_IGNORE);
    MPI_Barrier(engine->control);
    MPI_File_read_at_all(file->handle, (MPI_Offset)neighbor * BLOCK_INTS, file->written, BLOCK_INTS,
                         MPI_INT, MPI_STATUS_IGNORE);
    MPI_Barrier(engine->control);
    CHECK_PAYLOAD(file->written, file->seed + neighbor, BLOCK_INTS);
    note(engine, file->written[0]);
    free(file->written);
    file->written = NULL;
}

void step_file(struct engine *engine)
{
    if (engine->file != NULL) {
        (engine->file->written == NULL ? write_block : read_block)(engine, engine->file);
    }
}

void file_close(struct engine *engine)
{
    if (engine->file->written != NULL) {
        read_block(engine, engine->file);
    }
    MPI_File_close(&engine->file->handle);
    free(engine->file);
    engine->file = NULL;
}
