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

use rustc_hash::FxHashMap;

use super::{Piece, Refusal};
use crate::Id;
use crate::analysis::{Bounds, Interval, Site, Sites, gcd};
use crate::diagnostic::Span;
use crate::flow::{Slot, Task};
use crate::graph::BufferId;
use crate::ir::{AtomicOp, Binary, Builtin, Op, StmtKind, Type};

/// The most stores whose cells are listed, to see that they differ.
const MAX_LISTED: i128 = 1 << 17;

/// One statement of a piece that writes to a sink.
pub struct SinkWrite {
    binding: usize,
    span: Span,
    /// Those at which it may run.
    pub positions: Bounds,
    /// Whether it runs at just one of those, which may be another in each iteration.
    is_point: bool,
    kind: Kind,
}

#[derive(PartialEq)]
enum Kind {
    /// It has an index, if enough is known of that.
    Store(Option<Index>),
    /// An atomic whose result is not used. Those of one operation and type may run in any order.
    Update(Binary, Type),
}

/// `constant + strides · position + sum of (coefficient * param)`, and some multiple of `modulus`.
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
    pub(super) fn new(binding: usize, statement: &StmtKind, site: &Site, sites: &Sites, is_point: bool) -> SinkWrite {
        let kind = match *statement {
            StmtKind::Let(_, Op::Atomic(AtomicOp::Apply(op), access, _)) => Kind::Update(op, access.ty),
            _ => Kind::Store(Index::of(site, sites)),
        };
        let positions = Bounds::by_axis(|axis| sites.id_range(site, Builtin::GlobalId(axis as u8)));
        SinkWrite { binding, span: site.span, positions, is_point, kind }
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
pub fn check_sinks(stages: &[(&Task, &[Piece])], window: Window) -> Result<(), (usize, Refusal)> {
    let mut writes: Vec<(usize, BufferId, &SinkWrite)> = Vec::new();
    for (number, (task, pieces)) in stages.iter().enumerate() {
        let own = pieces.iter().flat_map(|piece| &piece.sinks);
        writes.extend(own.map(|write| (number, task.buffers[write.binding], write)));
    }
    let Some(&(last, pieces)) = stages.last() else { return Ok(()) };
    for &(number, buffer, write) in &writes {
        let reads = |(task, pieces): &(&Task, &[Piece])| {
            let binding = task.buffers.iter().position(|&own| own == buffer);
            binding.is_some_and(|binding| pieces.iter().any(|piece| piece.loaded[binding] > 0.0))
        };
        if stages.iter().any(reads) {
            return Err((number, Refusal::OffGrid(write.binding)));
        }
    }
    let mut own: Vec<&SinkWrite> = pieces.iter().flat_map(|piece| &piece.sinks).collect();
    own.dedup_by_key(|write| write.binding);
    for write in own {
        let all: Vec<&SinkWrite> =
            writes.iter().filter(|it| it.1 == last.buffers[write.binding]).map(|it| it.2).collect();
        if !may_run_in_any_order(&all, window) {
            return Err((stages.len() - 1, Refusal::Ordered(write.binding, write.span)));
        }
    }
    Ok(())
}

/// Whether the writes to one sink give the same result, in whichever order the positions take their turns.
fn may_run_in_any_order(writes: &[&SinkWrite], window: Window) -> bool {
    if matches!(writes[0].kind, Kind::Update(..)) {
        return writes.iter().all(|write| write.kind == writes[0].kind);
    }
    // A launch has no races by itself.
    let is_one_launch = writes.len() == 1 && window.iterations == 1;
    let is_one_position = writes.iter().all(|it| it.positions.volume() == 1 && it.positions == writes[0].positions);
    is_one_launch || is_one_position || have_own_cells(writes, window).is_some()
}

fn have_own_cells(writes: &[&SinkWrite], window: Window) -> Option<()> {
    let listed = |write: &SinkWrite| if write.is_point { Bounds::of_size([1; 3]) } else { write.positions };
    let count: i128 = writes.iter().map(|write| listed(write).volume() * i128::from(window.iterations)).sum();
    (count <= MAX_LISTED).then_some(())?;
    let (mut owners, mut shared) = (FxHashMap::default(), None);
    for write in writes {
        let Kind::Store(Some(Index { constant, strides, params, modulus })) = &write.kind else { return None };
        // The params shift all the cells alike, so only the steps of the counter count.
        (*shared.get_or_insert((params, modulus)) == (params, modulus) && (!write.is_point || *strides == [0; 3]))
            .then_some(())?;
        let is_counter = |slot: usize| window.counter.is_some_and(|counter| counter.index() == slot);
        let step = params.iter().find(|(slot, _)| is_counter(*slot)).map_or(0, |&(_, step)| i128::from(step));
        for position in listed(write).positions() {
            let first =
                (0..3).fold(i128::from(*constant), |sum, axis| sum + position[axis] * i128::from(strides[axis]));
            let owner = (!write.is_point).then_some(position);
            for iteration in 0..i128::from(window.iterations) {
                let cell =
                    (first + step * iteration).rem_euclid(if *modulus == 0 { 1 << 32 } else { (*modulus).into() });
                let before = owners.insert(cell, owner);
                before.is_none_or(|before| owner.is_some() && before == owner).then_some(())?;
            }
        }
    }
    Some(())
}
