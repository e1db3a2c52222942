typedef unsigned u32;
typedef unsigned long long u64;
extern "C" __device__ __cudart_builtin__ void cudaGraphSetConditional(u64 handle, u32 value);

// `halt` is in the host's memory, which is slow to read. So it is read only every 100 us, until it is set.
__device__ bool is_halted(const volatile u32* halt, u64* last_look) {
    u64 now;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
    if (now - *last_look < 100000) return false;
    if (*halt) return true;
    *last_look = now;
    return false;
}

// Runs before a loop with `starts` set, and after each pass without. The last two may be null.
extern "C" __global__ void loop_control(
    u64 handle, u64 starts, u32* passes, u64* tally, const volatile u32* halt, u64* last_look, u64 count,
    const u32* stored_count, const u32* until) {
    const u32 done = starts ? 0 : *passes + 1;
    const bool goes_on = done < (stored_count ? *stored_count : count) && (starts || !until || !*until);
    *passes = done;
    atomicAdd(tally, !starts);
    cudaGraphSetConditional(handle, goes_on && !is_halted(halt, last_look));
}
