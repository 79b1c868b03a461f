#include "libclient/mpi/p2p/completion.h"

#include "libclient/mpi/objects/errhandler.h"
#include "libclient/mpi/p2p/waitall_fast_path.h"
#include "libclient/mpi/requests/freed_requests.h"
#include "libclient/mpi/requests/generalized.h"
#include "libclient/mpi/requests/progress.h"

enum {
    NONE_COMPLETE = -1
};

/* NULL for one that is null or inactive, which every call here takes for done long ago. */
static inline struct request *active_request(MPI_Request handle)
{
    struct request *request = request_of(handle);
    return request && request->state != REQUEST_INACTIVE ? request : NULL;
}

static inline bool is_valid(MPI_Request handle)
{
    return request_of(handle) || handle == MPI_REQUEST_NULL;
}

static int check_array(int count, const MPI_Request *handles)
{
    if (count < 0) {
        return FAMILY_FOLLOWS_MPICH_ERRORS ? MPI_ERR_COUNT : MPI_ERR_ARG;
    }
    for (int i = 0; i < count; i++) {
        if (!handles || !is_valid(handles[i])) {
            return MPI_ERR_REQUEST;
        }
    }
    return MPI_SUCCESS;
}

static void give_empty_status(MPI_Status *status)
{
    if (status != MPI_STATUS_IGNORE) {
        *status = STATUS_EMPTY;
    }
}

/* Tells the program of a complete request. Returns the request's own result. */
ALWAYS_INLINE int conclude(MPI_Request *handle, MPI_Status *status, bool is_in_array)
{
    struct request *request = request_of(*handle);
    int result = request->result;
    if (UNLIKELY(request->kind == REQUEST_GENERALIZED)) {
        result = generalized_conclude(request);
    }
    status_give(status, &request->status);
    if (UNLIKELY(result != MPI_SUCCESS) && !(is_in_array && FAMILY_FOLLOWS_MPICH_ERRORS)) {
        errhandler_blame(request->subject, result);
    }
    if (request->is_persistent) {
        request_deactivate(request);
    } else {
        request_release(request);
        *handle = MPI_REQUEST_NULL;
    }
    return result;
}

/* For the calls that fill in many statuses. `outcome` is what the call would return so far. */
ALWAYS_INLINE int conclude_into(MPI_Request *handle, MPI_Status *statuses, int place, int outcome)
{
    bool is_ignored = statuses == MPI_STATUSES_IGNORE;
    MPI_Status *status = is_ignored ? MPI_STATUS_IGNORE : &statuses[place];
    if (!active_request(*handle)) {
        give_empty_status(status);
        return outcome;
    }
    int result = conclude(handle, status, true);
    if (!is_ignored) {
        status->MPI_ERROR = result;
    }
    if (result == MPI_SUCCESS || outcome != MPI_SUCCESS) {
        return outcome;
    }
    return is_ignored && !FAMILY_FOLLOWS_MPICH_ERRORS ? result : MPI_ERR_IN_STATUS;
}

int wait_one(MPI_Request *handle, MPI_Status *status)
{
    struct request *request = active_request(*handle);
    if (!request) {
        give_empty_status(status);
        return is_valid(*handle) ? MPI_SUCCESS : MPI_ERR_REQUEST;
    }
    request_await(request);
    return conclude(handle, status, false);
}

int test_one(MPI_Request *handle, int *is_done, MPI_Status *status)
{
    struct request *request = active_request(*handle);
    *is_done = !request || request_poll(request);
    if (*is_done) {
        return wait_one(handle, status);
    }
    request_note_vain_test(request);
    return MPI_SUCCESS;
}

static int await_and_conclude(int first, int count, MPI_Request *handles, MPI_Status *statuses,
                              int outcome)
{
    for (int i = first; i < count; i++) {
        struct request *request = active_request(handles[i]);
        if (request) {
            request_await(request);
        }
    }
    for (int i = first; i < count; i++) {
        outcome = conclude_into(&handles[i], statuses, i, outcome);
    }
    return outcome;
}

int wait_all(int count, MPI_Request *handles, MPI_Status *statuses)
{
    int outcome = check_array(count, handles);
    if (outcome != MPI_SUCCESS) {
        return outcome;
    }
    for (int i = waitall_fast_path(0, count, handles, statuses); i < count;
         i = waitall_fast_path(i + 1, count, handles, statuses)) {
        const struct request *request = request_of(handles[i]);
        /* Its callbacks are the program's, and may count on the others being complete. */
        if (request && request->kind == REQUEST_GENERALIZED) {
            return await_and_conclude(i, count, handles, statuses, outcome);
        }
        outcome = await_and_conclude(i, i + 1, handles, statuses, outcome);
    }
    return outcome;
}

/* Returns whether all are complete. */
static bool poll_all(int count, const MPI_Request *handles)
{
    requests_poll_handles(count, handles);
    for (int i = 0; i < count; i++) {
        const struct request *request = active_request(handles[i]);
        if (request && request->state != REQUEST_COMPLETE) {
            request_note_vain_test(request);
            return false;
        }
    }
    return true;
}

int test_all(int count, MPI_Request *handles, int *is_done, MPI_Status *statuses)
{
    int result = check_array(count, handles);
    if (result != MPI_SUCCESS) {
        return result;
    }
    *is_done = poll_all(count, handles);
    return *is_done ? await_and_conclude(0, count, handles, statuses, MPI_SUCCESS) : MPI_SUCCESS;
}

/* The first that is complete; else NONE_COMPLETE, or MPI_UNDEFINED if none is even active. */
static int find_complete(int count, const MPI_Request *handles)
{
    int found = MPI_UNDEFINED;
    for (int i = 0; i < count; i++) {
        const struct request *request = active_request(handles[i]);
        if (request && request->state == REQUEST_COMPLETE) {
            return i;
        }
        if (request) {
            found = NONE_COMPLETE;
        }
    }
    return found;
}

static int poll_for_complete(int count, const MPI_Request *handles)
{
    requests_poll_handles(count, handles);
    return find_complete(count, handles);
}

static int wait_for_complete(int count, const MPI_Request *handles)
{
    int found = poll_for_complete(count, handles);
    if (found != NONE_COMPLETE) {
        return found;
    }
    int first = 0;
    while (!active_request(handles[first])) {
        first++;
    }
    request_show_wait(active_request(handles[first]));
    while (found == NONE_COMPLETE) {
        gate_idle();
        found = poll_for_complete(count, handles);
    }
    gate_end_wait();
    return found;
}

static int conclude_any(MPI_Request *handles, int found, int *index, MPI_Status *status)
{
    *index = found;
    if (found == MPI_UNDEFINED) {
        give_empty_status(status);
        return MPI_SUCCESS;
    }
    return conclude(&handles[found], status, true);
}

int wait_any(int count, MPI_Request *handles, int *index, MPI_Status *status)
{
    int result = check_array(count, handles);
    if (result != MPI_SUCCESS) {
        return result;
    }
    /* Even if one is complete already. Small sends always are, and would starve the others. */
    return conclude_any(handles, wait_for_complete(count, handles), index, status);
}

int test_any(int count, MPI_Request *handles, int *index, int *is_done, MPI_Status *status)
{
    int result = check_array(count, handles);
    if (result != MPI_SUCCESS) {
        return result;
    }
    int found = poll_for_complete(count, handles);
    *is_done = found != NONE_COMPLETE;
    if (*is_done) {
        return conclude_any(handles, found, index, status);
    }
    *index = MPI_UNDEFINED;
    gate_note_idle_poll();
    return MPI_SUCCESS;
}

static int conclude_some(bool waits, int count, MPI_Request *handles, int *completed, int *indices,
                         MPI_Status *statuses)
{
    int outcome = count > 0 && !indices ? MPI_ERR_ARG : check_array(count, handles);
    if (outcome != MPI_SUCCESS) {
        return outcome;
    }
    int first = waits ? wait_for_complete(count, handles) : poll_for_complete(count, handles);
    *completed = first == MPI_UNDEFINED ? MPI_UNDEFINED : 0;
    if (first < 0) {
        gate_note_idle_poll();
        return MPI_SUCCESS;
    }
    for (int i = first; i < count; i++) {
        const struct request *request = active_request(handles[i]);
        if (request && request->state == REQUEST_COMPLETE) {
            outcome = conclude_into(&handles[i], statuses, *completed, outcome);
            indices[(*completed)++] = i;
        }
    }
    return outcome;
}

int wait_some(int count, MPI_Request *handles, int *completed, int *indices, MPI_Status *statuses)
{
    return conclude_some(true, count, handles, completed, indices, statuses);
}

int test_some(int count, MPI_Request *handles, int *completed, int *indices, MPI_Status *statuses)
{
    return conclude_some(false, count, handles, completed, indices, statuses);
}

int request_peek(MPI_Request handle, int *is_done, MPI_Status *status)
{
    struct request *request = active_request(handle);
    *is_done = !request || request_poll(request);
    if (!request) {
        give_empty_status(status);
        return is_valid(handle) ? MPI_SUCCESS : MPI_ERR_REQUEST;
    }
    if (!*is_done) {
        request_note_vain_test(request);
        return MPI_SUCCESS;
    }
    int result = request->kind == REQUEST_GENERALIZED ? generalized_query(request) : MPI_SUCCESS;
    status_give(status, &request->status);
    return result;
}

int request_is_complete(MPI_Request handle)
{
    int is_done = 0;
    request_peek(handle, &is_done, MPI_STATUS_IGNORE);
    return is_done;
}

/* Returns what the call would return so far. */
static int peek_into(MPI_Request handle, MPI_Status *statuses, int place, int outcome)
{
    bool is_ignored = statuses == MPI_STATUSES_IGNORE;
    int is_done = 0;
    int result = request_peek(handle, &is_done, is_ignored ? MPI_STATUS_IGNORE : &statuses[place]);
    const struct request *request = active_request(handle);
    result = result == MPI_SUCCESS && request ? request->result : result;
    if (!is_ignored) {
        statuses[place].MPI_ERROR = result;
    }
    return result == MPI_SUCCESS ? outcome : MPI_ERR_IN_STATUS;
}

int request_peek_all(int count, const MPI_Request *handles, int *is_done, MPI_Status *statuses)
{
    int outcome = check_array(count, handles);
    if (outcome != MPI_SUCCESS) {
        return outcome;
    }
    *is_done = poll_all(count, handles);
    for (int i = 0; *is_done && i < count; i++) {
        outcome = peek_into(handles[i], statuses, i, outcome);
    }
    return outcome;
}

int request_peek_any(int count, const MPI_Request *handles, int *index, int *is_done,
                     MPI_Status *status)
{
    int result = check_array(count, handles);
    if (result != MPI_SUCCESS) {
        return result;
    }
    int found = poll_for_complete(count, handles);
    *index = found == NONE_COMPLETE ? MPI_UNDEFINED : found;
    if (found == NONE_COMPLETE) {
        *is_done = false;
        gate_note_idle_poll();
        return MPI_SUCCESS;
    }
    return request_peek(found == MPI_UNDEFINED ? MPI_REQUEST_NULL : handles[found], is_done,
                        status);
}

int request_peek_some(int count, const MPI_Request *handles, int *completed, int *indices,
                      MPI_Status *statuses)
{
    int outcome = count > 0 && !indices ? MPI_ERR_ARG : check_array(count, handles);
    if (outcome != MPI_SUCCESS) {
        return outcome;
    }
    int first = poll_for_complete(count, handles);
    *completed = first == MPI_UNDEFINED ? MPI_UNDEFINED : 0;
    if (first < 0) {
        gate_note_idle_poll();
        return MPI_SUCCESS;
    }
    for (int i = first; i < count; i++) {
        const struct request *request = active_request(handles[i]);
        if (request && request->state == REQUEST_COMPLETE) {
            outcome = peek_into(handles[i], statuses, *completed, outcome);
            indices[(*completed)++] = i;
        }
    }
    return outcome;
}

/* It will now complete one way or the other, and must not be posted again after a restart. */
void request_cancel_receive(struct request *receive)
{
    if (receive->state == REQUEST_IN_MPI && !receive->is_counted) {
        REAL(Cancel, &receive->object.real.request);
        list_remove(&receive->link);
        list_append(&requests.finishing, &receive->link);
        request_poll(receive);
    }
}

/* A send is counted when it starts, so its cancellation always fails, as the standard allows. */
int request_cancel(const MPI_Request *handle)
{
    struct request *request = request_of(*handle);
    if (!request) {
        return MPI_ERR_REQUEST;
    }
    if (request->kind == REQUEST_RECEIVE) {
        request_cancel_receive(request);
    }
    return request->kind == REQUEST_GENERALIZED ? generalized_cancel(request) : MPI_SUCCESS;
}

int request_free(MPI_Request *handle)
{
    struct request *request = request_of(*handle);
    if (!request) {
        return MPI_ERR_REQUEST;
    }
    *handle = MPI_REQUEST_NULL;
    if (request->kind == REQUEST_GENERALIZED) {
        return generalized_abandon(request);
    }
    if (request->state == REQUEST_INACTIVE) {
        request_complete(request, MPI_SUCCESS, STATUS_EMPTY);
    }
    freed_requests_add(&freed_requests, request);
    return MPI_SUCCESS;
}
