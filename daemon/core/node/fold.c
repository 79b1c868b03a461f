#include "daemon/core/node/fold.h"

#include <stdlib.h>

#include "common/must.h"
#include "daemon/core/base/bounds.h"
#include "daemon/core/base/messages.h"

void fold_init(struct fold *fold)
{
    *fold = (struct fold){.report = WIRE__NODE_REPORT__INIT};
}

void fold_clear(struct fold *fold)
{
    min_max_table_clear(&fold->min_maxes);
    map_clear(&fold->wait_for);
    free(fold->report.wait_for);
    MAP_FOR_EACH (slot, &fold->sent_totals) {
        free(slot->value);
    }
    map_clear(&fold->sent_totals);
    for (size_t i = 0; i < fold->blob_count; i++) {
        free(fold->blobs[i].data);
    }
    free(fold->blobs);
    for (size_t i = 0; i < fold->part_count; i++) {
        message_discard(fold->parts[i]);
    }
    free(fold->parts);
    fold_init(fold);
}

static void add_alignment(struct fold *fold, const Wire__Report *report)
{
    for (size_t i = 0; i < report->n_counts; i++) {
        min_max_table_add_count(&fold->min_maxes, report->counts[i]);
    }
    fold->report.waiting |= report->waiting;
    fold->report.in_collective |= report->in_collective;
    fold->report.abandonable |= report->abandonable;
    fold->report.busy |= !report->blocked;
}

static int add_sent(struct fold *fold, const Wire__PeerCounts *sent, uint32_t ranks,
                    struct error *error)
{
    if (!peer_counts_are_valid(sent, ranks)) {
        return DAMAGED(error, "gave a malformed bookmark");
    }
    for (size_t i = 0; sent && i < sent->n_ranks; i++) {
        uint64_t *total = map_get(&fold->sent_totals, sent->ranks[i]);
        if (!total) {
            total = must_alloc(1, sizeof *total);
            must_put(&fold->sent_totals, sent->ranks[i], total);
        }
        *total += sent->counts[i];
    }
    return 0;
}

static int take_part(struct fold *fold, const struct rank *rank, Wire__Report *report,
                     struct error *error)
{
    if (!report->part) {
        return DAMAGED(error, "did not say what it saved");
    }
    report->part->rank = rank->number;
    fold->parts = must_resize(fold->parts, fold->part_count + 1, sizeof(Wire__SavedPart *));
    fold->parts[fold->part_count++] = report->part;
    report->part = NULL;
    return 0;
}

static void take_blobs(struct fold *fold, Wire__Report *report)
{
    fold->blobs = report->blobs;
    fold->blob_count = report->n_blobs;
    report->blobs = NULL;
    report->n_blobs = 0;
}

int fold_add(struct fold *fold, Wire__Step step, const struct rank *rank, Wire__Report *report,
             struct error *error)
{
    fold->report.paused_ns = greater_of(fold->report.paused_ns, report->paused_ns);
    switch (step) {
    case WIRE__STEP__STEP_PREPARE:
        fold->report.snapshot = report->snapshot;
        return report->snapshot != 0 ? 0 : DAMAGED(error, "gave the snapshot no id");
    case WIRE__STEP__STEP_ALIGN:
        add_alignment(fold, report);
        return 0;
    case WIRE__STEP__STEP_STOP:
        add_alignment(fold, report);
        fold->report.not_stopped |= !report->stopped;
        return 0;
    case WIRE__STEP__STEP_BOOKMARK:
        return add_sent(fold, report->sent, rank->node->job->ranks, error);
    case WIRE__STEP__STEP_FENCE:
        if (rank->number == 0) {
            take_blobs(fold, report);
        }
        return 0;
    case WIRE__STEP__STEP_DRAIN:
        fold->report.drained_messages += report->drained_messages;
        fold->report.drained_bytes += report->drained_bytes;
        return 0;
    case WIRE__STEP__STEP_QUIESCE:
        fold->report.wants_freeze |= report->wants_freeze;
        return 0;
    case WIRE__STEP__STEP_SAVE:
        return take_part(fold, rank, report, error);
    default:
        return 0;
    }
}

void fold_add_wait_for(struct fold *fold, const Wire__Report *report, uint32_t ranks)
{
    for (size_t i = 0; i < report->n_wait_for; i++) {
        if (report->wait_for[i] < ranks) {
            must_put(&fold->wait_for, report->wait_for[i], fold);
        }
    }
}

Wire__NodeReport *fold_finish(struct fold *fold)
{
    fold->report.wait_for = must_alloc(fold->wait_for.count, sizeof(uint32_t));
    MAP_FOR_EACH (slot, &fold->wait_for) {
        fold->report.wait_for[fold->report.n_wait_for++] = (uint32_t)slot->key;
    }
    fold->report.min_maxes = fold->min_maxes.items;
    fold->report.n_min_maxes = fold->min_maxes.count;
    fold->report.parts = fold->parts;
    fold->report.n_parts = fold->part_count;
    return &fold->report;
}

void fold_move_blobs(struct fold *fold, Wire__NodeReport *report)
{
    report->bookmarks = fold->blobs;
    report->n_bookmarks = fold->blob_count;
    fold->blobs = NULL;
    fold->blob_count = 0;
}

ProtobufCBinaryData fold_pack_bookmark(const struct fold *fold, uint64_t round)
{
    AUTO_FREE uint32_t *receivers = must_alloc(fold->sent_totals.count, sizeof *receivers);
    AUTO_FREE uint64_t *counts = must_alloc(fold->sent_totals.count, sizeof *counts);
    size_t count = 0;
    MAP_FOR_EACH (slot, &fold->sent_totals) {
        receivers[count] = (uint32_t)slot->key;
        counts[count] = *(uint64_t *)slot->value;
        count++;
    }
    Wire__PeerCounts totals = WIRE__PEER_COUNTS__INIT;
    totals.ranks = receivers;
    totals.n_ranks = count;
    totals.counts = counts;
    totals.n_counts = count;

    Wire__Bookmark bookmark = WIRE__BOOKMARK__INIT;
    bookmark.round = round;
    bookmark.totals = &totals;
    return message_pack(&bookmark);
}
