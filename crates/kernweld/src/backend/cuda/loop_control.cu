typedef unsigned u32;
typedef unsigned long long u64;
extern "C" __device__ __cudart_builtin__ void cudaGraphSetConditional(u64 handle, u32 value);

// Runs before a loop with `starts` set, and after each pass without. The host sets `halt`. The last two may be null.
extern "C" __global__ void loop_control(
    u64 handle, u64 starts, u32* passes, u64* tally, const volatile u32* halt, u64 count, const u32* stored_count,
    const u32* until) {
    const u32 done = starts ? 0 : *passes + 1;
    const bool goes_on = done < (stored_count ? *stored_count : count) && (starts || !until || !*until) && !*halt;
    *passes = done;
    atomicAdd(tally, !starts);
    cudaGraphSetConditional(handle, goes_on);
}
