#include "tiles.h"

int tiles_across(int width, int tile) { return (width + tile - 1) / tile; }
