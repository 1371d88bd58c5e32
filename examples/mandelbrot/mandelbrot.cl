// The colour of the point c: black inside the set, else by how long it takes to escape.
float3 shade(float2 c, int iterations) {
    float2 z = 0;
    for (int i = 0; i < iterations; i++) {
        z = (float2)(z.x * z.x - z.y * z.y, 2 * z.x * z.y) + c;
        if (dot(z, z) > 65536) {
            // A fractional count of steps leaves no bands between the colours.
            float steps = fmax(i + 5 - log2(log2(dot(z, z))), 1.0f);
            float3 hue = 0.5f + 0.5f * cos(2.3f * log(steps) + (float3)(-2.2f, -1.6f, -0.9f) - 5.0f);
            return hue * steps * steps / (steps * steps + 120);
        }
    }
    return 0;
}

kernel void mandelbrot(global uchar *picture, float2 centre, float pixel, int iterations) {
    int x = get_global_id(0), y = get_global_id(1);
    int width = get_global_size(0), height = get_global_size(1);

    // Four samples in each pixel smooth the edges.
    float3 sum = 0;
    for (int i = 0; i < 4; i++) {
        float2 place = (float2)(x + 0.25f + 0.5f * (i % 2) - 0.5f * width, 0.5f * height - y - 0.25f - 0.5f * (i / 2));
        sum += shade(centre + pixel * place, iterations);
    }
    vstore3(convert_uchar3_sat_rte(255 * sqrt(sum / 4)), (size_t)y * width + x, picture);
}
