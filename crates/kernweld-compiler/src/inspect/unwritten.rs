//! Reads of a temporary where nothing has written it.

use super::bytes::{copy, filled, part, swap};
use super::findings::{Fault, Findings};
use super::moment::Moment;
use crate::Arena;
use crate::graph::{BufferId, Graph, Role, Slice};
use crate::interpret::Halt;

pub(super) struct Written<'a> {
    graph: &'a Graph,
    /// For each byte of a temporary, whether anything has written it. Other buffers have none.
    flags: Arena<BufferId, Vec<bool>>,
}

impl<'a> Written<'a> {
    /// It tracks nothing yet.
    pub fn new(graph: &'a Graph) -> Written<'a> {
        Written { graph, flags: graph.buffers.table(Vec::new()) }
    }

    pub fn start_run(&mut self) -> Result<(), Halt> {
        for (id, buffer) in self.graph.buffers.iter().filter(|(_, buffer)| buffer.role == Role::Temp) {
            self.flags[id] = filled(buffer.bytes(), false)?;
        }
        Ok(())
    }

    /// What set-up leaves in a temporary does not last.
    pub fn forget(&mut self) {
        self.flags.items_mut().iter_mut().for_each(|flags| flags.fill(false));
    }

    /// Nor does what one call leaves in its own.
    pub fn forget_buffer(&mut self, buffer: BufferId) {
        self.flags[buffer].fill(false);
    }

    fn is_tracked(&self, slice: Slice) -> bool {
        !self.flags[slice.buffer].is_empty()
    }

    pub fn fill(&mut self, to: Slice) {
        if self.is_tracked(to) {
            part(&mut self.flags, to).fill(true);
        }
    }

    /// Between temporaries, a copy only passes on what was never written.
    pub fn copy(&mut self, from: Slice, to: Slice, findings: &mut Findings<'_>) {
        if self.is_tracked(from) && self.is_tracked(to) {
            return copy(&mut self.flags, from, to);
        }
        self.fill(to);
        self.read(from, findings);
    }

    pub fn swap(&mut self, first: Slice, second: Slice, findings: &mut Findings<'_>) {
        match [first, second].map(|slice| self.is_tracked(slice)) {
            [true, true] => swap(&mut self.flags, first, second),
            [true, false] => {
                self.read(first, findings);
                self.fill(first);
            }
            [false, true] => self.swap(second, first, findings),
            [false, false] => {}
        }
    }

    /// By the node itself, and not by one of its threads.
    pub fn read(&mut self, from: Slice, findings: &mut Findings<'_>) {
        let first = self.is_tracked(from).then(|| part(&mut self.flags, from).iter().position(|written| !written));
        if let (Some(offset), Some(node)) = (first.flatten(), findings.node) {
            findings.add(Fault::Unwritten, [node.span; 2], |finding| {
                let element = finding.locate(self.graph, from.buffer, from.start as i64 + offset as i64);
                finding.message = message(&node.name, &element);
                finding.places.push((node.span, None, "it gets zero".into()));
            });
        }
    }

    pub fn watch(&mut self, moment: Moment<'_>, findings: &mut Findings<'_>) {
        let Some(slice) = moment.slice.filter(|&slice| self.is_tracked(slice)) else { return };
        let (Moment { stmt, .. }, size) = (moment, moment.access.ty.size());
        if stmt.kind.is_atomic() {
            // Counters are meant to start at zero, also those that are never counted.
            self.flags[slice.buffer].clear();
            return;
        }
        for (lane, cell) in moment.cells() {
            let byte = slice.start + cell * size;
            let flags = &mut self.flags[slice.buffer][byte as usize..][..size as usize];
            if stmt.kind.writes() {
                flags.fill(true);
            } else if !flags[0] {
                findings.add(Fault::Unwritten, [stmt.span; 2], |finding| {
                    let element = finding.locate(self.graph, slice.buffer, byte as i64);
                    finding.message = message(&finding.node, &element);
                    finding.places.push(moment.group.place(stmt.span, lane, "gets zero"));
                });
            }
        }
    }
}

fn message(node: &str, element: &str) -> String {
    format!("`{node}` reads {element}, which nothing has written")
}
