//! How much of a loop is written out, and how much stays a loop on the device.

use kernweld_compiler::Arena;
use kernweld_compiler::plan::{Count, Loop, Slot, Step};

/// A loop of up to this many launches is written out, which spares each iteration the test.
const MAX_UNROLLED_NODES: u64 = 1024;
/// The same for a loop that may end early, after which the rest of them do nothing.
const LAUNCHES_AHEAD: u64 = 80;

/// The params of a run, if a graph is only for the counts in those.
pub(super) type Known<'a> = Option<&'a Arena<Slot, u64>>;

/// Whether any loop stays a loop.
pub(super) fn has_while_nodes(steps: &[Step], known: Known<'_>) -> bool {
    steps.iter().any(|step| match step {
        Step::Launch(_) => false,
        Step::Loop(repeat) => {
            let (written_out, looped) = split(repeat, known);
            !looped.is_empty() || written_out > 0 && has_while_nodes(&repeat.body, known)
        }
    })
}

/// One `WHILE` node.
#[derive(Clone, Copy)]
pub(super) struct Rounds {
    /// The iterations in its body.
    pub together: u32,
    /// The iterations that came before it, unless another such node has counted them.
    pub after: Option<u32>,
    /// If not 0, it stops when a multiple of this many iterations is left.
    pub leaves: u32,
}

/// A loop as some iterations that are written out, and then `WHILE` nodes.
pub(super) fn split(repeat: &Loop, known: Known<'_>) -> (u32, Vec<Rounds>) {
    let (count, launches) = (count_of(repeat, known), unrolled_size(&repeat.body, known).max(1));
    let together = match (count, repeat.until, repeat.flag) {
        (_, _, Some(_)) => (LAUNCHES_AHEAD / launches).clamp(1, 32),
        (Count::Fixed(_), None, _) => (MAX_UNROLLED_NODES / launches).max(1),
        _ => 1,
    } as u32;
    let whole = Rounds { together, after: Some(0), leaves: 0 };
    match count {
        Count::Fixed(count) if count <= together && repeat.until.is_none() => (count, Vec::new()),
        Count::Fixed(count) => {
            // A whole first round needs no test either.
            let first = if repeat.flag.is_some() { (count - 1) % together + 1 } else { count % together };
            (first, vec![Rounds { after: Some(first), ..whole }])
        }
        _ if together == 1 => (0, vec![whole]),
        _ => (0, vec![Rounds { together: 1, leaves: together, ..whole }, Rounds { after: None, ..whole }]),
    }
}

/// A loop that data may end keeps the count that it has.
pub(super) fn count_of(repeat: &Loop, known: Known<'_>) -> Count {
    match (repeat.count, known) {
        (Count::Param(slot), Some(params)) if !repeat.follows_data() => Count::Fixed(params[slot] as u32),
        (count, _) => count,
    }
}

/// The launches in some steps, with every loop that can be written out; it saturates.
fn unrolled_size(steps: &[Step], known: Known<'_>) -> u64 {
    let size = |step: &Step| match step {
        Step::Launch(_) => 1,
        Step::Loop(repeat) if let (Count::Fixed(count), None) = (count_of(repeat, known), repeat.until) => {
            unrolled_size(&repeat.body, known).saturating_mul(count.into())
        }
        Step::Loop(_) => MAX_UNROLLED_NODES,
    };
    steps.iter().map(size).fold(0, u64::saturating_add)
}
