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

// Runs before a `WHILE` node and after each round of it. The passes so far become `keeps * *passes + adds`. A node with a
// `multiple` stops once those that are left are a multiple of that, and leaves the rest and the tally to the next.
// The last three may be null.
extern "C" __global__ void loop_control(
    u64 handle, u64 keeps, u64 adds, u64 multiple, u32* passes, u64* tally, u64* host_tally, const volatile u32* halt,
    u64* last_look, u64 fixed_count, const u32* stored_count, const u32* until, u32* passes_in_flag) {
    const u32 done = keeps * *passes + adds, count = stored_count ? *stored_count : fixed_count;
    const bool has_ended = until && *until && done, is_handed_on = multiple && (count - done) % (u32)multiple == 0;
    const bool goes_on = done < count && !has_ended && !is_handed_on && !is_halted(halt, last_look);
    cudaGraphSetConditional(handle, goes_on);
    *passes = done;
    if (goes_on || multiple) return;
    const u64 made = passes_in_flag ? atomicExch(passes_in_flag, 0) : done;
    *host_tally = atomicAdd(tally, made) + made;
}
