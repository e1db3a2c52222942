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

// As cuBLAS's manual defines it, for `float`s alone. Matrices go by columns. It multiplies at once, even in a capture.
int cublasGemmStridedBatchedEx(void *handle, int turns_a, int turns_b, int m, int n, int k, const float *alpha,
                               const float *a, int type_a, int lda, long long stride_a, const float *b, int type_b, int ldb,
                               long long stride_b, const float *beta, float *c, int type_c, int ldc, long long stride_c,
                               int count, int compute, int algorithm) {
    enum { INVALID_VALUE = 7, COMPUTE_32F = 68 };
    if (lda < (turns_a ? k : m) || ldb < (turns_b ? n : k) || ldc < m) return INVALID_VALUE;
    if (type_a || type_b || type_c || compute != COMPUTE_32F || algorithm != -1 || *beta != 0) return INVALID_VALUE;
    for (; count > 0; count--, a += stride_a, b += stride_b, c += stride_c)
        for (int at = 0; at < m * n; at++) {
            int i = at % m, j = at / m;
            float sum = 0;
            for (int d = 0; d < k; d++) sum += a[turns_a ? d + i * lda : i + d * lda] * b[turns_b ? j + d * ldb : d + j * ldb];
            c[i + j * ldc] = *alpha * sum;
        }
    return fprintf(stderr, "[cuBLAS %d multiplies]\n", MAJOR), 0;
}

int cublasGemmEx(void *handle, int turns_a, int turns_b, int m, int n, int k, const float *alpha, const float *a, int type_a,
                 int lda, const float *b, int type_b, int ldb, const float *beta, float *c, int type_c, int ldc, int compute,
                 int algorithm) {
    return cublasGemmStridedBatchedEx(handle, turns_a, turns_b, m, n, k, alpha, a, type_a, lda, 0, b, type_b, ldb, 0, beta, c,
                                      type_c, ldc, 0, 1, compute, algorithm);
}
