// One context over two nodes: a buffer follows the commands that use it.
#include "client.h"

enum { ITEMS = 1 << 19 };

int main(void) {
    open_devices(2);
    cl_command_queue queues[2] = {queue, MADE(clCreateCommandQueue(context, devices[1], 0, &status))};
    cl_kernel step = compiled("kernel void k(global int *x) { size_t i = get_global_id(0); x[i] = 2 * x[i] + 1; }");
    static int zeros[ITEMS];
    cl_mem buffer = buffer_of(sizeof zeros, zeros);

    cl_event last = MADE(clCreateUserEvent(context, &status)), gate = last;
    OK(clSetKernelArg(step, 0, sizeof buffer, &buffer));
    for (int round = 0; round < 10; round++)
        OK(clEnqueueNDRangeKernel(queues[round % 2], step, 1, NULL, SIZES(ITEMS), NULL, 1, &last, &last));
    OK(clSetUserEventStatus(gate, CL_COMPLETE));
    OK(clWaitForEvents(1, &last));
    EQUAL(int_at(queues[0], buffer, ITEMS - 1), 1023);

    // Each device changes its own half at the same time, and neither change is lost.
    for (size_t side = 0; side < 2; side++) {
        cl_buffer_region half = {side * sizeof zeros / 2, sizeof zeros / 2};
        cl_mem part = MADE(clCreateSubBuffer(buffer, 0, CL_BUFFER_CREATE_TYPE_REGION, &half, &status));
        launch(queues[side], step, part, ITEMS / 2, NULL);
    }
    OK(clFinish(queues[0]) | clFinish(queues[1]));
    OK(clEnqueueWriteBuffer(queues[0], buffer, CL_TRUE, 4, 4, &(int){-7}, NO_EVENTS));
    OK(clEnqueueMigrateMemObjects(queues[1], 1, &buffer, 0, NO_EVENTS));
    EQUAL(int_at(queues[1], buffer, 0), 2047);
    EQUAL(int_at(queues[1], buffer, 1), -7);
    EQUAL(int_at(queues[0], buffer, ITEMS - 1), 2047);
}
