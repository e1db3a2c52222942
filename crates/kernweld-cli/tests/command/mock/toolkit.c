// Stands in for both NVRTC and cuBLAS of version MAJOR.MINOR, and says on standard error when it is used.
// With BROKEN defined as 1, NVRTC compiles nothing.

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#if MAJOR == 12
static const int ARCHITECTURES[] = {50, 61, 75, 90};
#else
static const int ARCHITECTURES[] = {75, 90, 120};
#endif
static const char LOG[] = "nvrtc: error: failed to open its built-ins";

typedef struct { int major, architecture; } Image;

int nvrtcVersion(int *major, int *minor) { return *major = MAJOR, *minor = MINOR, 0; }
int nvrtcGetNumSupportedArchs(int *count) { return *count = sizeof ARCHITECTURES / sizeof(int), 0; }
int nvrtcGetSupportedArchs(int *all) { return memcpy(all, ARCHITECTURES, sizeof ARCHITECTURES), 0; }
int nvrtcCreateProgram(Image **program) { return *program = malloc(sizeof(Image)), 0; }
int nvrtcDestroyProgram(Image **program) { return free(*program), 0; }
int nvrtcGetProgramLogSize(Image *program, size_t *size) { return *size = sizeof LOG, 0; }
int nvrtcGetProgramLog(Image *program, char *log) { return strcpy(log, LOG), 0; }
int nvrtcGetCUBINSize(Image *program, size_t *size) { return *size = sizeof(Image), 0; }
int nvrtcGetCUBIN(Image *program, char *cubin) { return memcpy(cubin, program, sizeof(Image)), 0; }

int nvrtcCompileProgram(Image *program, int count, const char **options) {
    fprintf(stderr, "[NVRTC %d.%d compiles]\n", MAJOR, MINOR);
    program->major = MAJOR;
    return BROKEN || sscanf(options[0], "--gpu-architecture=sm_%d", &program->architecture) != 1;
}

int cublasCreate_v2(void **handle) { return *handle = malloc(1), 0; }
int cublasDestroy_v2(void *handle) { return free(handle), 0; }
int cublasSetMathMode() { return 0; }
int cublasSetStream_v2() { return 0; }
int cublasSetWorkspace_v2() { return 0; }
int cublasGemmEx() { return fprintf(stderr, "[cuBLAS %d multiplies]\n", MAJOR), 0; }
