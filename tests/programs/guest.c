// The driver in a process that has threads, signals, children and output of its own.
#include "client.h"
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

enum { THREADS = 6, ROUNDS = 200 };
static cl_program adding;

// Half of the threads share one queue.
static void *add_up(void *number) {
    cl_command_queue own = (size_t)number % 2 ? queue : MADE(clCreateCommandQueue(context, devices[0], 0, &status));
    cl_kernel kernel = kernel_of(adding);
    cl_mem sum = buffer_of(4, &(int){0});
    for (int round = 1; round <= ROUNDS; round++) {
        cl_mem term = buffer_of(4, &round);
        cl_event event;
        OK(clSetKernelArg(kernel, 1, sizeof term, &term));
        launch(own, kernel, sum, 1, &event);
        OK(clReleaseMemObject(term));
        if (round % 3 == 0)
            OK(clWaitForEvents(1, &event));
        if (round % 7 == 0)
            EQUAL(int_at(own, sum, 0), round * (round + 1) / 2);
        OK(clReleaseEvent(event));
    }
    OK(clFinish(own));
    return NULL;
}

static void threads(void) {
    adding = built(from_source("kernel void k(global int *sum, global int *term) { *sum += *term; }"), NULL);
    in_threads(THREADS, add_up);
}

// Were it delivered to one of the driver's threads, the signal would end the process.
static void signals(void) {
    sigset_t set;
    int got;
    OK(sigemptyset(&set) | sigaddset(&set, SIGUSR1) | pthread_sigmask(SIG_BLOCK, &set, NULL));
    OK(kill(getpid(), SIGUSR1));
    OK(clFinish(queue));
    OK(sigwait(&set, &got));
}

static void forking(cl_mem buffer) {
    pid_t child = fork();
    if (child == 0) {
        EQUAL(clEnqueueFillBuffer(queue, buffer, &(int){9}, 4, 0, 4, NO_EVENTS), CL_OUT_OF_RESOURCES);
        EQUAL(clFinish(queue), CL_OUT_OF_RESOURCES);
        exit(0);
    }
    int status;
    EQUAL(waitpid(child, &status, 0), child);
    OK(status);
    EQUAL(int_at(queue, buffer, 0), 5);
}

int main(void) {
    open_devices(1);
    threads();
    signals();
    cl_mem five = buffer_of(4, &(int){5});
    forking(five);

    cl_kernel printing = compiled("kernel void k(global int *x) { printf(\"kernel %d\\n\", *x); }");
    printf("before\n");
    launch(queue, printing, five, 1, NULL);
    OK(clFinish(queue));
    printf("after\n");
    // Unfinished work must not trouble the exit.
    OK(clEnqueueFillBuffer(queue, five, &(int){0}, 4, 0, 4, NO_EVENTS));
}
