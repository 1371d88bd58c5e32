#include "matrix.h"

// Small whole numbers, so that the product is exact and easy to check.
kernel void pattern(global float *matrix, int period) {
    size_t i = get_global_id(0);
    matrix[i] = (int)(i % period) - period / 2;
}

// c[m][n] = a[m][k] * b[k][n]. A work-group computes one tile of c.
kernel __attribute__((reqd_work_group_size(TILE, TILE, 1)))
void multiply(global const float *a, global const float *b, global float *c, int m, int k, int n) {
    local float a_tile[TILE][TILE], b_tile[TILE][TILE];
    int column = get_global_id(0), row = get_global_id(1);
    int x = get_local_id(0), y = get_local_id(1);

    float sum = 0;
    for (int start = 0; start < k; start += TILE) {
        a_tile[y][x] = element(a, m, k, row, start + x);
        b_tile[y][x] = element(b, k, n, start + y, column);
        barrier(CLK_LOCAL_MEM_FENCE);
        for (int i = 0; i < TILE; i++)
            sum += a_tile[y][i] * b_tile[i][x];
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    if (row < m && column < n)
        c[(size_t)row * n + column] = sum;
}
