//! The interpreter's subgroup operations. Values are combined in lane order.

use super::SUBGROUP_SIZE;
use crate::Arena;
use crate::ir::eval::{self, Bits};
use crate::ir::{Binary, Subgroup, Type, Value};

const WIDTH: usize = SUBGROUP_SIZE as usize;

pub(super) fn run(
    op: Subgroup,
    ty: Type,
    operand: &[u64],
    columns: &Arena<Value, Vec<u64>>,
    running: &[usize],
    out: &mut [u64],
) {
    for lanes in running.chunk_by(|a, b| a / WIDTH == b / WIDTH) {
        let values = || lanes.iter().map(|&lane| operand[lane]);
        let fold = |op: Binary, count: usize| values().take(count).reduce(|a, b| eval::combine(op, ty, a, b));
        for (rank, &lane) in lanes.iter().enumerate() {
            out[lane] = match op {
                Subgroup::Ballot { word: 0 } => lanes.iter().map(|&lane| operand[lane] << (lane % WIDTH)).sum(),
                Subgroup::Ballot { .. } => 0,
                Subgroup::Reduce(_) if rank > 0 => out[lanes[0]],
                Subgroup::Reduce(op) => fold(op, WIDTH).unwrap_or(0),
                Subgroup::InclusiveScan(op) => fold(op, rank + 1).unwrap_or(0),
                Subgroup::ExclusiveScan(op) => fold(op, rank).unwrap_or(match (op, ty) {
                    (Binary::Mul, Type::F32) => 1.0_f32.raw(),
                    (Binary::Mul, Type::F64) => 1.0_f64.raw(),
                    (Binary::Mul, _) => 1,
                    _ => 0,
                }),
                Subgroup::First => operand[lanes[0]],
                Subgroup::Shuffle(source) => {
                    let source = lane - lane % WIDTH + columns[source][lane] as usize % WIDTH;
                    if lanes.contains(&source) { operand[source] } else { 0 }
                }
            };
        }
    }
}
