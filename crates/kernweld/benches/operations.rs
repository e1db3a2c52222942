//! Times the library's operations, and on the CPU the obvious `rayon` version of each in turn with it.
//!
//! `cargo bench -p kernweld --bench operations -- [DEVICE [LOG2_LENGTH [OPERATION...]]]`
//!
//! A line has the operation, its least time in ms, and on the CPU `rayon`'s time and the ratio of speeds. It fails if
//! that is below 1. `tools/operations.py` sets the times on CUDA beside PyTorch's.

use std::hint::black_box;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use kernweld::Backend;
use kernweld::prelude::*;
use rayon::prelude::*;

const BINS: usize = 256;
const CHUNK: usize = 1 << 16;

/// It adds the operation on `x`, which is a state that holds uniform floats.
type Build = fn(&mut Graph, BufferRef<f32>);
/// It is given those floats, and as many to store to.
type Plain = fn(&mut [f32], &mut [f32]);

const OPERATIONS: [(&str, Build, Plain); 10] = [
    ("sum", |graph, x| reduce(graph, x, Graph::sum), |x, y| y[0] = x.par_iter().sum()),
    ("map-sum", map_sum, |x, y| y[0] = x.par_iter().map(|x| (x - 0.5) * (x - 0.5)).sum()),
    (
        "argmax",
        |graph, x| reduce(graph, x, Graph::argmax),
        |x, _| {
            black_box(x.par_iter().enumerate().max_by(|a, b| a.1.total_cmp(b.1)));
        },
    ),
    ("scan", scan, plain_scan),
    ("sort", |graph, x| _ = graph.sort(x), |x, _| x.par_sort_by(f32::total_cmp)),
    ("compact", compact, |x, _| _ = black_box(x.par_iter().copied().filter(|&x| x < 0.5).collect::<Vec<_>>())),
    ("histogram", histogram, plain_histogram),
    ("transpose", transpose, plain_transpose),
    ("matmul", matmul, plain_matmul),
    (
        "random",
        |graph, x| _ = graph.random(x, 1),
        |x, _| {
            x.par_iter_mut().for_each_init(fastrand::Rng::new, |dice, x| *x = dice.f32());
        },
    ),
];

fn reduce<R: Data>(
    graph: &mut Graph,
    x: BufferRef<f32>,
    add: fn(&mut Graph, BufferRef<f32>, BufferRef<R>) -> kernweld::NodeRef<'_>,
) {
    let y = graph.output("y", 1);
    add(graph, x, y);
}

fn map_sum(graph: &mut Graph, x: BufferRef<f32>) {
    let squares = graph.temp(x.len());
    graph.map(x, squares, expr!(|x| (x - 0.5) * (x - 0.5)));
    reduce(graph, squares, Graph::sum);
}

fn scan(graph: &mut Graph, x: BufferRef<f32>) {
    let y = graph.output("y", x.len());
    graph.scan(x, y);
}

fn running(start: f32, x: &[f32], y: &mut [f32]) {
    x.iter().zip(y).fold(start, |sum, (x, y)| {
        *y = sum + x;
        *y
    });
}

fn plain_scan(x: &mut [f32], y: &mut [f32]) {
    let totals: Vec<f32> = x.par_chunks(CHUNK).map(|chunk| chunk.iter().sum()).collect();
    let mut starts = vec![0.0; totals.len() + 1];
    running(0.0, &totals, &mut starts[1..]);
    x.par_chunks(CHUNK).zip(y.par_chunks_mut(CHUNK)).zip(starts).for_each(|((x, y), start)| running(start, x, y));
}

fn compact(graph: &mut Graph, x: BufferRef<f32>) {
    let (keep, y, count) = (graph.temp(x.len()), graph.state("y", x.len()), graph.output("count", 1));
    graph.map(x, keep, expr!(|x| u32::from(x < 0.5)));
    graph.compact(x, keep, y, count);
}

fn histogram(graph: &mut Graph, x: BufferRef<f32>) {
    let (bins, y) = (graph.temp(x.len()), graph.output("y", BINS));
    graph.map(x, bins, expr!(|x| (x * BINS as f32) as u32));
    graph.histogram(bins, y);
}

fn plain_histogram(x: &mut [f32], _: &mut [f32]) {
    let count = |chunk: &[f32]| {
        let mut counts = [0_u32; BINS];
        chunk.iter().for_each(|x| counts[(x * BINS as f32) as usize] += 1);
        counts
    };
    black_box(x.par_chunks(CHUNK).map(count).reduce_with(|a, b| std::array::from_fn(|bin| a[bin] + b[bin])));
}

/// The benchmark's state is a square.
fn transpose(graph: &mut Graph, x: BufferRef<f32>) {
    let y = graph.output("y", x.len());
    graph.transpose(x, y);
}

fn plain_transpose(x: &mut [f32], y: &mut [f32]) {
    let side = x.len().isqrt();
    y.par_chunks_mut(side)
        .enumerate()
        .for_each(|(row, y)| y.iter_mut().zip(x[row..].iter().step_by(side)).for_each(|(y, x)| *y = *x));
}

/// Of squares with a quarter of the side.
fn matmul(graph: &mut Graph, x: BufferRef<f32>) {
    let side = x.len().isqrt() / 4;
    let (a, y) = (graph.state::<f32>("a", [side, side]), graph.output("y", [side, side]));
    graph.set_contents(a, &uniform(a.len()));
    graph.matmul(a, a, y);
}

fn plain_matmul(x: &mut [f32], y: &mut [f32]) {
    let side = x.len().isqrt() / 4;
    let a = &x[..side * side];
    y.par_chunks_mut(side).zip(a.par_chunks(side)).for_each(|(y, row)| {
        y.fill(0.0);
        row.iter().zip(a.chunks(side)).for_each(|(factor, b)| y.iter_mut().zip(b).for_each(|(y, b)| *y += factor * b));
    });
}

fn uniform(len: usize) -> Vec<f32> {
    let mut dice = fastrand::Rng::with_seed(1);
    (0..len).map(|_| dice.u32(..1 << 24) as f32 / (1 << 24) as f32).collect()
}

fn milliseconds(work: impl FnOnce()) -> f64 {
    let started = Instant::now();
    work();
    started.elapsed().as_secs_f64() * 1e3
}

fn main() -> kernweld::Result<ExitCode> {
    let arguments: Vec<String> = std::env::args().skip(1).filter(|argument| argument != "--bench").collect();
    let device = Device::open(arguments.first().map_or("auto", String::as_str))?;
    let side = 1_usize << (arguments.get(1).map_or(26, |text| text.parse().expect("the length's log2")) / 2);
    let (data, is_cpu, mut is_slower) = (uniform(side * side), device.info().backend == Backend::Cpu, false);
    let (mut plain_x, mut plain_y) = (data.clone(), data.clone());
    for (name, build, plain) in OPERATIONS {
        if arguments.len() > 2 && !arguments[2..].iter().any(|wanted| wanted == name) {
            continue;
        }
        let mut graph = Graph::new(name);
        let x = graph.state("x", [side, side]);
        build(&mut graph, x);
        let (mut program, mut least, mut rounds) = (device.compile(&graph)?, [f64::INFINITY; 2], 0);
        let started = Instant::now();
        while rounds < 4 || rounds < 200 && started.elapsed() < Duration::from_secs(1) {
            if rounds == 0 || name == "sort" {
                program.write(x, &data)?;
                plain_x.copy_from_slice(&data);
            }
            let mut outcome = Ok(());
            least[0] = least[0].min(milliseconds(|| outcome = program.run()));
            outcome?;
            if is_cpu {
                least[1] = least[1].min(milliseconds(|| plain(black_box(&mut plain_x), black_box(&mut plain_y))));
            }
            rounds += 1;
        }
        let [own, rayon] = least;
        is_slower |= own > rayon;
        println!(
            "{name:10} {own:9.4}{}",
            if is_cpu { format!(" {rayon:9.4} {:6.2}", rayon / own) } else { String::new() }
        );
    }
    Ok(if is_slower { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}
