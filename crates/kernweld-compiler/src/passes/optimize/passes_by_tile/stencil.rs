//! Proves that a kernel is a stencil, whatever it does at the edges.
//!
//! The grid is taken to wrap around. Then clamping, mirroring, wrapping and testing all give each load a few possible
//! offsets from the thread's own element. Away from the edges the simplifier finds those, and along the edges every
//! thread is tried.

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;

use crate::Arena;
use crate::analysis::operations;
use crate::flow::{Body, Sketch, Task};
use crate::ir::{
    Access, Binary, Builtin, Compare, Emit, Kernel, Memory, Op, Stmt, StmtKind, Type, Unary, Value, eval, walk,
};
use crate::passes::simplify::simplify;
use crate::plan::{Count, ParamTable};

const MAX_RADIUS: i32 = 3;
/// Threads this far from each edge are the interior.
pub(super) const MARGIN: u32 = MAX_RADIUS as u32 + 1;
const MAX_CHANNELS: u64 = 4;
const MAX_EDGE_THREADS: u64 = 1 << 20;

pub(super) type Offset = [i32; 2];

pub(super) struct Stencil<'a> {
    pub body: &'a Body,
    pub size: [u32; 2],
    pub fields: Vec<Field>,
    /// For each of the kernel's accesses in order, if it goes to a field.
    pub taps: Vec<Option<Tap>>,
    /// Whether threads near an edge do something else than wrap around it.
    pub has_edges: bool,
    /// What one element costs, without its indices and its accesses to fields.
    pub operations: f64,
}

/// One cell of each element of a pair of bindings.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Field {
    pub from: u32,
    pub to: u32,
    pub ty: Type,
    pub channel: u32,
    pub channels: u32,
}

pub(super) struct Tap {
    pub field: usize,
    pub offsets: BTreeSet<Offset>,
}

/// An access to a field, with the conditions for it that follow from the thread's position alone.
struct Site {
    access: Access,
    /// The field of its first channel.
    first: usize,
    conditions: Vec<(Value, bool)>,
    /// Channels and offsets.
    found: BTreeSet<(u32, Offset)>,
}

impl Stencil<'_> {
    /// `there` and `back` have to do the same, with each buffer that one writes as a buffer that the other only reads.
    /// `body` is theirs, or that [in rows](in_rows).
    pub fn of<'a>(body: &'a Body, there: &Task, back: &Task, params: &ParamTable) -> Option<Stencil<'a>> {
        let kernel = &body.kernel;
        let [width, height, depth] = body.grid.map(|extent| extent.fixed());
        let size = [width?, height?];
        let [a, b] = [there, back].map(|task| (&task.body.kernel, task.body.grid, &task.body.lengths));
        let is_alike = a == b;
        let is_large = size[0] >= 4 * MARGIN && (size[1] == 1 || size[1] >= 4 * MARGIN);
        (is_alike
            && is_large
            && depth? == 1
            && kernel.workgroup.is_none()
            && size.iter().all(|&extent| extent < 1 << 30))
        .then_some(())?;

        let fields = fields(there, back, u64::from(size[0]) * u64::from(size[1]))?;
        let mut survey = Survey {
            kernel,
            fields: &fields,
            definitions: kernel.definitions(),
            is_positional: kernel.types.table(false),
            positional: Vec::new(),
            conditions: Vec::new(),
            sites: Vec::new(),
            operations: 0.0,
            has_edges: false,
        };
        survey.block(&kernel.body)?;
        let Survey { positional, mut sites, operations, mut has_edges, .. } = survey;
        let mut all: Vec<&mut Site> = sites.iter_mut().flatten().collect();
        in_interior(body, &positional, &fields, &mut all, params)?;
        along_edges(kernel, size, &positional, &fields, &mut all)?;

        let mut tap = |site: &Site| {
            let channel = site.found.first().map_or(0, |(channel, _)| *channel);
            let is_store = kernel.memories[site.access.memory] == Memory::Binding(fields[site.first].to);
            let fits = |&(own, offset): &(u32, Offset)| own == channel && (offset == [0, 0] || !is_store);
            has_edges |= site.found.len() > 1;
            let offsets = site.found.iter().map(|(_, offset)| *offset).collect();
            site.found.iter().all(fits).then_some(Tap { field: site.first + channel as usize, offsets })
        };
        let taps = sites
            .iter()
            .map(|site| site.as_ref().map_or(Some(None), |site| tap(site).map(Some)))
            .collect::<Option<_>>()?;
        Some(Stencil { body, size, fields, taps, has_edges, operations })
    }

    /// Each field that is read, with each offset.
    pub fn reach(&self) -> BTreeSet<(usize, Offset)> {
        self.taps.iter().flatten().flat_map(|tap| tap.offsets.iter().map(|&offset| (tap.field, offset))).collect()
    }
}

/// A kernel with one line of threads, on a grid whose rows are as long as its steps from element to element suggest.
pub(super) fn in_rows(body: &Body, params: &ParamTable) -> Option<Body> {
    let ([Count::Fixed(threads), Count::Fixed(1), Count::Fixed(1)], None) = (body.grid, body.kernel.workgroup) else {
        return None;
    };
    let sites = body.sites();
    let id = sites.id(Builtin::GlobalId(0))?;
    let steps =
        sites.sites.iter().filter_map(|site| Some(site.index.constant.checked_div(site.index.coefficient(id))?.abs()));
    let nearest = steps.filter(|&step| step > MAX_RADIUS.into()).min()?;
    let widths = [0, 1, -1, 2, -2, 3, -3].into_iter().filter_map(|aside| u32::try_from(nearest + aside).ok());
    let width = widths.into_iter().find(|&width| threads.is_multiple_of(width))?;
    let mut sketch = Sketch { grid: [width, threads / width, 1].map(Count::Fixed), ..Sketch::clone(body) };
    sketch.kernel.rebuild(|cursor, line| {
        let ([x, y], [width, zero]) =
            ([0, 1].map(|axis| cursor.builtin(Builtin::GlobalId(axis))), [width, 0].map(|number| cursor.u32(number)));
        let number = cursor.multiply_add(y, width, x);
        cursor.with_global_id(line, [number, zero, zero]);
    });
    simplify(&mut sketch, params);
    Some(sketch.analyze())
}

fn fields(there: &Task, back: &Task, elements: u64) -> Option<Vec<Field>> {
    let (body, mut fields, mut types) = (&there.body, Vec::<Field>::new(), FxHashMap::default());
    walk(&body.kernel.body, &mut |stmt| {
        types.extend(stmt.kind.access().map(|access| (body.kernel.memories[access.memory], access.ty)));
    });
    for (to, footprint) in body.footprints.iter().enumerate().filter(|(_, footprint)| footprint.writes()) {
        let from = back.buffers.iter().position(|&buffer| buffer == there.buffers[to])?;
        let (ty, bytes) = (*types.get(&Memory::Binding(to as u32))?, body.lengths[to]);
        let channels = bytes / ty.size() / elements;
        let is_whole = bytes == channels * ty.size() * elements && footprint.overwritten.covers(0..bytes);
        let is_pair =
            there.buffers[from] == back.buffers[to] && !body.footprints[from].writes() && body.lengths[from] == bytes;
        let is_only_written = footprint.uses.iter().all(|found| !found.reads);
        (is_whole && is_pair && is_only_written && ty.size() >= 4 && (1..=MAX_CHANNELS).contains(&channels))
            .then_some(())?;
        let (from, to, channels) = (from as u32, to as u32, channels as u32);
        fields.extend((0..channels).map(|channel| Field { from, to, ty, channel, channels }));
    }
    let is_field = |slot: usize| fields.iter().any(|field| [field.from, field.to].contains(&(slot as u32)));
    let is_steady = |slot: usize| {
        is_field(slot) || there.buffers[slot] == back.buffers[slot] || body.footprints[slot].uses.is_empty()
    };
    (!fields.is_empty() && (0..there.buffers.len()).all(is_steady)).then_some(fields)
}

struct Survey<'a> {
    kernel: &'a Kernel,
    fields: &'a [Field],
    definitions: Arena<Value, Option<Op>>,
    /// Whether an integer or a condition follows from the thread's position alone, and the statements that define those.
    is_positional: Arena<Value, bool>,
    positional: Vec<Stmt>,
    conditions: Vec<(Value, bool)>,
    sites: Vec<Option<Site>>,
    operations: f64,
    has_edges: bool,
}

impl Survey<'_> {
    fn block(&mut self, block: &[Stmt]) -> Option<()> {
        for stmt in block {
            match &stmt.kind {
                StmtKind::Loop(_) => return None,
                kind if kind.is_atomic() => return None,
                StmtKind::If(branch) => {
                    for (side, truth) in [(&branch.then, true), (&branch.otherwise, false)] {
                        let outer = self.conditions.len();
                        self.assume(branch.condition, truth);
                        self.block(side)?;
                        self.conditions.truncate(outer);
                    }
                }
                kind if let Some(access) = kind.access() => self.access(access, kind)?,
                StmtKind::Let(value, op) if self.follows_position(*value, *op) => {
                    self.is_positional[*value] = true;
                    self.positional.push(stmt.clone());
                }
                kind => {
                    self.operations += operations(kind, self.kernel);
                    kind.for_each_operand(|used| {
                        self.has_edges |= self.is_positional[used] && self.kernel.types[used] == Type::Bool
                    });
                }
            }
        }
        Some(())
    }

    fn follows_position(&self, value: Value, op: Op) -> bool {
        let mut follows = op.is_pure() && !matches!(op, Op::Param(_)) && !self.kernel.types[value].is_float();
        op.for_each_operand(|operand| follows &= self.is_positional[operand]);
        follows
    }

    /// What depends on data is left out, which only lets an access have more offsets.
    fn assume(&mut self, condition: Value, truth: bool) {
        match self.definitions[condition] {
            _ if self.is_positional[condition] => {
                self.conditions.push((condition, truth));
                self.has_edges = true;
            }
            Some(Op::Binary(op, a, b)) if op == if truth { Binary::And } else { Binary::Or } => {
                for part in [a, b] {
                    if self.is_positional[part] {
                        self.assume(part, truth);
                    }
                }
            }
            _ => {}
        }
    }

    fn access(&mut self, access: Access, kind: &StmtKind) -> Option<()> {
        let Memory::Binding(slot) = self.kernel.memories[access.memory] else { return None };
        let Some(first) = self.fields.iter().position(|field| [field.from, field.to].contains(&slot)) else {
            self.operations += operations(kind, self.kernel);
            self.sites.push(None);
            return Some(());
        };
        (self.is_positional[access.index] && access.ty.size() == self.fields[first].ty.size()).then_some(())?;
        let outer = self.conditions.len();
        access.guard.inspect(|&guard| self.assume(guard, true));
        self.sites.push(Some(Site { access, first, conditions: self.conditions.clone(), found: BTreeSet::new() }));
        self.conditions.truncate(outer);
        Some(())
    }
}

/// Whether a position is at least the margin from each edge.
pub(super) fn is_inside(emit: &mut impl Emit, first: [Value; 2], last: [Value; 2], size: [u32; 2]) -> Value {
    let mut inside = emit.bool(true);
    for axis in (0..2).filter(|&axis| size[axis] > 1) {
        let [start, end] = [MARGIN, size[axis] - MARGIN].map(|bound| emit.u32(bound));
        for side in [emit.compare(Compare::Le, start, first[axis]), emit.compare(Compare::Lt, last[axis], end)] {
            inside = emit.binary(Binary::And, inside, side);
        }
    }
    inside
}

/// Simplifies a kernel that has only the indices, with a binding for each site.
fn in_interior(
    body: &Body,
    positional: &[Stmt],
    fields: &[Field],
    sites: &mut [&mut Site],
    params: &ParamTable,
) -> Option<()> {
    let size = [0, 1].map(|axis| body.grid[axis].fixed().unwrap_or(1));
    let kernel = Kernel { types: body.kernel.types.clone(), ..Kernel::new(None) };
    let mut probe = Sketch { kernel, grid: body.grid, lengths: vec![u64::MAX; sites.len()] };
    probe.kernel.rebuild(|cursor, _| {
        let position = [0, 1].map(|axis| cursor.builtin(Builtin::GlobalId(axis)));
        let inside = is_inside(cursor, position, position, size);
        cursor.when(inside, |cursor| {
            cursor.append(positional.iter().cloned());
            for (slot, Site { access, conditions, .. }) in (0..).zip(sites.iter().map(|site| &**site)) {
                let guard = conditions.iter().fold(None, |guard, &(condition, truth)| {
                    let holds = if truth { condition } else { cursor.unary(Unary::Not, condition) };
                    Some(cursor.and(guard, holds))
                });
                let memory = cursor.kernel().binding_memory(slot);
                cursor.store(Access { memory, ty: Type::U32, index: access.index, guard }, access.index);
            }
        });
    });
    simplify(&mut probe, params);
    let found = probe.sites();
    let number = probe.numbering(&found)?.number;
    for seen in &found.sites {
        let site = &mut *sites[probe.binding(seen)?];
        let (channels, width) = (i64::from(fields[site.first].channels), i64::from(size[0]));
        let cells = seen.index.plus(-channels, &number).as_constant()?;
        let elements = cells.div_euclid(channels);
        let rows = (elements + width / 2).div_euclid(width);
        let offset = [i32::try_from(elements - rows * width).ok()?, i32::try_from(rows).ok()?];
        (offset.iter().all(|part| part.abs() <= MAX_RADIUS) && (size[1] > 1 || rows == 0)).then_some(())?;
        site.found.insert((cells.rem_euclid(channels) as u32, offset));
    }
    Some(())
}

fn along_edges(
    kernel: &Kernel,
    size: [u32; 2],
    positional: &[Stmt],
    fields: &[Field],
    sites: &mut [&mut Site],
) -> Option<()> {
    let [width, height] = size;
    let near_ends = |extent: u32| (0..MARGIN).chain(extent - MARGIN..extent);
    (height == 1 || 2 * u64::from(MARGIN) * u64::from(width + height) <= MAX_EDGE_THREADS).then_some(())?;
    let mut threads: Vec<[u32; 2]> = (0..height).flat_map(|y| near_ends(width).map(move |x| [x, y])).collect();
    if height > 1 {
        threads.extend(near_ends(height).flat_map(|y| (0..width).map(move |x| [x, y])));
    }
    let mut columns = kernel.types.table(Vec::<u64>::new());
    for threads in threads.chunks(1024) {
        for stmt in positional {
            let StmtKind::Let(value, op) = stmt.kind else { continue };
            let mut column = std::mem::take(&mut columns[value]);
            column.resize(threads.len(), 0);
            match op {
                Op::Const(bits) => column.fill(bits),
                Op::Builtin(Builtin::GlobalId(axis)) => {
                    let ids = threads.iter().map(|thread| thread.get(usize::from(axis)).map_or(0, |&id| id.into()));
                    column.iter_mut().zip(ids).for_each(|(cell, id)| *cell = id);
                }
                _ => eval::columns(
                    op,
                    kernel.types[value],
                    |operand| (kernel.types[operand], &columns[operand]),
                    &mut column,
                ),
            }
            columns[value] = column;
        }
        for site in sites.iter_mut() {
            let (channels, mut last) = (fields[site.first].channels, None);
            for (lane, thread) in threads.iter().enumerate() {
                if site.conditions.iter().any(|&(condition, truth)| (columns[condition][lane] != 0) != truth) {
                    continue;
                }
                let cell = columns[site.access.index][lane] as u32;
                let position = [cell / channels % width, cell / channels / width];
                let around = |axis: usize| {
                    let ahead = (position[axis] + size[axis] - thread[axis]) % size[axis];
                    ahead as i32 - if ahead > size[axis] / 2 { size[axis] as i32 } else { 0 }
                };
                let offset = (position[1] < height).then(|| [around(0), around(1)])?;
                offset.iter().all(|part| part.abs() <= MAX_RADIUS).then_some(())?;
                if last.replace((cell % channels, offset)) != last {
                    site.found.extend(last);
                }
            }
        }
    }
    Some(())
}
