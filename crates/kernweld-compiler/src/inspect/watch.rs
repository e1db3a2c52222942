//! Looks at each access and barrier that the interpreter runs.

use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::findings::{Fault, Finding, Findings};
use super::nan::Lineage;
use super::races::{Cell, Clock, Conflict, Mark};
use super::{copy, filled, part, swap};
use crate::diagnostic::Span;
use crate::graph::{Argument, BufferId, Function, Graph, Launch, Role, Slice};
use crate::interpret::{Columns, Halt, Observer, Shape};
use crate::ir::{Access, Fence, Memory, MemoryId, Stmt, StmtKind, Value, walk};
use crate::{Arena, Id};

/// What is worked out once for each kernel.
struct Study {
    /// The number of each access, by its statement's address, and the place of each.
    numbers: FxHashMap<usize, u32>,
    spans: Vec<Span>,
    /// For each memory: the size of its narrowest access, and whether it is written.
    uses: Arena<MemoryId, (u64, bool)>,
    lineage: Lineage,
}

pub(super) struct Watch<'a> {
    graph: &'a Graph,
    print: &'a mut dyn FnMut(&str),
    checks: bool,
    pub findings: Findings<'a>,
    /// For each byte of a temporary, whether anything has written it. Other buffers have none.
    is_written: Arena<BufferId, Vec<bool>>,
    /// Whether a NaN was made, and whether one was given.
    has_made_nan: bool,
    pub has_loaded_nan: bool,
    studies: FxHashMap<*const Function, Rc<Study>>,

    launch: Option<(&'a Launch, Rc<Study>)>,
    clock: Clock,
    /// For each buffer that the launch writes, the power of two that is the bytes in one of its cells.
    grains: FxHashMap<BufferId, u32>,
    buffer_cells: Arena<BufferId, Vec<Cell>>,
    workgroup_cells: Vec<Vec<Cell>>,

    shape: Shape,
    first_thread: u32,
    /// The first barrier that each lane has missed. It is empty while none has.
    missed: Vec<Option<Span>>,
    /// What each lane has printed of a line.
    lines: Vec<String>,
}

/// One access of one workgroup.
#[derive(Clone, Copy)]
struct Moment<'m> {
    stmt: &'m Stmt,
    access: Access,
    running: &'m [usize],
    columns: &'m Columns,
    function: &'m Function,
    study: &'m Study,
}

impl Moment<'_> {
    /// The lanes whose access is in bounds, each with its cell.
    fn cells(&self) -> impl Iterator<Item = (usize, u64)> {
        let (guards, indices) = (self.access.guard.map(|guard| &self.columns[guard]), &self.columns[self.access.index]);
        self.running
            .iter()
            .filter(move |&&lane| guards.is_none_or(|guards| guards[lane] != 0))
            .map(|&lane| (lane, indices[lane]))
    }

    fn stored(&self) -> Option<Value> {
        if let StmtKind::Store(_, value) = self.stmt.kind { Some(value) } else { None }
    }

    fn verb(&self) -> &'static str {
        verb(self.stmt.kind.writes(), self.stmt.kind.is_atomic())
    }
}

fn verb(writes: bool, is_atomic: bool) -> &'static str {
    match (writes, is_atomic) {
        (true, true) => "atomically updates",
        (true, false) => "writes",
        (false, _) => "reads",
    }
}

/// What a thread does at a place.
fn place(span: Span, thread: [u32; 3], action: &str) -> (Span, Option<[u32; 3]>, String) {
    let name = match thread {
        [x, 0, 0] => x.to_string(),
        [x, y, 0] => format!("({x}, {y})"),
        [x, y, z] => format!("({x}, {y}, {z})"),
    };
    (span, Some(thread), format!("thread {name} {action}"))
}

impl Finding {
    /// Makes it about a byte of a buffer, and names that byte's element.
    fn locate(&mut self, graph: &Graph, buffer: BufferId, byte: i64) -> String {
        let buffer = &graph.buffers[buffer];
        let element = byte.div_euclid(buffer.element.size() as i64);
        (self.buffer, self.element) = (Some(buffer.name.clone()), Some(element));
        format!("`{}[{element}]`", buffer.name)
    }
}

impl<'a> Watch<'a> {
    pub fn new(graph: &'a Graph, print: &'a mut dyn FnMut(&str)) -> Watch<'a> {
        Watch {
            graph,
            print,
            checks: false,
            findings: Findings::default(),
            is_written: graph.buffers.table(Vec::new()),
            has_made_nan: false,
            has_loaded_nan: false,
            studies: FxHashMap::default(),
            launch: None,
            clock: Clock::default(),
            grains: FxHashMap::default(),
            buffer_cells: graph.buffers.table(Vec::new()),
            workgroup_cells: Vec::new(),
            shape: Shape::default(),
            first_thread: 0,
            missed: Vec::new(),
            lines: Vec::new(),
        }
    }

    pub fn start_run(&mut self, checks: bool) -> Result<(), Halt> {
        self.checks = checks;
        for (id, buffer) in self.graph.buffers.iter().filter(|(_, buffer)| checks && buffer.role == Role::Temp) {
            self.is_written[id] = filled(buffer.bytes(), false)?;
        }
        Ok(())
    }

    pub fn fill(&mut self, to: Slice) {
        if self.is_tracked(to) {
            part(&mut self.is_written, to).fill(true);
        }
    }

    /// Between temporaries, a copy only passes on what was never written.
    pub fn copy(&mut self, from: Slice, to: Slice) {
        if self.is_tracked(from) && self.is_tracked(to) {
            return copy(&mut self.is_written, from, to);
        }
        self.fill(to);
        self.read(from);
    }

    /// By the node itself, and not by one of its threads.
    pub fn read(&mut self, from: Slice) {
        let first = self.is_tracked(from).then(|| part(&mut self.is_written, from).iter().position(|written| !written));
        if let (Some(offset), Some(node)) = (first.flatten(), self.findings.node) {
            self.findings.add(Fault::Unwritten, [node.span; 2], |finding| {
                let element = finding.locate(self.graph, from.buffer, from.start as i64 + offset as i64);
                finding.message = format!("`{}` reads {element}, which nothing has written", node.name);
                finding.places.push((node.span, None, "it gets zero".into()));
            });
        }
    }

    pub fn swap(&mut self, first: Slice, second: Slice) {
        match [first, second].map(|slice| self.is_tracked(slice)) {
            [true, true] => swap(&mut self.is_written, first, second),
            [true, false] => [(first, second), (second, first)].into_iter().for_each(|(from, to)| self.copy(from, to)),
            [false, true] => self.swap(second, first),
            [false, false] => {}
        }
    }

    fn is_tracked(&self, slice: Slice) -> bool {
        !self.is_written[slice.buffer].is_empty()
    }

    pub fn start_launch(&mut self, launch: &'a Launch) -> Result<(), Halt> {
        let function = &*launch.function;
        let study = Rc::clone(self.studies.entry(function).or_insert_with(|| Rc::new(Study::of(function))));
        self.launch = Some((launch, Rc::clone(&study)));
        if !self.checks {
            return Ok(());
        }
        if self.clock.is_spent() {
            (self.clock, self.buffer_cells, self.workgroup_cells) =
                (Clock::default(), self.graph.buffers.table(Vec::new()), Vec::new());
        }
        self.clock.start_launch();
        self.workgroup_cells.resize(self.workgroup_cells.len().max(function.kernel.memories.len()), Vec::new());
        let mut uses = FxHashMap::<BufferId, (u64, bool)>::default();
        for (id, memory) in function.kernel.memories.iter() {
            match *memory {
                Memory::Workgroup { len, .. } => grow(&mut self.workgroup_cells[id.index()], len.into())?,
                Memory::Binding(slot) if let Argument::Buffer(slice) = launch.arguments[slot as usize] => {
                    let (sizes, is_written) = uses.entry(slice.buffer).or_default();
                    *sizes |= study.uses[id].0 | slice.start;
                    *is_written |= study.uses[id].1;
                }
                _ => {}
            }
        }
        let written = uses.into_iter().filter(|(_, (_, is_written))| *is_written);
        self.grains = written.map(|(buffer, (sizes, _))| (buffer, sizes.trailing_zeros())).collect();
        self.grains
            .iter()
            .try_for_each(|(&id, grain)| grow(&mut self.buffer_cells[id], self.graph.buffers[id].bytes() >> grain))
    }

    fn thread(&self, lane: usize) -> [u32; 3] {
        self.shape.global_id(self.first_thread.wrapping_add(lane as u32))
    }

    fn access(&mut self, moment: Moment<'_>, arguments: &[Argument]) {
        let memory = moment.function.kernel.memories[moment.access.memory];
        let slice = match memory {
            Memory::Binding(slot) if let Argument::Buffer(slice) = arguments[slot as usize] => Some(slice),
            _ => None,
        };
        self.bounds(moment, memory, slice);
        if let Some(slice) = slice {
            self.first_reads(moment, slice);
            self.nans(moment, slice);
        }
        if slice.is_some() || matches!(memory, Memory::Workgroup { .. }) {
            self.races(moment, slice);
        }
    }

    fn bounds(&mut self, moment: Moment<'_>, memory: Memory, slice: Option<Slice>) {
        let (Moment { stmt, access, columns, function, .. }, Some(guard)) = (moment, moment.access.guard) else {
            return;
        };
        for &lane in moment.running.iter().filter(|&&lane| columns[guard][lane] == 0) {
            let (thread, cell) = (self.thread(lane), i64::from(columns[access.index][lane] as i32));
            self.findings.add(Fault::OutOfBounds, [stmt.span; 2], |finding| {
                finding.element = Some(cell);
                let what = match (slice, memory) {
                    (Some(slice), Memory::Binding(slot)) => {
                        let element = finding.locate(
                            self.graph,
                            slice.buffer,
                            slice.start as i64 + cell * access.ty.size() as i64,
                        );
                        let size = self.graph.buffers[slice.buffer].element.size();
                        let (name, range) =
                            (&function.bindings[slot as usize].name, slice.start / size..slice.range().end / size);
                        if (0..(slice.len / access.ty.size()) as i64).contains(&cell) {
                            format!("outside an array within `{name}`, at what would be {element}")
                        } else {
                            format!("{element}, and the argument `{name}` has the elements {range:?}")
                        }
                    }
                    (_, Memory::Binding(slot)) => {
                        format!("outside an array within `{}`", function.bindings[slot as usize].name)
                    }
                    (_, Memory::Workgroup { .. }) => format!("outside an array in workgroup memory, at scalar {cell}"),
                    _ => format!("outside an array of its own, at scalar {cell}"),
                };
                let effect = if stmt.kind.writes() { "the store is dropped" } else { "the load gives zero" };
                finding.message = format!("`{}` {} out of bounds, and {effect}", finding.node, moment.verb());
                finding.places.push(place(stmt.span, thread, &format!("{} {what}", moment.verb())));
            });
        }
    }

    fn first_reads(&mut self, moment: Moment<'_>, slice: Slice) {
        if !self.is_tracked(slice) {
            return;
        }
        let (Moment { stmt, .. }, size) = (moment, moment.access.ty.size());
        if stmt.kind.is_atomic() && moment.stored().is_none() {
            // Counters are meant to start at zero, also those that are never counted.
            self.is_written[slice.buffer].clear();
            return;
        }
        for (lane, cell) in moment.cells() {
            let byte = slice.start + cell * size;
            let flags = &mut self.is_written[slice.buffer][byte as usize..][..size as usize];
            if stmt.kind.writes() {
                flags.fill(true);
            } else if !flags[0] {
                let thread = self.thread(lane);
                self.findings.add(Fault::Unwritten, [stmt.span; 2], |finding| {
                    let element = finding.locate(self.graph, slice.buffer, byte as i64);
                    finding.message = format!("`{}` reads {element}, which nothing has written", finding.node);
                    finding.places.push(place(stmt.span, thread, "gets zero"));
                });
            }
        }
    }

    fn nans(&mut self, moment: Moment<'_>, slice: Slice) {
        let (Moment { stmt, columns, study, .. }, kernel) = (moment, &moment.function.kernel);
        let Some(value) = moment.stored().filter(|_| !self.has_made_nan) else { return };
        let is_nan = study.lineage.nan_test(kernel, value, columns);
        for (lane, cell) in moment.cells().filter(|&(lane, _)| is_nan(lane)) {
            match study.lineage.maker(kernel, value, lane, columns) {
                None => self.has_loaded_nan = true,
                Some(Span::NONE) if self.has_loaded_nan => {}
                Some(maker) => {
                    let thread = self.thread(lane);
                    self.has_made_nan = true;
                    return self.findings.add(Fault::Nan, [maker; 2], |finding| {
                        let element = finding.locate(
                            self.graph,
                            slice.buffer,
                            (slice.start + cell * moment.access.ty.size()) as i64,
                        );
                        finding.message = format!("`{}` is the first to make a NaN, in {element}", finding.node);
                        finding.places.extend((maker != Span::NONE).then(|| place(maker, thread, "makes it")));
                        finding.places.push(place(stmt.span, thread, "stores it"));
                    });
                }
            }
        }
    }

    fn races(&mut self, moment: Moment<'_>, slice: Option<Slice>) {
        let (Moment { stmt, access, study, .. }, is_buffer) = (moment, slice.is_some());
        let (cells, start, size, grain) = match slice {
            Some(slice) => {
                let Some(&grain) = self.grains.get(&slice.buffer) else { return };
                (&mut self.buffer_cells[slice.buffer], slice.start, access.ty.size(), grain)
            }
            None => (&mut self.workgroup_cells[access.memory.index()], 0, 1, 0),
        };
        let (site, values) =
            (study.numbers[&std::ptr::from_ref(stmt).addr()], moment.stored().map(|value| &moment.columns[value]));
        for (lane, cell) in moment.cells() {
            let (byte, new) = (start + cell * size, self.clock.mark(lane, site, &stmt.kind));
            let mut found = None;
            for cell in &mut cells[(byte >> grain) as usize..][..(size >> grain) as usize] {
                let value = values.map_or(0, |values| values[lane]);
                found = found.or(cell.access(new, value, &self.clock, is_buffer));
            }
            let Some(Conflict { fault, earlier }) = found else { continue };
            self.findings.add(fault, [stmt.span, study.spans[earlier.site as usize]], |finding| {
                finding.element = Some(cell as i64);
                let element = slice.map_or(format!("scalar {cell} of a workgroup variable"), |slice| finding.locate(self.graph, slice.buffer, byte as i64));
                let remark = match fault {
                    Fault::HarmlessRace => ", though they store the same value",
                    Fault::Unfenced => ": the barrier between them orders only workgroup memory, and a storage barrier would order buffers",
                    _ => "",
                };
                finding.message = format!("two threads of `{}` race for {element}{remark}", finding.node);
                let at = |Mark { thread, site, is_atomic, writes, .. }| {
                    place(study.spans[site as usize], self.shape.global_id(thread), &format!("{} it", verb(writes, is_atomic)))
                };
                finding.places.extend([new, earlier].map(at));
            });
        }
    }

    fn barrier(&mut self, fence: Fence, span: Span, running: &[usize]) {
        self.clock.barrier(fence);
        let lanes = self.shape.lanes();
        if fence != Fence::Subgroup && running.len() < lanes {
            self.missed.resize(lanes, None);
            for lane in (0..lanes).filter(|lane| running.binary_search(lane).is_err()) {
                self.missed[lane].get_or_insert(span);
            }
        }
    }

    /// `next` is what the lane goes on to do, unless it has ended.
    fn settle_missed_barrier(&mut self, lane: usize, next: Option<Span>) {
        let (Some(barrier), thread) = (self.missed[lane].take(), self.thread(lane)) else { return };
        let fault = if next.is_some() { Fault::DivergentBarrier } else { Fault::SkippedBarrier };
        self.findings.add(fault, [barrier; 2], |finding| {
            finding.message = format!("not all threads of a workgroup of `{}` reach this barrier", finding.node);
            finding.places.push(place(
                barrier,
                thread,
                if next.is_some() { "misses it" } else { "has returned, and counts as arrived" },
            ));
            finding.places.extend(next.map(|next| place(next, thread, "goes on")));
        });
    }

    fn print_piece(&mut self, moment: Moment<'_>, piece: u32) {
        let (piece, Some(value)) = (&moment.function.kernel.pieces[piece as usize], moment.stored()) else { return };
        self.lines.resize(self.shape.lanes(), String::new());
        for &lane in moment.running {
            self.lines[lane] += &piece.text;
            match piece.style {
                Some(style) => self.lines[lane] += &style.show(moment.access.ty, moment.columns[value][lane]),
                None => (self.print)(&std::mem::take(&mut self.lines[lane])),
            }
        }
    }
}

impl Observer for Watch<'_> {
    fn start_workgroup(&mut self, shape: Shape, first_thread: u32) {
        (self.shape, self.first_thread) = (shape, first_thread);
        self.clock.start_workgroup(first_thread);
    }

    fn statement(&mut self, stmt: &Stmt, running: &[usize], columns: &Columns) {
        let Some((launch, study)) = self.launch.clone() else { return };
        let moment = stmt.kind.access().map(|access| Moment {
            stmt,
            access,
            running,
            columns,
            function: &launch.function,
            study: &study,
        });
        if let Some((moment, Memory::Printer(piece))) =
            moment.map(|moment| (moment, launch.function.kernel.memories[moment.access.memory]))
        {
            return self.print_piece(moment, piece);
        }
        if !self.checks {
            return;
        }
        if !self.missed.is_empty() {
            running.iter().for_each(|&lane| self.settle_missed_barrier(lane, Some(stmt.span)));
        }
        match (moment, &stmt.kind) {
            (Some(moment), _) => self.access(moment, &launch.arguments),
            (_, &StmtKind::Barrier(fence)) => self.barrier(fence, stmt.span, running),
            _ => {}
        }
    }

    fn end_workgroup(&mut self) {
        (0..self.missed.len()).for_each(|lane| self.settle_missed_barrier(lane, None));
        self.missed.clear();
    }
}

impl Study {
    fn of(Function { kernel, .. }: &Function) -> Study {
        let (numbers, spans, uses) = (FxHashMap::default(), Vec::new(), kernel.memories.table((8, false)));
        let mut study = Study { numbers, spans, uses, lineage: Lineage::of(kernel) };
        walk(&kernel.body, &mut |stmt| {
            if let Some(access) = stmt.kind.access() {
                study.numbers.insert(std::ptr::from_ref(stmt).addr(), study.spans.len() as u32);
                study.spans.push(stmt.span);
                let (narrowest, is_written) = &mut study.uses[access.memory];
                (*narrowest, *is_written) = (access.ty.size().min(*narrowest), *is_written || stmt.kind.writes());
            }
        });
        study
    }
}

fn grow(cells: &mut Vec<Cell>, len: u64) -> Result<(), Halt> {
    if (cells.len() as u64) < len {
        *cells = filled(len, Cell::default())?;
    }
    Ok(())
}
