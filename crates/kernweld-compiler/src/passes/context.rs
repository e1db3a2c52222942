//! What a pass is given, and how it is run.

use std::sync::Arc;

use rustc_hash::FxHashSet;

use super::{Boundary, Choice, Log, Pass, Recipe};
use crate::Id;
use crate::diagnostic::{Diagnostic, Result, Span};
use crate::flow::{Count, Flow, ParamTable, Printer, for_each_task};
use crate::graph::{BufferId, Graph};
use crate::ir::verify;
use crate::passes::optimize::Memo;
use crate::plan::FloatMode;
use crate::target::Target;

/// The most statements that inlining may write for the cost model to look at, and that overlapped tiling may write for
/// its proofs. It bounds the time that a graph of thousands of different stencils takes.
pub const EFFORT: usize = 300_000;

#[derive(Clone, Debug, Default)]
pub struct Options {
    pub optimize: bool,
    pub disabled: Vec<Pass>,
    /// Which way to take at each of [`Log::choices`]. Past its end, the first is taken.
    pub picks: Vec<usize>,
    pub floats: FloatMode,
    /// Whether a run goes ahead with a length in a param that is past its buffers' capacity.
    pub allows_overruns: bool,
    /// Whether to fill [`Log::dump`].
    pub dumps: bool,
    /// Whether the kernels are to become [generic](crate::plan::GenericKernels), and so should keep their shapes from one
    /// size to the next.
    pub is_resizable: bool,
    /// The choices to make again, in place of the cost model's.
    pub recipe: Option<Arc<Recipe>>,
}

/// What every pass is given.
pub(crate) struct Context<'a> {
    pub graph: &'a Graph,
    pub target: &'a Target,
    pub options: &'a Options,
    pub log: Log,
    /// The decisions that are in the log already. An unrolled body, or a refusal that is met again, would repeat them.
    pub said: FxHashSet<String>,
    /// The pass to blame for a fault now.
    pub running: Option<Pass>,
    /// The addresses of the bodies that have been verified. At worst, a new body at an old address goes unchecked until
    /// it is legalized.
    pub verified: FxHashSet<usize>,
    pub printer: Printer,
    pub memo: Memo,
    /// What is left of [`EFFORT`].
    pub effort: usize,
}

/// What a decision adds to the counts in the [`Log`].
pub(crate) enum Tally {
    None,
    Memory(usize),
    Split,
}

impl Context<'_> {
    pub fn runs(&self, pass: Pass) -> bool {
        (self.options.optimize || !pass.changes_graph()) && !self.options.disabled.contains(&pass)
    }

    /// Runs a pass unless it is switched off, and verifies what it made. Returns whether fewer tasks are left.
    pub fn run(
        &mut self,
        pass: Pass,
        flow: &mut Flow,
        transform: impl FnOnce(&mut Flow, &mut Context<'_>),
    ) -> Result<bool> {
        if !self.runs(pass) {
            return Ok(false);
        }
        self.running = Some(pass);
        let before = task_count(flow);
        transform(flow, self);
        self.dump(&format!("after {pass}"), flow);
        let mut outcome = Ok(());
        for_each_task(&flow.items, &mut |task| {
            if outcome.is_ok() && self.verified.insert(Arc::as_ptr(&task.body).addr()) {
                outcome = verify(&task.body.kernel);
            }
        });
        outcome?;
        flow.verify()?;
        self.running = None;
        Ok(task_count(flow) < before)
    }

    /// The iterations to plan a loop for: its count if that is fixed, the most that unrolling can have left over, or else
    /// what the params' defaults make it. Only prices may follow from this, since a run can have any other.
    pub fn expected_iterations(&self, count: Count, params: &ParamTable) -> Option<u32> {
        /// A smaller default is more likely a placeholder, or a warm-up.
        const LEAST: u32 = 4;
        let Count::Param(slot) = count else { return count.fixed() };
        params.greatest_remainder(slot).or_else(|| {
            let count = params.evaluate(self.graph, &self.graph.defaults(), true).ok()?[slot] as u32;
            (count >= LEAST && !self.options.is_resizable).then_some(count)
        })
    }

    pub fn dump(&mut self, title: &str, flow: &Flow) {
        if self.options.dumps {
            self.printer.print(title, flow);
        }
    }

    pub fn decide(&mut self, tally: Tally, line: String) {
        match tally {
            Tally::None => {}
            Tally::Memory(count) => self.log.memory_optimizations += count,
            Tally::Split => self.log.splits += 1,
        }
        if self.said.insert(line.clone()) {
            self.log.decisions.push(line);
        }
    }

    /// Chooses among alternatives that all give the same results. It takes the first, which is the cost model's choice,
    /// unless a tuner has asked for another through [`Options::picks`], or the recipe has one.
    pub fn pick<T>(&mut self, subject: &str, mut ways: Vec<T>, label: impl Fn(&T) -> String) -> T {
        let picked = self.options.picks.get(self.log.choices.len()).copied().filter(|&way| way < ways.len());
        let labels: Vec<String> = ways.iter().map(label).collect();
        let repeated = || labels.iter().position(|way| self.recipe().is_some_and(|it| it.takes(subject, way)));
        let picked = picked.or_else(repeated).unwrap_or(0);
        if self.options.is_resizable {
            self.log.recipe.add(subject.to_owned(), labels[picked].clone());
        }
        self.log.choices.push(Choice { subject: subject.to_owned(), ways: labels });
        ways.swap_remove(picked)
    }

    /// Answers a question of cost as the recipe does, and otherwise by `weigh`.
    pub fn verdict(&mut self, question: impl FnOnce() -> String, weigh: impl FnOnce(&mut Self) -> bool) -> bool {
        if !self.options.is_resizable {
            return weigh(self);
        }
        let question = question();
        let answer = self.recipe().and_then(|recipe| recipe.verdict(&question)).unwrap_or_else(|| weigh(self));
        self.log.recipe.add(question, answer.to_string());
        answer
    }

    pub fn recipe(&self) -> Option<&Recipe> {
        self.options.recipe.as_deref()
    }

    pub fn keep_apart(&mut self, tally: Tally, boundary: Boundary) {
        if !self.said.contains(&boundary.decision) {
            self.log.boundaries.push(boundary.clone());
        }
        self.decide(tally, boundary.decision);
    }

    pub fn warn(&mut self, warning: Diagnostic) {
        if !self.log.warnings.contains(&warning) {
            self.log.warnings.push(warning);
        }
    }

    /// Gives a span as `file:line`.
    pub fn place(&self, span: Span) -> Option<String> {
        self.graph.sources.place(span)
    }

    /// Whether the user declared a buffer, or else the compiler added it.
    pub fn is_declared(&self, buffer: BufferId) -> bool {
        buffer.index() < self.graph.buffers.len()
    }
}

pub fn task_count(flow: &Flow) -> usize {
    let mut count = 0;
    for_each_task(&flow.items, &mut |_| count += 1);
    count
}
