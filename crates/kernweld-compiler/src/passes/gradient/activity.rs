//! What flows through a graph's buffers.
//!
//! A buffer is *varied* if it ever depends on a variable, and *useful* while the result depends on what it holds. It is *live*
//! while a node that runs again will read that.

use super::kernel::is_load;
use super::launches::{Prepared, cannot_run_again};
use super::nodes::loaded;
use super::{Buffers, Differentiation};
use crate::diagnostic::Result;
use crate::graph::{Branch, Grid, Loop, Node, NodeKind, Operation, View, walk};
use crate::ir::StmtKind;

/// What a node that is not a launch stores to, each with the views that it has a derivative by.
fn flows(kind: &NodeKind) -> Vec<(&View, Vec<&View>)> {
    let operation = match kind {
        NodeKind::Copy { from, to } => return vec![(to, vec![from])],
        NodeKind::Swap(a, b) => return vec![(a, vec![b]), (b, vec![a])],
        NodeKind::Operation(operation) => &**operation,
        other => return other.written().into_iter().map(|view| (view, Vec::new())).collect(),
    };
    let [inputs, outputs] =
        operation.operands().map(|operands| Vec::from_iter(operands.into_iter().map(|it| &it.view)));
    let causes = |position: usize| match operation {
        Operation::Reduce { reduction, .. } if reduction.gives_positions() => Vec::new(),
        Operation::Histogram { .. } => Vec::new(),
        Operation::Sort { .. } => vec![outputs[position]],
        Operation::TopK { .. } | Operation::Compact { .. } => Vec::from_iter((position == 0).then_some(inputs[0])),
        _ => inputs.clone(),
    };
    outputs.iter().enumerate().map(|(position, &output)| (output, causes(position))).collect()
}

impl Differentiation<'_> {
    pub fn find_varied(&mut self, nodes: &[Node]) -> Result<()> {
        loop {
            let before = self.varied.clone();
            for node in walk(nodes) {
                match &node.kind {
                    NodeKind::Launch(launch) => self.spread_through_launch(launch)?,
                    NodeKind::Fill { to, value } if to.element.is_float() && self.is_varied(value) => {
                        self.varied.entry(to.bounds.buffer).or_default().insert(to.element.cell());
                    }
                    kind => {
                        for (to, from) in
                            flows(kind).into_iter().flat_map(|(to, all)| all.into_iter().map(move |it| (to, it)))
                        {
                            let Some(types) = self.varied.get(&from.bounds.buffer).cloned() else { continue };
                            // A product may be wider than its factors.
                            let own = to
                                .element
                                .is_float()
                                .then(|| [to.element.cell()].into())
                                .filter(|_| from.element != to.element);
                            self.varied.entry(to.bounds.buffer).or_default().extend(own.unwrap_or(types));
                        }
                    }
                }
            }
            if self.varied == before {
                return Ok(());
            }
        }
    }

    pub fn is_active(&self, view: &View, useful: &Buffers) -> bool {
        useful.contains(&view.bounds.buffer) && self.varied.contains_key(&view.bounds.buffer)
    }

    pub fn is_whole(&self, view: &View) -> bool {
        view.fixed().is_some_and(|slice| slice.len == self.graph.buffers[slice.buffer].bytes())
    }

    /// The buffers that a launch stores to every byte of.
    fn overwritten_by(&self, prepared: &Prepared) -> Buffers {
        let all = prepared.views.iter().zip(&prepared.analyzed.body.footprints);
        let whole = all.filter(|((view, _), it)| self.is_whole(view) && it.overwritten.covers(0..view.most_bytes()));
        whole.map(|((view, _), _)| view.bounds.buffer).collect()
    }

    /// The same for any other node.
    fn overwritten(&self, kind: &NodeKind) -> Buffers {
        let covers = |to: &&View| match kind {
            NodeKind::Copy { .. } | NodeKind::Swap(..) => {
                kind.views().iter().all(|side| side.fixed().is_some() && side.most_bytes() >= to.most_bytes())
            }
            NodeKind::Operation(operation) => match &**operation {
                Operation::Compact { output, .. } => output.view != **to,
                _ => kind.views().iter().all(|view| view.motion.is_none()),
            },
            _ => true,
        };
        kind.written().into_iter().filter(|to| self.is_whole(to)).filter(covers).map(|to| to.bounds.buffer).collect()
    }

    /// Takes what is useful after some nodes to what is before them.
    pub fn step_back(&mut self, nodes: &[Node], useful: &mut Buffers) -> Result<()> {
        for node in nodes.iter().rev() {
            match &node.kind {
                NodeKind::Launch(launch) => {
                    let prepared = self.prepare(launch)?;
                    let Some(activity) = self.activity(&prepared, useful) else { continue };
                    self.overwritten_by(&prepared).iter().for_each(|buffer| _ = useful.remove(buffer));
                    let kernel = &prepared.analyzed.body.kernel;
                    let is_active = |kind: &&StmtKind| matches!(**kind, StmtKind::Let(value, _) if is_load(kind) && activity.values[value]);
                    let slots = kernel
                        .accesses()
                        .into_iter()
                        .filter(is_active)
                        .filter_map(|kind| kernel.binding_of(kind.access()?.memory));
                    useful.extend(slots.map(|slot| prepared.views[slot].0.bounds.buffer));
                }
                NodeKind::Loop(repeat) => *useful = self.useful_in(repeat, useful)?,
                NodeKind::Branch(Branch { then, otherwise, .. }) => {
                    let mut other = useful.clone();
                    self.step_back(then, useful).and_then(|()| self.step_back(otherwise, &mut other))?;
                    useful.extend(other);
                }
                kind => {
                    let active = flows(kind).into_iter().filter(|(to, _)| self.is_active(to, useful));
                    let causes = Buffers::from_iter(active.flat_map(|(_, from)| from).map(|view| view.bounds.buffer));
                    *useful = &(&*useful - &self.overwritten(kind)) | &causes;
                }
            }
        }
        Ok(())
    }

    /// What is useful between a loop's iterations.
    pub fn useful_in(&mut self, repeat: &Loop, after: &Buffers) -> Result<Buffers> {
        let mut between = after.clone();
        loop {
            let mut before = between.clone();
            self.step_back(&repeat.body, &mut before)?;
            if before.is_subset(&between) {
                return Ok(between);
            }
            between.extend(before);
        }
    }

    /// The nodes that it takes to compute what is live after these. `live` becomes what is before them.
    pub fn slice(&mut self, nodes: &[Node], live: &mut Buffers) -> Result<Vec<Node>> {
        let mut kept = Vec::new();
        for node in nodes.iter().rev() {
            if super::nodes::written(std::slice::from_ref(node)).is_disjoint(live) {
                continue;
            }
            let mut kind = node.kind.clone();
            match &mut kind {
                NodeKind::Launch(launch) => {
                    let prepared = self.prepare(launch)?;
                    prepared.analyzed.race.map_or(Ok(()), |span| Err(cannot_run_again(span)))?;
                    *live = &*live - &self.overwritten_by(&prepared);
                    let all = prepared.views.iter().zip(&prepared.analyzed.body.footprints);
                    live.extend(
                        all.filter(|(_, it)| it.uses.iter().any(|it| it.reads))
                            .map(|((view, _), _)| view.bounds.buffer),
                    );
                    if let Grid::Indirect(counts) = &launch.grid {
                        live.insert(counts.bounds.buffer);
                    }
                }
                NodeKind::Loop(repeat) => loop {
                    let mut before = live.clone();
                    before.extend(repeat.until.iter().map(|flag| flag.bounds.buffer).chain(loaded(&node.kind)));
                    let body = self.slice(&repeat.body, &mut before)?;
                    if before.is_subset(live) {
                        repeat.body = body;
                        break;
                    }
                    live.extend(before);
                },
                NodeKind::Branch(Branch { then, otherwise, .. }) => {
                    let mut other = live.clone();
                    (*then, *otherwise) = (self.slice(then, live)?, self.slice(otherwise, &mut other)?);
                    live.extend(other);
                }
                NodeKind::Operation(operation) => {
                    let [inputs, outputs] = operation.operands();
                    let read = if inputs.is_empty() && matches!(**operation, Operation::Sort { .. }) {
                        outputs
                    } else {
                        inputs
                    };
                    *live = &(&*live - &self.overwritten(&node.kind))
                        | &read.iter().map(|it| it.view.bounds.buffer).collect();
                }
                other => {
                    let wanted = flows(other).into_iter().filter(|(to, _)| live.contains(&to.bounds.buffer));
                    let read = Buffers::from_iter(wanted.flat_map(|(_, from)| from).map(|view| view.bounds.buffer));
                    *live = &(&*live - &self.overwritten(other)) | &read;
                }
            }
            live.extend(loaded(&kind));
            kept.push(Node { name: node.name.clone(), span: node.span, kind });
        }
        kept.reverse();
        Ok(kept)
    }
}
