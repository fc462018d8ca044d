#include "tiles.h"

int pitch(int width, int alignment) { return tiles_across(width, alignment) * alignment; }
