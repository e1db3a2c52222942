//! Each library operation against plain Rust. `KERNWELD_LARGE=1` adds the length 2^24 + 1, and every other type.

pub mod graphs;
pub mod products;
mod trial;

use std::cmp::Ordering;

use kernweld::prelude::*;
use kernweld::{bf16, f16};

use crate::{ALL, Outcome};
use trial::{Trial, is_large, lengths, numbers, value};

crate::cases! {
    sums on ALL,
    extremes on ALL,
    reductions_along_an_axis on ALL,
    scans on ALL,
    sorts on ALL,
    greatest_few on ALL,
    compaction on ALL,
    histograms on ALL,
    transposes on ALL,
    random_numbers on ALL,
    every_type on ALL,
    within_webgpus_defaults on &["cuda", "vulkan", "metal", "dx12"],
}

fn is_nan<T: Scalar>(x: T) -> bool {
    value(x).is_nan()
}

fn sum<T: Scalar>(trial: &mut Trial, data: &[T]) {
    let (x, y) = (trial.given(data), trial.expected(&[data.iter().fold(0_i64, |sum, x| sum + x.cast::<i64>()).cast()]));
    trial.graph.sum(x, y);
}

fn sums(device: &Device) -> Outcome {
    let mut trial = Trial::new(device);
    for len in lengths(&[32, 4096, 8192]) {
        sum(&mut trial, &numbers::<f32>(len, -3..4));
    }
    sum(&mut trial, &[i32::MAX, 1, 1]);
    let (x, y) = (trial.given(&[1.0, f32::INFINITY, f32::NAN]), trial.expected(&[f32::INFINITY, f32::NAN]));
    trial.graph.sum(x.slice(..2), y.slice(..1));
    trial.graph.sum(x.slice(1..), y.slice(1..));

    // One long serial sum would stop at 2^24 ones, and be off by a percent for a million tenths.
    let len = if is_large() { (1 << 24) + 1 } else { 100_000 };
    for (term, len) in [(0.1_f32, len), (1.0, len), (1.0, len + len / 2)] {
        let (x, y) = (trial.graph.temp(len), trial.near(&[(f64::from(term) * len as f64) as f32], 2e-6));
        trial.graph.fill(x, term);
        trial.graph.sum(x, y);
    }
    trial.run()
}

/// As NumPy has it.
fn position_of<T: Scalar>(data: &[T], wanted: Ordering) -> usize {
    let beats =
        |best: usize, next: usize| if data[next].partial_cmp(&data[best]) == Some(wanted) { next } else { best };
    data.iter().position(|&x| is_nan(x)).unwrap_or_else(|| (0..data.len()).fold(0, beats))
}

fn extreme<T: Scalar>(trial: &mut Trial, data: &[T]) {
    let [least, greatest] = [Ordering::Less, Ordering::Greater].map(|wanted| position_of(data, wanted));
    let (x, y) = (trial.given(data), trial.equal_in_value(&[data[least], data[greatest]]));
    let places = trial.expected(&[least as u32, greatest as u32]);
    trial.graph.min(x, y.slice(..1));
    trial.graph.max(x, y.slice(1..));
    trial.graph.argmin(x, places.slice(..1));
    trial.graph.argmax(x, places.slice(1..));
}

fn extremes(device: &Device) -> Outcome {
    let mut trial = Trial::new(device);
    for (turn, len) in lengths(&[4096, 8192]).into_iter().filter(|&len| len > 0).enumerate() {
        let mut data = numbers::<f32>(len, -500..500);
        match turn % 3 {
            2 => (data[len / 2], data[len - 1]) = (-f32::NAN, f32::NAN),
            1 => data[len - 1] = 1e3,
            _ => {}
        }
        extreme(&mut trial, &data);
    }
    extreme(&mut trial, &[f32::NEG_INFINITY; 9000]);
    extreme(&mut trial, &[0.0, -0.0, 0.0_f32]);
    extreme(&mut trial, &[u32::MAX; 9]);
    trial.run()
}

fn reductions_along_an_axis(device: &Device) -> Outcome {
    let mut trial = Trial::new(device);
    for (shape, axis) in
        [([70, 3, 5], 0), ([4, 33, 17], 1), ([7, 5, 3], 2), ([3, 2, 100], 2), ([1, 2, 8193], 2), ([32, 32, 33], 2)]
    {
        let (len, inner) = (shape[axis], shape[axis + 1..].iter().product::<usize>());
        let mut data = numbers::<f32>(shape.iter().product(), -9..9);
        data[inner] = f32::NAN;
        let line = |n: usize| (0..len).map(|k| data[(n / inner * len + k) * inner + n % inner]).collect::<Vec<_>>();
        let lines: Vec<_> = (0..data.len() / len).map(line).collect();
        let x = trial.shaped(&data, &shape);
        let sums = trial.equal_in_value(&Vec::from_iter(lines.iter().map(|line| line.iter().sum::<f32>())));
        let least = trial.expected(&Vec::from_iter(lines.iter().map(|line| line[position_of(line, Ordering::Less)])));
        let places =
            trial.expected(&Vec::from_iter(lines.iter().map(|line| position_of(line, Ordering::Greater) as u32)));
        trial.graph.sum_axis(x, axis, sums);
        trial.graph.min_axis(x, axis, least);
        trial.graph.argmax_axis(x, axis, places);
    }
    let (rows, sums) = (trial.shaped(&[1, 2, 3, 4, 5, 6], &[3, 2]), trial.expected(&[8, 10]));
    trial.graph.sum_axis(rows.slice(2..), 0, sums);
    let (none, zeros) = (trial.shaped::<i32>(&[], &[3, 0]), trial.changed(&[7; 3], &[0; 3]));
    trial.graph.sum_axis(none, 1, zeros);
    trial.graph.max_axis(none, 0, zeros.slice(..0));
    trial.run()
}

fn scan<T: Scalar>(trial: &mut Trial, data: &[T]) {
    let running = data.iter().scan(0, |sum, x| {
        *sum += x.cast::<i64>();
        Some(sum.cast::<T>())
    });
    let sums: Vec<T> = std::iter::once(T::ZERO).chain(running).collect();
    let (x, y, in_place) = (trial.given(data), trial.expected(&sums[1..]), trial.changed(data, &sums[..data.len()]));
    trial.graph.scan(x, y);
    trial.graph.exclusive_scan(in_place, in_place);
}

fn scans(device: &Device) -> Outcome {
    let mut trial = Trial::new(device);
    for len in lengths(&[2048, 3840, 5888]).into_iter().chain(is_large().then_some(256 * 5888 + 1)) {
        scan(&mut trial, &numbers::<f32>(len, -3..4));
    }
    let (x, y) = (
        trial.given(&[1.0, f32::INFINITY, 1.0, f32::NAN, 1.0]),
        trial.expected(&[0.0, 1.0, f32::INFINITY, f32::INFINITY, f32::NAN]),
    );
    trial.graph.exclusive_scan(x, y);
    let shifted = trial.changed(&[1; 5001], &Vec::from_iter((0..=5000).map(|sum| sum.max(1))));
    trial.graph.scan(shifted.slice(..5000), shifted.slice(1..));

    let len = if is_large() { (1 << 24) + 1 } else { 30_000 };
    let (tenths, sums) =
        (trial.graph.temp(len), trial.near(&Vec::from_iter((1..=len).map(|count| count as f32 * 0.1)), 4e-6));
    trial.graph.fill(tenths, 0.1);
    trial.graph.scan(tenths, sums);
    trial.run()
}

/// Each value is made from the position of its key.
fn sort<T: Scalar, V: Data + std::fmt::Debug>(trial: &mut Trial, data: &[T], value_at: impl Fn(usize) -> V) {
    let mut order = Vec::from_iter(0..data.len());
    order.sort_by(|&a, &b| data[a].partial_cmp(&data[b]).unwrap_or(is_nan(data[a]).cmp(&is_nan(data[b]))));
    let keys = trial.changed(data, &Vec::from_iter(order.iter().map(|&at| data[at])));
    let values = trial
        .changed(&Vec::from_iter((0..data.len()).map(&value_at)), &Vec::from_iter(order.into_iter().map(value_at)));
    trial.graph.sort_by_key(keys, values);
}

fn sorts(device: &Device) -> Outcome {
    let mut trial = Trial::new(device);
    let special = [f32::NAN, -f32::NAN, 0.0, -0.0, f32::INFINITY, f32::NEG_INFINITY, 1e-40, -1e-40, 1.0];
    for len in lengths(if device.info().backend == kernweld::Backend::Cpu { &[49_152] } else { &[3072] }) {
        let key = |bits: u32| special.get(bits as usize % 20).copied().unwrap_or(f32::from_bits(bits));
        sort(&mut trial, &Vec::from_iter(numbers(len, 0..1 << 32).into_iter().map(key)), |at| at as u32);
    }
    let doubles = [
        1.0,
        f64::NAN,
        1.0 - f64::EPSILON,
        -0.0,
        f64::from_bits(f64::INFINITY.to_bits() + 1),
        0.0,
        -5e-324,
        f64::INFINITY,
    ];
    sort(&mut trial, &doubles, |at| [at as f32; 3]);
    let middle = trial.changed(&[9, 3, -1, 2, 0], &[9, -1, 2, 3, 0]);
    trial.graph.sort(middle.slice(1..4));
    trial.run()
}

/// The first `k` of a stable sort of each line, in descending order.
fn top<T: Scalar>(trial: &mut Trial, data: &[T], lines: usize, k: usize) {
    let (len, mut values, mut indices) = (data.len() / lines, Vec::new(), Vec::new());
    for line in data.chunks(len) {
        let mut order = Vec::from_iter(0..len);
        order.sort_by(|&a, &b| line[b].partial_cmp(&line[a]).unwrap_or(is_nan(line[b]).cmp(&is_nan(line[a]))));
        values.extend(order[..k].iter().map(|&at| line[at]));
        indices.extend(order[..k].iter().map(|&at| at as u32));
    }
    let (x, values, indices) = (trial.shaped(data, &[lines, len]), trial.expected(&values), trial.expected(&indices));
    trial.graph.top_k(x, values, indices);
}

fn greatest_few(device: &Device) -> Outcome {
    let mut trial = Trial::new(device);
    let special = [1.0, -0.0, f32::NEG_INFINITY, -f32::NAN, 0.0, f32::INFINITY, -1e-40, f32::NAN, -0.0, 1.0];
    top(&mut trial, &special, 1, special.len());
    top(&mut trial, &special, 2, 0);
    top(&mut trial, &[i32::MIN; 1001], 1, 7);
    let large = [(1, 50_257, 50), (3000, 1000, 100), (1, (1 << 24) + 1, 3)].into_iter().filter(|_| is_large());
    for (lines, len, k) in [(1, 1, 1), (1, 5003, 2), (70, 100, 5), (2, 600, 130)].into_iter().chain(large) {
        let mut data = numbers::<f32>(lines * len, -300..300);
        data[len - 1] = f32::NAN;
        top(&mut trial, &data, lines, k);
    }
    let (in_place, places) = (trial.changed(&[3, 9, -1, 4], &[9, 4, -1, 4]), trial.expected(&[1, 3]));
    trial.graph.top_k(in_place, in_place.slice(..2), places);
    let (rows, past) = (trial.shaped(&[1.0; 6], &[2, 3]), trial.graph.param("past", 2_u32));
    let (values, places) = (trial.expected(&[f32::NEG_INFINITY; 2]), trial.expected(&[0, 1]));
    trial.graph.top_k(trial.graph.view(rows, past), values, places);
    trial.run()
}

fn compact<T: Data + std::fmt::Debug>(trial: &mut Trial, data: &[T], keep: &[u32], room: usize) {
    let mut kept: Vec<T> = data.iter().zip(keep).filter(|(_, keep)| **keep != 0).map(|(x, _)| *x).collect();
    let (x, keep, count) = (trial.given(data), trial.given(keep), trial.changed(&[77], &[kept.len() as u32]));
    kept.resize(room, T::zeroed());
    let y = trial.expected(&kept);
    trial.graph.compact(x, keep, y, count);
}

fn compaction(device: &Device) -> Outcome {
    let mut trial = Trial::new(device);
    for len in lengths(&[2048, 3840]) {
        compact(&mut trial, &Vec::from_iter(0..len as u32), &numbers(len, 0..3), len);
    }
    compact(&mut trial, &[f32::NAN, 1.0, 2.0], &[u32::MAX, 7, 1], 2);
    compact(&mut trial, &[Vec3::splat(1.0_f32), Vec3::splat(2.0), Vec3::new(3.0, 4.0, 5.0)], &[1, 0, 1], 3);
    let (in_place, count) = (trial.changed(&[0, 5, 0, 6], &[5, 6, 0, 6]), trial.expected(&[2]));
    trial.graph.compact(in_place, in_place, in_place, count);
    trial.run()
}

fn histograms(device: &Device) -> Outcome {
    let mut trial = Trial::new(device);
    let others = [(100, 0), (9000, 4096), (9000, 4097), (9000, 140_000)];
    for (len, bins) in lengths(&[1024, 8192]).into_iter().map(|len| (len, 10)).chain(others) {
        let (mut data, mut counts) = (numbers::<u32>(len, 0..bins as i64 + 3), vec![0; bins]);
        data.iter_mut().skip(5).take(1).for_each(|bin| *bin = u32::MAX);
        data.iter().filter(|&&bin| (bin as usize) < bins).for_each(|&bin| counts[bin as usize] += 1);
        let (x, y) = (trial.given(&data), trial.changed(&vec![9; bins], &counts));
        trial.graph.histogram(x, y);
    }
    trial.run()
}

fn transpose<T: Scalar>(trial: &mut Trial, rows: usize, columns: usize) {
    let data = numbers::<T>(rows * columns, 0..1000);
    let turned = Vec::from_iter((0..data.len()).map(|at| data[at % rows * columns + at / rows]));
    let (x, y) = (trial.shaped(&data, &[rows, columns]), trial.expected(&turned));
    trial.graph.transpose(x, y);
}

fn transposes(device: &Device) -> Outcome {
    let mut trial = Trial::new(device);
    let large = [(97 * 257, 673), (1, (1 << 24) + 1)].into_iter().filter(|_| is_large());
    for (rows, columns) in [(0, 3), (1, 1), (3, 100), (31, 33), (32, 64), (65, 9)].into_iter().chain(large) {
        transpose::<f32>(&mut trial, rows, columns);
    }
    let square = trial.graph.state("square", [2, 2]);
    trial.graph.set_contents(square, &[1, 2, 3, 4]);
    trial.graph.transpose(square, square);
    trial.expect(square, &[1, 3, 2, 4]);
    trial.run()
}

fn threefry(seed: u64, index: u32) -> [u32; 2] {
    let keys = [seed as u32, (seed >> 32) as u32, seed as u32 ^ (seed >> 32) as u32 ^ 0x1bd1_1bda];
    (0..20).fold([index.wrapping_add(keys[0]), keys[1]], |[a, b], round| {
        let a = a.wrapping_add(b);
        let (b, turn) = (b.rotate_left([13, 15, 26, 6, 17, 29, 16, 24][round % 8]) ^ a, round / 4 + 1);
        let added =
            if round % 4 == 3 { [keys[turn % 3], keys[(turn + 1) % 3].wrapping_add(turn as u32)] } else { [0; 2] };
        [a.wrapping_add(added[0]), b.wrapping_add(added[1])]
    })
}

fn random_numbers(device: &Device) -> Outcome {
    assert_eq!(threefry(0, 0), [0x6b20_0159, 0x99ba_4efe], "the published answer");
    let (mut trial, seed) = (Trial::new(device), 0x0123_4567_89ab_cdef_u64);
    let words = |seed, len: usize| (0..len as u32).map(move |index| threefry(seed, index));
    for (seed, len) in (seed + 1..).zip(lengths(&[256])) {
        let y = trial.expected(&Vec::from_iter(words(seed, len).map(|[a, _]| (a >> 8) as f32 / (1 << 24) as f32)));
        trial.graph.random(y, seed);
    }
    let (bits, param) =
        (trial.expected(&Vec::from_iter(words(7, 100).map(|[a, _]| a))), trial.graph.param("seed", 7_u32));
    trial.graph.random(bits, param);
    let halves = trial.expected(&Vec::from_iter(words(2, 100).map(|[a, _]| f16::from_f32((a >> 21) as f32 / 2048.0))));
    trial.graph.repeat(3, |graph, pass| _ = graph.random(halves, pass));
    let coarse = trial.expected(&Vec::from_iter(words(4, 100).map(|[a, _]| bf16::from_f32((a >> 24) as f32 / 256.0))));
    trial.graph.random(coarse, 4);
    let signed = trial.expected(&Vec::from_iter(words(5, 100).map(|[a, _]| a as i8)));
    trial.graph.random(signed, 5);
    if trial.limits.f64 {
        let fraction = |[a, b]: [u32; 2]| (u64::from(a) << 21 | u64::from(b) >> 11) as f64 / (1_u64 << 53) as f64;
        let (y, param) =
            (trial.expected(&Vec::from_iter(words(seed, 100).map(fraction))), trial.graph.param("long", seed));
        trial.graph.random(y, param);
    }
    trial.run()?;

    let mut graph = Graph::new("a fixed seed and a param");
    let (y, param) = (graph.output::<u32>("y", 2), graph.param("seed", 7_u64));
    graph.random(y.slice(..1), seed);
    graph.random(y.slice(1..), param);
    let mut program = device.compile(&graph)?;
    program.run()?;
    assert_eq!(program.read(y)?, [threefry(seed, 0)[0], threefry(7, 0)[0]]);

    let (mut graph, len) = (Graph::new("normal"), 40_000);
    let y = graph.output::<f32>("y", len);
    graph.random_normal(y, 1);
    let drawn = crate::agree::result(device, &graph, y)?;
    for (power, moment, variance) in [(1, 0.0, 1.0), (2, 1.0, 2.0), (3, 0.0, 15.0), (4, 3.0, 96.0)] {
        let mean = drawn.iter().map(|&x| f64::from(x).powi(power)).sum::<f64>() / len as f64;
        assert!((mean - moment).abs() < 4.0 * (variance / len as f64).sqrt(), "moment {power} is {mean}");
    }
    Ok(())
}

fn every_type(device: &Device) -> Outcome {
    fn each_operation<T: Scalar>(device: &Device) -> Outcome {
        let (mut trial, data) = (Trial::new(device), numbers::<T>(if is_large() { 9000 } else { 100 }, -3..4));
        let small = Vec::from_iter(data.iter().map(|&x| if value(x) > 1e4 { T::ONE } else { x }));
        sum(&mut trial, &small);
        scan(&mut trial, &small);
        extreme(&mut trial, &data);
        sort(&mut trial, &data, |at| (at % 200).cast::<T>());
        compact(&mut trial, &data, &numbers(data.len(), 0..2), data.len());
        transpose::<T>(&mut trial, 9, 35);
        products::product::<T>(&mut trial, [&[5, 18], &[18, 7]], [false; 2]);
        top(&mut trial, &data, 2, 3);
        trial.run()
    }
    let limits = device.info().limits;
    each_operation::<f16>(device)?;
    if !is_large() && device.info().backend != kernweld::Backend::Reference {
        return Ok(());
    }
    each_operation::<bf16>(device)?;
    each_operation::<i8>(device)?;
    each_operation::<u8>(device)?;
    each_operation::<i16>(device)?;
    each_operation::<u16>(device)?;
    each_operation::<i32>(device)?;
    each_operation::<u32>(device)?;
    each_operation::<i64>(device)?;
    each_operation::<u64>(device)?;
    if limits.f64 { each_operation::<f64>(device) } else { Ok(()) }
}

fn within_webgpus_defaults(device: &Device) -> Outcome {
    let (mut trial, data) = (Trial::new(device), numbers::<u32>(5000, 0..1 << 32));
    let limits = trial.within.insert(device.info().limits);
    (limits.max_workgroup_memory_bytes, limits.max_bindings, limits.max_workgroup_threads) = (16 << 10, 8, 256);
    scan(&mut trial, &numbers::<f32>(5000, -3..4));
    scan(&mut trial, &numbers::<i64>(3000, -3..4));
    sort(&mut trial, &data, |at| at as u32);
    compact(&mut trial, &data, &numbers(data.len(), 0..2), data.len());
    trial.run()
}
