//! The adjoint of a launch. Its kernel is first *prepared*: bound to views that do not overlap, and simplified with their
//! lengths. Each formula is then a param of the kernel, which the adjoint takes as a value again.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::kernel::{self, Activity, Added, Cells, Dependences, Neighbour, Part, threads_of};
use super::nodes::{float_of, rebind};
use super::{Buffers, Differentiation};
use crate::Id;
use crate::diagnostic::{Diagnostic, Result, Span};
use crate::flow::{Body, Count, Extents, ParamTable, Slot};
use crate::graph::{Argument, Element, Field, Formula, Function, Grid, Launch, Layout, Member, Node, NodeKind, View};
use crate::ir::{Binary, Builtin, Emit, Kernel, Memory, Op, StmtKind, walk, walk_mut};
use crate::passes::lower::{Bound, BoundMotion, Source, standalone};

/// A kernel by its address, its grid, its arguments, and the lengths of their views.
type Signature = (*const Function, Extents, Vec<Bound>, Vec<u64>);

/// The kernels that have been prepared.
#[derive(Default)]
pub struct Kernels {
    params: ParamTable,
    slots: FxHashMap<(Formula, Element), Slot>,
    formulas: FxHashMap<u32, (Formula, Element)>,
    /// Each function is kept, so that no other gets its address.
    known: FxHashMap<Signature, (Arc<Function>, Arc<Analyzed>)>,
}

pub struct Analyzed {
    pub body: Body,
    dependences: Dependences,
    /// Where it uses what an atomic update gave, which follows the order of its threads.
    pub race: Option<Span>,
}

pub struct Prepared {
    pub analyzed: Arc<Analyzed>,
    /// For each binding, its view, and whether the kernel takes that for structs of several types.
    pub views: Vec<(View, bool)>,
}

impl Kernels {
    fn slot(&mut self, formula: &Formula, element: Element) -> Slot {
        // The table is never evaluated. It only has to tell formulas apart.
        let stand_in = Formula::from(self.slots.len() as u64);
        *self.slots.entry((formula.clone(), element)).or_insert_with_key(|key| {
            let slot = self.params.formula(&stand_in, element, None, Span::NONE);
            self.formulas.insert(slot.index() as u32, key.clone());
            slot
        })
    }

    fn source(&mut self, formula: &Formula, element: Element) -> Source {
        match formula.fixed() {
            Some(number) => Source::Bits(element.encode(number).unwrap_or_default()),
            None => Source::Host(self.slot(formula, element)),
        }
    }
}

impl Differentiation<'_> {
    pub fn prepare(&mut self, launch: &Launch) -> Result<Prepared> {
        let given = Vec::from_iter(
            launch.arguments.iter().filter_map(|it| if let Argument::Buffer(view) = it { Some(view) } else { None }),
        );
        let is_same = |a: &View, b: &View| (a.bounds, &a.motion) == (b.bounds, &b.motion);
        let (mut views, mut arguments) = (Vec::<(View, bool)>::new(), Vec::new());
        for (argument, binding) in launch.arguments.iter().zip(&launch.function.bindings) {
            let view = match argument {
                Argument::Buffer(view) => view,
                Argument::Values(fields) => {
                    let bound = |it: &Field| (it.offset, it.element, self.kernels.source(&it.value, it.element));
                    arguments.push(Bound::Values(fields.iter().map(bound).collect()));
                    continue;
                }
            };
            let siblings = || given.iter().filter(|other| other.bounds.buffer == view.bounds.buffer);
            let is_tangled = siblings().any(|a| siblings().any(|b| !is_same(a, b) && a.may_overlap(b)));
            let own = if is_tangled {
                self.graph.whole(view.bounds.buffer)
            } else {
                view.fixed().map_or(view.clone(), |slice| view.at(slice))
            };
            let slot = views.iter().position(|(known, _)| is_same(known, &own)).unwrap_or_else(|| {
                views.push((own, true));
                views.len() - 1
            });
            views[slot].1 &= binding.layout.sole_element().is_none();
            let motion = view.motion.as_ref().filter(|_| view.fixed().is_none()).map(|motion| BoundMotion {
                unit: motion.unit,
                start: if is_tangled { self.kernels.source(&motion.start, Element::U32) } else { Source::Bits(0) },
                len: self.kernels.source(&motion.len, Element::U32),
                whole_len: motion.is_all_or_none.then(|| (view.most_bytes() / motion.unit) as u32),
            });
            let (start, len) =
                if is_tangled { (view.footprint().start, view.footprint().len) } else { (0, view.most_bytes()) };
            arguments.push(Bound::Bytes { slot: slot as u32, start, len, motion });
        }
        let size = launch.function.kernel.workgroup.unwrap_or([1; 3]);
        let grid: Extents = [0, 1, 2].map(|axis| match &launch.grid {
            Grid::Threads(all) if let Some(count) = all[axis].fixed() => {
                Count::Fixed((count.to_f64() as u32).div_ceil(size[axis]))
            }
            Grid::Groups(all) if let Some(count) = all[axis].fixed() => Count::Fixed(count.to_f64() as u32),
            // This slot is in no kernel, so the analysis learns nothing from it.
            _ => Count::Param(self.kernels.slot(&(axis as u64).into(), Element::U32)),
        });
        let lengths = Vec::from_iter(views.iter().map(|(view, _)| view.most_bytes()));
        let key = (Arc::as_ptr(&launch.function), grid, arguments, lengths);
        if !self.kernels.known.contains_key(&key) {
            let mut sketch =
                standalone(&launch.function, &key.2, &key.3, grid, &mut self.kernels.params, self.target.fma)?;
            kernel::hoist_indices(&mut sketch.kernel);
            let (is_used, mut race) = (sketch.kernel.used_values(), None);
            walk(&sketch.kernel.body, &mut |stmt| {
                let is_seen = matches!(stmt.kind, StmtKind::Let(value, _) if stmt.kind.writes() && is_used[value]);
                race = race.or(is_seen.then_some(stmt.span));
            });
            let mut body = sketch.analyze();
            kernel::number_iterations(&mut body.sketch.kernel);
            let analyzed = Analyzed { dependences: Dependences::of(&body.kernel), body, race };
            self.kernels.known.insert(key.clone(), (Arc::clone(&launch.function), Arc::new(analyzed)));
        }
        Ok(Prepared { analyzed: Arc::clone(&self.kernels.known[&key].1), views })
    }

    fn cells(&self, prepared: &Prepared) -> Vec<Cells> {
        let cells = |(view, has_fields): &(View, bool)| Cells {
            types: self.varied.get(&view.bounds.buffer).cloned().unwrap_or_default(),
            has_fields: *has_fields && !self.graph.buffers[view.bounds.buffer].element.is_float(),
        };
        prepared.views.iter().map(cells).collect()
    }

    fn varied_values(&self, prepared: &Prepared) -> Vec<bool> {
        let Analyzed { body, dependences, .. } = &*prepared.analyzed;
        let is_varied = |slot| {
            self.kernels.formulas.get(&slot).is_some_and(|(it, element)| element.is_float() && self.is_varied(it))
        };
        dependences.varied(&body.kernel, &self.cells(prepared), is_varied)
    }

    /// Marks the buffers that it stores varied values to.
    pub fn spread_through_launch(&mut self, launch: &Launch) -> Result<()> {
        let prepared = self.prepare(launch)?;
        let (kernel, varied) = (&prepared.analyzed.body.kernel, self.varied_values(&prepared));
        for kind in
            kernel.accesses().into_iter().filter(|kind| kernel::stored_by(kind).is_some_and(|it| varied[it.index()]))
        {
            if let Some((access, slot)) = kind.access().and_then(|it| Some((it, kernel.binding_of(it.memory)?))) {
                self.varied.entry(prepared.views[slot].0.bounds.buffer).or_default().insert(access.ty);
            }
        }
        Ok(())
    }

    /// `None` if it stores to nothing that is both varied and useful.
    pub fn activity(&self, prepared: &Prepared, useful: &Buffers) -> Option<Activity> {
        let Analyzed { body, dependences, .. } = &*prepared.analyzed;
        let is_useful = |slot: usize| self.is_active(&prepared.views[slot].0, useful);
        let is_active = (0..prepared.views.len()).any(|slot| body.footprints[slot].writes() && is_useful(slot));
        is_active.then(|| dependences.activity(&body.kernel, &self.varied_values(prepared), is_useful))
    }

    pub fn reverse_launch(&mut self, launch: &Launch, useful: &Buffers) -> Result<Vec<Node>> {
        let prepared = self.prepare(launch)?;
        let Some(activity) = self.activity(&prepared, useful) else { return Ok(Vec::new()) };
        let Analyzed { body, dependences, race } = &*prepared.analyzed;
        race.map_or(Ok(()), |span| Err(cannot_run_again(span)))?;
        let kernel::Adjoint { mut kernel, added } =
            kernel::adjoint(body, &self.cells(&prepared), dependences, &activity, &self.target.limits)?;

        let (threads, mut before, mut after) = (threads_of(body), Vec::new(), Vec::new());
        let mut views = Vec::from_iter(prepared.views.iter().map(|(view, _)| view.clone()));
        let mut gathered: BTreeMap<usize, Vec<(Neighbour, View)>> = BTreeMap::new();
        for added in added {
            let part = match added {
                Added::Shadow(slot, size) => {
                    views.push(self.shadow(&views[slot], size)?);
                    continue;
                }
                Added::Part(part) => part,
            };
            let extents = threads.unwrap_or([1; 3]).into_iter().rev().map(u64::from);
            let shape = Vec::from_iter(extents.clone().skip(extents.take(2).take_while(|&extent| extent == 1).count()));
            let cells = self.temporary(&format!("a part of the {}", self.name), float_of(part.ty()), &shape);
            views.push(cells.clone());
            before.extend(threads.is_none().then(|| self.fill(&cells, 0)));
            match part {
                Part::Neighbour(neighbour) => gathered.entry(neighbour.slot).or_default().push((neighbour, cells)),
                Part::Broadcast { slot, ty, first, shape } => {
                    let (shadow, size) = (self.shadow(&views[slot], ty.size())?, cells.element.size());
                    let totals = self.totals(cells, shape.map(u64::from), &mut after);
                    let start = (u64::from(first) * size).min(shadow.most_bytes());
                    after.push(self.add(
                        &totals,
                        &shadow.part(start, totals.most_bytes().min(shadow.most_bytes() - start)),
                        None,
                    ));
                }
                Part::Param { slot, .. } => {
                    let total = self.totals(cells, [shape.iter().product(), 1, 1], &mut after);
                    after.extend(self.formula(&self.kernels.formulas[&slot].0, &total)?);
                }
            }
        }
        for (slot, parts) in gathered {
            let shadow = self.shadow(&views[slot], parts[0].0.layout.cell.size())?;
            after.push(self.gather(shadow, &parts, threads.unwrap_or([1; 3])));
        }

        let is_written = kernel.written_memories();
        let slots = kernel.memories.ids().filter(|&id| is_written[id]).filter_map(|id| kernel.binding_of(id));
        let changed: Buffers = slots.filter_map(|slot| Some(prepared.views.get(slot)?.0.bounds.buffer)).collect();
        let bindings = self.bindings(&mut kernel, views);
        let grid = match kernel.workgroup {
            None if let Some(threads) = body.fixed_grid() => {
                Grid::Threads(threads.map(|count| u64::from(count).into()))
            }
            _ => launch.grid.clone(),
        };
        let mut adjoint = self.launch_of(kernel, grid, bindings);
        adjoint.vouched.is_contracted = true;
        let mut adjoint = [self.node(NodeKind::Launch(adjoint))];
        // A thread that loads its own stores has to make them again, but not to the buffer that has the results.
        for buffer in changed {
            let scratch = self.like("a scratch copy of", buffer, None);
            before.push(self.copy(&self.graph.whole(buffer), &scratch));
            rebind(&mut adjoint, &|own| if own == buffer { scratch.bounds.buffer } else { own });
        }
        Ok(before.into_iter().chain(adjoint).chain(after).collect())
    }

    /// Sums a part over the first and the last axis of this shape.
    fn totals(&mut self, mut part: View, [outer, len, inner]: [u64; 3], nodes: &mut Vec<Node>) -> View {
        for (shape, axis) in
            [([outer * len, inner], 1), ([outer, len], 0)].into_iter().filter(|(shape, axis)| shape[*axis] > 1)
        {
            let sums = self.temporary(&format!("a sum of the {}", self.name), part.element, &[shape[1 - axis]]);
            nodes.push(self.sum(&part.reshaped(shape.into()), Some(axis as i128), &sums));
            part = sums;
        }
        part
    }

    /// Leaves a kernel only the views that it uses, and one more binding for its params.
    fn bindings(&self, kernel: &mut Kernel, views: Vec<View>) -> Vec<(Layout, Argument)> {
        let used: BTreeSet<_> = kernel.accesses().into_iter().filter_map(|kind| Some(kind.access()?.memory)).collect();
        let mut bindings = Vec::new();
        for id in kernel.memories.ids() {
            let Some(view) = kernel.binding_of(id).map(|slot| views.get(slot).filter(|_| used.contains(&id))) else {
                continue;
            };
            kernel.memories[id] = view.map_or(Memory::Private { ty: crate::ir::Type::U32, len: 1 }, |_| {
                Memory::Binding(bindings.len() as u32)
            });
            bindings.extend(view.map(|view| (Layout::array(view.element, None), Argument::Buffer(view.clone()))));
        }
        let (memory, mut fields) = (kernel.memories.push(Memory::Binding(bindings.len() as u32)), BTreeMap::new());
        kernel.rewrite(|cursor, kind| {
            let StmtKind::Let(result, Op::Param(slot)) = kind else { return cursor.push(kind) };
            let ((value, element), offset) = (self.kernels.formulas[&slot].clone(), 8 * fields.len() as u32);
            let field = fields.entry(slot).or_insert(Field { offset, element, value, span: self.span });
            let cell = cursor.cell(memory, element.cell(), field.offset / element.size() as u32);
            let value = cursor.load(cell);
            cursor.define(result, value);
        });
        let mut fields = Vec::from_iter(fields.into_values());
        fields.sort_by_key(|field| field.offset);
        let member = |field: &Field| Member {
            name: field.value.text(self.graph),
            offset: field.offset,
            layout: Layout::Scalar(field.element),
        };
        let layout = Layout::Struct { members: fields.iter().map(member).collect(), size: 8 * fields.len() as u32 };
        bindings.push((layout, Argument::Values(fields)));
        walk_mut(&mut kernel.body, &mut |stmt| stmt.span = stmt.span.or(self.span));
        bindings
    }

    /// Has each element of a shadow add up the parts of the threads that loaded it.
    fn gather(&self, shadow: View, parts: &[(Neighbour, View)], threads: [u32; 3]) -> Node {
        let views = Vec::from_iter(parts.iter().map(|(_, view)| view.clone()).chain([shadow]));
        let mut node = self.launch(parts[0].0.layout.extents.map(u64::from), &views, None, |cursor, cells| {
            let (position, mut sums) = (cursor.ids(Builtin::GlobalId), BTreeMap::new());
            for ((neighbour, _), part) in parts.iter().zip(cells) {
                let thread = neighbour.moved(cursor, position, -1);
                let exists = cursor.all_within(thread.into_iter().zip(threads.map(|end| 0..end)));
                let index = cursor.number_in(thread, threads);
                let share = part.get_if(cursor, index, exists);
                let sum =
                    sums.get(&neighbour.channel).map_or(share, |&(_, sum)| cursor.binary(Binary::Add, sum, share));
                sums.insert(neighbour.channel, (neighbour, sum));
            }
            for (neighbour, sum) in sums.into_values() {
                let index = neighbour.cell(cursor, position);
                cells[parts.len()].add(cursor, index, sum);
            }
        });
        node.name =
            format!("{}: gather {}", node.name, views[parts.len()].short_name().trim_start_matches("the adjoint of "));
        node
    }
}

pub fn cannot_run_again(atomic: Span) -> Diagnostic {
    Diagnostic::unsupported(
        atomic,
        "the gradient has to run this kernel again, but what this atomic gives follows the order of the threads",
    )
    .note("add floats with a float atomic, and place items with `sort`, `scan` or `compact`")
}
