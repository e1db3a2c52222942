//! Finds the accesses that waste memory transactions, by comparing the cells of neighbouring threads.

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;

use super::thread::Follower;
use super::{MAX_STATEMENTS, Setting, sample};
use crate::diagnostic::Span;
use crate::flow::Sketch;
use crate::graph::BufferId;
use crate::ir::{Memory, walk};

const PAIRS: u64 = 32;
/// The bytes in a cache line. Neighbours that are further apart share none.
const LINE: u64 = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Spread {
    pub buffer: BufferId,
    pub span: Span,
    pub writes: bool,
    pub pattern: Pattern,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pattern {
    /// Neighbours are this many bytes apart.
    Strided(u64),
    Scattered,
}

pub(super) fn find(sketch: &Sketch, setting: &mut Setting<'_>) -> Vec<Spread> {
    let mut follower = Follower::new(sketch, setting);
    let [width, height, depth] = follower.threads();
    // For each access, one thread's cell and how far on its neighbour's is.
    let mut steps: FxHashMap<usize, Vec<(u64, i64)>> = FxHashMap::default();
    for number in 0..if width < 2 || height * depth == 0 { 0 } else { PAIRS } {
        let [half, y, z] = sample(number, [width / 2, height, depth]);
        follower.follow([2 * half, y, z], setting);
        let cells = std::mem::take(&mut follower.first_cells);
        follower.follow([2 * half + 1, y, z], setting);
        for (site, cell) in cells {
            let step = follower.first_cells.get(&site).map(|&next| (cell, next as i64 - cell as i64));
            steps.entry(site).or_default().extend(step);
        }
        if follower.statements > MAX_STATEMENTS {
            break;
        }
    }

    let mut candidates = Vec::new();
    walk(&sketch.kernel.body, &mut |stmt| {
        if let Some(steps) = steps.get(&std::ptr::from_ref(stmt).addr()).filter(|steps| !steps.is_empty())
            && let Some(access) = stmt.kind.access()
            && let Memory::Binding(slot) = sketch.kernel.memories[access.memory]
            && let Some(pattern) = pattern(steps, access.ty.size())
        {
            let (buffer, writes) = (setting.buffers[slot as usize], stmt.kind.writes());
            candidates.push((Spread { buffer, span: stmt.span, writes, pattern }, steps[0].0, access.ty.size()));
        }
    });
    // The fields of a struct are strided one by one, and waste nothing if most of them are used.
    let is_wasteful = |&&(spread, _, size): &&(Spread, u64, u64)| match spread.pattern {
        Pattern::Strided(stride) if stride <= LINE => {
            let alike = candidates.iter().filter(|(other, ..)| Spread { span: spread.span, ..*other } == spread);
            let fields: BTreeSet<u64> = alike.map(|(_, cell, size)| cell * size % stride).collect();
            2 * fields.len() as u64 * size <= stride
        }
        _ => true,
    };
    candidates.iter().filter(is_wasteful).map(|(spread, ..)| *spread).collect()
}

fn pattern(steps: &[(u64, i64)], size: u64) -> Option<Pattern> {
    let mut distances: Vec<u64> = steps.iter().map(|(_, step)| step.unsigned_abs() * size).collect();
    distances.sort_unstable();
    let median = distances[distances.len() / 2];
    if 4 * distances.iter().filter(|&&distance| distance == median).count() >= 3 * distances.len() {
        (median > size).then_some(Pattern::Strided(median))
    } else {
        (median > LINE).then_some(Pattern::Scattered)
    }
}
