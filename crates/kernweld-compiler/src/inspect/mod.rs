//! Interprets a graph as it was written, and watches each access.
//!
//! It runs the front ends' own kernels, and not a plan. By then the simplifier has removed the accesses that are out of
//! bounds, and lowering has moved the barriers that some threads miss.

mod barriers;
mod bounds;
mod bytes;
mod findings;
mod formulas;
mod moment;
mod nan;
mod print;
mod races;
mod shadow;
mod unwritten;
mod watch;

use std::sync::atomic::{AtomicBool, Ordering};

pub use findings::{Fault, Finding};

use crate::diagnostic::Diagnostic;
use crate::graph::{
    Argument, Buffer, BufferId, Call, CounterId, Formula, Graph, Grid, Launch, Loop, Node, NodeKind, Number, ParamId,
    Role, Slice, View,
};
use crate::interpret::{self, BoundBytes, Bytes, Halt};
use crate::{Arena, Id};
use bytes::{copy, filled, part, swap};
use formulas::{State, store};
use watch::Watch;

/// A graph with its params and its buffers.
pub struct Inspector<'a> {
    graph: &'a Graph,
    /// The caller moves on those that differ from run to run.
    pub values: Arena<ParamId, Number>,
    /// Whether the set-up is due.
    pub is_first_run: bool,
    memory: Arena<BufferId, Vec<u8>>,
    counters: Arena<CounterId, u32>,
    watch: Watch<'a>,
    stop: &'a AtomicBool,
}

impl<'a> Inspector<'a> {
    /// `memory` has each buffer whole. Each param fits the places where it is used. `print` gets the kernels' lines.
    pub fn new(
        graph: &'a Graph,
        values: Arena<ParamId, Number>,
        memory: Arena<BufferId, Vec<u8>>,
        stop: &'a AtomicBool,
        print: &'a mut dyn FnMut(&str),
    ) -> Inspector<'a> {
        Inspector {
            graph,
            values,
            is_first_run: true,
            memory,
            counters: graph.counters.table(0),
            watch: Watch::new(graph, print),
            stop,
        }
    }

    /// Runs the graph once. Unless it `checks`, it only prints.
    pub fn run(&mut self, checks: bool) -> Result<(), Halt> {
        self.zero_temporaries_and_outputs();
        self.watch.start_run(checks)?;
        let is_given_nan = |(id, buffer): (BufferId, &Buffer)| nan::is_in(&self.memory[id], buffer.element);
        self.watch.nans.is_loaded |= checks && self.graph.buffers.iter().any(is_given_nan);
        self.nodes(&self.graph.nodes)
    }

    /// The name of the node that ran last, or that a run halted in.
    pub fn last_node(&self) -> String {
        self.watch.findings.node_name()
    }

    pub fn finish(self) -> Vec<Finding> {
        self.watch.findings.finish()
    }

    fn nodes(&mut self, nodes: &'a [Node]) -> Result<(), Halt> {
        nodes.iter().try_for_each(|node| self.node(node))
    }

    fn node(&mut self, node: &'a Node) -> Result<(), Halt> {
        self.watch.findings.node = Some(node);
        match &node.kind {
            NodeKind::Launch(launch) => self.launch(launch)?,
            NodeKind::Copy { from, to } => {
                let [from, to] = self.pair(from, to);
                copy(&mut self.memory, from, to);
                self.watch.written.copy(from, to, &mut self.watch.findings);
            }
            NodeKind::Swap(first, second) => {
                let [first, second] = self.pair(first, second);
                swap(&mut self.memory, second, first);
                self.watch.written.swap(first, second, &mut self.watch.findings);
            }
            NodeKind::Fill { to, value } => {
                let (slice, value) = (self.slice(to), self.number(value));
                part(&mut self.memory, slice)
                    .chunks_mut(to.element.size() as usize)
                    .for_each(|cell| store(to.element, value, cell));
                self.watch.nans.is_loaded |= value.to_f64().is_nan();
                self.watch.written.fill(slice);
            }
            NodeKind::Barrier => {}
            NodeKind::Loop(repeat) => self.repeat(repeat)?,
            NodeKind::Branch(branch) => {
                let is_taken = self.number(&branch.condition).to_f64() != 0.0;
                self.nodes(if is_taken { &branch.then } else { &branch.otherwise })?;
            }
            NodeKind::Call(call) => self.call(call)?,
            NodeKind::Setup(body) if self.is_first_run => {
                self.nodes(body)?;
                self.zero_temporaries_and_outputs();
                self.watch.written.forget();
            }
            NodeKind::Setup(_) => {}
            NodeKind::Operation(_) | NodeKind::Gradient(_) => {
                return Err(Halt::Fault(Diagnostic::bug(node.span, "this node was not expanded")));
            }
        }
        Ok(())
    }

    fn zero_temporaries_and_outputs(&mut self) {
        let zeroed = self.graph.buffers.iter().filter(|(_, buffer)| matches!(buffer.role, Role::Output | Role::Temp));
        zeroed.for_each(|(id, _)| self.memory[id].fill(0));
    }

    fn repeat(&mut self, repeat: &'a Loop) -> Result<(), Halt> {
        for iteration in 0..self.count(&repeat.count) {
            if self.stop.load(Ordering::Relaxed) {
                return Err(Halt::Stopped);
            }
            repeat.counter.into_iter().for_each(|counter| self.counters[counter] = iteration);
            self.nodes(&repeat.body)?;
            if repeat.until.as_ref().is_some_and(|flag| self.count(&flag.word(0)) != 0) {
                break;
            }
        }
        Ok(())
    }

    fn call(&mut self, call: &'a Call) -> Result<(), Halt> {
        for &temporary in &call.temporaries {
            self.memory[temporary].fill(0);
            self.watch.written.forget_buffer(temporary);
        }
        for output in &call.outputs {
            let slice = self.slice(output);
            part(&mut self.memory, slice).fill(0);
            self.watch.written.fill(slice);
        }
        self.nodes(&call.body)
    }

    fn number(&self, formula: &Formula) -> Number {
        State { params: &self.values, counters: &self.counters, memory: &self.memory }.evaluate(formula)
    }

    /// A negative one is zero.
    fn count(&self, count: &Formula) -> u32 {
        self.number(count).to_f64() as u32
    }

    fn slice(&self, view: &View) -> Slice {
        view.resolve(|formula| self.count(formula).into())
    }

    /// Cut to the shorter.
    fn pair(&self, a: &View, b: &View) -> [Slice; 2] {
        let [a, b] = [a, b].map(|view| self.slice(view));
        [a, b].map(|slice| Slice { len: a.len.min(b.len), ..slice })
    }

    fn launch(&mut self, launch: &'a Launch) -> Result<(), Halt> {
        let (kernel, buffers) = (&launch.function.kernel, self.memory.len());
        let size = kernel.workgroup.unwrap_or([1; 3]);
        let grid = match &launch.grid {
            Grid::Threads(counts) => [0, 1, 2].map(|axis| self.count(&counts[axis]).div_ceil(size[axis])),
            Grid::Groups(counts) => counts.each_ref().map(|count| self.count(count)),
            Grid::Indirect(view) => {
                let counts = self.slice(view);
                self.watch.written.read(Slice { len: counts.len.min(12), ..counts }, &mut self.watch.findings);
                [0, 1, 2].map(|axis| self.count(&view.word(axis)))
            }
        };
        let grid = [0, 1, 2].map(|axis| grid[axis].min(u32::MAX / size[axis]));
        let slice =
            |argument: &Argument| if let Argument::Buffer(view) = argument { Some(self.slice(view)) } else { None };
        let mut slices: Vec<Option<Slice>> = launch.arguments.iter().map(slice).collect();
        // Arguments that are values get memory of their own, after the graph's.
        let (mut windows, mut values) = (Vec::new(), Vec::new());
        for ((argument, binding), slice) in launch.arguments.iter().zip(&launch.function.bindings).zip(&mut slices) {
            // A kernel takes the fixed part of its layout to be there. A view that is cut shorter reads as zeros.
            *slice = slice.filter(|slice| slice.len >= binding.layout.min_size());
            if let Some(Slice { buffer, start, len }) = *slice {
                windows.push(BoundBytes { memory: buffer.index(), start: start as usize, len: len as usize });
                continue;
            }
            let mut bytes = filled(binding.layout.min_size(), 0_u8)?;
            if let Argument::Values(fields) = argument {
                fields
                    .iter()
                    .for_each(|it| store(it.element, self.number(&it.value), &mut bytes[it.offset as usize..]));
            }
            windows.push(BoundBytes { memory: buffers + values.len(), start: 0, len: bytes.len() });
            values.push(bytes);
        }
        let all = self.memory.items_mut().iter_mut().chain(&mut values);
        let mut memories: Vec<_> = all.map(|bytes| Bytes::Exclusive(bytes)).collect();
        self.watch.start_launch(launch, slices)?;
        interpret::observe(
            kernel,
            grid,
            (&[], Default::default()),
            &mut memories,
            &windows,
            self.stop,
            Some(&mut self.watch),
        )
    }
}
