//! Subgroup operations. Each thread reports where the device put it, and the expected values follow from that.

use crate::case::{Case, Results, cases};
use crate::value::{compare, words};

cases![whole, partial, divergent, exchanges, after_a_barrier, of_64_bits];

const GROUPS: usize = 2;

/// What a thread knows of the threads that run an operation with it.
struct Peers {
    lane: u32,
    x: u32,
    /// The lane and operand of each, this thread included, in order.
    all: Vec<(u32, u32)>,
}

impl Peers {
    fn values(&self) -> impl Iterator<Item = u32> {
        self.all.iter().map(|&(_, x)| x)
    }

    fn before(&self) -> impl Iterator<Item = u32> {
        self.all.iter().filter(|(lane, _)| *lane < self.lane).map(|&(_, x)| x)
    }

    fn at(&self, wanted: u32) -> u32 {
        self.all.iter().find(|(lane, _)| *lane == wanted).map_or(0, |&(_, x)| x)
    }
}

type Operation = (&'static str, fn(&Peers) -> u32);

const COLLECTIVES: &[Operation] = &[
    ("subgroupAdd(x)", |p| p.values().sum()),
    ("subgroupMul(x | 1u)", |p| p.values().fold(1, |all, x| all.wrapping_mul(x | 1))),
    ("subgroupMin(x)", |p| p.values().min().unwrap()),
    ("u32(subgroupMax(500 - i32(x)))", |p| 500_u32.wrapping_sub(p.values().min().unwrap())),
    ("subgroupAnd(x | 0x155u)", |p| p.values().fold(!0, |all, x| all & (x | 0x155))),
    ("subgroupOr(x & 0x155u)", |p| p.values().fold(0, |any, x| any | (x & 0x155))),
    ("subgroupXor(x)", |p| p.values().fold(0, |all, x| all ^ x)),
    ("u32(subgroupAll(x > 60u))", |p| p.values().all(|x| x > 60).into()),
    ("u32(subgroupAny(x < 60u))", |p| p.values().any(|x| x < 60).into()),
    ("subgroupInclusiveAdd(x)", |p| p.before().sum::<u32>() + p.x),
    ("subgroupExclusiveAdd(x)", |p| p.before().sum()),
    ("subgroupInclusiveMul(x | 1u)", |p| p.before().fold(p.x | 1, |all, x| all.wrapping_mul(x | 1))),
    ("subgroupExclusiveMul(x | 1u)", |p| p.before().fold(1, |all, x| all.wrapping_mul(x | 1))),
    ("u32(subgroupAdd(vec2(1.0, f32(x))).y)", |p| p.values().sum()),
    ("u32(subgroupMax(f32(x)))", |p| p.values().max().unwrap()),
    ("u32(subgroupExclusiveAdd(f32(x)))", |p| p.before().sum()),
    ("subgroupBroadcastFirst(x)", |p| p.all[0].1),
    ("u32(subgroupElect())", |p| (p.all[0].0 == p.lane).into()),
    ("subgroupBallot(x > 500u).x", |p| p.all.iter().filter(|(n, x)| *n < 32 && *x > 500).map(|(n, _)| 1 << n).sum()),
    ("dot(countOneBits(subgroupBallot(true)), vec4(1u))", |p| p.all.len() as u32),
];

const EXCHANGES: &[Operation] = &[
    ("subgroupBroadcast(x, 2u)", |p| p.at(2)),
    ("subgroupShuffle(x, x % 4u)", |p| p.at(p.x % 4)),
    ("u32(subgroupShuffleXor(f32(x), 3u))", |p| p.at(p.lane ^ 3)),
    ("subgroupShuffleUp(x, 1u) * u32(lane > 0u)", |p| p.at(p.lane.wrapping_sub(1))),
    ("subgroupShuffleDown(x, 2u) * u32(lane + 2u < size)", |p| p.at(p.lane + 2)),
    ("quadBroadcast(x, 1u)", |p| p.at(p.lane & !3 | 1)),
    ("quadSwapX(x)", |p| p.at(p.lane ^ 1)),
    ("quadSwapY(x)", |p| p.at(p.lane ^ 2)),
    ("quadSwapDiagonal(x)", |p| p.at(p.lane ^ 3)),
];

/// `body` calls `evaluate` at most once in each thread. Threads call it together if `path` gives them the same value.
fn subgroup_case(width: usize, operations: &'static [Operation], body: &str, path: fn(u32) -> Option<u32>) -> Case {
    let threads = GROUPS * width;
    let source: Vec<u32> = words(threads).into_iter().map(|word| word % 1000).collect();
    let store = |(row, (wgsl, _)): (usize, &Operation)| format!("out[{}u + i] = {wgsl};\n", row * threads);
    let stores: String = operations.iter().enumerate().map(store).collect();
    let case = Case::new(format!(
        "enable subgroups;
        var<storage> source: array<u32>;
        var<storage, read_write> places: array<vec4u>;
        var<storage, read_write> out: array<u32>;
        fn evaluate(i: u32, x: u32, lane: u32, size: u32) {{\n{stores}}}
        @compute @workgroup_size({width}) fn main(@builtin(global_invocation_id) id: vec3u,
            @builtin(subgroup_id) subgroup: u32, @builtin(subgroup_invocation_id) lane: u32,
            @builtin(subgroup_size) size: u32, @builtin(num_subgroups) count: u32) {{
            let i = id.x;
            let x = source[i];
            places[i] = vec4(subgroup, lane, size, count);
            {body}
        }}"
    ));
    let case = case.input("source", &source).buffer::<u32>("places", "output", 4 * threads);
    let verify = move |results: &Results| {
        let places: Vec<[u32; 4]> = results.get::<u32>("places").as_chunks().0.to_vec();
        let size = if results.strict { 32 } else { places[0][2] };
        let fits = |&[subgroup, lane, own, count]: &[u32; 4]| {
            own == size && lane < size && subgroup < count && count == (width as u32).div_ceil(size)
        };
        if let Some(place) = places.iter().find(|place| !fits(place)) {
            return Err(format!("a thread's subgroup, lane, size and count are {place:?}"));
        }
        let company = |i: usize| (i / width, places[i][0], path(source[i]));
        let peers = |i: usize| {
            let together = (0..threads).filter(|&other| company(other) == company(i));
            let mut all: Vec<_> = together.map(|other| (places[other][1], source[other])).collect();
            all.sort_unstable();
            path(source[i]).map(|_| Peers { lane: places[i][1], x: source[i], all })
        };
        let peers: Vec<_> = (0..threads).map(peers).collect();
        let column = |(_, model): &Operation| peers.iter().map(|p| p.as_ref().map_or(0, model)).collect::<Vec<_>>();
        let expected: Vec<u32> = operations.iter().flat_map(column).collect();
        let place = |at: usize| format!("`{}` in thread {}", operations[at / threads].0, at % threads);
        compare(&results.get::<u32>("out"), &expected, |a, b| a == b, place)
    };
    let case = case.buffer::<u32>("out", "output", operations.len() * threads).check(verify);
    case.threads(threads).needs("subgroup", |limits| limits.subgroups)
}

fn whole() -> Case {
    subgroup_case(128, COLLECTIVES, "evaluate(i, x, lane, size);", |_| Some(0))
}

fn partial() -> Case {
    subgroup_case(43, COLLECTIVES, "evaluate(i, x, lane, size);", |_| Some(0))
}

fn divergent() -> Case {
    let body = "
        if x % 5u == 0u { return; }
        for (var round = 0u; round <= x % 3u; round++) {
            if round < x % 3u { continue; }
            if x % 7u != 0u { evaluate(i, x, lane, size); }
        }";
    subgroup_case(96, COLLECTIVES, body, |x| (x % 5 != 0 && x % 7 != 0).then_some(x % 3))
}

fn exchanges() -> Case {
    subgroup_case(128, EXCHANGES, "evaluate(i, x, lane, size);", |_| Some(0))
}

fn after_a_barrier() -> Case {
    subgroup_case(64, &COLLECTIVES[..1], "subgroupBarrier(); evaluate(i, x, lane, size);", |_| Some(0))
        .needs("subgroup", |limits| limits.subgroup_barriers)
}

fn of_64_bits() -> Case {
    const SUM: &[Operation] = &[("u32(subgroupAdd(u64(x) << 30u) >> 30u)", |p| p.values().sum())];
    subgroup_case(64, SUM, "evaluate(i, x, lane, size);", |_| Some(0)).needs("subgroup", |limits| limits.subgroups_64)
}
