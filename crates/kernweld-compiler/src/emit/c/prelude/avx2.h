// AVX2, with FMA and F16C.

INLINE vu32 read_words(const u32 *cells, vtruth mask) {
    vu32 value;
    __asm__("vpmaskmovd %1, %2, %0" : "=x"(value) : "m"(*(const u32(*)[LANES])cells), "x"(mask));
    return value;
}

INLINE void write_words(u32 *cells, vu32 value, vtruth mask) {
    __asm__("vpmaskmovd %1, %2, %0" : "+m"(*(u32(*)[LANES])cells) : "x"(value), "x"(mask));
}

INLINE vu32 gather_u32(const u32 *cells, vu32 index, vtruth mask) {
    vu32 value = {0};
    __asm__ volatile("vpgatherdd %1, (%2,%3,4), %0"
                     : "+&x"(value), "+&x"(mask)
                     : "r"(MIDDLE(cells)), "x"(FROM_MIDDLE(index))
                     : "memory");
    return value;
}
