//! Interprets a graph as it was written, and watches each access.
//!
//! It runs the front ends' own kernels, and not a plan. By then the simplifier has removed the accesses that are out of
//! bounds, and lowering has moved the barriers that some threads miss.

mod barriers;
mod bounds;
mod bytes;
mod findings;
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
    Argument, Buffer, BufferId, Count, CounterId, Graph, Grid, Launch, Node, NodeKind, Number, ParamId, Role, Scalar,
    Slice,
};
use crate::interpret::{self, Bytes, Halt, Window};
use crate::{Arena, Id};
use bytes::{copy, filled, part, swap};
use watch::Watch;

/// A graph with its params and its buffers.
pub struct Inspector<'a> {
    graph: &'a Graph,
    /// The caller moves on those that differ from run to run.
    pub values: Arena<ParamId, Number>,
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
        Inspector { graph, values, memory, counters: graph.counters.table(0), watch: Watch::new(graph, print), stop }
    }

    /// Runs the graph once. Unless it `checks`, it only prints.
    pub fn run(&mut self, checks: bool) -> Result<(), Halt> {
        for (id, _) in self.graph.buffers.iter().filter(|(_, buffer)| matches!(buffer.role, Role::Output | Role::Temp))
        {
            self.memory[id].fill(0);
        }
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
        for node in nodes {
            self.watch.findings.node = Some(node);
            match node.kind {
                NodeKind::Launch(ref launch) => self.launch(launch)?,
                NodeKind::Copy { from, to } => {
                    copy(&mut self.memory, from, to);
                    self.watch.written.copy(from, to, &mut self.watch.findings);
                }
                NodeKind::Swap(first, second) => {
                    swap(&mut self.memory, first, second);
                    self.watch.written.swap(first, second, &mut self.watch.findings);
                }
                NodeKind::Fill { to, value } => {
                    let element = self.graph.buffers[to.buffer].element;
                    let (bytes, size) = (element.encode(value).unwrap_or(0).to_le_bytes(), element.size() as usize);
                    part(&mut self.memory, to).chunks_mut(size).for_each(|cell| cell.copy_from_slice(&bytes[..size]));
                    self.watch.nans.is_loaded |= value.to_f64().is_nan();
                    self.watch.written.fill(to);
                }
                NodeKind::Barrier => {}
                NodeKind::Operation(_) => {
                    return Err(Halt::Fault(Diagnostic::bug(node.span, "an operation was not expanded")));
                }
                NodeKind::Loop(ref repeat) => {
                    for pass in 0..self.count(repeat.count) {
                        if self.stop.load(Ordering::Relaxed) {
                            return Err(Halt::Stopped);
                        }
                        repeat.counter.into_iter().for_each(|counter| self.counters[counter] = pass);
                        self.nodes(&repeat.body)?;
                        if repeat.until.is_some_and(|flag| self.word(flag, 0) != 0) {
                            break;
                        }
                    }
                    if repeat.is_setup {
                        self.watch.written.forget();
                    }
                }
            }
        }
        Ok(())
    }

    fn word(&mut self, slice: Slice, index: usize) -> u32 {
        u32::from_le_bytes(part(&mut self.memory, slice).as_chunks().0[index])
    }

    fn count(&mut self, count: Count) -> u32 {
        match count {
            Count::Fixed(count) => count,
            Count::Param(param) => self.values[param].to_f64() as u32,
            Count::Counter(counter) => self.counters[counter],
            Count::Stored(buffer) => self.word(Slice { buffer, start: 0, len: 4 }, 0),
        }
    }

    fn launch(&mut self, launch: &'a Launch) -> Result<(), Halt> {
        let (kernel, buffers) = (&launch.function.kernel, self.memory.len());
        let size = kernel.workgroup.unwrap_or([1; 3]);
        let grid = match launch.grid {
            Grid::Threads(counts) => [0, 1, 2].map(|axis| self.count(counts[axis]).div_ceil(size[axis])),
            Grid::Groups(counts) => counts.map(|count| self.count(count)),
            Grid::Indirect(counts) => {
                let words = Slice { len: size_of::<[u32; 3]>() as u64, ..counts };
                self.watch.written.read(words, &mut self.watch.findings);
                [0, 1, 2].map(|axis| self.word(counts, axis))
            }
        };
        // Arguments that are values get memory of their own, after the graph's.
        let (mut windows, mut values) = (Vec::new(), Vec::new());
        for (argument, binding) in launch.arguments.iter().zip(&launch.function.bindings) {
            windows.push(match argument {
                Argument::Buffer(slice) => {
                    Window { memory: slice.buffer.index(), start: slice.start as usize, len: slice.len as usize }
                }
                Argument::Values(fields) => {
                    let mut bytes = filled(binding.layout.min_size(), 0_u8)?;
                    for field in fields {
                        let number = match field.value {
                            Scalar::Fixed(number) => number,
                            Scalar::Param(param) => self.values[param],
                            Scalar::Counter(counter) => self.counters[counter].into(),
                        };
                        crate::graph::store(field.element, number, &mut bytes[field.offset as usize..]);
                    }
                    let window = Window { memory: buffers + values.len(), start: 0, len: bytes.len() };
                    values.push(bytes);
                    window
                }
            });
        }
        let all = self.memory.items_mut().iter_mut().chain(&mut values);
        let mut memories: Vec<_> = all.map(|bytes| Bytes::Exclusive(bytes)).collect();
        self.watch.start_launch(launch)?;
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
