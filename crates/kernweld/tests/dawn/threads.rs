//! Cases for the built-in functions that need memory or other threads.
//!
//! Four threads make one whole subgroup in SwiftShader, and the start of one elsewhere, which gives the same results.

use crate::case::Case;
use crate::expression::{Generator, Ty};
use crate::values::read_input;

/// Each gives a value of the type of `mine`, which differs from thread to thread.
#[rustfmt::skip]
pub const TEMPLATES: &[&str] = &[
    "subgroupAdd(mine)", "subgroupMul(mine)", "subgroupMin(mine)", "subgroupMax(mine)", "subgroupAnd(mine)",
    "subgroupOr(mine)", "subgroupXor(mine)", "subgroupInclusiveAdd(mine)", "subgroupInclusiveMul(mine)",
    "subgroupExclusiveAdd(mine)", "subgroupExclusiveMul(mine)", "subgroupBroadcastFirst(mine)",
    "subgroupBroadcast(mine, 2)", "subgroupShuffle(mine, (lane + $u) % 4)", "subgroupShuffle(mine, 1i)",
    "subgroupShuffleXor(mine, 3)", "select(mine, subgroupShuffleUp(mine, 1), lane > 0)",
    "select(mine, subgroupShuffleDown(mine, 2), lane < 2)", "quadBroadcast(mine, 3)", "quadSwapX(mine)",
    "quadSwapY(mine)", "quadSwapDiagonal(mine)", "$t($s(subgroupElect()))", "$t($s(subgroupAll(first > 2)))",
    "$t($s(subgroupAny(first > 2)))", "$t($s(subgroupBallot(first % 2 == 0).x))", "$t(workgroupUniformLoad(&plain))",
    "$t($s(arrayLength(&out)))", "$t(atomicLoad(&cells[lane]))", "$t(atomicAdd(&cells[lane], first))",
    "$t(atomicSub(&cells[lane], first))", "$t(atomicMin(&cells[lane], first))", "$t(atomicMax(&cells[lane], first))",
    "$t(atomicAnd(&cells[lane], first))", "$t(atomicOr(&cells[lane], first))", "$t(atomicXor(&cells[lane], first))",
    "$t(atomicExchange(&cells[lane], first))", "$t(atomicCompareExchangeWeak(&cells[lane], first, 7).old_value)",
    "$t($s(atomicCompareExchangeWeak(&cells[lane], first, 7).exchanged))", "$t($s(id.x + 2 * id.y + 8 * linear))",
    "$t($s(bufferLength(&bytes)))", "*bufferView<$t>(&bytes, 16 * (lane % 2))",
    "$t(bufferArrayView<array<$s>>(&bytes, 4, 16)[lane])",
    "$t($s(arrayLength(bufferView<array<vec2u>>(&bytes, 8 * lane))))",
];

pub fn cooperation(generator: &mut Generator, turn: usize) -> Case {
    let mut source = "enable subgroups;\n".to_owned();
    let input = read_input(generator, &mut source);
    let ty = Ty { kind: generator.pick("iu".chars()), lanes: generator.rng.usize(1..=4) };
    let (scalar, size) = (Ty::scalar(ty.kind), generator.pick(["4", "2, 2", "1, 2, 2"]));
    let template = TEMPLATES[turn % TEMPLATES.len()].replace("$s", &scalar.to_string());
    let [first, mine, start, value] =
        ["$S + $S * own", "$T + first", "$S", &template].map(|template| generator.fill(template, ty, 0));
    source += &format!(
        "@group(0) @binding(1) var<storage, read_write> out: array<vec4<{scalar}>>;
var<workgroup> cells: array<atomic<{scalar}>, 4>;
var<workgroup> plain: {ty};
var<workgroup> bytes: buffer<64>;
@compute @workgroup_size({size}) fn main(
    @builtin(subgroup_invocation_id) lane: u32,
    @builtin(local_invocation_id) id: vec3u,
    @builtin(global_invocation_index) linear: u32,
) {{
_ = &input;
let own = {scalar}(lane);
let first = {first};
let mine = {mine};
atomicStore(&cells[3 - lane], {start});
*bufferView<vec4<{scalar}>>(&bytes, 16 * lane) = first * vec4(1, 2, 3, 4);
if lane == 2 {{ plain = mine; }}
workgroupBarrier(); storageBarrier(); textureBarrier();
let value: {ty} = {value};
out[linear] = vec4(array(value)[0]{}, atomicLoad(&cells[lane]), first, own);
}}\n",
        if ty.lanes > 1 { format!("[{}]", ty.lanes - 1) } else { String::new() }
    );
    Case { source, input, out: vec![0; 64], ..Case::default() }
}
