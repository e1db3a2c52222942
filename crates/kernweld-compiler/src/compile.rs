//! The whole pipeline, from graph to plan.

use crate::Id;
use crate::diagnostic::{Diagnostic, Result, Span};
use crate::graph::{BufferId, Graph};
use crate::passes::optimize::{Removable, fuse, remove_dead_stores};
use crate::passes::{legalize::legalize, lower::lower};
use crate::plan::Plan;
use crate::target::Target;

/// A transformation that can be switched off alone.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Pass {
    /// Gives a kernel that does not use its workgroups the plainest grid.
    Regrid,
    /// Drops the zeroing of memory that is overwritten before it is read.
    Zeroing,
    /// Gives each GPU thread several elements, and makes accesses 128 bits wide.
    Coarsen,
    /// Removes the launches, stores and temporaries that nothing observes.
    DeadStores,
    /// Merges launches in which each thread uses only its own results.
    SameThread,
}

impl Pass {
    /// Whether it merges, moves or removes nodes. The others only compile each kernel well.
    pub fn changes_graph(self) -> bool {
        !matches!(self, Pass::Regrid | Pass::Zeroing | Pass::Coarsen)
    }
}

#[derive(Clone, Debug)]
pub struct Options {
    pub optimize: bool,
    pub disabled: Vec<Pass>,
}

#[derive(Clone, Debug)]
pub struct Compiled {
    pub plan: Plan,
    pub log: Log,
}

/// What the passes have to tell.
#[derive(Clone, Debug, Default)]
pub struct Log {
    pub warnings: Vec<Diagnostic>,
    /// One line for each decision, in the user's names.
    pub decisions: Vec<String>,
    /// Launches saved by merging.
    pub fusions: usize,
    /// Copies and fills removed, and temporaries that have no storage of their own.
    pub memory_optimizations: usize,
}

/// Compiles a graph that [`crate::graph::validate`] has accepted.
pub fn compile(graph: &Graph, target: &Target, options: &Options) -> Result<Compiled> {
    let context = &mut Context { graph, target, options, log: Log::default() };
    let mut flow = lower(graph, context)?;
    if context.runs(Pass::Zeroing) {
        remove_dead_stores(&mut flow, Removable::Zeroing, context);
    }
    if context.runs(Pass::DeadStores) {
        remove_dead_stores(&mut flow, Removable::Anything, context);
    }
    if context.runs(Pass::SameThread) {
        fuse(&mut flow, context);
    }
    if context.runs(Pass::DeadStores) {
        remove_dead_stores(&mut flow, Removable::Anything, context);
    }
    let plan = legalize(flow, context)?;
    Ok(Compiled { plan, log: std::mem::take(&mut context.log) })
}

/// What every pass is given.
pub(crate) struct Context<'a> {
    graph: &'a Graph,
    pub target: &'a Target,
    options: &'a Options,
    log: Log,
}

/// What a decision adds to the counts in the [`Log`].
pub(crate) enum Tally {
    None,
    Fusions(usize),
    Memory(usize),
}

impl Context<'_> {
    pub fn runs(&self, pass: Pass) -> bool {
        (self.options.optimize || !pass.changes_graph()) && !self.options.disabled.contains(&pass)
    }

    pub fn decide(&mut self, tally: Tally, line: String) {
        match tally {
            Tally::None => {}
            Tally::Fusions(count) => self.log.fusions += count,
            Tally::Memory(count) => self.log.memory_optimizations += count,
        }
        self.log.decisions.push(line);
    }

    pub fn warn(&mut self, warning: Diagnostic) {
        if !self.log.warnings.contains(&warning) {
            self.log.warnings.push(warning);
        }
    }

    /// `file:line`
    pub fn place(&self, span: Span) -> Option<String> {
        self.graph.sources.place(span)
    }

    /// Whether the user declared a buffer, or else the compiler added it.
    pub fn is_declared(&self, buffer: BufferId) -> bool {
        buffer.index() < self.graph.buffers.len()
    }
}
