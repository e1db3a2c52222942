//! Makes an operation on a range whose length is a param cost about what is live.
//!
//! Its kernels are chosen for a fixed length, and work on a padded copy of the range. So it is expanded once for each of
//! several lengths up to the capacity (multiversioning), and the host takes the shortest that holds the range:
//!
//! ```text
//! sort a[0..n]    =>    if n <= 8192           sort a copy of 8192
//!                       else if n <= 32768     sort a copy of 32768
//!                       else                   sort a copy of all 65536
//! ```
//!
//! The versions differ mostly in constants, so they share their kernels, and their temporaries share storage.

use kernweld_compiler::graph::{Array, Branch, Formula, NodeKind, Operation, Operator, Usage};

use super::Expander;
use super::staging::reads_in_place;

/// Each version is this many times shorter than the one before it, and the last number serves for all later ones. The
/// long ones lie closer, since padding them takes the most time.
const STEPS: [u64; 4] = [2, 2, 2, 4];
/// An operation on fewer elements takes little longer than its launches do.
const MIN_ELEMENTS: u64 = 4096;

impl Expander<'_> {
    pub(super) fn by_live_length(&mut self, operation: Operation<Array>) {
        let mut versions = Vec::new();
        if let Some((leader, _)) = growing(&mut operation.clone()).split_first() {
            let (all, mut rows) = (leader.shape[0], leader.shape[0]);
            for step in STEPS.into_iter().chain(std::iter::repeat(STEPS[STEPS.len() - 1])) {
                rows /= step;
                let is_worth_it = rows > 0 && leader.elements() / all * rows >= MIN_ELEMENTS;
                let Some(version) = is_worth_it.then(|| shortened(&operation, rows, all)).flatten() else { break };
                versions.push(version);
            }
        }
        self.first_that_holds(versions, operation);
    }

    /// The versions come longest first, each with the condition that it holds the ranges.
    fn first_that_holds(&mut self, mut versions: Vec<(Operation<Array>, Formula)>, whole: Operation<Array>) {
        let Some((shortest, condition)) = versions.pop() else { return self.staged(whole) };
        let Expander { target, name, span, is_in_loop, .. } = *self;
        let mut side = |expand: &mut dyn FnMut(&mut Expander<'_>)| {
            self.graph.nested(|graph| expand(&mut Expander { graph, target, name, span, first: 0, is_in_loop })).0
        };
        let then = side(&mut |side| side.staged(shortest.clone()));
        let otherwise = side(&mut |side| side.first_that_holds(std::mem::take(&mut versions), whole.clone()));
        self.graph.add_node(NodeKind::Branch(Branch { condition, then, otherwise }), Some(name), span);
    }
}

/// The operands that have a part for each row of the first of them. The rows after a range's end are only padding, which
/// changes no result of the rows before it.
fn growing(operation: &mut Operation<Array>) -> Vec<&mut Array> {
    if reads_in_place(operation) {
        return Vec::new();
    }
    let operands = match operation {
        Operation::Reduce { input, output, axis, .. } => match input.around(*axis) {
            Some([lines, ..]) if lines > 1 => vec![input, output],
            _ => vec![input],
        },
        Operation::Scan { input, output, .. } => vec![input, output],
        Operation::Sort { keys, values } => std::iter::once(keys).chain(values).collect(),
        Operation::TopK { input, values, indices } => match input.shape.len() {
            1 => vec![input],
            _ => vec![input, values, indices],
        },
        Operation::Histogram { input, .. } => vec![input],
        Operation::Compact { input, keep, .. } => vec![keep, input],
        Operation::Matmul { a, b, output, transposed: [false, _] } if a.shape.len() > 1 && b.shape.len() <= 2 => {
            vec![a, output]
        }
        Operation::Random { output, .. } => vec![output],
        Operation::Matmul { .. } | Operation::Transpose { .. } => Vec::new(),
    };
    let follows_params = |leader: &Array| leader.view.stretching().is_some() && leader.elements() > 0;
    if operands.first().is_some_and(|leader| follows_params(leader)) { operands } else { Vec::new() }
}

/// The operation on the first `rows` of `all`, and the condition under which that is enough.
fn shortened(operation: &Operation<Array>, rows: u64, all: u64) -> Option<(Operation<Array>, Formula)> {
    let (mut version, mut holds) = (operation.clone(), Formula::from(1));
    for array in growing(&mut version) {
        let outer = array.shape.first_mut().filter(|outer| outer.is_multiple_of(all))?;
        *outer = *outer / all * rows;
        match array.view.stretching() {
            Some(motion) if !motion.len.needs_device() => {
                holds = holds.with(Operator::Mul, motion.len.clone().with(Operator::Le, array.bytes() / motion.unit));
            }
            // A result of a fixed length needs the padding's part too.
            None if !matches!(array.usage, Usage::Overwrites) => array.view = array.view.part(0, array.bytes()),
            _ => return None,
        }
    }
    match &mut version {
        Operation::TopK { input, values, .. } => (input.elements() >= values.elements()).then_some(())?,
        // No more is kept than there is.
        Operation::Compact { input, output, .. } if output.view.stretching().is_some() => {
            output.shape = vec![output.elements().min(input.elements())];
        }
        _ => {}
    }
    Some((version, holds))
}
