//! Loads for a batch of iterations at a time (part of the pass `load-ahead`).
//!
//! A recurrence has to take its steps in order, but its loads do not. With few threads, a GPU has nothing else to run
//! while one waits for memory, so each iteration takes a whole trip there. Software pipelining loads the next batch
//! while this one is computed:
//!
//! ```text
//! for k in 0..n                        a = x[0..B]
//!     s = f(s, x[k])             =>    for b in 0..n / B
//!                                          next = the batch after b, or b again if it is the last
//!                                          s = f(s, a[j])      for each j in 0..B
//!                                          a = next
//!                                      for k in the rest: s = f(s, x[k])
//! ```
//!
//! With very few threads, even all their registers hold too little to hide the latency. On CUDA they also prefetch a
//! later batch into the cache.
//!
//! Where each thread walks along a row of its own, a batch also brings neighbouring cells together. A GPU then moves
//! them 128 bits at a time, and the CPU transposes them in registers. That pays with any number of threads.

use rustc_hash::FxHashSet;

use super::counted::{Counted, Renamed, movable};
use super::early_loads::flatten_loads;
use super::widen::widen;
use crate::Arena;
use crate::analysis::{LANES_PER_CORE, Sites, varying_values};
use crate::flow::{ParamTable, Sketch};
use crate::ir::{Access, Binary, Compare, Cursor, Emit, Loop, Memory, MemoryId, Op, StmtKind, Value, any_stmt, walk};
use crate::passes::simplify::simplify;
use crate::target::{Machine, Target};

/// The registers of a multiprocessor for each thread that it can hold, and the most that a thread can have.
const REGISTERS_PER_RESIDENT_THREAD: f64 = 32.0;
const MAX_REGISTERS: f64 = 232.0;
const REGISTERS_PER_WORKGROUP: f64 = 65536.0;
/// The registers that are left for all but the two batches.
const OTHER_REGISTERS: f64 = 40.0;
/// A GPU has few threads if it could hold this many times as many.
const FEW: f64 = 4.0;
/// The same, for so few that they prefetch, and how many batches ahead they do.
const VERY_FEW: f64 = 64.0;
const PREFETCH_DISTANCE: u32 = 5;
pub(super) const MAX_BATCH: u32 = 64;
/// What a pipelined loop leaves over goes in batches of this size, and only the rest of that one by one.
const MIN_BATCH: u32 = 4;
/// The iterations that fill a sector of a GPU's cache with floats.
const SECTOR: u32 = 8;
/// The same for a compressed row, which is seldom aligned. It gains by having many gathers under way at once.
const GATHERED_BATCH: u32 = 16;
/// A loop that is no longer is left to [`super::early_loads`] and to the simplifier.
const SHORT_LOOP: u64 = 16;
/// A loop that may be longer than this has no bound that tells anything.
const UNBOUNDED: u64 = 1 << 20;
/// The most statements in one batch, and in a kernel whose loops are batched.
const MAX_BATCH_SIZE: usize = 1600;
const MAX_KERNEL_SIZE: usize = 8000;
/// Accesses whose threads are further apart than this would each be a gather on the CPU.
const MAX_SHUFFLED_STRIDE: i64 = 4;

#[derive(Clone, Copy, PartialEq)]
enum Purpose {
    /// To hide the latency of memory, with so many loads in a batch.
    Pipeline {
        loads: u32,
    },
    Widen,
    Transpose,
}

/// The kernel with batches of at most `longest` iterations in the loops that gain by them, if there are any. `threads`
/// is an estimate.
pub(super) fn in_batches(
    sketch: &Sketch,
    threads: f64,
    longest: u32,
    target: &Target,
    params: &ParamTable,
) -> Option<Sketch> {
    any_stmt(&sketch.kernel.body, &|kind| matches!(kind, StmtKind::Loop(repeat) if is_plain(repeat))).then_some(())?;
    let spare = f64::from(target.resident_threads) / threads;
    let purpose = match target.machine {
        Machine::Host if sketch.kernel.workgroup.is_some() => return None,
        Machine::Host => Purpose::Transpose,
        _ if spare < FEW => Purpose::Widen,
        _ => {
            let most = MAX_REGISTERS.min(REGISTERS_PER_WORKGROUP / f64::from(sketch.group_threads()));
            let registers = (REGISTERS_PER_RESIDENT_THREAD * spare).min(most);
            Purpose::Pipeline { loads: ((registers - OTHER_REGISTERS) / 2.0) as u32 }
        }
    };
    let (mut batched, written) = (sketch.clone(), sketch.kernel.written_memories());
    batched.kernel.rewrite(|cursor, mut kind| {
        if let StmtKind::Loop(repeat) = &mut kind
            && is_plain(repeat)
            && matches!(purpose, Purpose::Pipeline { .. })
        {
            repeat.body =
                cursor.nested(|cursor| cursor.rewrite(std::mem::take(&mut repeat.body), &mut flatten_loads)).0;
        }
        if let StmtKind::Loop(repeat) = &mut kind
            && purpose != Purpose::Transpose
        {
            // The end of a compressed row is loaded in each test, which would hide the count of iterations.
            let mut late = repeat.carried.iter().map(|carry| carry.current).collect();
            let mut fixed =
                movable(&repeat.test, &mut late, |_, _, access| !written[access.memory]).into_iter().peekable();
            let mut positions = 0..;
            cursor.append(
                repeat.test.extract_if(.., |_| positions.next().is_some_and(|at| fixed.next_if_eq(&at).is_some())),
            );
        }
        cursor.push(kind);
    });
    let cells_each =
        |memory| sketch.kernel.binding_of(memory).map_or(0, |slot| sketch.lengths[slot] / 4 / threads.max(1.0) as u64);
    let mut planner = Planner {
        sites: batched.sites(),
        varying: varying_values(&batched.kernel),
        memories: batched.kernel.memories.clone(),
        written,
        cells_each: batched.kernel.memories.ids().map(cells_each).collect(),
        is_one_warp: threads <= 32.0,
        prefetches: target.machine == Machine::Cuda && spare >= VERY_FEW,
        room: MAX_KERNEL_SIZE.saturating_sub(batched.kernel.size()),
        longest,
        purpose,
    };
    let (mut is_changed, mut gathers) = (false, false);
    batched.kernel.rewrite(|cursor, kind| match &kind {
        StmtKind::Loop(repeat) if let Some(batches) = planner.plan(repeat) => {
            batches.write(cursor);
            (is_changed, gathers) = (true, gathers || batches.gathers);
        }
        _ => cursor.push(kind),
    });
    is_changed.then(|| simplify(&mut batched, params))?;
    let wide_cells = |sketch: &Sketch| widen(&mut sketch.clone()).cells;
    (purpose != Purpose::Widen || gathers || wide_cells(&batched) > wide_cells(sketch)).then_some(batched)
}

/// Whether a loop is innermost, loads something, and does not work with other threads.
fn is_plain(repeat: &Loop) -> bool {
    let stands_in_the_way = |kind: &StmtKind| {
        matches!(kind, StmtKind::Loop(_) | StmtKind::Barrier(_) | StmtKind::Let(_, Op::Subgroup(..) | Op::Uniform(_)))
    };
    any_stmt(&repeat.body, &StmtKind::reads) && !any_stmt(&repeat.body, &stands_in_the_way)
}

struct Planner {
    sites: Sites,
    varying: Arena<Value, bool>,
    memories: Arena<MemoryId, Memory>,
    written: Arena<MemoryId, bool>,
    /// Each thread's share of a buffer.
    cells_each: Arena<MemoryId, u64>,
    /// Whether even a load that all threads share has nobody to have fetched it before.
    is_one_warp: bool,
    prefetches: bool,
    /// The statements that may still be added.
    room: usize,
    longest: u32,
    purpose: Purpose,
}

impl Planner {
    fn plan<'a>(&mut self, repeat: &'a Loop) -> Option<Batches<'a>> {
        is_plain(repeat).then_some(())?;
        let counted = Counted::of(repeat, &self.sites.facts)?;
        let [fewest, most] = counted.iterations(&mut self.sites.facts);
        let mut late: FxHashSet<Value> = counted.state.iter().map(|carry| carry.current).collect();
        let mut loads = Vec::new();
        let early = movable(&repeat.body, &mut late, |position, value, access| {
            self.may_load_ahead(&counted, position, access).then(|| loads.push((value, access))).is_some()
        });
        let is_own = |&&(value, _): &&(Value, Access)| self.varying[value] || self.is_one_warp;
        let walks_row = |&(_, access): &(Value, Access)| {
            let across = self.sites.stride(&self.sites.facts.form(access.index), 0).abs();
            let is_gathered = self.purpose != Purpose::Transpose || across > MAX_SHUFFLED_STRIDE;
            is_gathered && self.step(&counted, access).is_some_and(|step| step.abs() == 1)
        };
        let mut loaded = loads.iter().map(|&(value, _)| value).collect();
        movable(&repeat.body, &mut loaded, |_, _, _| true);
        let gathers = loads.iter().any(|(_, access)| loaded.contains(&access.index));
        let mut own = loads.iter().filter(is_own);
        // Where a param ends the loop, long batches would mostly be compiled for nothing.
        let likely = own.clone().map(|(_, access)| self.cells_each[access.memory]).max().filter(|_| most > UNBOUNDED);
        let wanted = match self.purpose {
            Purpose::Pipeline { loads: room } => own.next().map(|_| room / loads.len() as u32)?,
            Purpose::Widen => own.any(walks_row).then_some(if gathers { GATHERED_BATCH } else { SECTOR })?,
            Purpose::Transpose => own.any(walks_row).then_some(LANES_PER_CORE as u32)?,
        };
        let mut statements = 0;
        walk(&repeat.body, &mut |_| statements += 1);
        let wanted = u64::from(wanted.min(self.longest)).min(likely.unwrap_or(most).max(SHORT_LOOP));
        let size = wanted.min(most).min((MAX_BATCH_SIZE.min(self.room) / statements) as u64);
        let size = 1 << size.checked_ilog2().filter(|&bits| 1 << bits >= MIN_BATCH && most > SHORT_LOOP)?;
        let is_pipelined = matches!(self.purpose, Purpose::Pipeline { .. });
        let has_small_batches = (is_pipelined || gathers && self.purpose == Purpose::Widen)
            && size > MIN_BATCH
            && (fewest != most || most % u64::from(size) != 0);
        let is_long = most > u64::from(PREFETCH_DISTANCE * size);
        let is_prefetched = |load: &&(Value, Access)| self.prefetches && is_long && is_own(load) && !walks_row(load);
        let prefetched = loads.iter().filter(is_prefetched).map(|&(_, access)| access).collect();
        let loads = loads.into_iter().map(|(value, _)| value).collect();
        self.room -= size as usize * statements;
        Some(Batches { counted, early, loads, prefetched, size, gathers, is_pipelined, has_small_batches })
    }

    /// What each iteration adds to an index, if that is a constant.
    fn step(&self, counted: &Counted<'_>, access: Access) -> Option<i64> {
        let index = self.sites.facts.form(access.index);
        let mut moving = index.terms().iter().filter(|(term, _)| term.factors().any(|a| counted.inside.contains(&a)));
        moving.try_fold(0_i64, |sum, &(term, scale)| {
            let (_, step) = counted.inductions.iter().find(|(carry, _)| term.as_atom() == Some(carry.current))?;
            Some(sum.wrapping_add(scale.wrapping_mul(step.as_constant()?)) as i32 as i64)
        })
    }

    /// Whether the load at a position in a loop's body misses each store that it would pass.
    ///
    /// In `x[k] = x[k] + x[k - 1]`, the load of `x[k]` in iteration `k + d` is `d` cells from the store in iteration `k`.
    /// They meet only for `d = 0`, where the load comes first anyway, so it may go ahead. The load of `x[k - 1]` meets
    /// the store for `d = 1`, and stays.
    fn may_load_ahead(&self, counted: &Counted<'_>, position: usize, load: Access) -> bool {
        let (facts, body) = (&self.sites.facts, &counted.repeat.body);
        if !matches!(self.memories[load.memory], Memory::Binding(_)) || !self.written[load.memory] {
            return matches!(self.memories[load.memory], Memory::Binding(_));
        }
        let misses = |store: Access, nearest: i64| {
            let [to, from] = [store, load].map(|access| facts.form(access.index));
            let never_meet = |step: i64| {
                (nearest..=2 * i64::from(MAX_BATCH)).all(|d| (from.constant - to.constant + d * step) as u32 != 0)
            };
            let are_apart = facts.bounds(store.index).intersect(facts.bounds(load.index)).is_empty();
            store.ty == load.ty
                && (are_apart || to.terms() == from.terms() && self.step(counted, load).is_some_and(never_meet))
        };
        let conflicts = |kind: &StmtKind, nearest: i64| {
            let store = kind.access().filter(|access| kind.writes() && access.memory == load.memory);
            // Programs rely on an atomic to order what is around it.
            kind.is_atomic() || store.is_some_and(|store| !misses(store, nearest))
        };
        !any_stmt(&body[..position], &|kind| conflicts(kind, 0))
            && !any_stmt(&body[position..], &|kind| conflicts(kind, 1))
    }
}

/// How one loop is rewritten.
struct Batches<'a> {
    counted: Counted<'a>,
    /// The positions in the body of the loads that go ahead, and of the arithmetic that they may need.
    early: Vec<usize>,
    /// The results of those loads.
    loads: Vec<Value>,
    prefetched: Vec<Access>,
    size: u32,
    /// Whether one of those loads gives the index of another.
    gathers: bool,
    is_pipelined: bool,
    has_small_batches: bool,
}

impl Batches<'_> {
    fn write(&self, cursor: &mut Cursor<'_>) {
        self.counted.split(cursor, |cursor, state| {
            let (iterations, zero) = (self.counted.emit_iterations(cursor), cursor.u32(0));
            let batches = cursor.binary_u32(Binary::Div, iterations, self.size);
            if self.is_pipelined {
                self.pipeline(cursor, batches, state);
            } else {
                self.one_at_a_time(cursor, [zero, batches], self.size, state);
            }
            if !self.has_small_batches {
                return cursor.binary_u32(Binary::Mul, batches, self.size);
            }
            let done = cursor.binary_u32(Binary::Mul, batches, self.size / MIN_BATCH);
            let small = cursor.binary_u32(Binary::Div, iterations, MIN_BATCH);
            self.one_at_a_time(cursor, [done, small], MIN_BATCH, state);
            cursor.binary_u32(Binary::Mul, small, MIN_BATCH)
        });
    }

    fn one_at_a_time(&self, cursor: &mut Cursor<'_>, [first, end]: [Value; 2], size: u32, state: &[Access]) {
        cursor.count_from(first, end, 1, |cursor, batch| {
            let loaded = self.load(cursor, batch, size);
            self.compute(cursor, batch, &loaded, state);
        });
    }

    fn pipeline(&self, cursor: &mut Cursor<'_>, batches: Value, state: &[Access]) {
        let zero = cursor.u32(0);
        let has_batches = cursor.compare(Compare::Lt, zero, batches);
        cursor.when(has_batches, |cursor| {
            let first = self.load(cursor, zero, self.size);
            let held: Vec<Access> = first.into_iter().map(|value| cursor.variable(value)).collect();
            let last = cursor.binary_u32(Binary::Sub, batches, 1);
            let (two, distance) = (cursor.u32(2), cursor.u32(PREFETCH_DISTANCE));
            cursor.count_from(two, distance, 1, |cursor, batch| self.prefetch(cursor, batch, batches));
            cursor.count_from(zero, batches, 1, |cursor, batch| {
                let loaded: Vec<Value> = held.iter().map(|&variable| cursor.load(variable)).collect();
                let following = cursor.binary_u32(Binary::Add, batch, 1);
                let following = cursor.binary(Binary::Min, following, last);
                let next = self.load(cursor, following, self.size);
                let later = cursor.binary(Binary::Add, batch, distance);
                self.prefetch(cursor, later, batches);
                self.compute(cursor, batch, &loaded, state);
                held.iter().zip(next).for_each(|(&variable, value)| cursor.store(variable, value));
            });
        });
    }

    /// Writes what goes ahead in each iteration of a batch, and gives its values.
    fn ahead(&self, cursor: &mut Cursor<'_>, batch: Value, size: u32) -> Vec<Renamed> {
        let numbers = numbers(cursor, batch, size);
        let iteration = |number| {
            let mut renamed = self.counted.enter(cursor, number);
            for &position in &self.early {
                cursor.copy(&self.counted.repeat.body[position..=position], &mut renamed);
            }
            renamed
        };
        numbers.into_iter().map(iteration).collect()
    }

    /// Gives the values that a batch loads, iteration by iteration.
    fn load(&self, cursor: &mut Cursor<'_>, batch: Value, size: u32) -> Vec<Value> {
        let iterations = self.ahead(cursor, batch, size);
        iterations.iter().flat_map(|renamed| self.loads.iter().map(|value| renamed[value])).collect()
    }

    /// Prefetches a batch if there is such a one. Its loads have no use, and are simplified away.
    fn prefetch(&self, cursor: &mut Cursor<'_>, batch: Value, batches: Value) {
        if self.prefetched.is_empty() {
            return;
        }
        let exists = cursor.compare(Compare::Lt, batch, batches);
        cursor.when(exists, |cursor| {
            for renamed in self.ahead(cursor, batch, self.size) {
                for &access in &self.prefetched {
                    let mut hint = StmtKind::Prefetch(access);
                    hint.for_each_operand_mut(|value| *value = *renamed.get(value).unwrap_or(value));
                    cursor.push(hint);
                }
            }
        });
    }

    fn compute(&self, cursor: &mut Cursor<'_>, batch: Value, loaded: &[Value], state: &[Access]) {
        let iterations = loaded.chunks(self.loads.len());
        for (number, loaded) in numbers(cursor, batch, iterations.len() as u32).into_iter().zip(iterations) {
            let known: Renamed = self.loads.iter().copied().zip(loaded.iter().copied()).collect();
            self.counted.run(cursor, number, state, known);
        }
    }
}

/// The numbers of the iterations in a batch.
fn numbers(cursor: &mut Cursor<'_>, batch: Value, size: u32) -> Vec<Value> {
    let first = cursor.binary_u32(Binary::Mul, batch, size);
    (0..size).map(|offset| cursor.binary_u32(Binary::Add, first, offset)).collect()
}
