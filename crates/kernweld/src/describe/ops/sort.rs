//! A least-significant-digit radix sort, with one *round* for each byte of the keys:
//!
//! ```text
//! sort keys          for each byte, from the lowest
//!              =>        counts[digit][g] = how many keys of tile g have that digit
//!                        counts = exclusive scan of counts
//!                        move each key of tile g to counts[digit][g] + its rank among those
//! ```
//!
//! Keys and values are moved as 32-bit words, so one kernel serves every type on every device.

use kernweld_compiler::graph::Array;

use super::scan::{RUN, sum_before};
use super::{CPU_THREADS, Expander, GPU_THREADS, convert, unused};
use crate::Element;
use crate::prelude::*;

/// The values of a digit. A GPU's workgroup has a thread for each.
const DIGITS: usize = GPU_THREADS;
/// The keys that a thread has at a time. More would exceed Apple's 32 KB of workgroup memory.
const MOST_ITEMS: usize = 12;
const LONG_TILE: usize = MOST_ITEMS * GPU_THREADS;
/// With this many keys for each thread, a tile fits WebGPU's 16 KiB.
const FEW_ITEMS: usize = 4;
const SHORT_TILE: usize = FEW_ITEMS * GPU_THREADS;
const CPU_TILE: usize = 256 * MOST_ITEMS * CPU_THREADS;

#[derive(Clone, Copy, PartialEq, Value)]
enum Order {
    Unsigned,
    Signed,
    Float,
}

#[derive(Clone, Copy, Value)]
struct Round {
    len: usize,
    tile: usize,
    key_words: usize,
    value_words: usize,
    order: Order,
    /// The shift that brings a short key's sign to the top of its word.
    spare_bits: u32,
    /// The top word of infinity, for keys that are floats.
    infinity: u32,
    /// Which byte is the digit, counting the top word's from 4.
    byte: u32,
    warps: bool,
}

/// The digit of an unsigned number that sorts as the key does. The two zeros are equal, and so is every NaN.
#[helper]
fn digit(keys: &[u32], index: usize, round: Round) -> usize {
    const SIGN: u32 = 1 << 31;
    let high = keys[(index + 1) * round.key_words - 1] << round.spare_bits;
    let low = if round.key_words == 2 { keys[2 * index] } else { 0 };
    let mut word = if round.byte < 4 { low } else { high };
    let sign = if round.byte < 4 || round.order == Order::Unsigned { 0 } else { SIGN };
    if round.order == Order::Float {
        let magnitude = high & !SIGN | (low != 0) as u32;
        word = if (high >= SIGN) & (magnitude != 0) { !word } else { word | sign };
        word = if magnitude > round.infinity { u32::MAX } else { word };
    } else {
        word ^= sign;
    }
    (word >> (round.byte % 4 * 8)) as usize % DIGITS
}

/// `counts` is `[digits, tiles]`, so its running sums are where each tile's keys of each digit go. A thread loads
/// `BATCH` keys before it counts them.
#[kernel(workgroup_size(THREADS))]
fn count_digits<const THREADS: usize, const BATCH: usize>(keys: &[u32], counts: &mut [u32], round: Round) {
    let (own, local_id) = (workgroup::shared::<[u32; DIGITS]>(), thread::local_x());
    for batch in 0..round.tile / (BATCH * THREADS) {
        let (first, mut digits) = (workgroup::x() * round.tile + batch * BATCH * THREADS + local_id, [DIGITS; BATCH]);
        for item in 0..BATCH {
            digits[item] = digit_or(keys, first + item * THREADS, DIGITS, round);
        }
        for found in digits {
            if found < DIGITS {
                atomic::add(&mut own[found], 1);
            }
        }
    }
    workgroup::barrier();
    for found in (local_id..DIGITS).step_by(THREADS) {
        counts[found * workgroup::count_x() + workgroup::x()] = own[found];
    }
}

/// A key's digit, or `past_the_end` if there is no such key. The load is under no branch, so that a thread's loads are
/// in flight together.
#[helper]
fn digit_or(keys: &[u32], index: usize, past_the_end: usize, round: Round) -> usize {
    let found = digit(keys, index.min(round.len - 1), round);
    if index < round.len { found } else { past_the_end }
}

/// For the CPU.
#[kernel(workgroup_size(1))]
fn move_in_order(
    keys: &[u32],
    values: &[u32],
    to_keys: &mut [u32],
    to_values: &mut [u32],
    starts: &[u32],
    round: Round,
) {
    let (next, first) = (workgroup::shared::<[u32; DIGITS]>(), workgroup::x() * round.tile);
    for found in 0..DIGITS {
        next[found] = starts[found * workgroup::count_x() + workgroup::x()];
    }
    for index in first..round.len.min(first + round.tile) {
        let found = digit(keys, index, round);
        let place = next[found] as usize;
        next[found] += 1;
        for word in 0..round.key_words {
            to_keys[place * round.key_words + word] = keys[index * round.key_words + word];
        }
        for word in 0..round.value_words {
            to_values[place * round.value_words + word] = values[index * round.value_words + word];
        }
    }
}

/// Waits for the threads of a run.
#[helper]
fn meet(warps: bool) {
    if warps {
        subgroup::barrier();
    } else {
        workgroup::barrier();
    }
}

/// How many keys of this digit the thread's run has had before this one. `counts` keeps that for each run.
/// `by_halves` saves memory: it has a mask for each value of a digit's two halves, and not for each digit.
#[helper]
fn rank_in_run(counts: &mut [[u32; DIGITS]; GPU_THREADS / RUN], found: usize, warps: bool, by_halves: bool) -> u32 {
    let masks = workgroup::shared::<[[u32; DIGITS]; GPU_THREADS / RUN]>();
    let half_masks = workgroup::shared::<[[u32; RUN]; GPU_THREADS / RUN]>();
    let (run, own) = (thread::local_x() / RUN, 1_u32 << (thread::local_x() % RUN));
    // A bit for each thread of the run that has this digit.
    let mut peers = u32::MAX;
    if warps {
        for bit in 0..DIGITS.ilog2() {
            let is_set = found & 1 << bit != 0;
            peers &= subgroup::ballot(is_set)[0] ^ if is_set { 0 } else { u32::MAX };
        }
    } else if by_halves {
        let (low, high) = (found % 16, 16 + found / 16);
        atomic::or(&mut half_masks[run][low], own);
        atomic::or(&mut half_masks[run][high], own);
        workgroup::barrier();
        peers = half_masks[run][low] & half_masks[run][high];
    } else {
        atomic::or(&mut masks[run][found], own);
        workgroup::barrier();
        peers = masks[run][found];
    }
    let (earlier, below) = (counts[run][found], (peers & (own - 1)).count_ones());
    meet(warps);
    if below == 0 {
        counts[run][found] = earlier + peers.count_ones();
        if !warps && !by_halves {
            masks[run][found] = 0;
        }
    }
    if !warps && by_halves {
        half_masks[run][thread::local_x() % RUN] = 0;
    }
    meet(warps);
    earlier + below
}

/// Each run of threads has a stretch of the tile.
#[helper]
fn index_of(item: usize, items: usize) -> usize {
    (workgroup::x() * GPU_THREADS + thread::local_x() / RUN * RUN) * items + item * RUN + thread::local_x() % RUN
}

/// Moves a tile by way of `staging`, where it lies in order, so that neighbouring threads store to neighbouring cells.
#[helper]
fn move_words<const ITEMS: usize>(
    from: &[u32],
    to: &mut [u32],
    words: usize,
    staging: &mut [u32],
    (ranks, places): ([u32; ITEMS], [u32; ITEMS]),
    len: usize,
) {
    for word in 0..words {
        workgroup::barrier();
        for item in 0..ITEMS {
            staging[ranks[item] as usize] = from[index_of(item, ITEMS).min(len - 1) * words + word];
        }
        workgroup::barrier();
        for item in 0..ITEMS {
            let rank = item * GPU_THREADS + thread::local_x();
            if workgroup::x() * ITEMS * GPU_THREADS + rank < len {
                to[places[item] as usize * words + word] = staging[rank];
            }
        }
    }
}

/// For GPUs. What lies past the end has the last digit, so it stays at the end of its tile.
#[kernel(workgroup_size(GPU_THREADS))]
fn move_by_ranks<const ITEMS: usize, const TILE: usize>(
    keys: &[u32],
    values: &[u32],
    to_keys: &mut [u32],
    to_values: &mut [u32],
    starts: &[u32],
    round: Round,
) {
    let counts = workgroup::shared::<[[u32; DIGITS]; GPU_THREADS / RUN]>();
    let (shifts, staging) = (workgroup::shared::<[u32; DIGITS]>(), workgroup::shared::<[u32; TILE]>());
    let (local_id, mut digits, mut ranks, mut places) = (thread::local_x(), [0; ITEMS], [0; ITEMS], [0; ITEMS]);
    let start = starts[local_id * workgroup::count_x() + workgroup::x()];
    for item in 0..ITEMS {
        digits[item] = digit_or(keys, index_of(item, ITEMS), DIGITS - 1, round);
    }
    for item in 0..ITEMS {
        ranks[item] = rank_in_run(counts, digits[item], round.warps, ITEMS == FEW_ITEMS);
    }
    workgroup::barrier();

    // Each thread takes one digit, and turns the runs' counts of it into their first ranks in the tile.
    let mut total = 0;
    for run in 0..GPU_THREADS / RUN {
        total += counts[run][local_id];
    }
    let (mut first, _) = sum_before(total, round.warps);
    shifts[local_id] = start - first;
    for run in 0..GPU_THREADS / RUN {
        (counts[run][local_id], first) = (first, first + counts[run][local_id]);
    }
    workgroup::barrier();

    for item in 0..ITEMS {
        ranks[item] += counts[local_id / RUN][digits[item]];
        staging[ranks[item] as usize] = ranks[item] + shifts[digits[item]];
    }
    workgroup::barrier();
    for item in 0..ITEMS {
        places[item] = staging[item * GPU_THREADS + local_id];
    }
    move_words::<ITEMS>(keys, to_keys, round.key_words, staging, (ranks, places), round.len);
    move_words::<ITEMS>(values, to_values, round.value_words, staging, (ranks, places), round.len);
}

impl Expander<'_> {
    pub(super) fn sort(&mut self, keys: &Array, values: Option<&Array>) {
        let (len, key_bytes) = (keys.elements() as usize, keys.element.size() as u32);
        if len < 2 {
            return;
        }
        let key_words = self.words(keys, len);
        let mut from = [key_words, values.map_or(unused(key_words), |values| self.words(values, len))];
        let mut to = [self.temp("moved keys", key_words.len()), from[1]];
        if values.is_some() {
            to[1] = self.temp("moved values", from[1].len());
        }
        let (order, infinity) = match keys.element {
            Element::F16 => (Order::Float, u32::from(half::f16::INFINITY.to_bits()) << 16),
            Element::BF16 | Element::F32 => (Order::Float, f32::INFINITY.to_bits()),
            Element::F64 => (Order::Float, (f64::INFINITY.to_bits() >> 32) as u32),
            Element::I8 | Element::I16 | Element::I32 | Element::I64 => (Order::Signed, 0),
            _ => (Order::Unsigned, 0),
        };
        let tile = match self.is_gpu() {
            false => CPU_TILE.min(len.next_multiple_of(MOST_ITEMS * CPU_THREADS)),
            true if self.has_workgroup_bytes(32 << 10) => LONG_TILE,
            true => SHORT_TILE,
        };
        let [key_words, value_words] = from.map(|words| words.len() / len);
        let (spare_bits, warps) = (32_u32.saturating_sub(8 * key_bytes), self.has_warps());
        let (tiles, counts) =
            (Grid::groups(len.div_ceil(tile)), self.temp("digit counts", DIGITS * len.div_ceil(tile)));
        for byte in 8 - key_bytes..8 {
            let round = Round { len, tile, key_words, value_words, order, spare_bits, infinity, byte, warps };
            let (count, moves) = if self.is_gpu() && tile == LONG_TILE {
                (
                    count_digits::<GPU_THREADS, MOST_ITEMS>(from[0], counts, round),
                    move_by_ranks::<MOST_ITEMS, LONG_TILE>(from[0], from[1], to[0], to[1], counts, round),
                )
            } else if self.is_gpu() {
                (
                    count_digits::<GPU_THREADS, FEW_ITEMS>(from[0], counts, round),
                    move_by_ranks::<FEW_ITEMS, SHORT_TILE>(from[0], from[1], to[0], to[1], counts, round),
                )
            } else {
                (
                    count_digits::<CPU_THREADS, 1>(from[0], counts, round),
                    move_in_order(from[0], from[1], to[0], to[1], counts, round),
                )
            };
            self.launch_overwriting("count digits", tiles, count, &[1]);
            self.running_sums(counts, counts, true);
            self.launch_overwriting("move", tiles, moves, &[2, 3]);
            std::mem::swap(&mut from, &mut to);
        }
        for (operand, sorted) in std::iter::once(keys).chain(values).zip(from) {
            let restore = match cell_bytes(operand, len) {
                1 => convert::<u32, u8>(sorted, self.handle(operand), 0_u8),
                2 => convert::<u32, u16>(sorted, self.handle(operand), 0_u16),
                _ if sorted != self.handle(operand) => convert::<u32, u32>(sorted, self.handle(operand), 0_u32),
                _ => continue,
            };
            self.launch("copy back", sorted.len(), restore);
        }
    }

    /// The words of `len` items. If an item is not whole words, each of its elements is copied into one.
    fn words(&mut self, operand: &Array, len: usize) -> BufferRef<u32> {
        match cell_bytes(operand, len) {
            1 => self.widened::<u8, u32>(self.handle(operand)),
            2 => self.widened::<u16, u32>(self.handle(operand)),
            _ => self.handle(operand),
        }
    }
}

/// How many bytes of an operand go into one word.
fn cell_bytes(operand: &Array, len: usize) -> u64 {
    if (operand.bytes() / len as u64).is_multiple_of(4) { 4 } else { operand.element.size() }
}
