#include "libclient/profile/calls.h"

THREAD_LOCAL struct meter *running_meter;
_Atomic unsigned calls_era;
