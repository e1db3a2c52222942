// What the driver and a kernel hand each other, and the walk through a chunk of the grid.

typedef struct {
    void *const *bindings;
    const u64 *params;
    const volatile u8 *stop;
    u32 grid[3];
    // Whether it moves too much for its outputs to stay in any cache.
    u32 streams;
    u32 flushes_denormals;
} Launch;

typedef struct {
    // Runs the items from `begin` up to `end`. `scratch` is this thread's own, and is aligned to 64 bytes.
    void (*run)(const Launch *launch, u64 begin, u64 end, void *scratch);
    u64 scratch_bytes;
} Entry;

#if defined(__x86_64__)
// MXCSR's flush-to-zero and denormals-are-zero.
#define FLUSHING 0x8040
INLINE u32 float_control(void) { u32 bits; __asm__ volatile("stmxcsr %0" : "=m"(bits)); return bits; }
INLINE void set_float_control(u32 bits) { __asm__ volatile("ldmxcsr %0" : : "m"(bits) : "memory"); }
#elif defined(__aarch64__)
// FPCR's FZ.
#define FLUSHING (1 << 24)
INLINE u64 float_control(void) { u64 bits; __asm__ volatile("mrs %0, fpcr" : "=r"(bits)); return bits; }
INLINE void set_float_control(u64 bits) { __asm__ volatile("msr fpcr, %0" : : "r"(bits) : "memory"); }
#else
#define FLUSHING 0
INLINE u64 float_control(void) { return 0; }
INLINE void set_float_control(u64 bits) {}
#endif

// A kernel may run on the caller's thread. It flushes denormals as its launch says, whatever that thread does, and
// leaves the thread as it was.
#define ENTRY(kernel)                                                                         \
    static void enter_##kernel(const Launch *launch, u64 begin, u64 end, void *scratch) {     \
        u64 before = float_control();                                                         \
        u64 wanted = launch->flushes_denormals ? before | FLUSHING : before & ~(u64)FLUSHING; \
        if (wanted != before) set_float_control(wanted);                                      \
        run_##kernel(launch, begin, end, scratch);                                            \
        if (wanted != before) set_float_control(before);                                      \
    }                                                                                         \
    EXPORT const Entry kernel = {enter_##kernel, sizeof(struct kernel##_scratch)};

// The part of one row of the grid that lies in a chunk. An item is `unit` steps along x.
typedef struct { u64 x, end; u32 y, z; u64 items_left; } Row;

INLINE Row take_row(const Launch *launch, u32 unit, u64 first_item, u32 y, u32 z, u64 items_left) {
    u64 items = min_u64(items_left, (launch->grid[0] + (u64)unit - 1) / unit - first_item);
    return (Row){first_item * unit, min_u64((first_item + items) * unit, launch->grid[0]), y, z, items_left - items};
}

INLINE Row first_row(const Launch *launch, u32 unit, u64 begin, u64 end) {
    if (begin == 0) return take_row(launch, unit, 0, 0, 0, end);
    u64 width = (launch->grid[0] + (u64)unit - 1) / unit, row = begin / width;
    return take_row(launch, unit, begin % width, row % launch->grid[1], row / launch->grid[1], end - begin);
}

INLINE Row next_row(const Launch *launch, u32 unit, Row row) {
    truth last = row.y + 1 == launch->grid[1];
    return take_row(launch, unit, 0, last ? 0 : row.y + 1, row.z + last, row.items_left);
}

#define FOR_ROWS(row, unit) \
    for (Row row = first_row(launch, unit, begin, end); row.x < row.end; row = next_row(launch, unit, row))

// Runs some threads of one row of a free kernel. The last arguments are its params.
#define CALL(run, first, end, unit, bindings, ...) \
    if (first < end)                               \
    run(&(Launch){bindings, (u64[]){__VA_ARGS__}, stop, {end, 1, 1}}, first / unit, (end - 1) / unit + 1, 0)

// ---- How long a run is. A value of type T is `first` in this thread, and grows by `stride` with each next one.

#define LEAST_i32 (-((i64)1 << 31))
#define LEAST_u32 0
#define STEADY(T, first, stride, threshold) steady((first) - (i64)LEAST_##T, stride, (threshold) - (i64)LEAST_##T)

// For how many threads an unsigned value stays on its side of the threshold, and does not wrap.
INLINE u64 steady(i64 first, i32 stride, i64 threshold) {
    if (stride > 0) return (u64)((first < threshold ? threshold : (i64)1 << 32) - first - 1) / stride + 1;
    return (u64)(first - (first < threshold ? 0 : threshold)) / -(i64)stride + 1;
}

// For how many threads the indices from `first + low` to `first + high` do not wrap.
INLINE u64 unwrapped(i64 first, i32 stride, i64 low, i64 high) {
    return first + low < 0 || first + high > -1u ? 0 : steady(first + high, stride, 0);
}

// For how many threads a rising value has the same quotient.
#define SAME_QUOTIENT(T, first, stride, divisor) \
    ((first) >= 0 && (divisor) > 0 ? STEADY(T, first, stride, NEXT_MULTIPLE(T, first, divisor)) : 0)
#define NEXT_MULTIPLE(T, a, b) min_i64((i64)(a) - (a) % (b) + (b), LEAST_##T + ((i64)1 << 32))
