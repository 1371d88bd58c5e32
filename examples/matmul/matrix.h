#ifndef MATRIX_H
#define MATRIX_H

// An element of a row-major matrix, or 0 beyond its edges.
float element(global const float *matrix, int rows, int columns, int row, int column) {
    return row < rows && column < columns ? matrix[(size_t)row * columns + column] : 0;
}

#endif
