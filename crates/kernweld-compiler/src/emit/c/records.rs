//! Several fields of one record for each thread, as an array of vectors, matrices or structs has.
//!
//! Field by field, each would be a gather or a scatter. In a [run](super::runs) they are moved together instead: whole
//! records in memory, transposed in registers.

use rustc_hash::FxHashMap;

use super::memory::MAX_SHUFFLED_STRIDE;
use super::neighbours::{Forms, MAX_STRIDE, region, stream_stride};
use super::shape::{Level, Shape, Shapes};
use super::types::{from_words, to_words};
use super::writer::Writer;
use crate::ir::{Access, Op, Stmt, StmtKind};

/// Fewer are as fast one by one.
const MIN_TRANSPOSED_FIELDS: usize = 4;

/// In cells. Shorter rows follow each other closely enough for the processor to see one stream.
const MIN_PREFETCHED_ROW: u32 = 128;

/// No gang has more threads.
const MAX_GANG: i64 = 64;

/// Loads, or stores, that lie within one vector's length of each other.
#[derive(Clone, Copy)]
pub(super) struct Record {
    number: usize,
    /// The first of them to run.
    pub anchor: Access,
    pub stride: u32,
    /// From the anchor to the lowest cell, and to the highest.
    pub offsets: [i64; 2],
    /// A bit for each of their cells, from the lowest.
    cells: u32,
}

#[derive(Clone, Copy)]
pub(super) struct Member {
    pub record: Record,
    cell: i64,
    pub is_first: bool,
    is_last: bool,
}

#[derive(Default)]
pub(super) struct Records {
    /// By the address of the statement.
    members: FxHashMap<usize, Member>,
}

fn address(kind: &StmtKind) -> usize {
    std::ptr::from_ref(kind).addr()
}

impl Records {
    pub fn member(&self, kind: &StmtKind) -> Option<Member> {
        self.members.get(&address(kind)).copied()
    }

    /// Looks in the blocks that all of a run's threads take, or none, and in the loops that they go round alike.
    pub fn search(&mut self, block: &[Stmt], shapes: &Shapes<'_>, forms: &Forms, lanes: u32) {
        // Accesses may change places while their memory's version stays the same.
        let (mut versions, mut stretch) = (shapes.facts.kernel.memories.table((0, None)), 0);
        let mut groups = FxHashMap::<_, Vec<(&StmtKind, Access, i64)>>::default();
        for Stmt { kind, .. } in block {
            let is_alike = match kind {
                StmtKind::If(branch) => shapes.is_settled(branch.condition),
                StmtKind::Loop(repeat) => shapes[repeat.condition].is_uniform(),
                _ => false,
            };
            if is_alike {
                kind.blocks().for_each(|inner| self.search(inner, shapes, forms, lanes));
            }
            stretch += usize::from(kind.blocks().next().is_some());
            let Some(access) = kind.access().filter(|_| kind.reads() || kind.writes()) else { continue };
            let form = &forms[&access.index];
            let stride = record_stride(shapes, access).filter(|_| access.ty.size() == 4 && !kind.is_atomic());
            let like = (stride, access.guard, form.terms(), region(form));
            let (version, writing) = &mut versions[access.memory];
            let own = kind.writes().then_some(like);
            *version += usize::from(std::mem::replace(writing, own) != own);
            if let Some(stride @ 2..) = stride {
                let key = (stride, access.memory, stretch, *version, like);
                groups.entry(key).or_default().push((kind, access, form.constant));
            }
        }
        for ((stride, ..), mut accesses) in groups {
            // A thread that has several rows stores a record in each, and no gang reaches from one to the next.
            let mut constants: Vec<i64> = accesses.iter().map(|access| access.2).collect();
            constants.sort_unstable();
            for row in constants.chunk_by(|a, b| b - a <= i64::from(stride) * MAX_GANG) {
                let cells = row[0]..=row[row.len() - 1];
                self.add(stride, accesses.extract_if(.., |access| cells.contains(&access.2)).collect(), lanes);
            }
        }
    }

    /// Each access comes with the constant term of its index.
    fn add(&mut self, stride: u32, mut accesses: Vec<(&StmtKind, Access, i64)>, lanes: u32) {
        let constants =
            |accesses: &[(&StmtKind, Access, i64)]| accesses.iter().map(|access| access.2).collect::<Vec<_>>();
        let (all, writes) = (constants(&accesses), accesses[0].0.writes());
        // Stores that meet those of the next thread keep their order.
        if writes && all.iter().max().zip(all.iter().min()).is_some_and(|(high, low)| high - low >= stride.into()) {
            return;
        }
        while let Some(low) = constants(&accesses).into_iter().min() {
            let own: Vec<_> = accesses.extract_if(.., |access| access.2 < low + i64::from(stride.min(lanes))).collect();
            let cells = own.iter().fold(0_u32, |cells, access| cells | 1 << (access.2 - low));
            let is_wide = stride > MAX_SHUFFLED_STRIDE && cells.count_ones() as usize >= MIN_TRANSPOSED_FIELDS;
            let (_, anchor, origin) = own[0];
            let offsets = [low - origin, low - origin + i64::from(cells.ilog2())];
            let record = Record { number: self.members.len(), anchor, stride, offsets, cells };
            if is_wide || writes && record.is_whole() {
                for (position, &(kind, _, constant)) in own.iter().enumerate() {
                    let (is_first, is_last) = (position == 0, position + 1 == own.len());
                    self.members.insert(address(kind), Member { record, cell: constant - low, is_first, is_last });
                }
            }
        }
    }
}

/// As [`stream_stride`], but the index may also change from one iteration of a loop to the next.
fn record_stride(shapes: &Shapes<'_>, access: Access) -> Option<u32> {
    match shapes[access.index] {
        Shape::Linear(stride @ ..=MAX_STRIDE) if shapes.levels[access.index] == Level::InPlace => {
            let is_alike = access.guard.is_none_or(|guard| shapes[guard].is_uniform());
            (is_alike && shapes.facts.is_buffer(access.memory)).then_some(stride)
        }
        _ => stream_stride(shapes, access),
    }
}

impl Record {
    /// Whether the threads' records make up whole vectors, and a few shuffles give those.
    fn is_whole(self) -> bool {
        (self.stride.is_power_of_two() || self.stride == 3) && self.cells.count_ones() == self.stride
    }
}

impl Writer<'_> {
    /// All the loads happen at the first, and all the stores at the last.
    pub(super) fn record_member(&mut self, kind: &StmtKind, Member { record, cell, is_first, is_last }: Member) {
        let Record { anchor, stride, offsets: [low, _], cells, .. } = record;
        let fields = self.numbered(format_args!("record{}", record.number));
        let first = self.in_first_lane(format!("{low}ll"), stride);
        // An index that is computed before the run is that of the run's first thread.
        let is_early = self.shapes.levels[anchor.index] == Level::Run;
        let index = if is_early { format!("{} + {stride}ull * step", anchor.index) } else { self.scalar(anchor.index) };
        let first = format!("{} + {index} + {first}", self.cells(anchor, "u32"));
        if is_first {
            self.line(format!("vu32 {fields}[LANES] = {{0}};"));
            if self.loops > 0 && stride >= MIN_PREFETCHED_ROW {
                self.line(format!("fetch_along_rows({first}, {stride}u);"));
            }
        }
        match *kind {
            StmtKind::Let(value, Op::Load(_)) => {
                if is_first {
                    self.guarded_line(anchor, format!("load_records({first}, {fields}, {stride}u, {cells:#x});"));
                }
                let loaded = from_words(self.type_of(value), &format!("{fields}[{cell}]"));
                self.define(value, self.steadied(value, anchor, loaded));
            }
            StmtKind::Store(_, value) => {
                self.line(format!("{fields}[{cell}] = {};", to_words(self.type_of(value), &self.vector(value))));
                let streams = if self.facts.may_stream[anchor.memory] { "streams" } else { "0" };
                match (is_last, record.is_whole()) {
                    (false, _) => {}
                    (_, true) => self
                        .guarded_line(anchor, format!("store_whole_records({first}, {fields}, {stride}, {streams});")),
                    (_, false) => {
                        self.guarded_line(anchor, format!("store_records({first}, {fields}, {stride}u, {cells:#x});"))
                    }
                }
            }
            _ => unreachable!("a record has only loads and stores"),
        }
    }
}
