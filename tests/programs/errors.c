// Each fault gets the specification's code from the call itself, and leaves the queue usable.
#include "client.h"

static void handles_and_queries(void) {
    cl_mem buffer = buffer_of(16, NULL);
    EQUAL(clFinish((cl_command_queue)buffer), CL_INVALID_COMMAND_QUEUE);
    EQUAL(clRetainMemObject((cl_mem)queue), CL_INVALID_MEM_OBJECT);
    OK(clRetainMemObject(buffer));
    EQUAL(INFO(cl_uint, clGetMemObjectInfo, buffer, CL_MEM_REFERENCE_COUNT), 2);

    char one;
    size_t size = 0;
    EQUAL(clGetMemObjectInfo(buffer, CL_MEM_SIZE, 1, &one, NULL), CL_INVALID_VALUE);
    OK(clGetMemObjectInfo(buffer, CL_MEM_SIZE, 0, NULL, &size));
    EQUAL(size, sizeof(size_t));
    REFUSED(clCreateContext((cl_context_properties[]){12345, 1, 0}, 1, devices, NULL, NULL, &status),
            CL_INVALID_PROPERTY);
}

static void absent_features(void) {
    EQUAL(INFO(cl_bitfield, clGetDeviceInfo, devices[0], CL_DEVICE_SVM_CAPABILITIES), 0);
    HOLDS(clSVMAlloc(context, CL_MEM_READ_WRITE, 64, 0) == NULL);
    REFUSED(clCreatePipe(context, 0, 4, 4, NULL, &status), CL_INVALID_OPERATION);
    EQUAL(clGetHostTimer(devices[0], &(cl_ulong){0}), CL_INVALID_OPERATION);
}

static void memory(void) {
    char bytes[64] = {0};
    REFUSED(clCreateBuffer(context, CL_MEM_READ_ONLY | CL_MEM_WRITE_ONLY, 4, NULL, &status), CL_INVALID_VALUE);
    REFUSED(clCreateBuffer(context, 0, 0, NULL, &status), CL_INVALID_BUFFER_SIZE);
    REFUSED(clCreateBuffer(context, 0, 4, bytes, &status), CL_INVALID_HOST_PTR);

    cl_mem buffer = buffer_of(8192, NULL);
    cl_mem hidden = MADE(clCreateBuffer(context, CL_MEM_HOST_NO_ACCESS, 64, NULL, &status));
    cl_buffer_region odd = {1, 8}, half = {4096, 4096};
    // NVIDIA's own driver takes any offset.
    if (INFO(cl_uint, clGetDeviceInfo, devices[0], CL_DEVICE_VENDOR_ID) != 0x10DE)
        REFUSED(clCreateSubBuffer(buffer, 0, CL_BUFFER_CREATE_TYPE_REGION, &odd, &status),
                CL_MISALIGNED_SUB_BUFFER_OFFSET);
    cl_mem part = MADE(clCreateSubBuffer(buffer, 0, CL_BUFFER_CREATE_TYPE_REGION, &half, &status));
    EQUAL(clEnqueueReadBuffer(queue, buffer, CL_FALSE, -8, 16, bytes, NO_EVENTS), CL_INVALID_VALUE);
    EQUAL(clEnqueueReadBuffer(queue, hidden, CL_FALSE, 0, 16, bytes, NO_EVENTS), CL_INVALID_OPERATION);
    EQUAL(clEnqueueReadBuffer(queue, buffer, CL_FALSE, 0, 16, bytes, 1, NULL, NULL), CL_INVALID_EVENT_WAIT_LIST);
    EQUAL(clEnqueueCopyBuffer(queue, buffer, part, 4100, 0, 8, NO_EVENTS), CL_MEM_COPY_OVERLAP);
    EQUAL(clEnqueueFillBuffer(queue, buffer, bytes, 3, 0, 12, NO_EVENTS), CL_INVALID_VALUE);
    EQUAL(clEnqueueUnmapMemObject(queue, buffer, bytes, NO_EVENTS), CL_INVALID_VALUE);
    EQUAL(
        clEnqueueCopyBufferRect(queue, buffer, buffer, SIZES(0), SIZES(3, 1), SIZES(4, 4, 1), 16, 0, 16, 0, NO_EVENTS),
        CL_MEM_COPY_OVERLAP);
    OK(clEnqueueCopyBufferRect(queue, buffer, buffer, SIZES(0), SIZES(4, 1), SIZES(4, 4, 1), 16, 0, 16, 0, NO_EVENTS));

    cl_context other = MADE(clCreateContext(NULL, 1, devices, NULL, NULL, &status));
    cl_mem foreign = MADE(clCreateBuffer(other, 0, 64, NULL, &status));
    EQUAL(clEnqueueCopyBuffer(queue, buffer, foreign, 0, 0, 8, NO_EVENTS), CL_INVALID_CONTEXT);
}

// The program runs with a limit of 64 MiB.
static void memory_limit(void) {
    const size_t most = 40 << 20;
    EQUAL(INFO(cl_ulong, clGetDeviceInfo, devices[0], CL_DEVICE_GLOBAL_MEM_SIZE), 64 << 20);
    for (int round = 0; round < 4; round++) {
        cl_mem large = buffer_of(most, NULL);
        REFUSED(clCreateBuffer(context, 0, most, NULL, &status), CL_MEM_OBJECT_ALLOCATION_FAILURE);
        OK(clEnqueueFillBuffer(queue, large, &round, sizeof round, 0, most, NO_EVENTS));
        OK(clReleaseMemObject(large));
    }
}

static void kernels(void) {
    cl_program program =
        from_source("typedef struct { int a[3]; } three; __attribute__((reqd_work_group_size(4, 1, 1)))"
                    "kernel void k(global int *out, three t, local int *scratch) { *out = t.a[2]; }");
    REFUSED(clCreateKernel(program, "k", &status), CL_INVALID_PROGRAM_EXECUTABLE);
    cl_kernel kernel = kernel_of(built(program, NULL));
    REFUSED(clCreateKernel(program, "other", &status), CL_INVALID_KERNEL_NAME);
    EQUAL(clBuildProgram(program, 0, NULL, NULL, NULL, NULL), CL_INVALID_OPERATION);

    cl_mem out = buffer_of(4, NULL);
    int three[3] = {1, 2, 3};
    EQUAL(clSetKernelArg(kernel, 3, sizeof out, &out), CL_INVALID_ARG_INDEX);
    EQUAL(clSetKernelArg(kernel, 0, 4, &out), CL_INVALID_ARG_SIZE);
    EQUAL(clSetKernelArg(kernel, 0, sizeof(cl_mem), &(size_t){12345}), CL_INVALID_MEM_OBJECT);
    EQUAL(clSetKernelArg(kernel, 2, 4, three), CL_INVALID_ARG_VALUE);
    OK(clSetKernelArg(kernel, 0, sizeof out, &out));
    OK(clSetKernelArg(kernel, 1, sizeof three, three));
    EQUAL(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, SIZES(8), SIZES(4), NO_EVENTS), CL_INVALID_KERNEL_ARGS);
    OK(clSetKernelArg(kernel, 2, 1 << 30, NULL));
    EQUAL(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, SIZES(8), SIZES(4), NO_EVENTS), CL_OUT_OF_RESOURCES);
    OK(clSetKernelArg(kernel, 2, 16, NULL));
    EQUAL(clEnqueueNDRangeKernel(queue, kernel, 4, NULL, SIZES(8), NULL, NO_EVENTS), CL_INVALID_WORK_DIMENSION);
    EQUAL(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, SIZES(8), SIZES(2), NO_EVENTS), CL_INVALID_WORK_GROUP_SIZE);
    EQUAL(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, SIZES(6), SIZES(4), NO_EVENTS), CL_INVALID_WORK_GROUP_SIZE);
    EQUAL(clEnqueueNDRangeKernel(queue, kernel, 1, SIZES(-4), SIZES(8), SIZES(4), NO_EVENTS), CL_INVALID_GLOBAL_OFFSET);
    OK(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, SIZES(8), SIZES(4), NO_EVENTS));
    EQUAL(int_at(queue, out, 0), 3);

    cl_kernel scalar = kernel_of(built(from_source("kernel void k(int n) {}"), "-w"));
    EQUAL(clGetKernelArgInfo(scalar, 0, CL_KERNEL_ARG_NAME, 0, NULL, NULL), CL_KERNEL_ARG_INFO_NOT_AVAILABLE);
    EQUAL(clSetKernelArg(scalar, 0, 8, three), CL_INVALID_ARG_SIZE);
}

int main(void) {
    open_devices(1);
    handles_and_queries();
    absent_features();
    memory();
    memory_limit();
    kernels();
    OK(clFinish(queue));
}
