#include "daemon/io/host.h"

#include <stdlib.h>

void free_handle_data(uv_handle_t *handle)
{
    free(handle->data);
}
