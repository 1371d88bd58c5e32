// Rectangles, images and maps, with pitches, against the same copies made on the host.
#include "client.h"

// Large enough that a transfer is cut into pieces.
enum { ROOM = 6 << 20 };
static unsigned char source[ROOM], model[ROOM], seen[ROOM], expected[ROOM];

typedef struct {
    size_t origin[3], row, slice;
} Frame;

static size_t at(Frame frame, size_t y, size_t z) {
    return frame.origin[0] + (frame.origin[1] + y) * frame.row + (frame.origin[2] + z) * frame.slice;
}

static void copy(unsigned char *to, Frame into, const unsigned char *from, Frame out_of, const size_t *size) {
    for (size_t z = 0; z < size[2]; z++)
        for (size_t y = 0; y < size[1]; y++)
            memcpy(to + at(into, y, z), from + at(out_of, y, z), size[0]);
}

static Frame any_frame(const size_t *size) {
    size_t row = size[0] + rand() % 3 * 7;
    return (Frame){{rand() % 9, rand() % 3, rand() % 2}, row, row * (size[1] + rand() % 3)};
}

static void clear(void) {
    memset(seen, 0, ROOM);
    memset(expected, 0, ROOM);
}

static void rectangles(void) {
    cl_mem buffer = buffer_of(ROOM, model);
    for (int round = 0; round < 12; round++) {
        const size_t *size = round % 4 ? SIZES(1 + rand() % 40, 1 + rand() % 5, 1 + rand() % 4) : SIZES(1500, 800, 2);
        Frame device = any_frame(size), in = any_frame(size), out = any_frame(size);
        OK(clEnqueueWriteBufferRect(queue, buffer, round % 2, device.origin, in.origin, size, device.row, device.slice,
                                    in.row, in.slice, source, NO_EVENTS));
        copy(model, device, source, in, size);
        clear();
        OK(clEnqueueReadBufferRect(queue, buffer, CL_TRUE, device.origin, out.origin, size, device.row, device.slice,
                                   out.row, out.slice, seen, NO_EVENTS));
        copy(expected, out, model, device, size);
        OK(memcmp(seen, expected, ROOM));
    }
    OK(clEnqueueReadBuffer(queue, buffer, CL_TRUE, 0, ROOM, seen, NO_EVENTS));
    OK(memcmp(seen, model, ROOM));
}

static const cl_image_format RGBA8 = {CL_RGBA, CL_UNSIGNED_INT8};

// `origin` and `region` are in pixels as OpenCL takes them; `corner` and `size` are the same in bytes, rows and slices.
static void image(cl_image_desc shape, const size_t *origin, const size_t *region, const size_t *corner,
                  const size_t *size) {
    Frame given = {{corner[0], corner[1], corner[2]}, shape.image_row_pitch, shape.image_slice_pitch};
    cl_mem image = MADE(clCreateImage(context, CL_MEM_COPY_HOST_PTR, &RGBA8, &shape, source, &status));
    Frame out = {{0}, size[0] + 8, shape.image_slice_pitch ? (size[0] + 8) * (size[1] + 1) : 0};
    clear();
    OK(clEnqueueReadImage(queue, image, CL_TRUE, origin, region, out.row, out.slice, seen, NO_EVENTS));
    copy(expected, out, source, given, size);
    OK(memcmp(seen, expected, ROOM));

    OK(clEnqueueWriteImage(queue, image, CL_FALSE, origin, region, out.row, out.slice, source + 100, NO_EVENTS));
    Frame mapped = {{0}, 0, 0};
    unsigned char *pixels = MADE(clEnqueueMapImage(queue, image, CL_TRUE, CL_MAP_READ, origin, region, &mapped.row,
                                                   &mapped.slice, NO_EVENTS, &status));
    copy(seen, out, pixels, mapped, size);
    copy(expected, out, source + 100, out, size);
    OK(memcmp(seen, expected, ROOM));
    OK(clEnqueueUnmapMemObject(queue, image, pixels, NO_EVENTS));
}

static void images(void) {
    cl_image_desc shape = {
        .image_width = 10, .image_height = 6, .image_depth = 4, .image_array_size = 5, .image_row_pitch = 48};
    shape.image_type = CL_MEM_OBJECT_IMAGE2D;
    image(shape, SIZES(2, 1, 0), SIZES(5, 3, 1), SIZES(8, 1, 0), SIZES(20, 3, 1));
    shape.image_slice_pitch = 48 * 7;
    shape.image_type = CL_MEM_OBJECT_IMAGE3D;
    image(shape, SIZES(2, 1, 1), SIZES(5, 3, 2), SIZES(8, 1, 1), SIZES(20, 3, 2));
    shape.image_type = CL_MEM_OBJECT_IMAGE1D_ARRAY;
    image(shape, SIZES(2, 1, 0), SIZES(5, 3, 1), SIZES(8, 0, 1), SIZES(20, 1, 3));
}

static void sampling(void) {
    cl_kernel kernel = compiled("kernel void k(global int *out, read_only image2d_t in, sampler_t sampler) {"
                                "  *out = read_imageui(in, sampler, (int2)(9, 9)).z; }");
    cl_mem in = MADE(clCreateImage2D(context, CL_MEM_READ_ONLY, &RGBA8, 4, 4, 0, NULL, &status));
    cl_sampler sampler = MADE(clCreateSampler(context, CL_FALSE, CL_ADDRESS_CLAMP_TO_EDGE, CL_FILTER_NEAREST, &status));
    cl_mem out = buffer_of(4, NULL);
    OK(clEnqueueFillImage(queue, in, (cl_uint[]){1, 2, 3, 4}, SIZES(0), SIZES(4, 4, 1), NO_EVENTS));
    OK(clSetKernelArg(kernel, 1, sizeof in, &in));
    OK(clSetKernelArg(kernel, 2, sizeof sampler, &sampler));
    launch(queue, kernel, out, 1, NULL);
    EQUAL(int_at(queue, out, 0), 3);
}

static void maps(cl_mem_flags flags) {
    static int host[2048];
    for (int index = 0; index < 2048; index++)
        host[index] = index;
    cl_kernel twice = compiled("kernel void k(global int *x) { x[get_global_id(0)] *= 2; }");
    cl_mem buffer = MADE(clCreateBuffer(context, flags, sizeof host, host, &status));
    cl_mem half =
        MADE(clCreateSubBuffer(buffer, 0, CL_BUFFER_CREATE_TYPE_REGION, &(cl_buffer_region){4096, 4096}, &status));
    launch(queue, twice, half, 1024, NULL);

    int *mapped = MADE(clEnqueueMapBuffer(queue, half, CL_TRUE, CL_MAP_READ | CL_MAP_WRITE, 8, 8, NO_EVENTS, &status));
    EQUAL(mapped == host + 1026, flags == CL_MEM_USE_HOST_PTR);
    EQUAL(mapped[0], 2052);
    EQUAL(INFO(cl_uint, clGetMemObjectInfo, half, CL_MEM_MAP_COUNT), 1);
    mapped[1] = -5;
    OK(clEnqueueUnmapMemObject(queue, half, mapped, NO_EVENTS));
    mapped = MADE(clEnqueueMapBuffer(queue, buffer, CL_TRUE, CL_MAP_WRITE_INVALIDATE_REGION, 4, 4, NO_EVENTS, &status));
    *mapped = -6;
    OK(clEnqueueUnmapMemObject(queue, buffer, mapped, NO_EVENTS));
    launch(queue, twice, buffer, 2048, NULL);
    EQUAL(int_at(queue, buffer, 1027), -10);
    EQUAL(int_at(queue, buffer, 1), -12);
    EQUAL(int_at(queue, buffer, 2), 4);
}

// A blocking write may skip its wait, but not while an earlier command still uses the host's memory.
static void host_memory_is_used_in_order(void) {
    cl_mem first = buffer_of(4, &(int){1}), second = buffer_of(4, NULL);
    for (int round = 0; round < 100; round++) {
        int lent = round, passed = -1;
        OK(clEnqueueWriteBuffer(queue, first, CL_FALSE, 0, 4, &lent, NO_EVENTS));
        OK(clEnqueueWriteBuffer(queue, second, CL_TRUE, 0, 4, &passed, NO_EVENTS));
        lent = -2;
        OK(clEnqueueReadBuffer(queue, first, CL_FALSE, 0, 4, &passed, NO_EVENTS));
        OK(clEnqueueWriteBuffer(queue, second, round % 2, 0, 4, &passed, NO_EVENTS));
        EQUAL(int_at(queue, second, 0), round);
    }
}

int main(void) {
    srand(1);
    for (size_t index = 0; index < ROOM; index++)
        source[index] = rand();
    open_devices(1);
    rectangles();
    images();
    sampling();
    maps(CL_MEM_USE_HOST_PTR);
    maps(CL_MEM_COPY_HOST_PTR);
    host_memory_is_used_in_order();
}
