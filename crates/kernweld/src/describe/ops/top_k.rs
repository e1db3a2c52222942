//! The `k` greatest elements of each line, by a tournament. They lie in the `k` chunks of the line whose own greatest
//! elements win, and finding those chunks is the same problem, but smaller:
//!
//! ```text
//! top k of x    =>    leaders[c] = max of chunk c of x
//!                     chunks = positions of the top k of leaders
//!                     each element of those chunks counts the ones that beat it, which gives its rank
//! ```
//!
//! Counting takes time in the square of `k`, so for a large one the lines are sorted.

use kernweld_compiler::graph::{Array, Usage, extremes};

use super::{Expander, unused, with_bits};
use crate::prelude::*;
use crate::{Element, Number};

/// The most elements of a line that are ranked against each other.
const MAX_CANDIDATES: usize = 512;
const MAX_CHUNK: usize = 32;
/// So many comparisons take no longer than a launch.
const FEW_COMPARISONS: usize = 1 << 18;

/// The input is `[lines, len]`, and the winners are `[lines, k]`.
#[derive(Clone, Copy, Value)]
struct Round {
    len: usize,
    k: usize,
    chunk: usize,
}

/// Unsigned numbers in the order of the elements. The two zeros are equal, and every NaN is the greatest. `sign` and
/// `infinity` are 0 for a type that has none.
#[kernel]
fn keys_of<Bits: Scalar, K: Int>(x: &[Bits], keys: &mut [K], sign: K, infinity: K) {
    let bits = if x.is_empty() { K::ZERO } else { x[thread::x()].cast::<K>() };
    let magnitude = bits & !sign;
    let of_number = if bits == magnitude { sign + magnitude } else { sign - magnitude };
    let of_float = if magnitude > infinity { K::MAX } else { of_number };
    keys[thread::x()] = if infinity == K::ZERO { bits ^ sign } else { of_float };
}

#[kernel]
fn leaders_of<K: Int>(keys: &[K], leaders: &mut [K], round: Round) {
    let chunks = round.len.div_ceil(round.chunk);
    let (line, first, mut leader) = (thread::x() / chunks, thread::x() % chunks * round.chunk, K::ZERO);
    for at in 0..round.chunk {
        leader = leader.max(keys[line * round.len + (first + at).min(round.len - 1)]);
    }
    leaders[thread::x()] = leader;
}

/// A thread for each element of the `chunks` that have won, or of whole lines if there are none. The first of equals wins.
#[kernel]
fn rank<K: Int>(keys: &[K], chunks: &[u32], winners: &mut [u32], round: Round) {
    let (count, chunk) = if chunks.is_empty() { (1, round.len) } else { (round.k, round.chunk) };
    let (line, candidate) = (thread::x() / (count * chunk), thread::x() % (count * chunk));
    let own = if chunks.is_empty() { 0 } else { chunks[line * count + candidate / chunk] as usize * chunk }
        + candidate % chunk;
    let (key, mut rank) = (keys[line * round.len + own.min(round.len - 1)], 0);
    for number in 0..count {
        let first = if chunks.is_empty() { 0 } else { chunks[line * count + number] as usize * chunk };
        for at in 0..chunk {
            let position = first + at;
            let other = keys[line * round.len + position.min(round.len - 1)];
            rank += ((position < round.len) & ((other > key) | (other == key) & (position < own))) as usize;
        }
    }
    if own < round.len && rank < round.k {
        winners[line * round.k + rank] = own as u32;
    }
}

#[kernel]
fn in_reverse<K: Int>(keys: &mut [K], order: &mut [u32]) {
    (keys[thread::x()], order[thread::x()]) = (!keys[thread::x()], thread::x() as u32);
}

#[kernel]
fn lines_of(order: &[u32], lines: &mut [u32], len: usize) {
    lines[thread::x()] = order[thread::x()] / len as u32;
}

#[kernel]
fn first_of_each(order: &[u32], winners: &mut [u32], round: Round) {
    winners[thread::x()] = order[thread::x() / round.k * round.len + thread::x() % round.k] % round.len as u32;
}

/// A view whose index is out of range is empty, and all its elements are `least`.
#[kernel]
fn pick<Bits: Scalar>(
    x: &[Bits],
    winners: &[u32],
    values: &mut [Bits],
    indices: &mut [u32],
    least: Bits,
    round: Round,
) {
    let (i, position) = (thread::x(), winners[thread::x()]);
    let value = if x.is_empty() { least } else { x[i / round.k * round.len + position as usize] };
    if !values.is_empty() {
        values[i] = value;
    }
    if !indices.is_empty() {
        indices[i] = position;
    }
}

impl Expander<'_> {
    pub(super) fn top_k(&mut self, input: &Array, values: &Array, indices: &Array) {
        let [lines, len, _] = input.around(Some(-1)).unwrap_or_default().map(|count| count as usize);
        let k = values.elements() as usize / lines;
        // A line's comparisons should cost about as much as reading it.
        let candidates = (16 * len).max(FEW_COMPARISONS / lines).isqrt().min(MAX_CANDIDATES);
        let (element, round) = (input.element, Round { len, k, chunk: (candidates / k).clamp(2, MAX_CHUNK) });
        let least = element.encode(extremes(element)[0]).unwrap_or(0);
        with_bits!(element, Bits => {
            let x = self.handle::<Bits>(input);
            let winners = if element.size() == 8 {
                self.winners::<Bits, u64>(x, element, round)
            } else {
                self.winners::<Bits, u32>(x, element, round)
            };
            let kernel = pick::<Bits>(x, winners, self.handle(values), self.handle(indices), least.cast::<Bits>(), round);
            self.launch("pick", winners.len(), kernel);
        });
    }

    fn winners<Bits: Scalar, K: Int>(&mut self, x: BufferRef<Bits>, element: Element, round: Round) -> BufferRef<u32> {
        let is_signed = extremes(element)[0].to_f64() < 0.0;
        let sign = u64::from(is_signed) << (8 * element.size() - 1);
        let infinity = element.encode(Number::Float(f64::INFINITY)).filter(|_| element.is_float()).unwrap_or(0);
        let keys = self.temp::<K>("keys", x.len());
        self.launch("keys", x.len(), keys_of::<Bits, K>(x, keys, sign.cast::<K>(), infinity.cast::<K>()));
        if round.len.min(4 * round.k) <= MAX_CANDIDATES {
            self.by_tournament(keys, round)
        } else {
            self.by_sorting(keys, round)
        }
    }

    fn by_tournament<K: Int>(&mut self, keys: BufferRef<K>, round: Round) -> BufferRef<u32> {
        let (lines, candidates) = (keys.len() / round.len, round.len.min(round.k * round.chunk));
        let mut chunks = unused(keys);
        if candidates < round.len {
            let len = round.len.div_ceil(round.chunk);
            let leaders = self.temp("leaders", lines * len);
            self.launch("leaders", leaders.len(), leaders_of(keys, leaders, round));
            chunks = self.by_tournament(leaders, Round { len, ..round });
        }
        let winners = self.temp("winners", lines * round.k);
        self.launch_overwriting("rank", lines * candidates, rank(keys, chunks, winners, round), &[2]);
        winners
    }

    /// The sort is stable, so sorting by line afterwards leaves each line in order.
    fn by_sorting<K: Int>(&mut self, keys: BufferRef<K>, round: Round) -> BufferRef<u32> {
        let order = self.temp("order", keys.len());
        self.launch("reverse", keys.len(), in_reverse(keys, order));
        self.sort_temps(keys, order);
        if keys.len() > round.len {
            let lines = self.temp("lines", keys.len());
            self.launch("lines", keys.len(), lines_of(order, lines, round.len));
            self.sort_temps(lines, order);
        }
        let winners = self.temp("winners", keys.len() / round.len * round.k);
        self.launch("cut", winners.len(), first_of_each(order, winners, round));
        winners
    }

    fn sort_temps<K: Scalar>(&mut self, keys: BufferRef<K>, values: BufferRef<u32>) {
        let views = [self.graph.view_for(keys, self.span), self.graph.view_for(values, self.span)];
        let arrays = views.map(|view| {
            view.map(|view| Array { element: view.element, shape: view.shape(), view, usage: Usage::Overwrites })
        });
        if let [Ok(keys), Ok(values)] = arrays {
            self.sort(&keys, Some(&values));
        }
    }
}
