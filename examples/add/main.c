// Calls the kernel's linalg output, once upstream MLIR has built it as docs/linalg.md shows.
#include <stdint.h>
#include <stdio.h>

typedef struct {
  float *allocated, *aligned;
  int64_t offset;
} Pointer;

void add(int64_t x_rank, Pointer *x, int64_t y_rank, Pointer *y, int64_t out_rank, Pointer *out, int32_t n,
         int32_t size_x, int32_t size_y, int32_t size_z, int32_t id_x, int32_t id_y, int32_t id_z);

int main(void) {
  enum { COUNT = 12, PROGRAMS = 3 };
  float x[COUNT], y[COUNT], out[COUNT] = {0};
  for (int i = 0; i < COUNT; i++) {
    x[i] = i;
    y[i] = 10 * (i + 1);
  }
  for (int id = 0; id < PROGRAMS; id++)
    add(0, &(Pointer){x, x, 0}, 0, &(Pointer){y, y, 0}, 0, &(Pointer){out, out, 0}, 10, PROGRAMS, 1, 1, id, 0, 0);
  for (int i = 0; i < COUNT; i++)
    printf(i + 1 < COUNT ? "%g " : "%g\n", out[i]);
}
