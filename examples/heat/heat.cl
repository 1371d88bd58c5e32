// Round t of the heat equation. The left edge warms from 20 to 100 degrees; the others are insulated.
kernel void relax(global const float *u, global float *next, int t, float rate) {
    int x = get_global_id(0), y = get_global_id(1);
    int width = get_global_size(0), height = get_global_size(1);
    int here = y * width + x;

    if (x == 0) {
        next[here] = min(20 + t, 100);
        return;
    }
    float right = x + 1 < width ? u[here + 1] : u[here];
    float above = y > 0 ? u[here - width] : u[here];
    float below = y + 1 < height ? u[here + width] : u[here];
    next[here] = u[here] + rate * (u[here - 1] + right + above + below - 4 * u[here]);
}
