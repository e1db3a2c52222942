// Vector loads and stores, named for the unsigned type of a cell. A lane outside the mask touches no memory and
// loads zero.

#define FOR_BITS(lane, word) for (u32 rest = word, lane; rest && (lane = __builtin_ctz(rest), 1); rest &= rest - 1)
#define FOR_LANES(lane, mask) FOR_BITS(lane, bits(mask))

// Whether the lanes' indices wrap past 2^32, as those of `x - 1` do in the first vector of a row. An index into a
// small array is passed as an i32, so that it runs through zero instead and this test folds away.
INLINE truth wraps(i64 first, u32 stride) { return RARELY(first > -1u - stride * (LANES - 1)); }

#ifndef HAS_NARROW_CELLS
#define widen_u8(cells) CONVERT(u32, cells)
#define widen_u16(cells) CONVERT(u32, cells)
#define narrow_u8(words) CONVERT(u8, words)
#define narrow_u16(words) CONVERT(u16, words)
#endif
#define widen_u32(cells) (cells)
#define widen_u64(cells) (cells)
#define narrow_u32(words) (words)
#define narrow_u64(words) (words)

// `Cell` is the type in memory, and `Word` the type in a register.
#define WHOLE_VECTORS(Cell, Word)                                                      \
    typedef v##Cell unaligned_##Cell __attribute__((aligned(sizeof(Cell))));           \
    INLINE v##Word load_##Cell(const Cell *cells, u64 first) {                         \
        return widen_##Cell(*(const unaligned_##Cell *)(cells + first));               \
    }                                                                                  \
    INLINE void store_##Cell(Cell *cells, u64 first, v##Word value) {                  \
        *(unaligned_##Cell *)(cells + first) = narrow_##Cell(value);                   \
    }                                                                                  \
    OUTLINE void scatter_##Cell(Cell *cells, vu32 index, v##Word value, vtruth mask) { \
        FOR_LANES(lane, mask) cells[index[lane]] = value[lane];                        \
    }

#define WITHOUT_MASKED_INSTRUCTIONS(Cell, Word)                                                    \
    OUTLINE v##Word gather_##Cell(const Cell *cells, vu32 index, vtruth mask) {                    \
        v##Word value = {0};                                                                       \
        FOR_LANES(lane, mask) value[lane] = cells[index[lane]];                                    \
        return value;                                                                              \
    }                                                                                              \
    INLINE v##Word load_masked_##Cell(const Cell *cells, i64 first, vtruth mask) {                 \
        return all(mask) ? load_##Cell(cells, first) : gather_##Cell(cells, ramp(first, 1), mask); \
    }                                                                                              \
    INLINE void store_masked_##Cell(Cell *cells, i64 first, v##Word value, vtruth mask) {          \
        if (all(mask)) store_##Cell(cells, first, value);                                          \
        else scatter_##Cell(cells, ramp(first, 1), value, mask);                                   \
    }

// An index that the compiler knows nothing about is often consecutive all the same.
INLINE truth consecutive(vu32 index, vtruth mask) { return !any(mask & ne_vu32(index, ramp(index[0], 1))); }

// Whether one vector could hold the cells of all the lanes.
INLINE truth are_near(vu32 index) { return all(lt_vu32(index - index[0], splat_vu32(LANES))); }

#define CALL_FORMS(load, store, Index, Cell, Word)                                                                \
    OUTLINE v##Word load##_call(const Cell *cells, Index index, vtruth mask) { return load(cells, index, mask); } \
    OUTLINE void store##_call(Cell *cells, Index index, v##Word value, vtruth mask) {                             \
        store(cells, index, value, mask);                                                                         \
    }

// AMD's processors do not fetch ahead of masked loads. So where a mask is likely to be full, it pays to test for that.
#define ANY_INDICES(Cell, Word, load_apart)                                                 \
    INLINE v##Word load_likely_whole_##Cell(const Cell *cells, i64 first, vtruth mask) {    \
        if (all(mask) && !wraps(first, 1)) return load_##Cell(cells, first);                \
        return load_masked_##Cell(cells, first, mask);                                      \
    }                                                                                       \
    INLINE v##Word load_indexed_##Cell(const Cell *cells, vu32 index, vtruth mask) {        \
        if (!consecutive(index, mask)) return load_apart(cells, index, mask);               \
        return load_likely_whole_##Cell(cells, index[0], mask);                             \
    }                                                                                       \
    INLINE void store_indexed_##Cell(Cell *cells, vu32 index, v##Word value, vtruth mask) { \
        if (consecutive(index, mask)) store_masked_##Cell(cells, index[0], value, mask);    \
        else scatter_##Cell(cells, index, value, mask);                                     \
    }                                                                                       \
    CALL_FORMS(load_masked_##Cell, store_masked_##Cell, i64, Cell, Word)                    \
    CALL_FORMS(load_indexed_##Cell, store_indexed_##Cell, vu32, Cell, Word)

#define CELL(Cell, Word) \
    WHOLE_VECTORS(Cell, Word) WITHOUT_MASKED_INSTRUCTIONS(Cell, Word) ANY_INDICES(Cell, Word, gather_##Cell)
CELL(u8, u32) CELL(u16, u32) CELL(u64, u64)

#ifdef HAS_MASKED_WORDS
WHOLE_VECTORS(u32, u32)

INLINE vu32 load_masked_u32(const u32 *cells, i64 first, vtruth mask) {
    return wraps(first, 1) ? gather_u32(cells, ramp(first, 1), mask) : read_words(cells + first, mask);
}

// AVX2's masked store is microcoded on AMD's processors, so it pays to test for a full mask.
INLINE void store_masked_u32(u32 *cells, i64 first, vu32 value, vtruth mask) {
    if (wraps(first, 1)) scatter_u32(cells, ramp(first, 1), value, mask);
    else if (LANES < 16 && all(mask)) store_u32(cells, first, value);
    else write_words(cells + first, value, mask);
}

// Upsampling and clamping give neighbouring lanes the same cell, so one vector holds all that they load. The cells from
// the first lane's to the last lane's are in bounds if both of those lanes run.
INLINE vu32 load_near_u32(const u32 *cells, vu32 index, vtruth mask) {
    u32 first = index[0], last = index[LANES - 1];
    vu32 offsets = index - first;
    if (all(mask) && (u64)last - first < LANES && all(le_vu32(offsets, splat_vu32(last - first))))
        return permute_words(read_words(cells + first, first_lanes(last - first + 1)), offsets);
    return gather_u32(cells, index, mask);
}

ANY_INDICES(u32, u32, load_near_u32)
#else
CELL(u32, u32)
#endif

// ---- Small strides: whole vectors from the first lane's cell to the last lane's, and shuffles

#ifdef __clang__
#define SHUFFLE(a, b, ...) __builtin_shufflevector(a, b, LIST_LANES(__VA_ARGS__))
#else
#define SHUFFLE(a, b, ...) __builtin_shuffle(a, b, (vu32){LIST_LANES(__VA_ARGS__)})
#endif

// A span is the lanes within which a shuffle is cheap. Those of AVX2 are its halves, which a load can fill separately.
#if LANES == 8
#define SPAN 4
INLINE vu32 load_spans(const u32 *cells, u32 apart) {
    typedef f32 half __attribute__((vector_size(16), aligned(4), may_alias));
    half low = *(const half *)cells, high = *(const half *)(cells + apart);
#ifdef __clang__
    return (vu32)__builtin_shufflevector(low, high, 0, 1, 2, 3, 4, 5, 6, 7);
#else
    return (vu32)__builtin_ia32_vinsertf128_ps256(__builtin_ia32_ps256_ps(low), high, 1);
#endif
}
#else
#define SPAN LANES
#define load_spans(cells, apart) load_u32(cells, 0)
#endif
// It takes places within a span, of `a` and from LANES on of `b`. x86 has more shuffles for floats than for integers.
#define IN_SPAN(lane, place, ...) (lane / SPAN * SPAN + place(lane % SPAN, __VA_ARGS__))
#define SHUFFLE_SPANS(a, b, ...) (vu32) SHUFFLE((vf32)(a), (vf32)(b), IN_SPAN, __VA_ARGS__)

// Each lane has a record of the cells 0 to `last`, and wants one `cell` of it. The last piece is drawn back, so as to
// end with the last lane's record.
#define START_OF(lanes, stride, last, piece) ((piece) < stride - 1 ? (piece) * lanes : (stride - 1) * (lanes - 1) + last)
#define PIECE(stride, last, piece) load_spans(records + START_OF(SPAN, stride, last, piece), SPAN * stride)
#define PLACE(lane, stride, cell, last, piece) (lane * stride + cell - START_OF(SPAN, stride, last, piece))
#define INSIDE(...) (PLACE(__VA_ARGS__) >= 0 && PLACE(__VA_ARGS__) < SPAN)
#define PICK(lane, ...) (INSIDE(lane, __VA_ARGS__) ? LANES + PLACE(lane, __VA_ARGS__) : lane)
#define PICK_FIRST_TWO(...) (INSIDE(__VA_ARGS__, 0) ? PLACE(__VA_ARGS__, 0) : PICK(__VA_ARGS__, 1))
// Where each piece is one record, two fields are taken from two pieces at a time. A record's loads share those steps.
#define TWO_FIELDS(lane, cell, back) (lane / 2 * LANES + ((cell & 2) + lane % 2 + lane / 2 * (back)) % SPAN)
#define ONE_FIELD(lane, cell) (lane / 2 * LANES + lane % 2 * 2 + cell % 2)
#define FOUR_BY_FOUR(cell, last)                                                                   \
    SHUFFLE_SPANS(SHUFFLE_SPANS(PIECE(4, last, 0), PIECE(4, last, 1), TWO_FIELDS, cell, 0),        \
                  SHUFFLE_SPANS(PIECE(4, last, 2), PIECE(4, last, 3), TWO_FIELDS, cell, 3 - last), \
                  ONE_FIELD, cell)
#if SPAN == 4
#define TRY_FOUR_BY_FOUR(stride, cell, last) if (stride == 4) return FOUR_BY_FOUR(cell, last)
#else
#define TRY_FOUR_BY_FOUR(stride, cell, last)
#endif
#define LOAD_FIELD(name, stride, cell, last)                                                                            \
    INLINE vu32 name(const u32 *records) {                                                                              \
        TRY_FOUR_BY_FOUR(stride, cell, last);                                                                           \
        vu32 value = SHUFFLE_SPANS(PIECE(stride, last, 0), PIECE(stride, last, 1), PICK_FIRST_TWO, stride, cell, last); \
        if (stride > 2) value = SHUFFLE_SPANS(value, PIECE(stride, last, 2), PICK, stride, cell, last, 2);              \
        if (stride > 3) value = SHUFFLE_SPANS(value, PIECE(stride, last, 3), PICK, stride, cell, last, 3);              \
        return value;                                                                                                   \
    }
#define FIELD(stride, cell, last) LOAD_FIELD(load_field_##stride##_##cell##_##last, stride, cell, last)

#define START(stride, piece) START_OF(LANES, stride, 0, piece)
#define OWNER(lane, stride, piece) ((START(stride, piece) + lane) / stride)
#define OWNED(lane, stride, piece) -((START(stride, piece) + lane) % stride == 0)
#define WRITE_PIECE(stride, piece)                                                                        \
    if (piece < stride)                                                                                   \
        write_words(cells + first + START(stride, piece), SHUFFLE(value, value, OWNER, stride, piece),    \
                    mask_from_words((vi32){LIST_LANES(OWNED, stride, piece)}));

// The cells in between are other fields, so a store needs a masked instruction.
#ifdef HAS_MASKED_WORDS
#define STORE_STRIDED(stride)                                                                       \
    if (all(mask) && !wraps(first, stride)) {                                                       \
        WRITE_PIECE(stride, 0) WRITE_PIECE(stride, 1) WRITE_PIECE(stride, 2) WRITE_PIECE(stride, 3) \
    } else scatter_u32(cells, ramp(first, stride), value, mask);
#else
#define STORE_LANE(lane, stride) cells[(u32)first + lane * stride] = value[lane]
#define STORE_STRIDED(stride)                      \
    if (all(mask)) LIST_LANES(STORE_LANE, stride); \
    else scatter_u32(cells, ramp(first, stride), value, mask);
#endif

#define STRIDE(stride)                                                                                               \
    LOAD_FIELD(load_every_##stride, stride, 0, 0)                                                                    \
    INLINE vu32 load_stride##stride##_u32(const u32 *cells, i64 first, vtruth mask) {                                \
        if (!all(mask) || wraps(first, stride)) return gather_u32(cells, ramp(first, stride), mask);                 \
        return load_every_##stride(cells + first);                                                                   \
    }                                                                                                                \
    INLINE void store_stride##stride##_u32(u32 *cells, i64 first, vu32 value, vtruth mask) { STORE_STRIDED(stride) } \
    CALL_FORMS(load_stride##stride##_u32, store_stride##stride##_u32, i64, u32, u32)
STRIDE(2) STRIDE(3) STRIDE(4)

#define FETCH(cells, first) __builtin_prefetch(cells + first)
#define FETCH_FOR_LATER(cells, first) __builtin_prefetch(cells + first, 0, 2)
#define FETCH_ANYWHERE(cells, index) __builtin_prefetch((const void *)((__UINTPTR_TYPE__)(cells) + sizeof *(cells) * (index)))
// Processors fetch ahead of a stream of loads more eagerly than ahead of a stream of stores.
#define FETCH_AHEAD(cells, first) __builtin_prefetch((const void *)((__UINTPTR_TYPE__)(cells + first) + 1024))

// Whether the lanes from `first` on are all below 2^31, where signed and unsigned division agree.
INLINE truth is_natural(u32 first) { return !RARELY(first > 0x7fffffff - LANES); }

// Lane `l` gets the cell `(phase + l) / divisor`.
#ifdef HAS_MASKED_WORDS
INLINE vu32 load_upsampled(const u32 *cells, u32 phase, u32 divisor) {
    FETCH_AHEAD(cells, 0);
    return permute_words(read_words(cells, first_lanes((phase + LANES - 1) / divisor + 1)), ramp(phase, 1) / divisor);
}
#else
#define UPSAMPLED(lane, phase) cells[(phase + lane) / divisor]
INLINE vu32 load_upsampled(const u32 *cells, u32 phase, u32 divisor) { return (vu32){LIST_LANES(UPSAMPLED, phase)}; }
#endif

// The lanes up to the next address at which a vector lies within one cache line.
INLINE u32 lanes_to_boundary(const u32 *cells, u32 index) { return LANES - ((__UINTPTR_TYPE__)cells / 4 + index) % LANES; }

// A streaming store saves reading the line that it overwrites.
#ifndef HAS_STREAMS
#define stream_words(cells, value) store_u32(cells, 0, value)
INLINE void finish_streams(void) {}
#endif
INLINE void store_output(u32 *cells, vu32 value, truth streams) {
    if (streams && (__UINTPTR_TYPE__)cells % sizeof value == 0) stream_words(cells, value);
    else FETCH_AHEAD(cells, 0), store_u32(cells, 0, value);
}
INLINE void store_masked_output(u32 *cells, i64 first, vu32 value, vtruth mask, truth streams) {
    if (all(mask) && !wraps(first, 1)) store_output(cells + first, value, streams);
    else FETCH_AHEAD(cells, first), store_masked_u32(cells, first, value, mask);
}
OUTLINE void store_masked_output_call(u32 *cells, i64 first, vu32 value, vtruth mask, truth streams) {
    store_masked_output(cells, first, value, mask, streams);
}

// A copy that the compiler cannot replace by a second load, which a racing thread could make differ.
#define SNAPSHOT(T, x) ({ volatile T snapshot = x; snapshot; })
