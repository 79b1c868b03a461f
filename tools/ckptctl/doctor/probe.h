/* What the doctor and its probe say to each other. */
#pragma once

#define PROBE_FINISH_FILE "finish"
#define PROBE_HAS_PMIX "probe: has PMIx"
#define PROBE_WENT_ON "probe: went on"
