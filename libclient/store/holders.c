#include "libclient/store/holders.h"

#include <stdlib.h>

#include "common/map.h"
#include "common/memory.h"

/* A rank's claim, or its share. */
struct holding {
    uint32_t rank;
    void *item;
};

/* Ranks freeze one after another, so the later view of a file holds what all have written. */
static bool is_better_claim(const Store__Manifest *manifest, struct holding one,
                            struct holding other)
{
    const Store__Claim *claim = one.item;
    const Store__Claim *rival = other.item;
    if (claim->whole != rival->whole) {
        return claim->whole;
    }
    if (!claim->whole && claim->length != rival->length) {
        return claim->length > rival->length;
    }
    return manifest->parts[one.rank]->captured_unix_ns >
           manifest->parts[other.rank]->captured_unix_ns;
}

/* The holding that the map has for the key, which is `offer` if it had none. NULL: no memory. */
static struct holding *find_or_add(struct map *holdings, uint64_t key, struct holding offer)
{
    struct holding *known = map_get(holdings, key);
    if (!known && map_reserve(holdings, 1) && (known = try_copy(&offer, 1, sizeof offer))) {
        map_put_reserved(holdings, key, known);
    }
    return known;
}

static void free_holdings(struct map *holdings)
{
    MAP_FOR_EACH (slot, holdings) {
        free(slot->value);
    }
    map_clear(holdings);
}

static bool find_best_claims(const Store__Manifest *manifest, struct map *best_claims)
{
    for (uint32_t rank = 0; rank < manifest->n_parts; rank++) {
        const Store__Part *part = manifest->parts[rank];
        for (size_t i = 0; i < part->n_claims; i++) {
            struct holding own = {rank, part->claims[i]};
            struct holding *best = find_or_add(best_claims, part->claims[i]->key, own);
            if (!best) {
                return false;
            }
            if (is_better_claim(manifest, own, *best)) {
                *best = own;
            }
        }
    }
    return true;
}

static bool register_owner(Store__Manifest *manifest, uint64_t key, uint32_t rank)
{
    Store__Part *part = manifest->parts[holders_registrar(manifest, key)];
    Store__Owner owner = STORE__OWNER__INIT;
    owner.key = key;
    owner.rank = rank;
    if (!TRY_GROW(part->owners, part->n_owners + 1) ||
        !(part->owners[part->n_owners] = try_copy(&owner, 1, sizeof owner))) {
        return false;
    }
    part->n_owners++;
    return true;
}

static bool note_owners(Store__Manifest *manifest)
{
    struct map best_claims = {0};
    bool has_memory = find_best_claims(manifest, &best_claims);
    MAP_FOR_EACH (slot, &best_claims) {
        const struct holding *best = slot->value;
        has_memory = has_memory && register_owner(manifest, slot->key, best->rank);
    }
    free_holdings(&best_claims);
    return has_memory;
}

static bool note_mates(Store__Manifest *manifest, struct map *first_shares)
{
    for (uint32_t rank = 0; rank < manifest->n_parts; rank++) {
        const Store__Part *part = manifest->parts[rank];
        for (size_t i = 0; i < part->n_shares; i++) {
            Store__Share *share = part->shares[i];
            const struct holding *first =
                find_or_add(first_shares, share->key, (struct holding){rank, share});
            if (!first) {
                return false;
            }
            Store__Share *first_share = first->item;
            share->first_holder = first->rank;
            if (first->rank != rank) {
                share->has_other_holder = true;
                first_share->has_other_holder = true;
            }
        }
    }
    return true;
}

bool holders_note(Store__Manifest *manifest)
{
    struct map first_shares = {0};
    bool has_memory = note_mates(manifest, &first_shares);
    free_holdings(&first_shares);
    return has_memory && note_owners(manifest);
}

uint32_t holders_registrar(const Store__Manifest *manifest, uint64_t key)
{
    return (uint32_t)(key % manifest->n_parts);
}

uint32_t holders_find_owner(const Store__Manifest *manifest, uint64_t key)
{
    const Store__Part *part = manifest->parts[holders_registrar(manifest, key)];
    for (size_t i = 0; i < part->n_owners; i++) {
        if (part->owners[i]->key == key) {
            return part->owners[i]->rank;
        }
    }
    return NO_OWNER_RANK;
}
