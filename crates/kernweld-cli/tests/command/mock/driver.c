// Stands in for NVIDIA's driver. It runs no kernel, and exports nothing that driver 550 lacks.
//
// MOCK_DRIVER is the version of CUDA, as 12040. MOCK_GPUS lists compute capabilities, as "61,90". MOCK_INIT is what
// `cuInit` gives. MOCK_MEMORY is the most bytes in one allocation. It ends the process if a call comes outside the
// device's context, or if the main thread does not get its own context back.

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { APPLICATION = 1, OUT_OF_MEMORY = 2, FIRST_PRIMARY = 16, NO_DEVICE = 100, INVALID_IMAGE = 200 };

static __thread uintptr_t stack[8];
static __thread int depth;

static void require(int condition, const char *what) {
    if (condition) return;
    fprintf(stderr, "the mock driver: %s\n", what);
    abort();
}

__attribute__((constructor)) static void begin(void) { stack[depth++] = APPLICATION; }
__attribute__((destructor)) static void end(void) {
    require(depth == 1 && stack[0] == APPLICATION, "the application's context is no longer current");
}

static int setting(const char *name) { return getenv(name) ? atoi(getenv(name)) : 0; }

// 0 past the last one.
static int capability(int device) {
    const char *list = getenv("MOCK_GPUS");
    for (; list && device > 0; device--)
        if ((list = strchr(list, ','))) list++;
    return list ? atoi(list) : 0;
}

int cuInit() { return setting("MOCK_INIT") ?: capability(0) ? 0 : NO_DEVICE; }
int cuDriverGetVersion(int *version) { return *version = setting("MOCK_DRIVER"), 0; }
int cuGetErrorString(int error, const char **text) { return *text = error == INVALID_IMAGE ? "bad image" : "mock error", 0; }
int cuDeviceGet(int *device, int ordinal) { return *device = ordinal, 0; }
int cuDeviceGetName(char *name, int len, int device) { return snprintf(name, len, "Mock %d", capability(device)), 0; }

int cuDeviceGetCount(int *count) {
    for (*count = 0; capability(*count);) ++*count;
    return 0;
}

int cuDeviceGetAttribute(int *value, int attribute, int device) {
    return *value = attribute == 75 ? capability(device) / 10 : attribute == 76 ? capability(device) % 10 : 128, 0;
}

int cuDevicePrimaryCtxRetain(uintptr_t *context, int device) { return *context = FIRST_PRIMARY + device, 0; }
int cuDevicePrimaryCtxRelease_v2() { return 0; }
int cuCtxGetCurrent(uintptr_t *context) { return *context = depth ? stack[depth - 1] : 0, 0; }
int cuCtxPushCurrent_v2(uintptr_t context) { return require(depth < 8, "contexts pile up"), stack[depth++] = context, 0; }
int cuCtxPopCurrent_v2(uintptr_t *context) { return require(depth, "no context to pop"), *context = stack[--depth], 0; }

#define CALL(name, arguments, effect)                                                            \
    int name arguments {                                                                         \
        require(depth && stack[depth - 1] >= FIRST_PRIMARY, #name " is outside of the context"); \
        effect;                                                                                  \
        return 0;                                                                                \
    }
#define MAKES(name) CALL(name, (void **handle), *handle = malloc(1))
#define IDLES(name) CALL(name, (), )

// The mock NVRTC's image is its major version and the architecture.
CALL(cuModuleLoadData, (void **module, const int *image), {
    if (image[0] > setting("MOCK_DRIVER") / 1000 || image[1] != capability(stack[depth - 1] - FIRST_PRIMARY))
        return INVALID_IMAGE;
    *module = malloc(1);
})
CALL(cuMemAlloc_v2, (void **memory, size_t bytes), {
    if (setting("MOCK_MEMORY") && bytes > setting("MOCK_MEMORY")) return OUT_OF_MEMORY;
    *memory = calloc(bytes, 1);
})
CALL(cuMemHostAlloc, (void **memory, size_t bytes), *memory = calloc(bytes, 1))
CALL(cuMemFree_v2, (void *memory), free(memory))
CALL(cuMemFreeHost, (void *memory), free(memory))
CALL(cuMemcpyHtoDAsync_v2, (void *to, void *from, size_t bytes), memcpy(to, from, bytes))
CALL(cuMemcpyDtoHAsync_v2, (void *to, void *from, size_t bytes), memcpy(to, from, bytes))
CALL(cuMemcpyDtoDAsync_v2, (void *to, void *from, size_t bytes), memcpy(to, from, bytes))
CALL(cuMemsetD32Async, (void *to, int zero, size_t words), memset(to, zero, 4 * words))
CALL(cuEventElapsedTime, (float *milliseconds), *milliseconds = 1)
CALL(cuFuncGetAttribute, (int *value), *value = 1)
CALL(cuOccupancyMaxActiveBlocksPerMultiprocessor, (int *blocks), *blocks = 1)
CALL(cuStreamEndCapture, (void *stream, void **graph), *graph = malloc(1))
// A conditional node's `phGraph_out` is the fifth word of its params.
CALL(cuGraphAddNode_v2, (void **node, void *graph, void *after, void *edges, size_t count, void **params),
     *node = params[4] = calloc(8, 1))

MAKES(cuModuleGetFunction) MAKES(cuStreamCreate) MAKES(cuEventCreate) MAKES(cuGraphCreate)
MAKES(cuGraphAddKernelNode_v2) MAKES(cuGraphAddChildGraphNode) MAKES(cuGraphConditionalHandleCreate)
MAKES(cuGraphInstantiateWithFlags)

IDLES(cuModuleUnload) IDLES(cuFuncLoad) IDLES(cuLaunchKernel) IDLES(cuStreamSynchronize) IDLES(cuStreamDestroy_v2)
IDLES(cuStreamBeginCapture_v2) IDLES(cuEventRecord) IDLES(cuEventQuery) IDLES(cuEventDestroy_v2)
IDLES(cuGraphAddDependencies_v2) IDLES(cuGraphKernelNodeSetParams_v2) IDLES(cuGraphExecUpdate_v2) IDLES(cuGraphUpload)
IDLES(cuGraphLaunch) IDLES(cuGraphDestroy) IDLES(cuGraphExecDestroy)
