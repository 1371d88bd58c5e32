// Threads make seeded, random commands on shared queues of two devices, and compare with the same done on the host.
#include "client.h"

enum { THREADS = 3, QUEUES = 4, BUFFERS = 3, ITEMS = 64, STEPS = 24, ROUNDS = 25 };
static cl_command_queue queues[QUEUES];
static cl_program mixing;

typedef struct {
    unsigned seed;
    cl_kernel kernel;
    cl_mem buffers[BUFFERS];
    unsigned model[BUFFERS][ITEMS];
    // Each step has host memory of its own, since none blocks.
    unsigned host[STEPS][ITEMS], expected[STEPS][ITEMS];
} Walk;

static unsigned below(Walk *walk, unsigned limit) {
    return rand_r(&walk->seed) % limit;
}

// Adds one command that follows `last`, and replaces that with its event.
static void step(Walk *walk, int number, cl_event *last) {
    cl_command_queue on = queues[below(walk, QUEUES)];
    unsigned which = below(walk, BUFFERS), other = (which + 1) % BUFFERS, value = below(walk, 1000);
    size_t start = below(walk, 2) * below(walk, ITEMS), count = start ? 1 + below(walk, ITEMS - start) : ITEMS;
    cl_mem buffer = walk->buffers[which], source = walk->buffers[other];
    unsigned *model = walk->model[which] + start, *host = walk->host[number], *expected = walk->expected[number];
    cl_event after = *last;
    switch (below(walk, 5)) {
    case 0:
        for (size_t index = 0; index < count; index++)
            model[index] = host[index] = expected[index] = value + index;
        OK(clEnqueueWriteBuffer(on, buffer, CL_FALSE, 4 * start, 4 * count, host, 1, &after, last));
        break;
    case 1:
        memcpy(expected, model, 4 * count);
        OK(clEnqueueReadBuffer(on, buffer, CL_FALSE, 4 * start, 4 * count, host, 1, &after, last));
        break;
    case 2:
        memcpy(model, walk->model[other], 4 * count);
        OK(clEnqueueCopyBuffer(on, source, buffer, 0, 4 * start, 4 * count, 1, &after, last));
        break;
    case 3: {
        cl_event mapped;
        void *bytes = MADE(
            clEnqueueMapBuffer(on, buffer, CL_FALSE, CL_MAP_WRITE, 4 * start, 4 * count, 1, &after, &mapped, &status));
        OK(clEnqueueUnmapMemObject(queues[below(walk, QUEUES)], buffer, bytes, 1, &mapped, last));
        OK(clReleaseEvent(mapped));
        break;
    }
    default:
        for (size_t index = 0; index < count; index++)
            model[index] = 3 * model[index] + walk->model[other][start + index];
        OK(clSetKernelArg(walk->kernel, 0, sizeof buffer, &buffer));
        OK(clSetKernelArg(walk->kernel, 1, sizeof source, &source));
        OK(clEnqueueNDRangeKernel(on, walk->kernel, 1, &start, &count, SIZES(1), 1, &after, last));
    }
    OK(clReleaseEvent(after));
}

static void *wander(void *seed) {
    Walk walk = {.seed = (size_t)seed, .kernel = kernel_of(mixing)};
    for (int which = 0; which < BUFFERS; which++)
        walk.buffers[which] = buffer_of(sizeof walk.model[which], walk.model[which]);
    for (int round = 0; round < ROUNDS; round++) {
        cl_event gate = MADE(clCreateUserEvent(context, &status)), last = gate;
        OK(clRetainEvent(gate));
        for (int number = 0, opening = below(&walk, STEPS); number < STEPS; number++) {
            step(&walk, number, &last);
            if (number == opening)
                OK(clSetUserEventStatus(gate, CL_COMPLETE));
        }
        OK(clWaitForEvents(1, &last));
        OK(memcmp(walk.host, walk.expected, sizeof walk.host));
        OK(clReleaseEvent(gate) | clReleaseEvent(last));
    }
    return NULL;
}

int main(void) {
    open_devices(2);
    mixing = built(from_source("kernel void k(global uint *x, constant uint *y) {"
                               "  size_t i = get_global_id(0); x[i] = 3 * x[i] + y[i]; }"),
                   NULL);
    for (int index = 0; index < QUEUES; index++) {
        cl_command_queue_properties flags =
            index < 2 ? 0 : CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE | CL_QUEUE_PROFILING_ENABLE;
        queues[index] = MADE(clCreateCommandQueue(context, devices[index % 2], flags, &status));
    }
    in_threads(THREADS, wander);
}
