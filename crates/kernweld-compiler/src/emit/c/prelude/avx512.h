// AVX-512 F, DQ, BW and VL.

INLINE vu32 read_words(const u32 *cells, vtruth mask) {
    vu32 value;
    __asm__("vmovdqu32 %1, %0%{%2%}%{z%}" : "=v"(value) : "m"(*(const u32(*)[LANES])cells), "Yk"(mask));
    return value;
}

INLINE void write_words(u32 *cells, vu32 value, vtruth mask) {
    __asm__("vmovdqu32 %1, %0%{%2%}" : "+m"(*(u32(*)[LANES])cells) : "v"(value), "Yk"(mask));
}

INLINE vu32 gather_u32(const u32 *cells, vu32 index, vtruth mask) {
    vu32 value = {0};
    __asm__ volatile("vpgatherdd (%2,%3,4), %0%{%1%}"
                     : "+&v"(value), "+Yk"(mask)
                     : "r"(MIDDLE(cells)), "v"(FROM_MIDDLE(index))
                     : "memory");
    return value;
}

#define HAS_ESTIMATES
BINARY(scale_by_float, vf32, "vscalefps")
UNARY(estimate_inverse_sqrt, vf32, vf32, "vrsqrt14ps")
