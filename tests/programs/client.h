// What the driver's test programs share. A check that fails ends the program, and names its line.
#pragma once

#define CL_TARGET_OPENCL_VERSION 300
#define CL_USE_DEPRECATED_OPENCL_1_0_APIS
#define CL_USE_DEPRECATED_OPENCL_1_1_APIS
#define CL_USE_DEPRECATED_OPENCL_1_2_APIS
#include <CL/cl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define EQUAL(actual, expected) equal((long long)(actual), (long long)(expected), #actual, __FILE__, __LINE__)
#define HOLDS(condition) EQUAL(!!(condition), 1)
#define OK(call) EQUAL(call, CL_SUCCESS)
// For calls that end in `&status`.
#define MADE(call)                                                                                                     \
    ({                                                                                                                 \
        cl_int status = 1;                                                                                             \
        __auto_type made = (call);                                                                                     \
        EQUAL(status, CL_SUCCESS);                                                                                     \
        made;                                                                                                          \
    })
#define REFUSED(call, code)                                                                                            \
    ({                                                                                                                 \
        cl_int status = 1;                                                                                             \
        HOLDS((call) == NULL);                                                                                         \
        EQUAL(status, code);                                                                                           \
    })
// The answer of a `clGet*Info`, from its arguments up to the parameter's name.
#define INFO(type, query, ...)                                                                                         \
    ({                                                                                                                 \
        type answer;                                                                                                   \
        OK(query(__VA_ARGS__, sizeof answer, &answer, NULL));                                                          \
        answer;                                                                                                        \
    })
#define SIZES(...) ((const size_t[3]){__VA_ARGS__})
#define NO_EVENTS 0, NULL, NULL

static inline void equal(long long actual, long long expected, const char *what, const char *file, int line) {
    if (actual != expected) {
        fprintf(stderr, "%s:%d: %s is %lld, not %lld\n", file, line, what, actual, expected);
        exit(1);
    }
}

static cl_device_id devices[2];
static cl_context context;
// In order, on the first device.
static cl_command_queue queue;

static inline void open_devices(cl_uint count) {
    cl_platform_id platform;
    OK(clGetPlatformIDs(1, &platform, NULL));
    OK(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, count, devices, NULL));
    context = MADE(clCreateContext(NULL, count, devices, NULL, NULL, &status));
    queue = MADE(clCreateCommandQueue(context, devices[0], 0, &status));
}

static inline cl_program from_source(const char *source) {
    return MADE(clCreateProgramWithSource(context, 1, &source, NULL, &status));
}

static inline const char *build_log(cl_program program) {
    static char log[1 << 16];
    OK(clGetProgramBuildInfo(program, devices[0], CL_PROGRAM_BUILD_LOG, sizeof log, log, NULL));
    return log;
}

static inline cl_program built(cl_program program, const char *options) {
    cl_int status = clBuildProgram(program, 0, NULL, options, NULL, NULL);
    if (status != CL_SUCCESS)
        fputs(build_log(program), stderr);
    OK(status);
    return program;
}

// The kernel named `k`.
static inline cl_kernel kernel_of(cl_program program) {
    return MADE(clCreateKernel(program, "k", &status));
}

static inline cl_kernel compiled(const char *source) {
    return kernel_of(built(from_source(source), NULL));
}

static inline cl_mem buffer_of(size_t size, void *contents) {
    return MADE(clCreateBuffer(context, contents ? CL_MEM_COPY_HOST_PTR : 0, size, contents, &status));
}

static inline void launch(cl_command_queue on, cl_kernel kernel, cl_mem first, size_t items, cl_event *event) {
    OK(clSetKernelArg(kernel, 0, sizeof first, &first));
    OK(clEnqueueNDRangeKernel(on, kernel, 1, NULL, &items, NULL, 0, NULL, event));
}

static inline int int_at(cl_command_queue on, cl_mem buffer, size_t index) {
    int value = -1;
    OK(clEnqueueReadBuffer(on, buffer, CL_TRUE, index * sizeof value, sizeof value, &value, NO_EVENTS));
    return value;
}

// Gives each thread its number, and waits for them all.
static inline void in_threads(size_t count, void *(*run)(void *)) {
    pthread_t threads[count];
    for (size_t index = 0; index < count; index++)
        OK(pthread_create(&threads[index], NULL, run, (void *)index));
    for (size_t index = 0; index < count; index++)
        OK(pthread_join(threads[index], NULL));
}
