/*
 * Every resource module. A new kind of resource is one file, and one line here. This is compiled
 * twice: the restorer leaves out the modules that an image brings back by its own code.
 */
#include "libclient/resources/core/module.h"

/* clang-format off */
#define MODULES(IN_IMAGE, IN_BOTH) \
    /* First, since a child says more than the pipe that leads to it. */ \
    IN_IMAGE(children)          \
    IN_IMAGE(identity)          \
    IN_IMAGE(clocks)            \
    IN_IMAGE(cpu_time)          \
    IN_IMAGE(affinity)          \
    IN_IMAGE(registers)         \
    IN_IMAGE(attributes)        \
    IN_IMAGE(timers)            \
    IN_IMAGE(signals)           \
    IN_BOTH(descriptors)        \
    IN_IMAGE(name_services)     \
    IN_BOTH(streams)            \
    IN_BOTH(open_files)         \
    IN_BOTH(pipes)              \
    IN_BOTH(finished_input)     \
    IN_BOTH(socket_pairs)       \
    IN_BOTH(eventfds)           \
    IN_BOTH(timerfds)           \
    IN_BOTH(signalfds)          \
    IN_BOTH(epolls)             \
    IN_BOTH(duplicates)         \
    IN_IMAGE(thread_files)      \
    IN_IMAGE(mpi_files)         \
    IN_IMAGE(dirty_data)        \
    IN_BOTH(journaled_files)    \
    IN_BOTH(scratch_files)      \
    IN_BOTH(file_list)          \
    IN_BOTH(read_files)         \
    IN_BOTH(mapped_files)       \
    IN_BOTH(unlinked_files)     \
    IN_BOTH(node_memory)        \
    IN_BOTH(working_directory)  \
    /* After the files, which decide how a mapping of one is saved. */ \
    IN_BOTH(shared_memory)      \
    IN_IMAGE(other_ipc)         \
    IN_IMAGE(segment_scan)      \
    IN_BOTH(segments)           \
    IN_IMAGE(lent_memory)       \
    IN_IMAGE(room)              \
    IN_IMAGE(registrations)     \
    IN_BOTH(wiped_memory)       \
    /* Once every use of a file is known. */ \
    IN_IMAGE(scratch_search)    \
    IN_IMAGE(shares)            \
    IN_BOTH(written_files)      \
    IN_BOTH(private_memory)
/* clang-format on */

#define DECLARE(name) extern const struct resource_module name##_module;
#define LIST(name) &name##_module,
#define LEAVE_OUT(name)

MODULES(DECLARE, DECLARE)

#ifdef FOR_RESTORER
const struct resource_module *const resource_modules[] = {MODULES(LEAVE_OUT, LIST) NULL};
#else
const struct resource_module *const resource_modules[] = {MODULES(LIST, LIST) NULL};
#endif
