// Records in memory, and their fields in vectors. `cells` has a bit for each field that is moved.

#define UNROLLED _Pragma("GCC unroll 16")
#define ZIP(lane, half) (lane % 2 * LANES + half * SPAN / 2 + lane / 2)
#define JOIN(lane, span) (lane / SPAN * LANES + span * SPAN + lane % SPAN)
#define IS_IN(lane, cells) -(i32)(cells >> lane & 1)
#define IS_FULL(cells) ((cells) == (1u << LANES) - 1)

// Puts the first lanes of all the vectors first, then the second lanes. Of LANES vectors that is the transpose.
INLINE void interleave(vu32 *vectors, u32 count) {
    UNROLLED for (u32 round = 0; round < __builtin_ctz(count); round++) {
        vu32 zipped[LANES];
        UNROLLED for (u32 i = 0; i < count / 2; i++) {
            zipped[2 * i] = SHUFFLE_SPANS(vectors[i], vectors[i + count / 2], ZIP, 0);
            zipped[2 * i + 1] = SHUFFLE_SPANS(vectors[i], vectors[i + count / 2], ZIP, 1);
        }
        UNROLLED for (u32 i = 0; i < count; i++) vectors[i] = zipped[i];
    }
#if SPAN < LANES
    // The spans have been interleaved each by itself, and all the low ones come first.
    vu32 joined[LANES];
    UNROLLED for (u32 i = 0; i < count / 2; i++) {
        joined[i] = SHUFFLE(vectors[2 * i], vectors[2 * i + 1], JOIN, 0);
        joined[i + count / 2] = SHUFFLE(vectors[2 * i], vectors[2 * i + 1], JOIN, 1);
    }
    UNROLLED for (u32 i = 0; i < count; i++) vectors[i] = joined[i];
#endif
}

// A processor follows only a few streams, and here each lane has one in each buffer. The loop may go either way.
INLINE void fetch_along_rows(const u32 *first, u64 stride) {
    UNROLLED for (u32 i = 0; i < LANES; i++) {
        FETCH_ANYWHERE(first, i * stride + 2 * 16);
        FETCH_ANYWHERE(first, i * stride - 2 * 16);
    }
}

INLINE void load_records(const u32 *first, vu32 *fields, u64 stride, u32 cells) {
    vtruth mask = mask_from_words((vi32){LIST_LANES(IS_IN, cells)});
    UNROLLED for (u32 i = 0; i < LANES; i++)
        fields[i] = IS_FULL(cells) ? load_u32(first + i * stride, 0) : load_masked_u32(first + i * stride, 0, mask);
    interleave(fields, LANES);
}

INLINE void store_records(u32 *first, vu32 *fields, u64 stride, u32 cells) {
    vtruth mask = mask_from_words((vi32){LIST_LANES(IS_IN, cells)});
    interleave(fields, LANES);
    UNROLLED for (u32 i = 0; i < LANES; i++) {
        if (IS_FULL(cells)) store_u32(first + i * stride, 0, fields[i]);
        else store_masked_u32(first + i * stride, 0, fields[i], mask);
    }
}

// A vector of records of three has a third of its cells in each field, and never two of one field in the same lane. So each
// field is permuted once, to where its cells go, and each vector is then a blend of the three.
#define CELL_IN_LANE(lane, field) ((lane + (field + 3 - lane % 3) * (LANES % 3) % 3 * LANES) / 3)
#define IF_FIELD(lane, vector, field) ((vector * LANES + lane) % 3 == field ? LANES + lane : lane)
#define BLEND_THREE(vector) SHUFFLE(SHUFFLE(x, y, IF_FIELD, vector, 1), z, IF_FIELD, vector, 2)
INLINE void interleave_three(vu32 *fields) {
    vu32 x = SHUFFLE(fields[0], fields[0], CELL_IN_LANE, 0), y = SHUFFLE(fields[1], fields[1], CELL_IN_LANE, 1);
    vu32 z = SHUFFLE(fields[2], fields[2], CELL_IN_LANE, 2);
    fields[0] = BLEND_THREE(0), fields[1] = BLEND_THREE(1), fields[2] = BLEND_THREE(2);
}

INLINE void store_whole_records(u32 *first, vu32 *fields, u32 stride, truth streams) {
    if (stride == 3) interleave_three(fields);
    else interleave(fields, stride);
    UNROLLED for (u32 i = 0; i < stride; i++) store_output(first + i * LANES, fields[i], streams);
}
