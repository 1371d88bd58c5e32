// Includes, binaries, libraries and build logs. The headers are in the current folder.
#include "client.h"

static int result_of(cl_program program) {
    cl_mem out = buffer_of(4, NULL);
    launch(queue, kernel_of(program), out, 1, NULL);
    return int_at(queue, out, 0);
}

// A program made from the binary of another. With one byte changed, it is refused.
static cl_program reloaded(cl_program program) {
    size_t size = INFO(size_t, clGetProgramInfo, program, CL_PROGRAM_BINARY_SIZES);
    unsigned char *binary = malloc(size);
    HOLDS(binary != NULL);
    OK(clGetProgramInfo(program, CL_PROGRAM_BINARIES, sizeof binary, &binary, NULL));
    const unsigned char *bytes = binary;
    cl_program copy = MADE(clCreateProgramWithBinary(context, 1, devices, &size, &bytes, NULL, &status));
    binary[size / 2] ^= 1;
    REFUSED(clCreateProgramWithBinary(context, 1, devices, &size, &bytes, NULL, &status), CL_INVALID_BINARY);
    free(binary);
    return copy;
}

static void includes_and_binaries(void) {
    cl_program program = built(from_source("#include <first.h>\n#include \"my headers/first.h\"\n"
                                           "#if 0\n#include \"missing.h\"\n#endif\n"
                                           "kernel void k(global int *out) { *out = first() + SECOND + THIRD; }"),
                               "-I \"my headers\" -DTHIRD=300 -cl-denorms-are-zero");
    EQUAL(result_of(program), 321);
    EQUAL(result_of(built(reloaded(program), NULL)), 321);
}

static void messages_name_the_users_files(void) {
    cl_program program = from_source("#include \"broken.h\"\n");
    EQUAL(clBuildProgram(program, 0, NULL, NULL, NULL, NULL), CL_BUILD_PROGRAM_FAILURE);
    EQUAL(INFO(cl_int, clGetProgramBuildInfo, program, devices[0], CL_PROGRAM_BUILD_STATUS), CL_BUILD_ERROR);
    HOLDS(strstr(build_log(program), "broken.h:2:"));
    EQUAL(INFO(size_t, clGetProgramInfo, built(from_source(""), NULL), CL_PROGRAM_NUM_KERNELS), 0);
}

static void libraries(void) {
    cl_program header = from_source("int answer(void);");
    cl_program parts[2] = {from_source("#include \"lib/answer.h\"\nint answer(void) { return 42; }"),
                           from_source("#include <lib/answer.h>\nkernel void k(global int *out) { *out = answer(); }")};
    for (int index = 0; index < 2; index++)
        OK(clCompileProgram(parts[index], 0, NULL, NULL, 1, &header, (const char *[]){"lib/answer.h"}, NULL, NULL));
    parts[0] = reloaded(MADE(clLinkProgram(context, 0, NULL, "-create-library", 1, parts, NULL, NULL, &status)));
    EQUAL(INFO(cl_uint, clGetProgramBuildInfo, parts[0], devices[0], CL_PROGRAM_BINARY_TYPE),
          CL_PROGRAM_BINARY_TYPE_LIBRARY);
    EQUAL(result_of(MADE(clLinkProgram(context, 0, NULL, NULL, 2, parts, NULL, NULL, &status))), 42);
    REFUSED(clLinkProgram(context, 0, NULL, NULL, 1, &header, NULL, NULL, &status), CL_INVALID_OPERATION);
}

int main(void) {
    open_devices(1);
    includes_and_binaries();
    messages_name_the_users_files();
    libraries();
}
