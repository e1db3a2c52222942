//! Control flow, patterns and helpers mean what they mean in Rust.

use kernweld::prelude::*;

use crate::agree::agree;
use crate::{ALL, Outcome};

crate::cases! {
    branches_are_expressions on ALL,
    patterns_match on ALL,
    loops_and_their_exits on ALL,
    for_takes_ranges_and_adapters on ALL,
    helpers_return_and_borrow on ALL,
    effects_come_in_order on ALL,
    references_of_every_depth on ALL,
}

const VALUES: [i32; 8] = [-9, -1, 0, 1, 2, 5, 12, 31];

#[allow(clippy::needless_late_init)]
fn branches_are_expressions(device: &Device) -> Outcome {
    agree!(device, VALUES, |a: i32, b| -> [i32; 5] {
        let sign = if a < 0 {
            -1
        } else if a == 0 {
            0
        } else if b > 4 {
            return [a; 5];
        } else {
            1
        };
        let (low, high) = if a < b { (a, b) } else { (b, a) };
        let late;
        if (0..b).contains(&a) {
            late = 3;
        } else {
            let shadowed = a;
            let shadowed = shadowed * 2;
            late = shadowed;
        }
        let block = 'found: {
            if a == b {
                break 'found 100;
            }
            a - b
        };
        [sign, low, high, late, block]
    })
}

fn patterns_match(device: &Device) -> Outcome {
    const DOZEN: i32 = 12;
    agree!(device, VALUES, |a: i32, b| -> [i32; 5] {
        let kind = match a {
            i32::MIN..-1 => 1,
            -1 | 1 => 2,
            DOZEN => 3,
            small @ 2..=5 if small < b => small * 10,
            other => other,
        };
        let both = match (a % 2 == 0, b) {
            (true, 0) => 1,
            (true, _) => 2,
            (false, ..0) => 3,
            (false, b) => b,
        };
        let [first, .., last] = [a, 0, 0, b];
        let (1.., x) = (a, b) else { return [kind, both, first, last, 0] };
        let tested = if let (5, y) = (x, a) { y } else { i32::from(matches!(x, 0 | 2 if a > 1)) };
        [kind, both, first, last, tested]
    })
}

fn loops_and_their_exits(device: &Device) -> Outcome {
    agree!(device, VALUES, |a: i32, b| -> [i32; 4] {
        let (mut n, mut steps) = (a.abs() + 1, 0);
        while n != 1 {
            n = if n % 2 == 0 { n / 2 } else { 3 * n + 1 };
            steps += 1;
        }
        let mut root = 0;
        let found = loop {
            if root * root >= b {
                break root * 2;
            }
            root += 1;
        };
        let mut total = 0;
        'rows: for row in 0..a {
            for column in 0..b {
                match (row + column) % 7 {
                    0 => continue,
                    3 => continue 'rows,
                    6 if row > 8 => break 'rows,
                    5 => break,
                    _ => {}
                }
                let mut fresh = [0; 2];
                fresh[column as usize % 2] += row;
                total += fresh[0] + column;
            }
            total += 1000;
        }
        let (mut x, mut y) = (a.abs(), b.abs());
        while let 1.. = y {
            (x, y) = (y, x % y);
        }
        [steps, found, total, x]
    })
}

fn for_takes_ranges_and_adapters(device: &Device) -> Outcome {
    agree!(device, VALUES, |a: i32, b| -> [i32; 10] {
        let mut hashes = [0_i32; 10];
        let step = b.unsigned_abs() as usize % 4 + 1;
        for i in a..=b {
            mix(&mut hashes[0], i);
        }
        for i in (a..b).step_by(step) {
            mix(&mut hashes[1], i);
        }
        for i in (a..b).step_by(step).rev() {
            mix(&mut hashes[2], i);
        }
        for i in (a..=b).rev().step_by(3).skip(1).take(4) {
            mix(&mut hashes[3], i);
        }
        for i in i32::MAX - 2..=i32::MAX {
            mix(&mut hashes[4], i);
        }
        for i in (a as u8..=255).step_by(100) {
            mix(&mut hashes[5], i as i32);
        }
        for i in (0..u32::MAX).step_by(1 << 30) {
            mix(&mut hashes[6], i as i32);
        }
        for i in (7..u32::MAX).step_by(step << 29) {
            mix(&mut hashes[6], i as i32);
        }
        for i in (a..b).step_by(usize::MAX) {
            mix(&mut hashes[6], i);
        }
        for i in (i32::MAX - 9..i32::MAX - (a & 1)).step_by(step) {
            mix(&mut hashes[6], i);
        }
        for i in (a..b).step_by(usize::MAX - step) {
            mix(&mut hashes[6], i);
        }
        for i in 0..=u32::MAX - (a & 1) as u32 {
            mix(&mut hashes[6], i as i32);
            if i == 3 {
                break;
            }
        }
        let mut list = [a, b, 3, a * b];
        for item in &mut list[1..] {
            *item += 1;
        }
        for (i, (&x, y)) in list.iter().zip(a..b).enumerate() {
            mix(&mut hashes[7], x * y + i as i32);
        }
        for (dx, dy) in [(1, a), (b, -1)] {
            mix(&mut hashes[8], dx - dy);
        }
        for item in list {
            list[3] = 0;
            mix(&mut hashes[9], item + list[3]);
        }
        hashes
    })
}

#[helper]
fn mix(hash: &mut i32, value: i32) -> i32 {
    *hash = hash.wrapping_mul(31).wrapping_add(value);
    value
}

mod library {
    use kernweld::prelude::*;

    #[helper]
    pub fn position<T: Scalar>(list: &[T], wanted: T) -> usize {
        for (i, item) in list.iter().enumerate() {
            if *item == wanted {
                return i;
            }
        }
        list.len()
    }

    #[helper]
    pub fn sort<const N: usize>(list: &mut [i32; N]) {
        for i in 1..N {
            let mut j = i;
            while j > 0 && list[j - 1] > list[j] {
                list.swap(j - 1, j);
                j -= 1;
            }
        }
    }
}

fn helpers_return_and_borrow(device: &Device) -> Outcome {
    use library::sort as sorted;
    agree!(device, VALUES, |a: i32, b| -> [i32; 5] {
        let mut list = [a, 5, b, 0, a - b];
        sorted::<5>(&mut list);
        let (mut first, mut second) = (library::position(&list, 2) as i32, std::cmp::max(a, b));
        std::mem::swap(&mut first, &mut second);
        list[..1].fill(first - 2 * second);
        list
    })
}

fn effects_come_in_order(device: &Device) -> Outcome {
    agree!(device, VALUES, |a: i32, b| -> [i32; 3] {
        let mut log = 1;
        let either = a > 0 && mix(&mut log, b) > 1 || mix(&mut log, a) < 0;
        let sum = log + mix(&mut log, 4) + log;
        let copy = [log, sum];
        let mut changed = copy;
        changed[0] = 0;
        [i32::from(either), copy[0] + changed[0], changed[1]]
    })
}

#[allow(non_snake_case, clippy::needless_borrow)]
fn references_of_every_depth(device: &Device) -> Outcome {
    #[helper]
    const fn last(list: &&[i32]) -> i32 {
        let inner = *list;
        (**list)[inner.len() - 1]
    }
    agree!(device, VALUES, |a: i32, b| -> [i32; 4] {
        let (mut list, K) = ([a, b, 7, 0], b + 1);
        let mut cell = &mut list[3];
        let twice = &mut cell;
        **twice += K;
        let (first, second) = (&list[0], &&list[1]);
        list[2] = first * *second + last(&&list[..2]);
        let [x, _, z, _] = &mut list;
        *x -= *z;
        list
    })
}
