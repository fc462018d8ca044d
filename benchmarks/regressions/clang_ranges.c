/* Nothing here overflows, and the comparison at the end is false. */
enum { FACTOR = 6000000 };
int seed = 1, first, second;

__attribute__((noinline)) int compare(void) {
  first = -(FACTOR + 1) * seed + FACTOR;
  while (first >= FACTOR + 1) first = seed + FACTOR;
  second = -FACTOR * first - (FACTOR + 1);
  if (FACTOR * second >= first) return 1;
  return 0;
}

int main(void) { return compare(); }
