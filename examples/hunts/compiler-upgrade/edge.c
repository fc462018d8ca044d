#include "tiles.h"

enum { STRIDE = 7000000 };
int count = 1, row, column;

/* Nothing here overflows: `row` and `column` both become -1, so the answer is 0. */
int is_past_edge(void) {
  row = count * -(STRIDE + 1) + STRIDE;
  while (row > STRIDE) row = count + STRIDE;
  column = -STRIDE * row - (STRIDE + 1);
  if (STRIDE * column >= row) return 1;
  return 0;
}
