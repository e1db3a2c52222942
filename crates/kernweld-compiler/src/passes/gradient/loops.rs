//! Reverses a loop, with checkpoints on two levels.
//!
//! The *state* is what an iteration's adjoint needs of the iterations before it. The loop runs in segments, and keeps the
//! state at the start of each. The reverse takes the segments from the last: it runs one again onto a *tape*, and then takes
//! its iterations from the last.
//!
//! ```text
//! for q in 0..10                    for q in 9..=0
//!     checkpoints[q] = u                w = checkpoints[q]
//!     repeat 10: u = step(u)            for j in 0..10: tape[j] = w; w = step(w)
//!                                       for j in 9..=0: du = step'(tape[j]) du
//! ```
//!
//! So `n` iterations keep `2 sqrt(n)` states, and run twice. If there are more segments than checkpoints, as under a budget,
//! only every `m`th has one, and the others are reached by running on from it.

use std::collections::BTreeMap;

use super::blocks::Sweeps;
use super::nodes::{named, rebind, written};
use super::{Buffers, Differentiation};
use crate::diagnostic::{Diagnostic, Result};
use crate::graph::Operator::{Add, Div, Eq, Max, Mul, Rem, Sub};
use crate::graph::{Branch, BufferId, CounterId, Element, Formula, Leaf, Loop, MAX_ELEMENTS, Node, NodeKind, View};

/// How many iterations are planned for, at most, if only the run decides that.
const LIKELY_ITERATIONS: u64 = 1024;

/// The parts of a loop's reversal. All but `body` work on scratch copies of what the loop stores to.
struct Reversal<'a> {
    node: &'a Node,
    counter: Option<CounterId>,
    body: &'a [Node],
    /// Takes the state through one iteration.
    advance: Vec<Node>,
    /// Computes what one iteration's adjoint reads, and then that.
    adjoint: Vec<Node>,
    scratch: BTreeMap<BufferId, View>,
    checkpoints: Vec<(BufferId, View)>,
    tapes: Vec<(BufferId, View)>,
    /// The iterations in a segment, and the segments for each checkpoint.
    segment: u64,
    spacing: Formula,
}

impl Differentiation<'_> {
    pub fn reverse_loop(&mut self, node: &Node, repeat: &Loop, useful: &Buffers) -> Result<Sweeps> {
        let mut useful = self.useful_in(repeat, useful)?;
        let (forward, backward) = self.reverse(&repeat.body, &mut useful)?;
        let changed = written(&repeat.body);
        let mut taped = named(&backward);
        let again = self.slice(&forward, &mut taped)?;
        let taped = &taped & &changed;
        let mut state = taped.clone();
        let advance = loop {
            let mut before = state.clone();
            let advance = self.slice(&repeat.body, &mut before)?;
            if (&before & &changed).is_subset(&state) {
                break advance;
            }
            state.extend(&before & &changed);
        };
        self.turn_to(node);

        let (mut forward, mut count) = (vec![node.clone()], repeat.count.clone());
        let is_known = repeat.until.is_none() && !count.needs_device();
        if !is_known {
            (forward, count) = self.counting(node, repeat);
        }
        let scratch: BTreeMap<_, _> =
            changed.iter().map(|&buffer| (buffer, self.like("the replayed", buffer, None))).collect();
        let on_scratch = |mut nodes: Vec<Node>| {
            rebind(&mut nodes, &|buffer| scratch.get(&buffer).map_or(buffer, |view| view.bounds.buffer));
            nodes
        };
        let replayed = Vec::from_iter(
            again.iter().filter(|it| !matches!(it.kind, NodeKind::Copy { .. })).map(|it| it.name.clone()),
        );
        let (advance, adjoint) =
            (on_scratch(again_named(advance)), on_scratch([again_named(again), backward].concat()));
        if !replayed.is_empty() {
            self.graph.notes.push(format!(
                "the gradient of {} computes {} again in each pass",
                node.name,
                replayed.join(", ")
            ));
        }
        let mut reversal = Reversal {
            node,
            counter: repeat.counter,
            body: &repeat.body,
            advance,
            adjoint,
            scratch,
            checkpoints: Vec::new(),
            tapes: Vec::new(),
            segment: 1,
            spacing: 1.into(),
        };
        if state.is_empty() {
            self.graph.notes.push(format!("the gradient of {} keeps nothing of its passes", node.name));
            let last = count.clone().with(Sub, 1);
            return Ok((
                forward,
                vec![self.repeat(count, |this, done| this.at(&reversal, &reversal.adjoint, last.with(Sub, done)))?],
            ));
        }

        let likely = repeat.count.evaluate(&self.graph.defaults()).ok().filter(|_| !repeat.count.needs_device());
        let likely = likely.map_or(LIKELY_ITERATIONS, |count| count.to_f64() as u64);
        let likely = if is_known { likely } else { likely.min(LIKELY_ITERATIONS) };
        let [rows, segment] = self.rows(node, likely, [&state, &taped])?;
        reversal.checkpoints = state.iter().map(|&it| (it, self.like("the checkpoints of", it, Some(rows)))).collect();
        reversal.tapes = taped.iter().map(|&it| (it, self.like("the tape of", it, Some(segment)))).collect();
        reversal.segment = segment;
        reversal.spacing = count.clone().with(Sub, 1).with(Div, segment * rows).with(Add, 1).with(Max, 1);

        let mut backward = Vec::new();
        if is_known {
            let own = |buffer| self.graph.whole(buffer);
            let state = Vec::from_iter(state.iter().map(|&buffer| own(buffer)));
            forward = self.in_segments(&reversal, &count, |this, number, len| {
                this.checkpointed(&reversal, &state, reversal.body, number, len)
            })?;
        } else {
            // The loop stays as it is, and runs once more when its count is known.
            let copies = Vec::from_iter(state.iter().map(|buffer| reversal.scratch[buffer].clone()));
            forward.splice(
                ..0,
                state.iter().zip(&copies).map(|(&buffer, copy)| self.copy(&self.graph.whole(buffer), copy)),
            );
            backward = self.in_segments(&reversal, &count, |this, number, len| {
                this.checkpointed(&reversal, &copies, &reversal.advance, number, len)
            })?;
        }
        let whole = count.clone().with(Div, segment);
        backward
            .extend(self.rest(&reversal, &count, |this, number, len| this.reversed_segment(&reversal, number, len))?);
        let last = whole.clone().with(Sub, 1);
        backward.push(
            self.repeat(whole, |this, done| this.reversed_segment(&reversal, last.with(Sub, done), segment.into()))?,
        );
        Ok((forward, backward))
    }

    /// The loop with a record of how many iterations it had, and that number.
    fn counting(&mut self, node: &Node, repeat: &Loop) -> (Vec<Node>, Formula) {
        let done = self.temporary(&format!("the passes of {}", node.name), Element::U32, &[1]);
        let counter = repeat.counter.unwrap_or_else(|| self.graph.counters.push("pass".into()));
        let record =
            self.node(NodeKind::Fill { to: done.clone(), value: Formula::from(Leaf::Counter(counter)).with(Add, 1) });
        let body = repeat.body.iter().cloned().chain([record]).collect();
        let kind = NodeKind::Loop(Loop {
            counter: Some(counter),
            body,
            count: repeat.count.clone(),
            until: repeat.until.clone(),
        });
        (vec![self.fill(&done, 0), Node { name: node.name.clone(), span: node.span, kind }], done.word(0))
    }

    /// How many checkpoints there are, and how many iterations the tape holds.
    fn rows(&mut self, node: &Node, iterations: u64, kept: [&Buffers; 2]) -> Result<[u64; 2]> {
        let buffers = |kept: &Buffers| Vec::from_iter(kept.iter().map(|&buffer| &self.graph.buffers[buffer]));
        let bytes = kept.map(|kept| buffers(kept).iter().map(|buffer| buffer.bytes()).sum::<u64>().max(1));
        let budget = self.memory.unwrap_or(u64::MAX);
        if budget < bytes[0] + bytes[1] {
            let message = format!(
                "the gradient of this loop needs a `memory` of at least {} bytes, not {budget}",
                bytes[0] + bytes[1]
            );
            return Err(Diagnostic::input(node.span, message));
        }
        let most = kept.map(|kept| {
            let fit = |it: &&crate::graph::Buffer| {
                (self.target.limits.max_buffer_bytes / it.bytes().max(1)).min(MAX_ELEMENTS / it.elements().max(1))
            };
            buffers(kept).iter().map(fit).min().unwrap_or(1).max(1)
        });
        let best = ((iterations as f64 * bytes[0] as f64 / bytes[1] as f64).sqrt().ceil() as u64).min(iterations);
        let best = best.min((budget / 2).min(budget - bytes[0]) / bytes[1]).clamp(1, most[1]);
        // Whole segments need no second copy of the body, for a last one that is shorter.
        let segment = (best - best / 4..=best).rfind(|&segment| iterations.is_multiple_of(segment)).unwrap_or(best);
        let rows = iterations.div_ceil(segment).min((budget - segment * bytes[1]) / bytes[0]).clamp(1, most[0]);
        let names = Vec::from_iter(buffers(kept[0]).iter().map(|buffer| buffer.name.clone())).join(", ");
        self.graph.notes.push(format!(
            "the gradient of {} keeps {rows} checkpoints of {names}, and runs {segment} passes at a time again from those",
            node.name
        ));
        Ok([rows, segment])
    }

    fn repeat(&mut self, count: Formula, body: impl FnOnce(&mut Self, Formula) -> Result<Vec<Node>>) -> Result<Node> {
        let counter = self.graph.counters.push("pass".into());
        let body = body(self, Leaf::Counter(counter).into())?;
        Ok(self.node(NodeKind::Loop(Loop { count, until: None, counter: Some(counter), body })))
    }

    /// A copy of some of the loop's nodes, for one iteration.
    fn at(&self, reversal: &Reversal<'_>, nodes: &[Node], iteration: Formula) -> Result<Vec<Node>> {
        fn substitute(nodes: &mut [Node], counter: CounterId, by: &Formula) -> Result<()> {
            nodes.iter_mut().try_for_each(|node| {
                let mut outcome = Ok(());
                node.kind.edit_formulas(|formula| {
                    let replaced = formula.substitute(|leaf| (leaf == Leaf::Counter(counter)).then(|| by.clone()));
                    outcome = outcome.and(replaced.map(|replaced| *formula = replaced));
                });
                outcome
                    .map_err(|fault| Diagnostic::input(node.span, format!("in the gradient, an expression {fault}")))?;
                node.kind.blocks_mut().into_iter().try_for_each(|block| substitute(block, counter, by))
            })
        }
        let mut nodes = nodes.to_vec();
        reversal.counter.map_or(Ok(()), |counter| substitute(&mut nodes, counter, &iteration)).map(|()| nodes)
    }

    /// `segment` gives the nodes for a segment's number and length.
    fn in_segments(
        &mut self,
        reversal: &Reversal<'_>,
        count: &Formula,
        segment: impl Fn(&mut Self, Formula, Formula) -> Result<Vec<Node>>,
    ) -> Result<Vec<Node>> {
        let whole = self.repeat(count.clone().with(Div, reversal.segment), |this, number| {
            segment(this, number, reversal.segment.into())
        })?;
        Ok([whole].into_iter().chain(self.rest(reversal, count, segment)?).collect())
    }

    /// The nodes for the last segment, if that may be short.
    fn rest(
        &mut self,
        reversal: &Reversal<'_>,
        count: &Formula,
        segment: impl Fn(&mut Self, Formula, Formula) -> Result<Vec<Node>>,
    ) -> Result<Vec<Node>> {
        let [number, len] = [Div, Rem].map(|operator| count.clone().with(operator, reversal.segment));
        if reversal.segment == 1 || len.fixed_integer() == Some(0) {
            Ok(Vec::new())
        } else {
            segment(self, number, len)
        }
    }

    /// Runs a segment of `body`, whose state is in these views, after its checkpoint if it has one.
    fn checkpointed(
        &mut self,
        reversal: &Reversal<'_>,
        state: &[View],
        body: &[Node],
        number: Formula,
        len: Formula,
    ) -> Result<Vec<Node>> {
        let row = number.clone().with(Div, reversal.spacing.clone());
        let mut nodes = Vec::from_iter(
            state.iter().zip(&reversal.checkpoints).map(|(own, (_, all))| self.copy(own, &all.index(row.clone()))),
        );
        if reversal.spacing.fixed_integer() != Some(1) {
            let condition = number.clone().with(Rem, reversal.spacing.clone()).with(Eq, 0);
            nodes = vec![self.node(NodeKind::Branch(Branch { condition, then: nodes, otherwise: Vec::new() }))];
        }
        let passes =
            self.repeat(len, |this, done| this.at(reversal, body, number.with(Mul, reversal.segment).with(Add, done)))?;
        nodes.push(Node { name: reversal.node.name.clone(), ..passes });
        Ok(nodes)
    }

    fn reversed_segment(&mut self, reversal: &Reversal<'_>, number: Formula, len: Formula) -> Result<Vec<Node>> {
        let Reversal { advance, adjoint, scratch, checkpoints, tapes, segment, spacing, .. } = reversal;
        let (row, first) = (number.clone().with(Div, spacing.clone()), number.clone().with(Mul, *segment));
        let mut nodes = Vec::from_iter(
            checkpoints.iter().map(|(buffer, all)| self.copy(&all.index(row.clone()), &scratch[buffer])),
        );
        if spacing.fixed_integer() != Some(1) {
            let skipped = number.with(Rem, spacing.clone()).with(Mul, *segment);
            let start = first.clone().with(Sub, skipped.clone());
            nodes.push(self.repeat(skipped, |this, done| this.at(reversal, advance, start.with(Add, done)))?);
        }
        nodes.push(self.repeat(len.clone(), |this, done| {
            let kept = tapes.iter().map(|(buffer, tape)| this.copy(&scratch[buffer], &tape.index(done.clone())));
            Ok(kept.chain(this.at(reversal, advance, first.clone().with(Add, done.clone()))?).collect())
        })?);
        nodes.push(self.repeat(len.clone(), |this, done| {
            let place = len.with(Sub, 1).with(Sub, done);
            let restored = tapes.iter().map(|(buffer, tape)| this.copy(&tape.index(place.clone()), &scratch[buffer]));
            Ok(restored.chain(this.at(reversal, adjoint, first.with(Add, place.clone()))?).collect())
        })?);
        Ok(nodes)
    }
}

fn again_named(mut nodes: Vec<Node>) -> Vec<Node> {
    for node in &mut nodes {
        node.name += " again";
        node.kind.blocks_mut().into_iter().for_each(|block| *block = again_named(std::mem::take(block)));
    }
    nodes
}
