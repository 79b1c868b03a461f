#include "tests/sim/fence.h"

#include <string.h>

#include "tests/sim/agent.h"

static struct {
    unsigned entered[MOST_RANKS];
    ProtobufCBinaryData blobs[MOST_RANKS];
    unsigned newest;
    uint64_t newest_round;
} fences;

void fence_reset(void)
{
    memset(&fences, 0, sizeof fences);
}

void fence_enter(unsigned rank, uint64_t round, ProtobufCBinaryData blob)
{
    if (++fences.entered[rank] > fences.newest) {
        fences.newest = fences.entered[rank];
        fences.newest_round = round;
    }
    EXPECT(fences.entered[rank] == fences.newest && fences.newest_round == round,
           "rank %u's fence of round %ju has met one of another round", rank, (uintmax_t)round);
    if (blob.len > 0) {
        fences.blobs[rank].len = blob.len;
        fences.blobs[rank].data = memcpy(world_alloc(blob.len), blob.data, blob.len);
    }
    for (unsigned other = 0; other < world.ranks && fence_is_complete(rank); other++) {
        agent_ring(other);
    }
}

bool fence_is_complete(unsigned rank)
{
    for (unsigned other = 0; other < world.ranks; other++) {
        if (fences.entered[other] < fences.entered[rank]) {
            return false;
        }
    }
    return true;
}

ProtobufCBinaryData fence_read(unsigned publisher)
{
    EXPECT(publisher < world.ranks && fences.blobs[publisher].len > 0,
           "rank %u has published nothing", publisher);
    return fences.blobs[publisher];
}
