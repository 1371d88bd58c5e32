// User events, callbacks, polling, profiling and out-of-order queues.
#include "client.h"
#include <semaphore.h>

static cl_kernel increment;
static sem_t called;

static cl_int status_of(cl_event event) {
    return INFO(cl_int, clGetEventInfo, event, CL_EVENT_COMMAND_EXECUTION_STATUS);
}

static cl_event fill(cl_command_queue on, cl_mem buffer, int value, cl_event after) {
    cl_event event;
    OK(clEnqueueFillBuffer(on, buffer, &value, 4, 0, 4, 1, &after, &event));
    return event;
}

static void a_user_event_holds_only_what_follows_it(cl_command_queue held, cl_command_queue free) {
    cl_mem buffer = buffer_of(4, &(int){1});
    cl_event gate = MADE(clCreateUserEvent(context, &status)), filled = fill(held, buffer, 7, gate);
    EQUAL(int_at(free, buffer, 0), 1);
    EQUAL(status_of(filled), CL_QUEUED);
    OK(clEnqueueBarrierWithWaitList(held, NO_EVENTS));
    launch(held, increment, buffer, 1, NULL);
    OK(clSetUserEventStatus(gate, CL_COMPLETE));
    EQUAL(clSetUserEventStatus(gate, CL_COMPLETE), CL_INVALID_OPERATION);
    OK(clFinish(held));
    EQUAL(int_at(free, buffer, 0), 8);
}

static void a_failed_event_fails_what_waits_for_it(void) {
    cl_mem buffer = buffer_of(4, &(int){1});
    cl_event gate = MADE(clCreateUserEvent(context, &status));
    cl_event second = fill(queue, buffer, 3, fill(queue, buffer, 2, gate));
    OK(clSetUserEventStatus(gate, -1));
    EQUAL(clWaitForEvents(1, &second), CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST);
    HOLDS(status_of(second) < 0);
    EQUAL(int_at(queue, buffer, 0), 1);
}

static void open_gate(cl_event event, cl_int status, void *gate) {
    EQUAL(status, CL_COMPLETE);
    EQUAL(status_of(event), CL_COMPLETE);
    OK(clReleaseEvent(event));
    OK(clSetUserEventStatus(gate, CL_COMPLETE));
}

static void callbacks_and_polling_need_no_flush(void) {
    cl_mem buffer = buffer_of(4, &(int){1});
    cl_event launched, gate = MADE(clCreateUserEvent(context, &status));
    launch(queue, increment, buffer, 1, &launched);
    OK(clSetEventCallback(launched, CL_COMPLETE, open_gate, gate));
    int value = 0;
    cl_event read;
    OK(clEnqueueReadBuffer(queue, buffer, CL_FALSE, 0, 4, &value, 1, &gate, &read));
    while (status_of(read) > CL_COMPLETE)
        ;
    EQUAL(value, 2);
}

static char destroyed[4];

static void note(cl_mem buffer, void *letter) {
    HOLDS(buffer != NULL);
    strcat(destroyed, letter);
    sem_post(&called);
}

static void destructors_wait_for_commands_and_run_newest_first(void) {
    cl_mem buffer = buffer_of(4, NULL);
    cl_event gate = MADE(clCreateUserEvent(context, &status)), filled = fill(queue, buffer, 1, gate);
    OK(clSetMemObjectDestructorCallback(buffer, note, "a"));
    OK(clSetMemObjectDestructorCallback(buffer, note, "b"));
    OK(clSetKernelArg(increment, 0, sizeof buffer, &buffer));
    OK(clReleaseMemObject(buffer));
    EQUAL(sem_trywait(&called), -1);
    OK(clSetUserEventStatus(gate, CL_COMPLETE));
    OK(clWaitForEvents(1, &filled));
    OK(sem_wait(&called) | sem_wait(&called));
    OK(strcmp(destroyed, "ba"));
}

static void times_are_in_order(void) {
    cl_command_queue timed = MADE(clCreateCommandQueue(context, devices[0], CL_QUEUE_PROFILING_ENABLE, &status));
    cl_mem buffer = buffer_of(4 << 20, NULL);
    cl_event events[3];
    launch(timed, increment, buffer, 1 << 20, &events[0]);
    launch(timed, increment, buffer, 1 << 20, &events[1]);
    OK(clFinish(timed));
    cl_ulong last_end = 0;
    for (int index = 0; index < 2; index++) {
        cl_ulong times[4];
        for (int moment = 0; moment < 4; moment++)
            times[moment] =
                INFO(cl_ulong, clGetEventProfilingInfo, events[index], CL_PROFILING_COMMAND_QUEUED + moment);
        HOLDS(times[0] <= times[1] && times[1] <= times[2] && times[2] < times[3] && last_end <= times[2]);
        last_end = times[3];
    }
    launch(queue, increment, buffer, 1, &events[2]);
    OK(clFinish(queue));
    EQUAL(clGetEventProfilingInfo(events[2], CL_PROFILING_COMMAND_END, 8, &last_end, NULL),
          CL_PROFILING_INFO_NOT_AVAILABLE);
}

int main(void) {
    open_devices(1);
    OK(sem_init(&called, 0, 0));
    increment = compiled("kernel void k(global int *x) { x[get_global_id(0)] += 1; }");
    cl_command_queue free =
        MADE(clCreateCommandQueue(context, devices[0], CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE, &status));
    a_user_event_holds_only_what_follows_it(queue, free);
    a_user_event_holds_only_what_follows_it(free, free);
    a_failed_event_fails_what_waits_for_it();
    callbacks_and_polling_need_no_flush();
    destructors_wait_for_commands_and_run_newest_first();
    times_are_in_order();
}
