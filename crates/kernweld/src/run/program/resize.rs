//! Changing a program's sizes.

use std::collections::HashMap;
use std::sync::Arc;

use kernweld_compiler::Id;
use kernweld_compiler::diagnostic::{Diagnostic, Span};
use kernweld_compiler::graph::{self, ParamId};

use super::buffers::{Access, Found};
use super::{Backing, Program};
use crate::describe::builder::{Key, Window};
use crate::run::compiled::Visible;
use crate::run::driver::Piece;
use crate::run::driver::memory::Condition;
use crate::{Graph, Result, Role};

impl Program {
    /// Changes some of its graph's [resizable sizes](Graph::resizable_sizes), after any runs that are queued. If that
    /// fails, the program stays as it was.
    ///
    /// It keeps its params, its statistics, its run number and its handles. A buffer whose shape stays is left alone. Of
    /// those whose shape changes, a state keeps what both shapes have and is zero elsewhere, an input has to be written
    /// again, and a [`Buffer`](crate::Buffer) that was bound is let go of. The set-up does not run again.
    ///
    /// The graph is planned again, and uses the kernels that it has. Only sizes of a new kind need the device's compiler.
    pub fn resize(&mut self, sizes: &[(&str, usize)]) -> Result<()> {
        let graph = self.graph().resized(sizes)?;
        if graph.resizable_sizes().eq(self.graph().resizable_sizes()) {
            return Ok(());
        }
        let _span = tracing::info_span!("resize", graph = self.compiled.name()).entered();
        let resized = self.resized(&graph)?;
        resized.monitor().describe(resized.plan());

        // The next resize can use the old blocks. What it leaves of them is freed, so that the pool does not fill up.
        let pool = self.compiled.device().pool().clone();
        pool.free_returned(self.left_in_pool.clone());
        let before = pool.clock();
        *self = resized;
        self.left_in_pool = before..pool.clock();
        Ok(())
    }

    fn resized(&self, graph: &Graph) -> Result<Program> {
        let compiled = self.compiled.resized(graph).map_err(|error| self.compiled.failed(error))?;
        let mut new = Program::without_contents(compiled.clone());
        new.is_first_run &= !self.has_done_setup();
        (new.timeout, new.runs, new.given) = (self.timeout, self.runs, self.given.clone());
        self.carry_params(&mut new);
        self.carry_outcomes(&mut new);
        let by_name: HashMap<&str, Visible> =
            self.compiled.visible().iter().map(|&visible| (&*self.declared(visible).name, visible)).collect();
        for &to in compiled.visible() {
            let kind = |it: &Program, own| (it.declared(own).role, it.declared(own).element, it.arrays(own)[0].1.len());
            let is_alike = |&from: &Visible| kind(self, from) == kind(&new, to);
            let from = by_name.get(&*new.declared(to).name).copied().filter(is_alike);
            let is_carried = from.map_or(Ok(false), |from| self.carry(from, &mut new, to))?;
            if let Some(bytes) = compiled.graph().contents.get(&to.buffer).filter(|_| !is_carried) {
                new.write_at(to, 0, bytes)?;
            }
        }
        // A program that has its memory should find out now that there is too little for the new sizes.
        if self.run_queue.is_some() {
            new.allocate()?;
        }
        Ok(new)
    }

    /// A param that was never set takes its new default, which may follow the sizes.
    fn carry_params(&self, new: &mut Program) {
        let (params, graph) = (&self.compiled.graph().inner.params, Arc::clone(&new.compiled.graph().inner));
        let ids: HashMap<&str, ParamId> = graph.params.iter().map(|(id, param)| (&*param.name, id)).collect();
        let was_set = |id: ParamId| {
            self.was_set[id] || self.values[id] != params[id].default && !self.compiled.graph().inner.is_derived(id)
        };
        for (old, param) in params.iter().filter(|&(id, _)| was_set(id)) {
            let same_place = graph.params.items().get(old.index()).filter(|own| own.name == param.name).map(|_| old);
            let is_alike = |&id: &ParamId| {
                std::mem::discriminant(&graph.params[id].default) == std::mem::discriminant(&param.default)
            };
            if let Some(id) = same_place.or_else(|| ids.get(&*param.name).copied()).filter(is_alike) {
                (new.values[id], new.was_set[id]) = (self.values[old], true);
            }
        }
    }

    pub(super) fn carry_outcomes(&self, new: &mut Program) {
        let (old, plan) = (&self.plan().inner, Arc::clone(&new.plan().inner));
        for (then, now) in old.outcomes.iter().zip(&plan.outcomes).filter(|(then, now)| then.name == now.name) {
            if let Some((from, to)) = old.homes[then.buffer].zip(plan.homes[now.buffer]) {
                new.backings[to].clone_from(&self.backings[from]);
            }
        }
    }

    /// The first byte and the shape of each array in a buffer. Only a texture's mip levels make several.
    fn arrays(&self, visible: Visible) -> Vec<(u64, Vec<u64>)> {
        match self.compiled.graph().inner.textures.get(&visible.buffer) {
            Some(it) => (0..it.levels).map(|level| (it.bytes_before(level), it.levels_from(level, 1).shape)).collect(),
            None => vec![(0, self.declared(visible).shape.clone())],
        }
    }

    /// Gives the resized program what it keeps of a buffer, and says whether that is anything.
    fn carry(&self, from: Visible, new: &mut Program, to: Visible) -> Result<bool> {
        let Some(backing @ Backing { memory, is_shared }) = &self.backings[from.home] else { return Ok(false) };
        let (old, arrays) = (self.arrays(from), new.arrays(to));
        let contents = [(self, from), (&*new, to)].map(|(it, own)| it.compiled.graph().contents.get(&own.buffer));
        let keeps_memory = match to.role {
            _ if old != arrays => false,
            // The graph's own contents for it may follow the sizes.
            Role::Input => *is_shared || contents[0] == contents[1],
            Role::Output => *is_shared,
            _ => true,
        };
        if keeps_memory {
            new.backings[to.home] = Some(backing.clone());
        } else if to.role == Role::State {
            let (item_bytes, mut pieces) = (new.declared(to).element.size(), Vec::new());
            for ((from, then), (to, now)) in old.iter().zip(&arrays) {
                let moved = |it: Piece| Piece { from: it.from + from, to: it.to + to, ..it };
                pieces.extend(overlap(then, now, item_bytes).into_iter().map(moved));
            }
            let copied = new.backing(to.home).and_then(|own| match own.memory.copy_from(memory, &pieces) {
                Err(_) if memory.condition() == Condition::Spoiled => {
                    own.memory.set_condition(Condition::Spoiled);
                    Ok(())
                }
                copied => copied,
            });
            copied.map_err(|error| self.compiled.failed(error))?;
        }
        Ok(keeps_memory || to.role == Role::State)
    }

    /// The buffer for a handle of the graph that it was resized from.
    pub(super) fn find_since(&self, first: &Graph, window: Window, access: Access) -> Result<Found> {
        let slice = first.fixed_slice(window, Span::NONE).map_err(|error| self.error(&error))?;
        let then = &first.inner.buffers[slice.buffer];
        match self.find(Key::Name(&then.name), access)? {
            found if slice.len == then.bytes() => Ok(found),
            (visible, _) if self.declared(visible).shape == then.shape => Ok((visible, slice.range())),
            (visible, _) => {
                Err(self.refusal(visible, "has been resized, and this handle is for a range of it as it was"))
            }
        }
    }

    /// The first number of a param, given that in the graph that it was resized from.
    pub(super) fn param_since(&self, first: &Graph, id: ParamId, numbers: usize) -> Result<ParamId, Diagnostic> {
        let names = |params: &'_ [graph::Param]| params.iter().map(|param| param.name.clone()).collect::<Vec<_>>();
        let wanted = names(&first.inner.params.items()[id.index()..][..numbers]);
        let mut runs = self.compiled.graph().inner.params.items().windows(numbers.max(1));
        runs.position(|run| run.iter().map(|param| &param.name).eq(&wanted)).map(ParamId::new).ok_or_else(|| {
            let name = &first.inner.params[id].name;
            Diagnostic::input(Span::NONE, format!("at these sizes the graph has no param `{name}`"))
        })
    }
}

/// The copies that take what two row-major shapes both have from an array of the first to one of the second.
fn overlap(from: &[u64], to: &[u64], item_bytes: u64) -> Vec<Piece> {
    if from.contains(&0) || to.contains(&0) {
        return Vec::new();
    }
    // All that lies within the last axis that differs is contiguous in both.
    let axis = from.iter().zip(to).rposition(|(a, b)| a != b).unwrap_or(0);
    let step = |shape: &[u64], axis: usize| item_bytes * shape[axis + 1..].iter().product::<u64>();
    let mut pieces = vec![Piece { from: 0, to: 0, bytes: from[axis].min(to[axis]) * step(from, axis) }];
    for outer in (0..axis).rev() {
        let (from_step, to_step) = (step(from, outer), step(to, outer));
        let moved = |by: u64| {
            pieces.iter().map(move |it| Piece { from: it.from + by * from_step, to: it.to + by * to_step, ..*it })
        };
        pieces = (0..from[outer].min(to[outer])).flat_map(moved).collect();
    }
    pieces
}
