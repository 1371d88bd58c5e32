// An OpenCL program that does what each line of its input says: a verb, and a device's index.
// It answers the Nth line with "done N: STATUS", where the status is the first OpenCL error, or 1 for a wrong result.
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define TRY(call) do { if ((status = (call))) return status; } while (0)
#define MAKE(object, call) do { object = (call); if (status) return status; } while (0)
enum { DEVICES = 8, WORDS = 1024, BUFFER_BYTES = 1 << 20 };

static const char *SOURCE = "kernel void add(global uint *data, uint amount) { data[get_global_id(0)] += amount; }";
static cl_int status;

typedef struct {
  cl_device_id id;
  cl_context context;
  cl_command_queue queue;
  cl_program program, object;
  cl_kernel kernel;
  cl_mem buffer;
  cl_event launch;
  unsigned char *binary;
  size_t binary_bytes;
} Device;

static cl_int build(Device *d) {
  MAKE(d->program, clCreateProgramWithSource(d->context, 1, &SOURCE, NULL, &status));
  TRY(clBuildProgram(d->program, 1, &d->id, "", NULL, NULL));
  MAKE(d->kernel, clCreateKernel(d->program, "add", &status));
  return 0;
}

// Enqueues nothing.
static cl_int open_context(Device *d) {
  MAKE(d->context, clCreateContext(NULL, 1, &d->id, NULL, NULL, &status));
  MAKE(d->queue, clCreateCommandQueue(d->context, d->id, CL_QUEUE_PROFILING_ENABLE, &status));
  MAKE(d->buffer, clCreateBuffer(d->context, CL_MEM_READ_WRITE, BUFFER_BYTES, NULL, &status));
  return build(d);
}

static cl_int compute(Device *d) {
  static cl_uint amount, sent[WORDS], received[WORDS];
  size_t items = WORDS;
  amount++;
  for (cl_uint i = 0; i < WORDS; i++) sent[i] = i;
  TRY(clEnqueueWriteBuffer(d->queue, d->buffer, CL_FALSE, 0, sizeof sent, sent, 0, NULL, NULL));
  TRY(clSetKernelArg(d->kernel, 0, sizeof d->buffer, &d->buffer));
  TRY(clSetKernelArg(d->kernel, 1, sizeof amount, &amount));
  TRY(clEnqueueNDRangeKernel(d->queue, d->kernel, 1, NULL, &items, NULL, 0, NULL, &d->launch));
  TRY(clEnqueueReadBuffer(d->queue, d->buffer, CL_TRUE, 0, sizeof received, received, 0, NULL, NULL));
  for (cl_uint i = 0; i < WORDS; i++)
    if (received[i] != i + amount) return 1;
  return 0;
}

static cl_int compile(Device *d) {
  MAKE(d->object, clCreateProgramWithSource(d->context, 1, &SOURCE, NULL, &status));
  return clCompileProgram(d->object, 1, &d->id, "", 0, NULL, NULL, NULL, NULL);
}

static cl_int link_object(Device *d) {
  MAKE(d->program, clLinkProgram(d->context, 1, &d->id, "", 1, &d->object, NULL, NULL, &status));
  return 0;
}

static cl_int fetch_binary(Device *d) {
  TRY(clGetProgramInfo(d->program, CL_PROGRAM_BINARY_SIZES, sizeof d->binary_bytes, &d->binary_bytes, NULL));
  d->binary = realloc(d->binary, d->binary_bytes);
  return clGetProgramInfo(d->program, CL_PROGRAM_BINARIES, sizeof d->binary, &d->binary, NULL);
}

static cl_int load_binary(Device *d) {
  const unsigned char *binary = d->binary;
  MAKE(d->program, clCreateProgramWithBinary(d->context, 1, &d->id, &d->binary_bytes, &binary, NULL, &status));
  TRY(clBuildProgram(d->program, 1, &d->id, "", NULL, NULL));
  MAKE(d->kernel, clCreateKernel(d->program, "add", &status));
  return 0;
}

static cl_int make_and_release(Device *d) {
  cl_command_queue queue;
  cl_mem buffer;
  cl_kernel kernel;
  MAKE(queue, clCreateCommandQueue(d->context, d->id, 0, &status));
  MAKE(buffer, clCreateBuffer(d->context, CL_MEM_READ_WRITE, BUFFER_BYTES, NULL, &status));
  MAKE(kernel, clCreateKernel(d->program, "add", &status));
  TRY(clSetKernelArg(kernel, 0, sizeof buffer, &buffer));
  TRY(clReleaseKernel(kernel));
  TRY(clReleaseMemObject(buffer));
  return clReleaseCommandQueue(queue);
}

static cl_int query(Device *d) {
  char answer[4096];
  TRY(clGetDeviceInfo(d->id, CL_DEVICE_NAME, sizeof answer, answer, NULL));
  TRY(clGetProgramBuildInfo(d->program, d->id, CL_PROGRAM_BUILD_LOG, sizeof answer, answer, NULL));
  TRY(clGetKernelWorkGroupInfo(d->kernel, d->id, CL_KERNEL_WORK_GROUP_SIZE, sizeof answer, answer, NULL));
  return clGetEventProfilingInfo(d->launch, CL_PROFILING_COMMAND_END, sizeof answer, answer, NULL);
}

static cl_int fork_and_exit(Device *d) {
  (void)d;
  if (fork() == 0) exit(0);
  return wait(&status) < 0 || status;
}

static const struct {
  const char *verb;
  cl_int (*act)(Device *);
} VERBS[] = {
    {"open", open_context},  {"compute", compute},  {"build", build},           {"compile", compile},
    {"link", link_object},   {"fetch", fetch_binary}, {"load", load_binary},    {"make", make_and_release},
    {"query", query},        {"fork", fork_and_exit},
};

int main(void) {
  static Device devices[DEVICES];
  cl_device_id ids[DEVICES];
  cl_platform_id platform;
  cl_uint count, index;
  if (clGetPlatformIDs(1, &platform, NULL) || clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, DEVICES, ids, &count)) return 2;
  setvbuf(stdout, NULL, _IOLBF, 0);
  setvbuf(stdin, NULL, _IONBF, 0);
  printf("devices: %u\n", count);
  char verb[16];
  for (int line = 1; scanf("%15s %u", verb, &index) == 2 && index < count && index < DEVICES; line++) {
    devices[index].id = ids[index];
    for (size_t i = 0; i < sizeof VERBS / sizeof *VERBS; i++)
      if (!strcmp(verb, VERBS[i].verb)) printf("done %d: %d\n", line, VERBS[i].act(&devices[index]));
  }
  return 0;
}
