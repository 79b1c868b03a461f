#include "libclient/mpi/core/job.h"

#include "libclient/platform/node.h"

enum {
    VALUES_AT_ONCE = 256
};

struct job job;

int job_open(void)
{
    /* Every real object returns its errors. The layer raises them, where the program would see it.
     */
    MPI_Comm world = PREDEFINED(MPI_COMM_WORLD);
    MPI_Comm self = PREDEFINED(MPI_COMM_SELF);
    REAL(Comm_set_errhandler, world, PREDEFINED(MPI_ERRORS_RETURN));
    REAL(Comm_set_errhandler, self, PREDEFINED(MPI_ERRORS_RETURN));
    REAL(Comm_rank, world, &job.rank);
    REAL(Comm_size, world, &job.ranks);
    job.may_have_gpu_buffers = node_has_gpu();

    int result = REAL(Comm_dup, world, &job.everyone);
    if (result == MPI_SUCCESS) {
        result = REAL(Comm_dup, self, &job.alone);
    }
    job.is_open = result == MPI_SUCCESS;
    return result;
}

void job_close(void)
{
    REAL(Comm_free, &job.everyone);
    REAL(Comm_free, &job.alone);
    job.is_open = false;
}

int job_highest_tag(void)
{
    const int *highest = NULL;
    int found = 0;
    REAL(Comm_get_attr, PREDEFINED(MPI_COMM_WORLD), MPI_TAG_UB, (void *)&highest, &found);
    return found ? *highest : 0;
}

/* Some MPIs compare unsigned integers as if they were signed. */
static int64_t to_signed_order(uint64_t value)
{
    return (int64_t)(value ^ (UINT64_C(1) << 63));
}

static int raise_some(MPI_Comm real, uint64_t *values, int count)
{
    int64_t own[VALUES_AT_ONCE];
    int64_t highest[VALUES_AT_ONCE];
    for (int i = 0; i < count; i++) {
        own[i] = to_signed_order(values[i]);
    }
    int result =
        REAL(Allreduce, own, highest, count, PREDEFINED(MPI_INT64_T), PREDEFINED(MPI_MAX), real);
    for (int i = 0; i < count && result == MPI_SUCCESS; i++) {
        if (highest[i] > own[i]) {
            values[i] = (uint64_t)to_signed_order((uint64_t)highest[i]);
        }
    }
    return result;
}

static int raise_to_maximum(MPI_Comm real, uint64_t *values, int count)
{
    int result = MPI_SUCCESS;
    for (int done = 0; done < count && result == MPI_SUCCESS; done += VALUES_AT_ONCE) {
        int left = count - done;
        result = raise_some(real, values + done, left < VALUES_AT_ONCE ? left : VALUES_AT_ONCE);
    }
    return result;
}

int job_describe_error(int code, const char *what, struct error *error)
{
    char cause[MPI_MAX_ERROR_STRING] = "";
    int length = 0;
    REAL(Error_string, code, cause, &length);
    return FAIL(error, EIO, "%s: %s", what, cause);
}

int job_maximum(MPI_Comm real, uint64_t *values, int count)
{
    int is_inter = 0;
    REAL(Comm_test_inter, real, &is_inter);
    /* Between two groups each learns the other's values, so its own take a second trip. */
    int result = raise_to_maximum(real, values, count);
    return result == MPI_SUCCESS && is_inter ? raise_to_maximum(real, values, count) : result;
}
