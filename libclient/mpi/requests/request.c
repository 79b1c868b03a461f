#include "libclient/mpi/requests/request.h"

#include <stdlib.h>

struct requests requests = {
    .posted = LIST_INIT(requests.posted),
    .finishing = LIST_INIT(requests.finishing),
};

/* Requests are never destroyed: a spare one keeps its handle for the next use. */
bool requests_add_spare(void)
{
    static const struct object_class request_class = {OBJECT_REQUEST, NULL, NULL};
    struct request *request = object_new(&request_class, sizeof *request);
    if (request) {
        request_make_spare(request);
    }
    return request != NULL;
}

struct request_extras *request_extras(struct request *request)
{
    if (!request->extras) {
        request->extras_room = (struct request_extras){0};
        request->extras = &request->extras_room;
    }
    return request->extras;
}

void request_free_extras(struct request *request)
{
    struct request_extras *extras = request->extras;
    request->extras = NULL;
    list_remove(&request->object.link);
    recipe_free(extras->recipe);
    free(extras->packed);
    free(extras->generalized);
    if (extras->driver) {
        extras->driver->release(extras->driver);
    }
    if (extras->unborn) {
        object_release(&extras->unborn->object);
    }
    object_release(extras->op);
}
