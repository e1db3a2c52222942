// It needs no header. Compile with --fmad=false: each fused multiply-add is written out.
typedef unsigned char u8;
typedef unsigned short u16;
typedef int i32;
typedef unsigned u32;
typedef long long i64;
typedef unsigned long long u64;
typedef float f32;
typedef double f64;
#define HELPER static __device__ __forceinline__

template <class To, class From> HELPER To bits(From from) {
    union { From from; To to; } both = {from};
    return both.to;
}

// Hides a value from the compiler, which would fold a function of a constant to other bits than the GPU computes.
HELPER f32 opaque(f32 x) { asm("" : "+f"(x)); return x; }
HELPER f64 opaque(f64 x) { asm("" : "+d"(x)); return x; }
HELPER u32 opaque(u32 x) { asm("" : "+r"(x)); return x; }

// The compiler would fold `fminf` of two zeros to either, and the GPU takes -0 to be the lesser.
HELPER f32 float_min(f32 a, f32 b) { asm("min.f32 %0, %0, %1;" : "+f"(a) : "f"(b)); return a; }
HELPER f32 float_max(f32 a, f32 b) { asm("max.f32 %0, %0, %1;" : "+f"(a) : "f"(b)); return a; }
HELPER f64 float_min(f64 a, f64 b) { asm("min.f64 %0, %0, %1;" : "+d"(a) : "d"(b)); return a; }
HELPER f64 float_max(f64 a, f64 b) { asm("max.f64 %0, %0, %1;" : "+d"(a) : "d"(b)); return a; }

// ptxas does not fuse minima or maxima across this permutation, which moves no byte.
template <class T> HELPER T unfused(T x) { asm("prmt.b32 %0, %0, 0, 0x3210;" : "+r"(x)); return x; }

HELPER void prefetch(const void* cell) { asm volatile("prefetch.global.L2 [%0];" ::"l"(cell)); }

// Waits for the launch before this one, and lets the next one start and wait in turn.
HELPER void wait_for_previous() {
#if __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.wait;" ::: "memory");
    asm volatile("griddepcontrol.launch_dependents;");
#endif
}

HELPER u32 to_half(f32 x) { u16 half; asm("cvt.rn.f16.f32 %0, %1;" : "=h"(half) : "f"(x)); return half; }
HELPER f32 from_half(u32 half) { f32 x; asm("cvt.f32.f16 %0, %1;" : "=f"(x) : "h"((u16)half)); return x; }

// Only compute capability 8.0 and later has an instruction for this.
HELPER u32 to_bfloat(f32 x) {
    u32 word = bits<u32>(x), high = word >> 16;
    return (word & 0x7fffffffu) > 0x7f800000u ? high | 0x40u : (word + 0x7fffu + (high & 1u)) >> 16;
}
HELPER f32 from_bfloat(u32 high) { return bits<f32>(high << 16); }

// 1 in place of a divisor that would trap.
template <class T> HELPER T divisor(T a, T b) {
    const bool is_signed = T(-1) < T(0);
    return b == 0 || (is_signed && b == T(-1) && a == T(1ull << (8 * sizeof(T) - 1))) ? T(1) : b;
}

// Subgroup operations take `lanes`, the threads of the warp that run them together.
HELPER u32 lane() { u32 id; asm("mov.u32 %0, %%laneid;" : "=r"(id)); return id; }

HELPER u32 agreeing(u32 lanes, bool choice) {
    const u32 chose = __ballot_sync(lanes, choice);
    return choice ? chose : lanes & ~chose;
}

// Combines the values of the lanes below `end`, in order.
template <class T, class Op> HELPER T fold_lanes(u32 lanes, T value, u32 end, T if_none, Op op) {
    T total = if_none;
    for (u32 rest = lanes; rest; rest &= rest - 1) {
        const u32 source = __ffs(rest) - 1;
        const T other = __shfl_sync(lanes, value, source);
        if (source < end) total = rest == lanes ? other : op(total, other);
    }
    return total;
}

template <class T, class Op> HELPER T reduce(u32 lanes, T value, Op op) {
    if (lanes != ~0u) return fold_lanes(lanes, value, 32, value, op);
    for (u32 distance = 16; distance; distance /= 2) value = op(value, __shfl_xor_sync(~0u, value, distance));
    return value;
}

template <class T, class Op> HELPER T scan(u32 lanes, T value, bool inclusive, T identity, Op op) {
    if (lanes != ~0u) return fold_lanes(lanes, value, lane() + inclusive, identity, op);
    for (u32 distance = 1; distance < 32; distance *= 2) {
        const T before = __shfl_up_sync(~0u, value, distance);
        if (lane() >= distance) value = op(before, value);
    }
    const T before = __shfl_up_sync(~0u, value, 1);
    return inclusive ? value : lane() ? before : identity;
}
