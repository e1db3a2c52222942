//! Lowers one launch. Launches that differ only in which buffers they bind share a body.

use std::sync::Arc;

use super::Lowering;
use super::bind::{Bound, BoundMotion, bind};
use crate::diagnostic::Result;
use crate::flow::{Body, Count, Demand, Extent, Extents, Item, Origin, OriginKind, Stretch, Task, Word, slot_of};
use crate::graph::{
    Argument, Binding, BindingKind, BufferId, Element, Field, Formula, Function, Grid, Launch, Motion, Operator, Slice,
    Term, View, Vouched, store,
};
use crate::ir::{StmtKind, any_stmt};

/// The most fixed numbers of a storage binding that become a kernel's own constants.
const MAX_INLINE_SCALARS: usize = 16;

/// All that a launch's body depends on.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Signature {
    /// The kernel, by address. The graph or the lowering keeps it alive.
    function: *const Function,
    pub grid: Extents,
    /// Whether the grid counts threads, and not workgroups. A stored count is always one of workgroups.
    pub counts_threads: bool,
    pub is_contracted: bool,
    pub arguments: Vec<Bound>,
    pub lengths: Vec<u64>,
}

impl Lowering<'_, '_> {
    pub(super) fn launch(&mut self, launch: &Launch, origin: Origin, items: &mut Vec<Item>) -> Result<()> {
        let mut buffers = Vec::new();
        let arguments = (launch.arguments.iter().zip(&launch.function.bindings))
            .map(|(argument, binding)| match argument {
                Argument::Buffer(view) => self.view(view, &origin, &mut buffers),
                Argument::Values(fields) => self.values(fields, binding, &mut buffers),
            })
            .collect();
        let signature = Signature {
            function: Arc::as_ptr(&launch.function),
            grid: self.grid(launch, &origin, items)?,
            counts_threads: matches!(launch.grid, Grid::Threads(_)),
            is_contracted: launch.vouched.is_contracted,
            arguments,
            lengths: buffers.iter().map(|&buffer| self.flow.buffers[buffer].bytes()).collect(),
        };
        let (body, table) = match self.launches.get(&signature) {
            Some(known) => known.clone(),
            None => {
                let (body, table) = self
                    .specialize(&launch.function, &signature, origin.span)
                    .map_err(|error| error.label(origin.span, "launched here"))?;
                self.require_room(launch, &signature, &buffers, &origin)?;
                let body = Arc::new(vouch(body, &launch.vouched, &signature.arguments));
                let table = table.map(|bytes| self.table(bytes, format!("the constants of {}", launch.function.name)));
                self.launches.insert(signature, (Arc::clone(&body), table));
                (body, table)
            }
        };
        buffers.extend(table);
        if !body.grid.contains(&Count::Fixed(0)) {
            items.push(Item::Task(Task::new(&body, buffers, origin)));
        }
        Ok(())
    }

    /// Has each run check a kernel whose grid or loops follow params against its buffers.
    fn require_room(
        &mut self,
        launch: &Launch,
        signature: &Signature,
        buffers: &[BufferId],
        origin: &Origin,
    ) -> Result<()> {
        let &Signature { grid, counts_threads, ref arguments, ref lengths, .. } = signature;
        let is_known = |extent: &Extent| match *extent {
            Count::Param(slot) => self.flow.params.counter_name(slot).is_none(),
            other => !other.is_stored(),
        };
        let has_loop = || any_stmt(&launch.function.kernel.body, &StmtKind::is_loop);
        let may_follow =
            grid.iter().any(|extent| extent.fixed().is_none()) || !self.graph.params.is_empty() && has_loop();
        let is_checked = origin.kind == OriginKind::Kernel && !self.context.options.allows_overruns;
        if is_checked && may_follow && grid.iter().all(is_known) {
            let kernel = Demand::outline(bind(&launch.function, arguments, lengths, &self.flow.params)?);
            let declared = buffers.iter().map(|&buffer| &self.flow.buffers[buffer]);
            let buffers = declared.map(|buffer| (buffer.name.clone(), buffer.bytes(), buffer.element.size())).collect();
            let (name, span) = (origin.name.clone(), origin.span);
            let demand = Demand { kernel, grid, counts_threads, gates: self.gates.clone(), buffers, name, span };
            self.flow.params.demands.extend(Some(demand).filter(Demand::follows_params));
        }
        Ok(())
    }

    /// The same for a range from a fixed start to a product of params. Any other is a window that may be meant to be cut.
    fn require_room_for_range(&mut self, view: &View, origin: &Origin) {
        let is_length = |motion: &&Motion| {
            let [start, end] = &motion.ends;
            let is_product = end.terms().iter().all(|term| matches!(term, Term::Leaf(_) | Term::Apply(Operator::Mul)));
            start.fixed().is_some() && is_product && !end.needs_device()
        };
        let Some(motion) = view.stretching().filter(|motion| view.is_elastic() && is_length(motion)) else {
            return;
        };
        if !self.context.options.allows_overruns {
            let ends = motion.ends.each_ref().map(|end| self.host_slot(end, Element::I64, origin.span));
            let bytes = [motion.unit, view.element.size(), view.frame_bytes()];
            let stretch = Stretch { ends, bytes, name: view.name.clone(), span: origin.span };
            let known = &mut self.flow.params.stretches;
            known.extend((!known.contains(&stretch)).then_some(stretch));
        }
    }

    fn view(&mut self, view: &View, origin: &Origin, buffers: &mut Vec<BufferId>) -> Bound {
        self.require_room_for_range(view, origin);
        let Slice { buffer, start, len } = view.footprint();
        let slot = slot_of(buffers, buffer);
        let motion = view.motion.as_ref().filter(|_| view.fixed().is_none()).map(|motion| {
            let [start, len] =
                [&motion.start, &motion.len].map(|it| self.source(it, Element::U32, origin.span, buffers));
            let whole_len = motion.is_all_or_none.then(|| (view.most_bytes() / motion.unit) as u32);
            BoundMotion { unit: motion.unit, start, len, whole_len }
        });
        Bound::Bytes { slot, start, len, motion }
    }

    fn values(&mut self, fields: &[Field], binding: &Binding, buffers: &mut Vec<BufferId>) -> Bound {
        if let Some(bytes) = table_of(fields, binding) {
            let (len, table) = (bytes.len() as u64, self.table(bytes, format!("the values of {}", binding.name)));
            return Bound::Bytes { slot: slot_of(buffers, table), start: 0, len, motion: None };
        }
        let bound = |field: &Field| {
            (field.offset, field.element, self.source(&field.value, field.element, field.span, buffers))
        };
        Bound::Values(fields.iter().map(bound).collect())
    }

    fn grid(&mut self, launch: &Launch, origin: &Origin, items: &mut Vec<Item>) -> Result<Extents> {
        let size = launch.function.kernel.workgroup.unwrap_or([1; 3]).map(u64::from);
        let (counts, divisors) = match &launch.grid {
            Grid::Threads(counts) => (counts.clone(), size),
            Grid::Groups(counts) => (counts.clone(), [1; 3]),
            Grid::Indirect(view) => match view.fixed().filter(|slice| slice.len >= 12) {
                Some(counts) => return Ok(self.indirect(launch, Slice { len: 12, ..counts }, origin, items)),
                None => ([0, 1, 2].map(|axis| view.word(axis)), [1; 3]),
            },
        };
        let known: [Option<Extent>; 3] = std::array::from_fn(|axis| {
            let is_rounded_on_device = counts[axis].needs_device() && divisors[axis] > 1;
            if is_rounded_on_device { None } else { self.known_count(&counts[axis], origin) }
        });
        if let [Some(x), Some(y), Some(z)] = known {
            return Ok([x, y, z]);
        }
        let workgroups = |axis: usize| {
            let count =
                if known[axis].is_some() { Formula::from(0) } else { counts[axis].clone().with(Operator::Max, 0) };
            let rounded_up = count.with(Operator::Add, divisors[axis] - 1).with(Operator::Div, divisors[axis]);
            rounded_up.with(Operator::Min, u64::from(u32::MAX) / size[axis])
        };
        let words = self.store_words(("workgroups", origin), [0, 1, 2].map(workgroups), items)?;
        Ok([0, 1, 2].map(|axis| known[axis].unwrap_or(Count::Stored(words[axis]))))
    }

    fn indirect(&mut self, launch: &Launch, counts: Slice, origin: &Origin, items: &mut Vec<Item>) -> Extents {
        // A launch may store to its own counts, while workgroups that start later have yet to read them.
        let changes_counts = launch.written().iter().any(|view| view.footprint().overlaps(counts));
        let aside = Origin { name: format!("counts of {}", origin.name), span: origin.span, kind: OriginKind::Control };
        let counts = if changes_counts { self.snapshot(counts, aside, items) } else { counts };
        [0, 1, 2].map(|axis| Count::Stored(Word { allocation: counts.buffer, index: (counts.start / 4) as u32 + axis }))
    }
}

/// The bytes of a storage binding's values, if they are many and never change.
fn table_of(fields: &[Field], binding: &Binding) -> Option<Vec<u8>> {
    (fields.len() > MAX_INLINE_SCALARS && binding.kind == BindingKind::Storage).then_some(())?;
    let mut bytes = vec![0; binding.layout.min_size() as usize];
    fields
        .iter()
        .try_for_each(|field| store(field.element, field.value.fixed()?, &mut bytes[field.offset as usize..]))?;
    Some(bytes)
}

/// Adds to a body what the library has vouched for. That does not hold of a view that moves, since it may be empty.
fn vouch(mut body: Body, vouched: &Vouched, arguments: &[Bound]) -> Body {
    let bytes = |argument: usize| match arguments[argument] {
        Bound::Bytes { slot, start, len, motion: None } => Some((slot as usize, start..start + len)),
        _ => None,
    };
    for (slot, range) in vouched.overwrites.iter().filter_map(|&argument| bytes(argument)) {
        body.footprints[slot].overwritten.insert(range);
        body.footprints[slot].stores_once = vouched.stores_once;
    }
    let place = |(argument, offset)| bytes(argument).map(|(slot, range)| (slot, range.start + offset));
    let product = vouched.product.and_then(|product| product.placed(place));
    Body { product, ..body }
}
