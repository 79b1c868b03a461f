/* Whether an image's numbers fit together, so that the rest of the restorer can follow them. */
#pragma once

#include "libclient/store/part_reader.h"

bool image_is_sound(const struct part_reader *reader, const Store__Image *image);
