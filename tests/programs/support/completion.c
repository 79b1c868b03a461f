/* Completes requests by each of MPI's wait and test calls. */
#include "tests/programs/support/completion.h"

#include "tests/programs/support/check.h"

#include <stdbool.h>
#include <stdlib.h>

const char *completion_name(enum completion how)
{
    static const char *const names[COMPLETION_COUNT] = {
        "MPI_Wait",    "MPI_Waitall", "MPI_Waitany",  "MPI_Waitsome",           "MPI_Test",
        "MPI_Testall", "MPI_Testany", "MPI_Testsome", "MPI_Request_get_status",
    };
    return names[how];
}

static void complete_one(enum completion how, MPI_Request *request, MPI_Status *status)
{
    int done = 0;
    if (how == BY_WAIT) {
        MPI_Wait(request, status);
    } else if (how == BY_TEST) {
        while (!done) {
            MPI_Test(request, &done, status);
        }
    } else {
        while (!done) {
            MPI_Request_get_status(*request, &done, status);
        }
        MPI_Test(request, &done, MPI_STATUS_IGNORE);
        CHECK(done);
    }
}

/* One call that picks among requests. Returns how many it picked, or MPI_UNDEFINED. */
static int pick(enum completion how, int count, MPI_Request *requests, int *indices,
                MPI_Status *statuses)
{
    int picked = 1;
    if (how == BY_WAITSOME) {
        MPI_Waitsome(count, requests, &picked, indices, statuses);
        CHECK(picked != 0);
        return picked;
    }
    if (how == BY_TESTSOME) {
        MPI_Testsome(count, requests, &picked, indices, statuses);
        return picked;
    }
    if (how == BY_WAITANY) {
        MPI_Waitany(count, requests, indices, statuses);
    } else {
        MPI_Testany(count, requests, indices, &picked, statuses);
    }
    return picked && indices[0] == MPI_UNDEFINED ? MPI_UNDEFINED : picked;
}

static void complete_by_picking(enum completion how, int count, MPI_Request *requests,
                                MPI_Status *statuses)
{
    int *indices = test_allocate(count, sizeof(*indices));
    bool *reported = test_allocate(count, sizeof(*reported));
    MPI_Status *picked_statuses = test_allocate(count, sizeof(*picked_statuses));
    for (int left = count; left > 0;) {
        int picked = pick(how, count, requests, indices, picked_statuses);
        CHECK(picked >= 0 && picked <= left);
        for (int i = 0; i < picked; i++) {
            CHECK(indices[i] >= 0 && indices[i] < count && !reported[indices[i]]);
            reported[indices[i]] = true;
            statuses[indices[i]] = picked_statuses[i];
        }
        left -= picked;
    }
    CHECK_EQUAL(pick(how, count, requests, indices, picked_statuses), MPI_UNDEFINED);
    free(picked_statuses);
    free(reported);
    free(indices);
}

void complete_requests(enum completion how, int count, MPI_Request *requests, MPI_Status *statuses)
{
    switch (how) {
    case BY_WAITALL:
        MPI_Waitall(count, requests, statuses);
        break;
    case BY_TESTALL:
        for (int done = 0; !done;) {
            MPI_Testall(count, requests, &done, statuses);
        }
        break;
    case BY_WAIT:
    case BY_TEST:
    case BY_GET_STATUS:
        for (int i = 0; i < count; i++) {
            complete_one(how, &requests[i], &statuses[i]);
        }
        break;
    default:
        complete_by_picking(how, count, requests, statuses);
    }
}
