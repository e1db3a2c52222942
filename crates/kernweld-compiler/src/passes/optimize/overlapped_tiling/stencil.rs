//! Proves that a kernel is a stencil, whatever it does at the edges.
//!
//! The grid is taken to wrap around. Then clamping, mirroring, wrapping and testing all give each access a few possible
//! offsets from the thread's own element. To find them, the grid is cut into its interior and each coordinate near an
//! edge, and the indices are simplified in every box that this makes.

use std::collections::BTreeSet;
use std::ops::Range;

use super::grid::{self, MAX_RADIUS, Size};
use crate::Arena;
use crate::analysis::{Form, operations};
use crate::diagnostic::Span;
use crate::flow::{Count, ParamTable, Sketch};
use crate::ir::{Access, Binary, Builtin, Emit, If, Kernel, Op, Stmt, StmtKind, Type, Unary, Value};
use crate::passes::simplify::simplify;

const MAX_CHANNELS: u64 = 16;
/// What any box costs, in statements, with its share of the kernel that may be built from it.
const FIXED_EFFORT: usize = 50;

pub(super) type Offset = [i32; 3];

/// A kernel with a thread for each element of a grid. Of some of its bindings, the *fields*, each thread stores only to
/// its own element and loads only those near it. It stores to no other binding.
pub(super) struct Stencil {
    pub sketch: Sketch,
    /// For each of the kernel's accesses in order, if it goes to a field.
    pub taps: Vec<Option<Tap>>,
    /// Threads this far from each edge are the interior.
    pub margins: Size,
    /// Whether threads near an edge do something else than wrap around it.
    pub has_edges: bool,
    /// What one element costs, without its indices and its accesses to fields.
    pub operations: f64,
}

/// The cells of one element of a field.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Layout {
    pub ty: Type,
    pub channels: u32,
}

pub(super) struct Tap {
    pub binding: usize,
    pub layout: Layout,
    pub channel: u32,
    /// `None` if no thread makes it.
    pub rule: Option<Rule>,
    pub stores: bool,
    /// Whether each thread of the interior makes it.
    pub is_sure: bool,
}

/// The offset that an access has, by the thread's position.
#[derive(Clone, PartialEq, Eq)]
pub(super) enum Rule {
    Always(Offset),
    Mostly { usual: Box<Rule>, axis: usize, exceptions: Vec<(u32, Rule)> },
}

impl Rule {
    /// From the rules at some coordinates along an axis. The last is for all the others too.
    fn along(axis: usize, cases: Vec<(u32, Option<Rule>)>) -> Option<Rule> {
        let mut exceptions: Vec<(u32, Rule)> = cases.into_iter().filter_map(|(at, rule)| Some((at, rule?))).collect();
        let (_, usual) = exceptions.pop()?;
        exceptions.retain(|(_, rule)| *rule != usual);
        Some(if exceptions.is_empty() { usual } else { Rule::Mostly { usual: Box::new(usual), axis, exceptions } })
    }

    fn offsets(&self) -> Vec<Offset> {
        match self {
            Rule::Always(offset) => vec![*offset],
            Rule::Mostly { usual, exceptions, .. } => {
                exceptions.iter().map(|(_, rule)| rule).chain([&**usual]).flat_map(Rule::offsets).collect()
            }
        }
    }
}

impl Tap {
    pub fn offsets(&self) -> BTreeSet<Offset> {
        self.rule.iter().flat_map(Rule::offsets).collect()
    }
}

/// An access to a field, with the conditions for it that follow from the thread's position alone.
struct Site {
    access: Access,
    binding: usize,
    layout: Layout,
    stores: bool,
    conditions: Vec<(Value, bool)>,
    /// Whether it has other conditions too.
    follows_data: bool,
}

/// What a site does in one box of the grid, if it runs there.
#[derive(Clone, Copy)]
struct Sighting {
    channel: u32,
    offset: Offset,
    is_sure: bool,
}

impl Stencil {
    /// `effort` is in statements to simplify.
    pub fn of(sketch: Sketch, is_field: &[bool], params: &ParamTable, effort: &mut usize) -> Option<Stencil> {
        let (kernel, size) = (&sketch.kernel, sketch.grid.map(|extent| extent.fixed().unwrap_or(0)));
        let mut survey = Survey {
            sketch: &sketch,
            size,
            is_field,
            definitions: kernel.definitions(),
            is_positional: kernel.types.table(false),
            positional: Vec::new(),
            conditions: Vec::new(),
            data_conditions: 0,
            sites: Vec::new(),
            operations: 0.0,
            has_edges: false,
        };
        survey.block(&kernel.body)?;

        let interior = |margins: Size| [0, 1, 2].map(|axis| margins[axis]..size[axis] - margins[axis]);
        let widest = size.map(|extent| (MAX_RADIUS + 1).min((extent - 1) / 2));
        let inside = survey.probe(&interior(widest), params, effort)?;
        let radius = |axis: usize| inside.iter().flatten().map(|seen| seen.offset[axis].unsigned_abs()).max();
        let margins = [0, 1, 2].map(|axis| (radius(axis).unwrap_or(0) + 1).min(widest[axis]));

        let cuts = [0, 1, 2].map(|axis| {
            let middle = interior(margins)[axis].clone();
            (0..middle.start).chain(middle.end..size[axis]).map(|at| at..at + 1).chain([middle]).collect::<Vec<_>>()
        });
        let mut boxes = Vec::new();
        for (z, y) in cuts[2].iter().flat_map(|z| cuts[1].iter().map(move |y| (z, y))) {
            for x in &cuts[0] {
                boxes.push(survey.probe(&[x, y, z].map(Range::clone), params, effort)?);
            }
        }

        let Survey { sites, operations, mut has_edges, .. } = survey;
        let tap = |(number, site): (usize, Option<Site>)| {
            let Some(Site { binding, layout, stores, follows_data, .. }) = site else { return Some(None) };
            let found = || boxes.iter().map(|sightings| sightings[number]);
            let channel = found().flatten().next().map_or(0, |seen| seen.channel);
            found().flatten().all(|seen| seen.channel == channel && (!stores || seen.offset == [0; 3])).then_some(())?;
            let mut rules: Vec<_> = found().map(|seen| seen.map(|seen| Rule::Always(seen.offset))).collect();
            for (axis, cuts) in cuts.iter().enumerate() {
                let cases = |line: &[Option<Rule>]| cuts.iter().map(|cut| cut.start).zip(line.to_vec()).collect();
                rules = rules.chunks(cuts.len()).map(|line| Rule::along(axis, cases(line))).collect();
            }
            let (rule, is_sure) =
                (rules.pop()?, !follows_data && found().next_back()?.is_some_and(|seen| seen.is_sure));
            has_edges |= matches!(rule, Some(Rule::Mostly { .. }));
            Some(Some(Tap { binding, layout, channel, rule, stores, is_sure }))
        };
        let taps = sites.into_iter().enumerate().map(tap).collect::<Option<_>>()?;
        Some(Stencil { sketch, taps, margins, has_edges, operations })
    }
}

struct Survey<'a> {
    sketch: &'a Sketch,
    size: Size,
    is_field: &'a [bool],
    definitions: Arena<Value, Option<Op>>,
    /// Whether an integer or a condition follows from the thread's position alone, and the statements that define those.
    is_positional: Arena<Value, bool>,
    positional: Vec<Stmt>,
    conditions: Vec<(Value, bool)>,
    data_conditions: usize,
    sites: Vec<Option<Site>>,
    operations: f64,
    has_edges: bool,
}

impl Survey<'_> {
    fn block(&mut self, block: &[Stmt]) -> Option<()> {
        let kernel = &self.sketch.kernel;
        for stmt in block {
            match &stmt.kind {
                StmtKind::Loop(_) => return None,
                kind if kind.is_atomic() => return None,
                StmtKind::If(branch) => {
                    for (side, truth) in [(&branch.then, true), (&branch.otherwise, false)] {
                        self.assuming(Some(branch.condition), truth, |survey| survey.block(side))?;
                    }
                    self.merges(branch);
                }
                kind if let Some(access) = kind.access() => self.access(access, kind)?,
                StmtKind::Let(value, op) if self.follows_position(*value, *op) => {
                    self.is_positional[*value] = true;
                    self.positional.push(stmt.clone());
                }
                kind => {
                    self.operations += operations(kind, kernel);
                    kind.for_each_operand(|used| {
                        self.has_edges |= self.is_positional[used] && kernel.types[used] == Type::Bool
                    });
                }
            }
        }
        Some(())
    }

    /// An index may come out of a branch, as a mirrored one often does.
    fn merges(&mut self, branch: &If) {
        for merge in &branch.merges {
            let op = Op::Select(branch.condition, merge.then, merge.otherwise);
            if self.follows_position(merge.result, op) {
                self.is_positional[merge.result] = true;
                self.positional.push(Stmt { kind: StmtKind::Let(merge.result, op), span: Span::NONE });
            }
        }
    }

    fn follows_position(&self, value: Value, op: Op) -> bool {
        let mut follows = op.is_pure() && !matches!(op, Op::Param(_)) && !self.sketch.kernel.types[value].is_float();
        op.for_each_operand(|operand| follows &= self.is_positional[operand]);
        follows
    }

    fn assuming<T>(&mut self, condition: Option<Value>, truth: bool, visit: impl FnOnce(&mut Self) -> T) -> T {
        let outer = (self.conditions.len(), self.data_conditions);
        condition.inspect(|&condition| self.assume(condition, truth));
        let result = visit(self);
        self.conditions.truncate(outer.0);
        self.data_conditions = outer.1;
        result
    }

    /// What depends on data is left out, which only lets an access have more offsets.
    fn assume(&mut self, condition: Value, truth: bool) {
        match self.definitions[condition] {
            _ if self.is_positional[condition] => {
                self.conditions.push((condition, truth));
                self.has_edges = true;
            }
            Some(Op::Binary(op, a, b)) if op == if truth { Binary::And } else { Binary::Or } => {
                [a, b].into_iter().for_each(|part| self.assume(part, truth));
            }
            _ => self.data_conditions += 1,
        }
    }

    fn access(&mut self, access: Access, kind: &StmtKind) -> Option<()> {
        let (binding, stores) = (self.sketch.kernel.binding_of(access.memory)?, kind.writes());
        if !self.is_field[binding] {
            self.operations += operations(kind, &self.sketch.kernel);
            self.sites.push(None);
            return (!stores).then_some(());
        }
        let (bytes, layer) = (self.sketch.lengths[binding], grid::elements(self.size) * access.ty.size());
        let is_whole = bytes.is_multiple_of(layer) && (1..=MAX_CHANNELS).contains(&(bytes / layer));
        (is_whole && access.ty.size() >= 4 && bytes < 1 << 33 && self.is_positional[access.index]).then_some(())?;
        let layout = Layout { ty: access.ty, channels: (bytes / layer) as u32 };
        self.assuming(access.guard, true, |survey| {
            let (conditions, follows_data) = (survey.conditions.clone(), survey.data_conditions > 0);
            survey.sites.push(Some(Site { access, binding, layout, stores, conditions, follows_data }));
        });
        Some(())
    }

    /// Simplifies a kernel that has only the indices, on one box. Each site stores to a binding of its own when it runs,
    /// and to another when it does not.
    fn probe(&self, part: &[Range<u32>; 3], params: &ParamTable, effort: &mut usize) -> Option<Vec<Option<Sighting>>> {
        *effort = effort.checked_sub(self.positional.len() + self.sites.len() + FIXED_EFFORT)?;
        let count = self.sites.len();
        let mut probe = Sketch {
            kernel: Kernel { types: self.sketch.kernel.types.clone(), ..Kernel::new(None) },
            grid: part.each_ref().map(|range| Count::Fixed(range.end - range.start)),
            lengths: vec![u64::MAX; 2 * count],
        };
        probe.kernel.rebuild(|cursor, _| {
            let place = [0, 1, 2].map(|axis| {
                let id = cursor.builtin(Builtin::GlobalId(axis));
                cursor.binary_u32(Binary::Add, id, part[usize::from(axis)].start)
            });
            cursor.with_global_id(self.positional.clone(), place);
            for (slot, site) in (0..).zip(&self.sites) {
                let Some(Site { access, conditions, .. }) = site else { continue };
                let runs = conditions.iter().fold(cursor.bool(true), |all, &(condition, truth)| {
                    let holds = if truth { condition } else { cursor.unary(Unary::Not, condition) };
                    cursor.binary(Binary::And, all, holds)
                });
                for (slot, guard) in [(slot, runs), (count as u32 + slot, cursor.unary(Unary::Not, runs))] {
                    let memory = cursor.kernel().binding_memory(slot);
                    cursor
                        .store(Access { memory, ty: Type::U32, index: access.index, guard: Some(guard) }, access.index);
                }
            }
        });
        simplify(&mut probe, params);

        let found = probe.sites();
        let mut number = Form::default();
        for axis in (0..3).rev() {
            number = Form::default().plus(self.size[axis].into(), &number);
            if part[axis].len() > 1 && !found.sites.is_empty() {
                number = number.plus(1, &Form::term(found.id(Builtin::GlobalId(axis as u8))?, 1));
            }
        }
        let mut sightings = vec![None; count];
        for seen in &found.sites {
            let slot = probe.binding(seen)?;
            let Some(Some(site)) = self.sites.get(slot) else { continue };
            let channels = site.layout.channels;
            let cell = u32::try_from(seen.index.plus(-i64::from(channels), &number).as_constant()?).ok()?;
            let is_sure = found.sites.iter().all(|other| probe.binding(other) != Some(count + slot));
            sightings[slot] =
                Some(Sighting { channel: cell % channels, offset: self.offset(cell / channels, part)?, is_sure });
        }
        Some(sightings)
    }

    /// From the first thread of a box to an element, if that takes no thread of the box over an edge alone.
    fn offset(&self, element: u32, part: &[Range<u32>; 3]) -> Option<Offset> {
        let target = grid::position(element.into(), self.size);
        let along = |axis: usize| {
            let (extent, Range { start, end }) = (u64::from(self.size[axis]), part[axis].clone());
            let ahead = (target[axis] + extent - u64::from(start)) % extent;
            let offset = ahead as i64 - if ahead > extent / 2 { extent as i64 } else { 0 };
            (target[axis] + u64::from(end - start) <= extent && offset.unsigned_abs() <= MAX_RADIUS.into())
                .then_some(offset as i32)
        };
        Some([along(0)?, along(1)?, along(2)?])
    }
}
