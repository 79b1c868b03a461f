/* libsystemd, or in a build without it, what it does for a daemon that systemd has not started. */
#pragma once

#include "config.h"

#if CKPTD_HAS_SYSTEMD

#include <systemd/sd-daemon.h>
#include <systemd/sd-journal.h>

#else

static inline int without_systemd(int result, ...)
{
    return result;
}

#define SD_LISTEN_FDS_START 3
#define sd_listen_fds(...) without_systemd(0, __VA_ARGS__)
#define sd_notify(...) without_systemd(0, __VA_ARGS__)
#define sd_notifyf(...) without_systemd(0, __VA_ARGS__)
#define sd_watchdog_enabled(...) without_systemd(0, __VA_ARGS__)
#define sd_journal_send(...) without_systemd(-1, __VA_ARGS__)

#endif
