/* The largest element of each row, from C: cc row_max.c $(pkg-config --cflags --libs tenfold) */
#include <stdio.h>
#include <tenfold/tenfold.h>

int main(void) {
  float values[2][3] = {{1, 5, 2}, {-4, -3, -9}};
  float largest[2];
  const int64_t shape[] = {2, 3};
  const int64_t axis = 1;
  const tenfold_view x = {
      .size = sizeof x, .data = values, .dtype = TENFOLD_FLOAT32, .rank = 2, .shape = shape};
  const tenfold_view y = {
      .size = sizeof y, .data = largest, .dtype = TENFOLD_FLOAT32, .rank = 1, .shape = shape};

  if (tenfold_reduce(TENFOLD_MAX, &x, &axis, 1, &y, NULL, NULL) != TENFOLD_OK) {
    fprintf(stderr, "%s\n", tenfold_last_error());
    return 1;
  }
  printf("%g %g\n", largest[0], largest[1]);
  return 0;
}
