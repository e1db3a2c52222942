//! Sinks: buffers that a chain writes but never reads, and that do not lie on its grid.
//!
//! A receiver's trace is one, and so is the cell that a reduction updates atomically. Tiles overlap, so such a write is
//! made only by the tile that stores its position. Tiles also run in any order, and through several iterations each. So
//! no two positions may store to one cell, in any of the iterations that a launch takes:
//!
//! ```text
//! trace[t * w + x] = u[5, x]        each position has cells of its own
//! trace[(t + x) % w] = u[5, x]      refused: a later iteration at x - 1 has to overwrite what x stored
//! ```

use std::collections::BTreeMap;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::inverse::Inverse;
use super::{Refusal, Stencil};
use crate::Id;
use crate::analysis::{Bounds, Interval, Site, Sites, gcd};
use crate::diagnostic::Span;
use crate::flow::{Slot, Task};
use crate::graph::BufferId;
use crate::ir::{AtomicOp, Binary, Builtin, Op, StmtKind, Type};

/// The most stores whose cells are listed, to see that they differ.
const MAX_LISTED: i128 = 1 << 17;

/// One statement of a launch that writes to a sink.
pub struct SinkWrite {
    binding: usize,
    span: Span,
    /// The ids of the threads that may run it.
    threads: Bounds,
    /// The inverses that give each thread its position. A point has none, since it may be elsewhere in each iteration.
    anchor: Option<Vec<Inverse>>,
    kind: Kind,
}

#[derive(PartialEq)]
enum Kind {
    /// It has an index, if enough is known of that.
    Store(Option<Index>),
    /// An atomic whose result is not used. Those of one operation and type may run in any order.
    Update(Binary, Type),
}

/// `constant + strides · id + sum of (coefficient * param)`, and some multiple of `modulus`.
#[derive(PartialEq)]
struct Index {
    constant: i64,
    strides: [i64; 3],
    params: Vec<(usize, i64)>,
    /// It stands for the terms that are not affine, such as the row of a view that moves. It is 0 without those.
    modulus: i64,
}

/// The iterations of a loop that one launch may take.
#[derive(Clone, Copy)]
pub struct Window {
    pub iterations: u32,
    pub counter: Option<Slot>,
}

impl Window {
    pub const ONCE: Window = Window { iterations: 1, counter: None };
}

impl SinkWrite {
    pub(super) fn new(
        binding: usize,
        statement: &StmtKind,
        site: &Site,
        sites: &Sites,
        anchor: Option<Vec<Inverse>>,
    ) -> SinkWrite {
        let kind = match *statement {
            StmtKind::Let(_, Op::Atomic(AtomicOp::Apply(op), access, _)) => Kind::Update(op, access.ty),
            _ => Kind::Store(Index::of(site, sites)),
        };
        let threads = Bounds::by_axis(|axis| sites.id_range(site, Builtin::GlobalId(axis as u8)));
        SinkWrite { binding, span: site.span, threads, anchor, kind }
    }
}

impl Index {
    fn of(site: &Site, sites: &Sites) -> Option<Index> {
        let mut index = Index { constant: site.index.constant, strides: [0; 3], params: Vec::new(), modulus: 0 };
        for &(term, coefficient) in site.index.terms() {
            match term.as_atom().and_then(|atom| sites.facts.op(atom)) {
                Some(Op::Builtin(Builtin::GlobalId(axis))) => index.strides[usize::from(axis)] = coefficient,
                Some(Op::Param(slot)) => index.params.push((slot as usize, coefficient)),
                _ => index.modulus = gcd(index.modulus, coefficient),
            }
        }
        index.params.sort_unstable();
        let keeps_residue = index.modulus == 0 || site.evaluate(&site.index).is_within(Interval::of(Type::U32));
        // Stores of different widths would count in different cells.
        (site.access.ty.size() == 4 && keeps_residue).then_some(index)
    }
}

/// Checks the sinks of the last of some stages, if those before it have passed. A refusal has the number of its stage.
pub fn check_sinks(stages: &[(&Task, Arc<Stencil>)], window: Window) -> Result<(), (usize, Refusal)> {
    let mut by_buffer = BTreeMap::<BufferId, Vec<(usize, &SinkWrite)>>::new();
    for (number, (task, stencil)) in stages.iter().enumerate() {
        stencil.sinks.iter().for_each(|it| by_buffer.entry(task.buffers[it.binding]).or_default().push((number, it)));
    }
    for (buffer, writes) in by_buffer {
        let reads = |(task, stencil): &(&Task, Arc<Stencil>)| {
            let binding = task.buffers.iter().position(|&own| own == buffer);
            binding.is_some_and(|binding| stencil.pieces.iter().any(|piece| piece.loaded[binding] > 0.0))
        };
        let (number, last) = writes[writes.len() - 1];
        if stages.iter().any(reads) {
            return Err((number, Refusal::OffGrid(last.binding)));
        }
        let writes: Vec<&SinkWrite> = writes.into_iter().map(|(_, write)| write).collect();
        if number == stages.len() - 1 && !may_run_in_any_order(&writes, window) {
            return Err((number, Refusal::Ordered(last.binding, last.span)));
        }
    }
    Ok(())
}

/// Whether the writes to one sink give the same result, in whichever order the positions take their turns.
fn may_run_in_any_order(writes: &[&SinkWrite], window: Window) -> bool {
    let first = writes[0];
    if writes.iter().any(|write| matches!(write.kind, Kind::Update(..))) {
        return writes.iter().all(|write| write.kind == first.kind);
    }
    // A launch has no races by itself.
    let is_one_launch = writes.len() == 1 && window.iterations == 1;
    let is_one_position = first.threads.volume() == 1
        && first.anchor.is_some()
        && writes.iter().all(|write| (write.threads, &write.anchor) == (first.threads, &first.anchor));
    is_one_launch || is_one_position || have_own_cells(writes, window).is_some()
}

/// Lists the cell of every store in the window, and fails if two positions share one.
fn have_own_cells(writes: &[&SinkWrite], window: Window) -> Option<()> {
    let count: i128 = writes.iter().map(|write| write.threads.volume() * i128::from(window.iterations)).sum();
    (count <= MAX_LISTED).then_some(())?;
    let (mut owners, mut shared) = (FxHashMap::default(), None);
    for write in writes {
        let Kind::Store(Some(Index { constant, strides, params, modulus })) = &write.kind else { return None };
        // The params shift all the cells alike, so only the steps of the counter count.
        (*shared.get_or_insert((params, modulus)) == (params, modulus)).then_some(())?;
        let is_counter = |slot: usize| window.counter.is_some_and(|counter| counter.index() == slot);
        let step = params.iter().find(|(slot, _)| is_counter(*slot)).map_or(0, |&(_, step)| i128::from(step));
        let modulus = if *modulus == 0 { 1 << 32 } else { i128::from(*modulus) };
        for ids in write.threads.positions() {
            let first = (0..3).fold(i128::from(*constant), |sum, axis| sum + ids[axis] * i128::from(strides[axis]));
            // One thread under one anchor is at one position.
            let owner = write.anchor.as_ref().map(|anchor| (anchor, ids));
            for iteration in 0..i128::from(window.iterations) {
                let before = owners.insert((first + step * iteration).rem_euclid(modulus), owner);
                before.is_none_or(|before| owner.is_some() && before == owner).then_some(())?;
            }
        }
    }
    Some(())
}
