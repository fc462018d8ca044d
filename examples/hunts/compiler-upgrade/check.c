#include <assert.h>

#include "tiles.h"

int main(void) {
  assert(area(3, 4) == 12);
  assert(pitch(100, 64) == 128);
  assert(!is_past_edge());
  return 0;
}
