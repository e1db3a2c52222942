// Scalars, and vectors with one thread in each of LANES lanes.
//
// The prelude includes no header: <immintrin.h> alone takes longer to parse than most kernels take to compile. An
// instruction that C cannot spell is inline assembly, which gcc and clang agree on as they do not on built-ins.

#define INLINE static inline __attribute__((always_inline))
#define OUTLINE static __attribute__((noinline, unused))
#define RARELY(condition) __builtin_expect(!!(condition), 0)

#ifdef _WIN32
#define EXPORT __declspec(dllexport)
#else
#define EXPORT
#endif

// On Windows, gcc aligns the stack to 16 bytes and then moves wider vectors as if they were aligned there (its bug 54412).
// These assembler macros turn each aligned move into the unaligned one, which is as fast.
#if defined(_WIN64) && defined(__AVX__) && !defined(__clang__)
#define UNALIGN(aligned, unaligned) __asm__(".macro " #aligned " operands:vararg\n" #unaligned " \\operands\n.endm");
UNALIGN(vmovaps, vmovups) UNALIGN(vmovapd, vmovupd)
UNALIGN(vmovdqa, vmovdqu) UNALIGN(vmovdqa32, vmovdqu32) UNALIGN(vmovdqa64, vmovdqu64)
#endif

#define NUMBER(T, definition) \
    typedef definition T;     \
    typedef T v##T __attribute__((vector_size(LANES * sizeof(T)), aligned(LANES * (sizeof(T) < 4 ? sizeof(T) : 4))));
NUMBER(u8, __UINT8_TYPE__)
NUMBER(u16, __UINT16_TYPE__)
NUMBER(i32, __INT32_TYPE__)
NUMBER(u32, __UINT32_TYPE__)
NUMBER(i64, __INT64_TYPE__)
NUMBER(u64, __UINT64_TYPE__)
NUMBER(f32, float)
NUMBER(f64, double)
typedef int truth;

// A 64-bit vector takes two registers. These are one.
typedef i64 hi64 __attribute__((vector_size(LANES * 4)));
typedef u64 hu64 __attribute__((vector_size(LANES * 4)));
typedef f64 hf64 __attribute__((vector_size(LANES * 4)));
#define HALVES(T) union { v##T whole; h##T half[2]; }

// f(lane, ...) for each lane, with commas between.
#define LANES_4(f, ...) f(0, __VA_ARGS__), f(1, __VA_ARGS__), f(2, __VA_ARGS__), f(3, __VA_ARGS__)
#define LANES_8(f, ...) \
    LANES_4(f, __VA_ARGS__), f(4, __VA_ARGS__), f(5, __VA_ARGS__), f(6, __VA_ARGS__), f(7, __VA_ARGS__)
#define LANES_16(f, ...)                                                                                   \
    LANES_8(f, __VA_ARGS__), f(8, __VA_ARGS__), f(9, __VA_ARGS__), f(10, __VA_ARGS__), f(11, __VA_ARGS__), \
        f(12, __VA_ARGS__), f(13, __VA_ARGS__), f(14, __VA_ARGS__), f(15, __VA_ARGS__)
#if LANES == 16
#define LIST_LANES LANES_16
#elif LANES == 8
#define LIST_LANES LANES_8
#else
#define LIST_LANES LANES_4
#endif

#define SAME(lane, x) x
#define TIMES(lane, x) lane * x
#define SPLAT(T, x) ((v##T){LIST_LANES(SAME, x)})
#define CONVERT(T, x) __builtin_convertvector(x, v##T)
#define BITCAST(To, From, x) (((union { From from; To to; }){x}).to)

// The scalar forms let one macro define an operation for both T and vT.
#define SPLATS(T)                         \
    INLINE T splat_##T(T x) { return x; } \
    INLINE v##T splat_v##T(T x) { return SPLAT(T, x); }
SPLATS(i32) SPLATS(u32) SPLATS(i64) SPLATS(u64) SPLATS(f32) SPLATS(f64)

#if defined(__x86_64__)
#define FLOAT_REGISTER "+x"
#elif defined(__aarch64__)
#define FLOAT_REGISTER "+w"
#else
#define FLOAT_REGISTER "+m"
#endif

// Hides where a float came from, at the cost of no instruction. gcc turns -fma(a, b, c) into fma(-a, b, -c), which
// gives +0 where -0 is right.
#define OPAQUE(T)                        \
    INLINE T opaque_##T(T x) {           \
        __asm__("" : FLOAT_REGISTER(x)); \
        return x;                        \
    }
OPAQUE(f32) OPAQUE(f64)

INLINE vu32 ramp(u32 first, u32 stride) { return first + (vu32){LIST_LANES(TIMES, stride)}; }
