//! How much of a loop is written out, and how much stays a loop on the device.

use kernweld_compiler::plan::{Count, Loop, Step};

/// A loop of up to this many launches is written out, which spares each iteration the test.
const MAX_UNROLLED_NODES: u64 = 1024;
/// The same for a loop that may end early, after which the rest of them do nothing.
const LAUNCHES_AHEAD: u64 = 80;

/// Whether any loop stays a loop.
pub(super) fn has_while_nodes(steps: &[Step]) -> bool {
    steps.iter().any(|step| match step {
        Step::Launch(_) => false,
        Step::Loop(repeat) => !split(repeat).1.is_empty() || has_while_nodes(&repeat.body),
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
pub(super) fn split(repeat: &Loop) -> (u32, Vec<Rounds>) {
    let launches = unrolled_size(&repeat.body).max(1);
    let together = match (repeat.count, repeat.until, repeat.flag) {
        (_, _, Some(_)) => (LAUNCHES_AHEAD / launches).clamp(1, 32),
        (Count::Fixed(_), None, _) => (MAX_UNROLLED_NODES / launches).max(1),
        _ => 1,
    } as u32;
    let whole = Rounds { together, after: Some(0), leaves: 0 };
    match repeat.count {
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

/// The launches in some steps, with every loop that can be written out; it saturates.
fn unrolled_size(steps: &[Step]) -> u64 {
    let size = |step: &Step| match step {
        Step::Launch(_) => 1,
        Step::Loop(Loop { count: Count::Fixed(count), until: None, body, .. }) => {
            unrolled_size(body).saturating_mul((*count).into())
        }
        Step::Loop(_) => MAX_UNROLLED_NODES,
    };
    steps.iter().map(size).fold(0, u64::saturating_add)
}
