// Memory that is released, or whose map fails, while commands still use it. Run with 64 MiB on each of two devices.
#include "client.h"

#include <stdatomic.h>
#include <unistd.h>

enum { MIB = 1 << 20 };

static void fill(cl_command_queue on, cl_mem buffer, int value, size_t size) {
    OK(clEnqueueFillBuffer(on, buffer, &value, sizeof value, 0, size, NO_EVENTS));
}

static void a_mapped_pointer_outlives_its_buffer_for_a_transfer(void) {
    cl_mem pinned = buffer_of(8 * MIB, NULL), target = buffer_of(8 * MIB, NULL);
    fill(queue, pinned, 7, 8 * MIB);
    void *bytes = MADE(clEnqueueMapBuffer(queue, pinned, CL_TRUE, CL_MAP_READ, 0, 8 * MIB, NO_EVENTS, &status));
    cl_event gate = MADE(clCreateUserEvent(context, &status));
    OK(clEnqueueWriteBuffer(queue, target, CL_FALSE, 0, 8 * MIB, bytes, 1, &gate, NULL));
    OK(clEnqueueUnmapMemObject(queue, pinned, bytes, NO_EVENTS));
    OK(clReleaseMemObject(pinned));
    OK(clSetUserEventStatus(gate, CL_COMPLETE));
    EQUAL(int_at(queue, target, 2 * MIB - 1), 7);
    OK(clReleaseMemObject(target));
}

static void a_failed_map_writes_nothing_back(void) {
    cl_mem buffer = buffer_of(sizeof(int), &(int){9});
    cl_event gate = MADE(clCreateUserEvent(context, &status));
    void *bytes = MADE(clEnqueueMapBuffer(queue, buffer, CL_FALSE, CL_MAP_WRITE, 0, 4, 1, &gate, NULL, &status));
    OK(clEnqueueUnmapMemObject(queue, buffer, bytes, NO_EVENTS));
    OK(clSetUserEventStatus(gate, -5));
    EQUAL(int_at(queue, buffer, 0), 9);
}

static void released_temporaries_take_no_room(void) {
    for (int round = 0; round < 20; round++) {
        cl_mem temporary = buffer_of(16 * MIB, NULL);
        fill(queue, temporary, round, 4096);
        OK(clReleaseMemObject(temporary));
    }
    OK(clFinish(queue));
}

static void a_buffer_that_has_moved_takes_no_room_where_it_was(void) {
    cl_command_queue other = MADE(clCreateCommandQueue(context, devices[1], 0, &status));
    cl_mem buffers[6];
    for (int index = 0; index < 6; index++) {
        buffers[index] = buffer_of(16 * MIB, NULL);
        fill(queue, buffers[index], index, 16 * MIB);
        OK(clFinish(queue));
        if (index < 3)
            fill(other, buffers[index], -index, 16 * MIB);
        OK(clFinish(other));
    }
    for (int index = 0; index < 6; index++)
        OK(clReleaseMemObject(buffers[index]));
}

static void CL_CALLBACK note(cl_mem buffer, void *destroyed) {
    (void)buffer;
    atomic_store((atomic_int *)destroyed, 1);
}

static void a_destructor_runs_without_a_wait(void) {
    static atomic_int destroyed;
    cl_mem buffer = buffer_of(4096, NULL);
    OK(clSetMemObjectDestructorCallback(buffer, note, &destroyed));
    fill(queue, buffer, 1, 4096);
    OK(clReleaseMemObject(buffer));
    for (int tries = 0; tries < 6000 && !destroyed; tries++)
        usleep(10000);
    HOLDS(destroyed);
}

int main(void) {
    open_devices(2);
    a_mapped_pointer_outlives_its_buffer_for_a_transfer();
    a_failed_map_writes_nothing_back();
    released_temporaries_take_no_room();
    a_buffer_that_has_moved_takes_no_room_where_it_was();
    a_destructor_runs_without_a_wait();
}
