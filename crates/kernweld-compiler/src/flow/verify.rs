//! Checks the rules of a flow, after lowering and after each pass.
//!
//! Comparing results cannot find every fault: a pass that stores an input's own values back to it gives the right
//! outputs, and still writes to memory that the caller may share or have mapped read-only.

use std::ops::Range;

use rustc_hash::{FxHashMap, FxHashSet};

use super::{Flow, Item, OriginKind, Task, for_each_task};
use crate::Arena;
use crate::analysis::{RangeSet, Use};
use crate::diagnostic::{Diagnostic, Result, Span};
use crate::graph::{BufferId, Role};

impl Flow {
    /// Nothing stores to an input, each task's bindings are distinct buffers of the lengths that its kernel was made
    /// for, and everything that is touched lies within its buffer. No node reads a temporary or an output where nothing
    /// can have written it, and no part of an output is left as it was.
    ///
    /// It needs debug assertions, as the tests have. A release build verifies only kernels and the finished plan.
    pub fn verify(&self) -> Result<()> {
        if !cfg!(debug_assertions) {
            return Ok(());
        }
        let mut launch_counts = FxHashMap::default();
        for_each_task(&self.items, &mut |task| {
            task.origins.iter().for_each(|origin| *launch_counts.entry(&*origin.name).or_default() += 1);
        });
        let mut verifier = Verifier { flow: self, launch_counts, written: self.buffers.table(RangeSet::default()) };
        for end in &self.unwritten {
            verifier.written[end.buffer].insert(end.range());
        }
        verifier.items(&self.items)?;
        let mut outputs = self.buffers.iter().filter(|(_, buffer)| buffer.role == Role::Output);
        match outputs.find(|(id, output)| !verifier.written[*id].covers(0..output.bytes())) {
            Some((_, output)) => {
                Err(fault(output.span, format!("nothing writes part of the output `{}`", output.name)))
            }
            None => Ok(()),
        }
    }
}

fn fault(span: Span, what: String) -> Diagnostic {
    Diagnostic::bug(span, format!("invalid flow: {what}"))
}

struct Verifier<'a> {
    flow: &'a Flow,
    /// How many tasks each node has become, by the node's name.
    launch_counts: FxHashMap<&'a str, usize>,
    /// The bytes that may have been written so far in a run. A loop's body is taken once, as its first iteration.
    written: Arena<BufferId, RangeSet>,
}

impl Verifier<'_> {
    fn items(&mut self, items: &[Item]) -> Result<()> {
        items.iter().try_for_each(|item| match item {
            Item::Task(task) => self.task(task),
            Item::Loop(repeat) => {
                self.items(&repeat.body)?;
                repeat.control_reads().try_for_each(|(buffer, found)| self.read(buffer, &found, || repeat.name.clone()))
            }
            Item::Barrier => Ok(()),
        })
    }

    fn task(&mut self, task: &Task) -> Result<()> {
        let (body, buffers) = (&task.body, &self.flow.buffers);
        let faulty = |what: String| Err(fault(task.span(), format!("`{}` {what}", task.name())));
        if [body.lengths.len(), body.footprints.len()] != [task.buffers.len(); 2] {
            return faulty(format!("has {} buffers for {} bindings", task.buffers.len(), body.lengths.len()));
        }
        let mut bound = FxHashSet::default();
        for ((&id, &length), footprint) in task.buffers.iter().zip(&body.lengths).zip(&body.footprints) {
            let (name, bytes) = (&buffers[id].name, buffers[id].bytes());
            match () {
                () if footprint.uses.is_empty() => {}
                () if !bound.insert(id) => return faulty(format!("binds `{name}` twice")),
                () if length > bytes => return faulty(format!("takes `{name}` to have {length} bytes, not {bytes}")),
                () if footprint.writes() && buffers[id].role == Role::Input => {
                    return faulty(format!("stores to the input `{name}`"));
                }
                () => {}
            }
        }
        for slice in task.transfer().iter_mut().flat_map(|transfer| transfer.slices_mut()) {
            self.require_inside(slice.buffer, &slice.range(), task.span())?;
        }
        // A launch may read what it has written itself.
        for (buffer, found) in task.uses().filter(|(_, found)| found.writes) {
            self.require_inside(buffer, &found.bytes, task.span())?;
            self.written[buffer].insert(found.bytes);
        }
        // A fused launch, or one that controls a loop, may load a cell ahead of a `select` that never takes it.
        // A node of several launches, such as a swap of moving ranges, may have fused with itself.
        let is_one_launch = matches!(&task.origins[..], [origin] if self.launch_counts[&*origin.name] == 1);
        let uses_all_loads = is_one_launch && !task.is_only(OriginKind::Control) && !body.is_tiled && !body.is_banded;
        for (buffer, found) in task.uses().filter(|(_, found)| found.reads) {
            self.require_inside(buffer, &found.bytes, task.span())?;
            if uses_all_loads {
                self.read(buffer, &found, || task.name())?;
            }
        }
        Ok(())
    }

    fn read(&self, id: BufferId, found: &Use, reader: impl Fn() -> String) -> Result<()> {
        self.require_inside(id, &found.bytes, found.span)?;
        let (buffer, bytes) = (&self.flow.buffers[id], &found.bytes);
        let starts_undefined = matches!(buffer.role, Role::Temp | Role::Output);
        if starts_undefined && !bytes.is_empty() && !self.written[id].overlaps(bytes) {
            let what = format!("`{}` reads bytes {bytes:?} of `{}`, which nothing has written", reader(), buffer.name);
            return Err(fault(found.span, what));
        }
        Ok(())
    }

    fn require_inside(&self, id: BufferId, bytes: &Range<u64>, span: Span) -> Result<()> {
        let (name, length) = (&self.flow.buffers[id].name, self.flow.buffers[id].bytes());
        if bytes.end > length {
            return Err(fault(span, format!("bytes {bytes:?} are outside `{name}`, which has {length}")));
        }
        Ok(())
    }
}
