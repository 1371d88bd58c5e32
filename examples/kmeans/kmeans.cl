// The first points are the first centres, so every run gives the same answer.
kernel void seed(global const float2 *points, int count, global float2 *centres) {
    centres[get_global_id(0)] = points[get_global_id(0) % count];
}

// Gives each point to its nearest centre, and counts those that change.
kernel void assign(global const float2 *points, global const float2 *centres, int k, global int *labels,
                   global int *moved) {
    size_t i = get_global_id(0);
    int nearest = 0;
    for (int c = 1; c < k; c++)
        if (distance(points[i], centres[c]) < distance(points[i], centres[nearest]))
            nearest = c;
    if (labels[i] != nearest)
        atomic_inc(moved);
    labels[i] = nearest;
}

// A work-group moves one centre to the mean of its points. A sum holds x, y and a count.
kernel void recentre(global const float2 *points, global const int *labels, int count, global float2 *centres,
                     local float4 *sums) {
    int cluster = get_group_id(0), me = get_local_id(0), group = get_local_size(0);
    float4 sum = 0;
    for (int i = me; i < count; i += group)
        if (labels[i] == cluster)
            sum += (float4)(points[i], 1, 0);
    sums[me] = sum;
    barrier(CLK_LOCAL_MEM_FENCE);

    if (me == 0) {
        for (int i = 1; i < group; i++)
            sum += sums[i];
        if (sum.z > 0)
            centres[cluster] = sum.xy / sum.z;
    }
}
