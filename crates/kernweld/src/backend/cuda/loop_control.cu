extern "C" __device__ __cudart_builtin__ void cudaGraphSetConditional(unsigned long long handle, unsigned value);

// Runs before a loop with `starts` set, and after each pass without. `until` may be null.
extern "C" __global__ void loop_control(
    unsigned long long handle, unsigned* passes, const unsigned* count, const unsigned* until, unsigned long long starts) {
    *passes = starts ? 0 : *passes + 1;
    cudaGraphSetConditional(handle, *passes < *count && (starts || !until || !*until));
}
