#include "libclient/restorer/image_check.h"

#include <string.h>

#include "libclient/include/lower_half.h"
#include "libclient/platform/processor.h"
#include "libclient/platform/register_state.h"
#include "libclient/resources/resources.h"

static const char *find_missing_feature(const Store__Image *image)
{
    static const char *names[MACHINE_MAX_FEATURES];
    static size_t count;
    count = count ? count : machine_list_features(names);
    for (size_t i = 0; i < image->n_cpu_features; i++) {
        size_t found = 0;
        while (found < count && strcmp(names[found], image->cpu_features[i]) != 0) {
            found++;
        }
        if (found == count) {
            return image->cpu_features[i];
        }
    }
    return NULL;
}

static int judge_index(struct candidate *candidate)
{
    const Store__Image *image = candidate->reader.index->image;
    if (!image || !resources_are_sound(&candidate->reader, image)) {
        return DAMAGED(&candidate->problem, "%s is damaged: it is not this rank's image",
                       candidate->reader.path);
    }
    if (strcmp(image->machine, MACHINE_NAME) != 0) {
        return REFUSE(&candidate->problem, ENOTSUP,
                      "it was taken on %s, and this node is " MACHINE_NAME, image->machine);
    }
    if (image->lower_half_version > LOWER_HALF_VERSION) {
        return REFUSE(&candidate->problem, ENOTSUP,
                      "it is in a newer format, of ckptd %s; use that release or a later one",
                      candidate->manifest->release);
    }
    const char *missing = find_missing_feature(image);
    if (missing) {
        return REFUSE(&candidate->problem, ENOTSUP,
                      "it was taken on a processor with %s, which this node's lacks", missing);
    }
    uintptr_t page_bytes = image->page_bytes ? image->page_bytes : PAGE_BYTES;
    if (page_bytes != machine_page_bytes()) {
        return REFUSE(&candidate->problem, ENOTSUP,
                      "it was taken with pages of %zu KiB, and this node's kernel has %zu KiB",
                      (size_t)page_bytes >> 10, (size_t)machine_page_bytes() >> 10);
    }
    return register_state_admit(image->register_needs, &candidate->problem);
}

const Store__Image *candidate_open(const struct candidates *candidates, struct candidate *candidate)
{
    bool is_good = candidate_open_part(candidates, candidate) &&
                   candidate_judge(candidate, judge_index(candidate));
    return is_good ? candidate->reader.index->image : NULL;
}
