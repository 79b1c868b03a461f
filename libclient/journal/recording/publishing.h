/* How the recorder's entries get into the journals. */
#pragma once

#include "libclient/journal/recording/recorder.h"

struct path publishing_newest_file(const struct recorder *recorder, const char *name);
/* It may miss one that another node has just made, which costs only the work of a second. */
bool publishing_is_done(const struct recorder *recorder, const char *name);

/* Marks the journal at this place in the recorder's list as lacking the subject. */
void publishing_add_gap(const struct recorder *recorder, size_t index);

/*
 * Puts the recorder's buffer in place. It is durable only after publishing_sync(). A journal that
 * cannot take it gets a gap, and the call fails only if all do.
 */
int publishing_add_entry(struct recorder *recorder, const char *name);
/* Keeps the file itself, where it has moved or `name_entry` is yet to come. False if it cannot. */
bool publishing_add_link(struct recorder *recorder, int fd, uint64_t key, const char *name_entry);
/* A symbolic link. False if some journal has no room even for that. */
bool publishing_add_note(struct recorder *recorder, const char *name, const char *target);
int publishing_sync(struct recorder *recorder);
/* For a change that hangs on this entry alone, and on whatever the recorder has added. */
int publishing_sync_entry(struct recorder *recorder, const char *name);
