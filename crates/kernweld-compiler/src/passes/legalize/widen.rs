//! Load and store vectorization (part of the pass `coarsen`). A GPU moves memory fastest 128 bits at a time, so
//! accesses that fill an aligned 16 bytes become one:
//!
//! ```text
//! a = x[4 * i];     b = x[4 * i + 1]    =>    a, b, c, d = x[4 * i..4 * i + 4]
//! c = x[4 * i + 2]; d = x[4 * i + 3]
//! ```

use rustc_hash::FxHashMap;

use crate::analysis::{Facts, Form};
use crate::flow::Sketch;
use crate::ir::{Access, Binary, Block, Cursor, Emit, Memory, MemoryId, Op, Stmt, StmtKind, Type, Value, walk};
use crate::passes::simplify::remove_dead_code;

/// How many of the accesses to buffers became wide.
#[derive(Clone, Copy, Default)]
pub(super) struct Widened {
    pub cells: usize,
    pub stores: usize,
}

pub(super) fn widen(sketch: &mut Sketch) -> Widened {
    let mut pass = Widener { facts: sketch.sites().facts, widened: Widened::default() };
    sketch.kernel.rebuild(|cursor, body| pass.block(cursor, body));
    remove_dead_code(&mut sketch.kernel);
    pass.widened
}

/// An aligned 16 bytes, as one kind of access sees them.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Line {
    first: Form,
    ty: Type,
    guard: Option<Value>,
    stores: bool,
}

/// For each cell of a line, the position of the statement that accesses it.
type Lanes = Vec<Option<usize>>;

struct Widener {
    facts: Facts,
    widened: Widened,
}

impl Widener {
    /// The line that a plain access is in, and which of its cells.
    fn line(&self, cursor: &mut Cursor<'_>, kind: &StmtKind) -> Option<(Line, usize)> {
        let is_plain = matches!(kind, StmtKind::Let(_, Op::Load(_)) | StmtKind::Store(..));
        let access = kind.access().filter(|access| access.ty.size() >= 4 && is_plain)?;
        let (index, cells) = (self.facts.form(access.index), 16 / access.ty.size() as i64);
        let lane = index.constant.rem_euclid(cells);
        let aligned = index.terms().iter().all(|term| term.1 % cells == 0);
        (aligned && !matches!(cursor.kernel().memories[access.memory], Memory::Private { .. })).then(|| {
            (
                Line { first: index.offset(-lane), ty: access.ty, guard: access.guard, stores: kind.writes() },
                lane as usize,
            )
        })
    }

    /// Each set of statements that fills a line, and that no access in between keeps apart.
    fn full_lines(&self, cursor: &mut Cursor<'_>, block: &[Stmt]) -> Vec<Vec<usize>> {
        let mut open: FxHashMap<MemoryId, FxHashMap<Line, Lanes>> = FxHashMap::default();
        let mut full = Vec::new();
        for (position, stmt) in block.iter().enumerate() {
            let own = self.line(cursor, &stmt.kind);
            walk(std::slice::from_ref(stmt), &mut |inner| {
                if matches!(inner.kind, StmtKind::Barrier(_)) || inner.kind.is_atomic() {
                    open.clear();
                }
                let Some((access, lines)) =
                    inner.kind.access().and_then(|access| Some((access, open.get_mut(&access.memory)?)))
                else {
                    return;
                };
                let index = self.facts.form(access.index);
                // A load moves up to the first of its line, and a store down to the last.
                lines.retain(|line, lanes| {
                    let is_comparable = line.ty == access.ty && line.first.terms() == index.terms();
                    let lane =
                        usize::try_from(index.constant - line.first.constant).ok().and_then(|lane| lanes.get(lane));
                    let crosses = !is_comparable || lane.is_some_and(|taken| taken.is_some() == line.stores);
                    !(crosses && (line.stores || inner.kind.writes()))
                });
            });
            if let Some(((line, lane), access)) = own.zip(stmt.kind.access()) {
                let lines = open.entry(access.memory).or_default();
                let lanes = lines.entry(line.clone()).or_insert_with(|| vec![None; 16 / access.ty.size() as usize]);
                lanes[lane].get_or_insert(position);
                if let Some(positions) = lanes.iter().copied().collect() {
                    full.push(positions);
                    lines.remove(&line);
                    // The line's earlier stores end up here, and a later load of their cells must not move above them.
                    lines.retain(|other, _| !line.stores || other.stores || other.first != line.first);
                }
            }
        }
        full
    }

    fn block(&mut self, cursor: &mut Cursor<'_>, block: Block) {
        // What each statement of a full line becomes: nothing, or for one of them the wide access.
        let mut replacements: FxHashMap<usize, Option<(u32, Vec<Value>)>> = FxHashMap::default();
        for positions in self.full_lines(cursor, &block) {
            let stores = block[positions[0]].kind.writes();
            let value = |&position: &usize| match block[position].kind {
                StmtKind::Let(value, Op::Load(_)) | StmtKind::Store(_, value) => value,
                _ => unreachable!("only plain accesses are in lines"),
            };
            let lanes = (0..).zip(&positions);
            let kept = if stores {
                lanes.max_by_key(|(_, position)| **position)
            } else {
                lanes.min_by_key(|(_, position)| **position)
            };
            replacements.extend(positions.iter().map(|&position| (position, None)));
            replacements
                .extend(kept.map(|(lane, &position)| (position, Some((lane, positions.iter().map(value).collect())))));
            let memory = block[positions[0]].kind.access().map(|access| cursor.kernel().memories[access.memory]);
            if matches!(memory, Some(Memory::Binding(_))) {
                self.widened.cells += positions.len();
                self.widened.stores += usize::from(stores);
            }
        }
        for (position, mut stmt) in block.into_iter().enumerate() {
            cursor.span = stmt.span;
            match replacements.remove(&position).zip(stmt.kind.access()) {
                Some((Some((lane, values)), access)) => {
                    let index =
                        if lane == 0 { access.index } else { cursor.binary_u32(Binary::Sub, access.index, lane) };
                    let access = Access { index, ..access };
                    cursor.push(if stmt.kind.writes() {
                        StmtKind::StoreWide(access, values)
                    } else {
                        StmtKind::LoadWide(values, access)
                    });
                }
                Some((None, _)) => {}
                None => {
                    cursor.rebuild_blocks(&mut stmt.kind, |cursor, inner| self.block(cursor, inner));
                    cursor.append([stmt]);
                }
            }
        }
    }
}
