// What threads do together: atomics and subgroup operations. `combined` is an expression of `a` and `b`.

// Each updates `*cell` with `operand`, and gives what it held.
#define UPDATE_UNSHARED(T, cell, operand, combined) \
    ({ T *place = cell, a = *place, b = operand; *place = combined; a; })
#define UPDATE_NATIVE(name, cell, operand) __atomic_##name(cell, operand, __ATOMIC_RELAXED)
#define UPDATE_BY_EXCHANGE(T, cell, operand, combined)                                               \
    ({                                                                                               \
        T *place = cell, a, b = operand, next;                                                       \
        __atomic_load(place, &a, __ATOMIC_RELAXED);                                                  \
        do next = combined;                                                                          \
        while (!__atomic_compare_exchange(place, &a, &next, 1, __ATOMIC_RELAXED, __ATOMIC_RELAXED)); \
        a;                                                                                           \
    })
#define COMPARE_EXCHANGE(T, cell, expected, operand)                                             \
    ({                                                                                           \
        T old = expected;                                                                        \
        __atomic_compare_exchange_n(cell, &old, operand, 0, __ATOMIC_RELAXED, __ATOMIC_RELAXED); \
        old;                                                                                     \
    })
#define ATOMIC_LOAD(T, cell) ({ T old; __atomic_load(cell, &old, __ATOMIC_RELAXED); old; })

// Lanes that update one cell by an associative operation contend for it once. `update` applies their `total`.
#define UPDATE_ONCE(T, mask, operands, results, combined, update)                  \
    if (any(mask)) {                                                               \
        T a = 0, b, total;                                                         \
        FOR_LANES(lane, mask) b = operands, a = rest == bits(mask) ? b : combined; \
        total = a;                                                                 \
        a = update;                                                                \
        FOR_LANES(lane, mask) results = a, b = operands, a = combined;             \
    }

// A gang of half a vector still posts a whole one.
#define SLOTS (SUBGROUP_SIZE + LANES / 2)

// A subgroup spans several vectors, so its threads post their operands here and collect their results.
typedef struct {
    // One bit for each thread that has posted. FOR_SUBGROUPS clears it.
    u32 running;
    u32 sources[SLOTS];
    union {
        i32 i32[SLOTS]; u32 u32[SLOTS]; f32 f32[SLOTS];
        i64 i64[SLOTS]; u64 u64[SLOTS]; f64 f64[SLOTS];
    } operands, results;
} Subgroup;

// Runs the statements for each thread that has posted, in order. In them `b` is its operand, `before` is what the
// earlier threads' operands combine to, and `a` takes its own in too.
#define SCAN(T, subgroup, identity, combined, ...)               \
    T a = identity;                                              \
    for (u32 rest = subgroup->running; rest; rest &= rest - 1) { \
        u32 lane = __builtin_ctz(rest);                          \
        T before = a, b = subgroup->operands.T[lane];            \
        a = rest == subgroup->running ? b : combined;            \
        __VA_ARGS__;                                             \
    }
#define BROADCAST(T, subgroup, value) \
    for (u32 lane = 0; lane < SUBGROUP_SIZE; lane++) subgroup->results.T[lane] = value;

#define REDUCE(T, subgroup, combined) SCAN(T, subgroup, 0, combined) BROADCAST(T, subgroup, a)
#define INCLUSIVE_SCAN(T, subgroup, combined) SCAN(T, subgroup, 0, combined, subgroup->results.T[lane] = a)
#define EXCLUSIVE_SCAN(T, subgroup, identity, combined) \
    SCAN(T, subgroup, identity, combined, subgroup->results.T[lane] = before)
#define BALLOT(subgroup) \
    u32 votes = 0; SCAN(u32, subgroup, 0, a, votes |= (b & 1) << lane) BROADCAST(u32, subgroup, votes)
#define SHUFFLE_SUBGROUP(T, subgroup)                                                                   \
    for (u32 lane = 0; lane < SUBGROUP_SIZE; lane++) {                                                  \
        u32 source = subgroup->sources[lane] % SUBGROUP_SIZE;                                           \
        subgroup->results.T[lane] = subgroup->running >> source & 1 ? subgroup->operands.T[source] : 0; \
    }

#define FOR_SUBGROUPS(subgroup)                                                                         \
    for (Subgroup *subgroup = scratch->subgroups; (void *)subgroup < (void *)(&scratch->subgroups + 1); \
         subgroup++->running = 0)
