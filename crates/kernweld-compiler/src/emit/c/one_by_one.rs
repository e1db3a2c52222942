//! Loops whose threads finish one by one, as those over the rows of a sparse matrix do.
//!
//! A gang stays in a loop until its longest row is done, and a gather takes as long however few of its lanes run. So
//! once that costs more than scalar code would, each thread that is left runs the rest of the loop by itself:
//!
//! ```text
//! while any(k < end)                         while any(k < end)
//!     sum += gather(x, gather(a, k))    =>       if few lanes are left:
//!     k += 1                                         for each of them: while k < end: sum += x[a[k]]; k += 1
//!                                                    break
//!                                                sum += gather(x, gather(a, k)); k += 1
//! ```
//!
//! A loop that is mostly gathers does so from its start. Each thread still computes the same values in the same order.

use rustc_hash::FxHashSet;

use super::facts::cost;
use super::memory::MAX_SHUFFLED_STRIDE;
use super::shape::{Shape, Shapes};
use super::sweeps::is_for_any_thread;
use super::types::type_name;
use super::writer::Writer;
use crate::ir::{Access, Binary, Carry, Compare, Loop, Op, StmtKind, Type, Value, walk};

// In the instructions of [`cost`]: one lane of a gather or a scatter, and a branch that scalar code may mispredict.
const GATHERED_LANE: u64 = 8;
const BRANCH: u64 = 16;
/// Where the threads' counters are near each other, so are their cells, and a vector is cheap until only this many run.
const FEW_LANES: u64 = 2;
/// In iterations, how far ahead a gather is prefetched.
const GATHER_DISTANCE: u32 = 24;
/// A dearer iteration is mostly arithmetic, and not worth compiling twice.
const MAX_COST: u64 = 200;

impl Writer<'_> {
    /// Writes the way out of a divergent loop, at the start of an iteration. `mask` has the lanes that are still in it.
    pub(super) fn finish_one_by_one(&mut self, repeat: &Loop, mask: &str) {
        let Some(most) = self.most_lanes_to_finish(repeat) else { return };
        let is_spread = |carry: &&Carry| self.is_vector(carry.current) && self.type_of(carry.current).size() == 4;
        let most = match self.counters(repeat).find(is_spread) {
            Some(counter) => {
                let first = &self.copies(&self.vector(counter.current))[0];
                format!("(are_near((vu32){first}) ? {FEW_LANES} : {most})")
            }
            None => most.to_string(),
        };
        let running = self.lane_bits(mask);
        self.code.open(format_args!("if (count_ones_u32({running}) <= {most})"));

        let inputs = self.inputs(repeat);
        let in_lane: Vec<String> = inputs.iter().map(|&value| self.set_aside(value)).collect();
        let results: Vec<(&Carry, String)> = (repeat.carried.iter())
            .filter(|carry| self.facts.is_used[carry.result])
            .map(|carry| (carry, self.set_aside(carry.result)))
            .collect();
        self.code.open(format_args!("FOR_BITS(lane, {running})"));
        let (shapes, along_row) = (Shapes::of_one_thread(self.facts), self.along_row(repeat));
        let mut thread = Writer::new(&shapes, self.code, self.lanes, 1);
        thread.along_row = along_row;
        // These variables hide the gang's, which have the same names.
        inputs.iter().zip(in_lane).for_each(|(&value, own)| thread.define(value, own));
        thread.iterate(repeat, None);
        results.iter().for_each(|(carry, own)| thread.line(format!("{own} = {};", carry.current)));
        self.code.close();
        results.iter().for_each(|(carry, _)| self.assign(carry.result, format!("all_{}[#]", carry.result)));
        self.code.line("break;");
        self.code.close();
    }

    /// Up to how many of a gang's threads are faster one by one, if the loop suits that.
    fn most_lanes_to_finish(&self, repeat: &Loop) -> Option<u64> {
        // A search would wait for each load in turn, whereas a gather has all its lanes' loads under way at once.
        let only_counts = |carry: &Carry| match self.facts.definitions[carry.next] {
            Some(Op::Binary(Binary::Add | Binary::Sub, a, b)) => [a, b].contains(&carry.current),
            _ => false,
        };
        let suits = !self.fission.is_under_way()
            && self.is_vector(repeat.condition)
            && self.counters(repeat).all(only_counts)
            && repeat.carried.iter().all(|carry| self.type_of(carry.current) != Type::Bool);
        let (mut vector, mut scalar, mut is_nested) = (0, 0, false);
        for block in [&repeat.test, &repeat.body] {
            (suits && is_for_any_thread(block, self.facts)).then_some(())?;
            (vector, scalar) = (vector + cost(block).min(MAX_COST), scalar + cost(block).min(MAX_COST));
            walk(block, &mut |stmt| {
                let index = stmt.kind.access().map(|access| self.shapes[access.index]);
                let is_apart = matches!(index, Some(Shape::Varying))
                    || matches!(index, Some(Shape::Linear(stride)) if stride > MAX_SHUFFLED_STRIDE);
                vector += if is_apart { GATHERED_LANE * u64::from(self.lanes) } else { 0 };
                scalar += if matches!(stmt.kind, StmtKind::If(_)) { BRANCH } else { 0 };
                is_nested |= matches!(stmt.kind, StmtKind::Loop(_));
            });
        }
        let even = vector / scalar.max(1);
        // Each thread that starts by itself also ends with a mispredicted branch, which counts for more in a short rest.
        let most = if even >= self.lanes.into() { even } else { even / 2 };
        (!is_nested && scalar < MAX_COST && most > 0).then(|| (most * u64::from(self.vectors)).max(FEW_LANES))
    }

    /// The variables of a loop that its end or its indices depend on.
    fn counters<'l>(&self, repeat: &'l Loop) -> impl Iterator<Item = &'l Carry> {
        repeat.carried.iter().filter(|carry| self.facts.steers[carry.current])
    }

    /// The counters that differ between threads, and what follows from one of them and constants. The next thread's row
    /// most likely comes right after this one's, so such an index makes one stream.
    fn along_row(&self, repeat: &Loop) -> FxHashSet<Value> {
        let counters = self.counters(repeat).map(|carry| carry.current);
        let mut found: FxHashSet<Value> = counters.filter(|&counter| self.is_vector(counter)).collect();
        walk(&repeat.body, &mut |stmt| match stmt.kind {
            StmtKind::Let(value, Op::Convert(a) | Op::Bitcast(a)) if found.contains(&a) => _ = found.insert(value),
            StmtKind::Let(value, Op::Binary(Binary::Add | Binary::Mul, a, b))
                if found.contains(&a) && self.facts.constant(b).is_some() =>
            {
                found.insert(value);
            }
            _ => {}
        });
        found
    }

    /// For a load of `x[a[k]]` along a row, prefetches `x[a[k + GATHER_DISTANCE]]` (Ainsworth and Jones, CGO 2017). The
    /// processor cannot run ahead to it by itself, since it mispredicts the end of each row.
    pub(super) fn fetch_for_gather(&mut self, access: Access) -> Option<()> {
        let (definitions, mut index, mut scale) = (&self.facts.definitions, access.index, 1);
        let row = loop {
            index = match definitions[index]? {
                Op::Convert(inner) | Op::Bitcast(inner) => inner,
                Op::Binary(Binary::Mul, inner, factor) => {
                    scale = u32::wrapping_mul(scale, self.facts.constant(factor)? as u32);
                    inner
                }
                Op::Load(row) => break row,
                _ => return None,
            };
        };
        let Op::Compare(Compare::Lt, position, len) = definitions[row.guard?]? else { return None };
        let suits = position == row.index
            && self.along_row.contains(&position)
            && self.type_of(position) == Type::U32
            && matches!(row.ty, Type::U32 | Type::I32)
            && [row, access].iter().all(|it| self.facts.is_buffer(it.memory));
        suits.then_some(())?;
        let (ahead, len) = (format!("(u64){} + {GATHER_DISTANCE}", self.scalar(position)), self.scalar(len));
        let (cells, indices) = (self.cells(access, type_name(access.ty)), self.cells(row, "u32"));
        self.line(format!("if ({ahead} < {len}) FETCH_ANYWHERE({cells}, ({indices})[{ahead}] * {scale}u);"));
        Some(())
    }

    /// The loop's variables, and the values that it takes from around it.
    fn inputs(&self, repeat: &Loop) -> Vec<Value> {
        let (mut own, mut used) = (FxHashSet::default(), vec![repeat.condition]);
        used.extend(repeat.carried.iter().flat_map(|carry| [carry.current, carry.next]));
        for block in [&repeat.test, &repeat.body] {
            walk(block, &mut |stmt| {
                own.extend(super::fission::definitions(&stmt.kind));
                stmt.kind.for_each_operand(|value| used.push(value));
            });
        }
        used.retain(|&value| self.facts.constant(value).is_none() && own.insert(value));
        used
    }

    /// Copies a value to where a lane can be picked from it, and gives the expression for that lane.
    fn set_aside(&mut self, value: Value) -> String {
        let ty = self.type_name(value);
        if self.shapes[value].is_uniform() {
            self.code.line(format_args!("{ty} all_{value} = {};", self.scalar(value)));
            format!("all_{value}")
        } else if self.type_of(value) == Type::Bool {
            self.code.line(format_args!("u32 all_{value} = {};", self.lane_bits(&self.vector(value))));
            format!("all_{value} >> lane & 1")
        } else {
            self.code.line(format_args!("v{ty} all_{value}[] = {{{}}};", self.copies(&self.vector(value)).join(", ")));
            format!("(({ty} *)all_{value})[lane]")
        }
    }

    /// A bit for each of the gang's threads that is in a mask.
    fn lane_bits(&self, mask: &str) -> String {
        self.copies(&format!("bits({mask}) << LANES * #")).join(" | ")
    }
}
