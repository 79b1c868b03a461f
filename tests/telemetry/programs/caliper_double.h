/* The two functions behind Caliper's CALI_MARK_BEGIN and CALI_MARK_END. */
#pragma once

__attribute__((visibility("default"))) void cali_begin_region(const char *name);
__attribute__((visibility("default"))) void cali_end_region(const char *name);
