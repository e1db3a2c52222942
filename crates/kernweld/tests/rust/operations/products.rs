//! `matmul` against plain Rust. The elements are small whole numbers, so every order of addition gives the same sums.

use kernweld::prelude::*;
use kernweld::{Backend, CompileOptions, ErrorKind, Factor, Language, Limits, Plan, bf16, f16};

use super::trial::{Trial, is_large, numbers};
use crate::{ALL, Outcome, assert_fails};

crate::cases! {
    matrices on ALL,
    transposed_matrices on ALL,
    batches on ALL,
    vectors on ALL,
    narrow_floats on ALL,
    long_sums_and_large_tiles on ALL,
    random_shapes on ALL,
    views_that_move on ALL,
    transposes_become_flags on ALL,
    elementwise_work_follows on ALL,
    plans_have_no_needless_launch on &["reference"],
    tiles_move_quads on &["reference"],
    mistakes_are_named on &["reference"],
}

const PLAIN: [bool; 2] = [false; 2];
const FLAGS: [[bool; 2]; 4] = [PLAIN, [false, true], [true, false], [true, true]];

/// The shape of the product and its elements, as NumPy has them. The shapes are those before any transposition.
fn expected(data: [&[i64]; 2], shapes: [&[usize]; 2], transposed: [bool; 2]) -> (Vec<usize>, Vec<i64>) {
    // Each axis has a length and a step. The last two are the operand's side of the result, and `k`.
    let rank = shapes[0].len().max(shapes[1].len()).max(2);
    let [a, b] = [0, 1].map(|which| {
        let shape = shapes[which];
        let mut axes: Vec<_> =
            (0..shape.len()).map(|at| (shape[at], shape[at + 1..].iter().product::<usize>())).collect();
        axes.splice(..0, vec![(1, 0); rank - shape.len()]);
        if shape.len() > 1 && transposed[which] == (which == 0) {
            axes.swap(rank - 2, rank - 1);
        }
        axes
    });
    let batch: Vec<usize> = a.iter().zip(&b).take(rank - 2).map(|(a, b)| if a.0 == 1 { b.0 } else { a.0 }).collect();
    let ([(m, row), (k, along_a)], [(n, column), (_, along_b)]) =
        ([a[rank - 2], a[rank - 1]], [b[rank - 2], b[rank - 1]]);
    let element = |at: usize| {
        let (mut rest, mut starts) = (at / n / m, [at / n % m * row, at % n * column]);
        for (axis, len) in batch.iter().enumerate().rev() {
            starts = [starts[0] + rest % len % a[axis].0 * a[axis].1, starts[1] + rest % len % b[axis].0 * b[axis].1];
            rest /= len;
        }
        (0..k).map(|d| data[0][starts[0] + d * along_a] * data[1][starts[1] + d * along_b]).sum()
    };
    let sides = [(m, shapes[0]), (n, shapes[1])].into_iter().filter(|(_, shape)| shape.len() > 1).map(|(side, _)| side);
    let shape: Vec<usize> = batch.iter().copied().chain(sides).collect();
    let elements = (0..shape.iter().product()).map(element).collect();
    (if shape.is_empty() { vec![1] } else { shape }, elements)
}

fn cast<T: Scalar>(data: &[i64]) -> Vec<T> {
    data.iter().map(|x| x.cast()).collect()
}

fn flagged<T: Scalar>(factor: impl Into<Factor<T>>, is_transposed: bool) -> Factor<T> {
    if is_transposed { factor.into().transposed() } else { factor.into() }
}

/// Two inputs, and the shape and the elements of their product.
fn operands<A: Scalar, B: Scalar>(
    trial: &mut Trial,
    shapes: [&[usize]; 2],
    transposed: [bool; 2],
) -> (BufferRef<A>, BufferRef<B>, Vec<usize>, Vec<i64>) {
    let [a, b] =
        [0, 1].map(|which| numbers::<i64>(shapes[which].iter().product::<usize>() + which, -2..3).split_off(which));
    let (shape, result) = expected([&a, &b], shapes, transposed);
    (trial.shaped(&cast(&a), shapes[0]), trial.shaped(&cast(&b), shapes[1]), shape, result)
}

pub fn product<T: Scalar>(trial: &mut Trial, shapes: [&[usize]; 2], transposed: [bool; 2]) {
    let (a, b, shape, result) = operands::<T, T>(trial, shapes, transposed);
    let c = trial.shaped_in_value(&cast::<T>(&result), &shape);
    trial.graph.matmul(flagged(a, transposed[0]), flagged(b, transposed[1]), c);
}

fn widening<A: Float, B: Float, C: Float>(trial: &mut Trial, shapes: [&[usize]; 2], transposed: [bool; 2]) {
    let (a, b, shape, result) = operands::<A, B>(trial, shapes, transposed);
    let c = trial.shaped_in_value(&cast::<C>(&result), &shape);
    trial.graph.matmul(flagged(a.widened(), transposed[0]), flagged(b.widened(), transposed[1]), c);
}

/// The shapes of matrices that lie in memory as the flags say.
fn laid_out([m, k, n]: [usize; 3], [a, b]: [bool; 2]) -> [[usize; 2]; 2] {
    [if a { [k, m] } else { [m, k] }, if b { [n, k] } else { [k, n] }]
}

fn of_sides<T: Scalar>(trial: &mut Trial, sides: [usize; 3], transposed: [bool; 2]) {
    let [a, b] = laid_out(sides, transposed);
    product::<T>(trial, [&a, &b], transposed);
}

/// Whether it has the time for products of millions of terms.
fn is_fast(device: &Device) -> bool {
    is_large() || !device.info().software && device.info().backend != Backend::Reference
}

fn matrices(device: &Device) -> Outcome {
    let mut trial = Trial::new(device);
    let large = [[97 * 257, 3, 673], [1100, 300, 1030]].into_iter().filter(|_| is_large());
    for sides in [[0, 2, 3], [2, 0, 3], [1, 1, 1], [63, 17, 65], [64, 16, 64], [130, 31, 3]].into_iter().chain(large) {
        of_sides::<f32>(&mut trial, sides, PLAIN);
    }
    // TF32 would lose the last term, and the NaN must stay in its own row.
    let fine = 1.0 + f32::EPSILON;
    let (a, b) =
        (trial.shaped(&[9.0, 9.0, fine, 0.0, f32::NAN, 0.0], &[3, 2]), trial.shaped(&[1.0, 2.0, 0.0, 0.0], &[2, 2]));
    let c = trial.expected(&[0.0, fine, 2.0 * fine, f32::NAN, f32::NAN]);
    trial.graph.matmul(a.slice(2..), b, c.slice(1..));
    // A kernel that repeats the last element past an edge must not multiply that by zero.
    let endless = Vec::from_iter((0..42).map(|at| if at % 21 == 20 { f32::INFINITY } else { 1.0 }));
    let (a, b) = (trial.shaped(&endless, &[2, 21]), trial.shaped(&[1.0; 42], &[21, 2]));
    let c = trial.expected(&[f32::INFINITY; 8]);
    trial.graph.matmul(a, b, c.slice(..4));
    trial.graph.matmul(a.slice(..21), b, c.slice(4..6));
    trial.graph.matmul(a, b.slice(1..22), c.slice(6..));
    trial.run()
}

/// Floats may go to a library, and integers never do.
fn transposed_matrices(device: &Device) -> Outcome {
    let mut trial = Trial::new(device);
    for flags in &FLAGS[1..] {
        of_sides::<f32>(&mut trial, [20, 36, 68], *flags);
        of_sides::<i32>(&mut trial, [66, 19, 7], *flags);
    }
    trial.run()
}

fn batches(device: &Device) -> Outcome {
    let mut trial = Trial::new(device);
    let cases: [([&[usize]; 2], _); 10] = [
        ([&[3, 20, 5], &[3, 18, 5]], [false, true]),
        ([&[2, 3, 7, 5], &[5, 19]], PLAIN),
        ([&[3, 5, 20], &[5, 19]], [true, false]),
        ([&[17, 4], &[3, 4, 16]], PLAIN),
        ([&[2, 1, 17, 4], &[3, 4, 16]], PLAIN),
        ([&[50, 3, 3], &[50, 3, 3]], [true, false]),
        ([&[2, 1, 2, 1, 2, 3], &[1, 3, 1, 2, 3, 2]], PLAIN),
        ([&[3, 5, 40], &[3, 40, 1]], PLAIN),
        ([&[40], &[2, 3, 40, 6]], PLAIN),
        ([&[0, 2, 3], &[1, 3, 2]], PLAIN),
    ];
    for (shapes, transposed) in cases {
        product::<f32>(&mut trial, shapes, transposed);
    }
    product::<i32>(&mut trial, [&[2, 1, 17, 4], &[3, 4, 16]], PLAIN);
    trial.run()
}

fn vectors(device: &Device) -> Outcome {
    let mut trial = Trial::new(device);
    for (k, n) in [(3, 70), (17, 5), (100, 36), (1100, 19)] {
        product::<f32>(&mut trial, [&[k], &[k, n]], PLAIN);
        product::<f32>(&mut trial, [&[n, k], &[k]], PLAIN);
    }
    product::<f32>(&mut trial, [&[40], &[9, 40]], [true, true]);
    product::<f32>(&mut trial, [&[40, 9], &[40]], [true, false]);
    product::<f32>(&mut trial, [&[40_001], &[40_001]], PLAIN);
    product::<i32>(&mut trial, [&[40_000], &[40_000, 2]], PLAIN);
    trial.run()
}

fn narrow_floats(device: &Device) -> Outcome {
    let mut trial = Trial::new(device);
    product::<bf16>(&mut trial, [&[2, 20, 12], &[2, 16, 12]], [false, true]);
    widening::<f16, f16, f32>(&mut trial, [&[12, 20], &[12, 15]], [true, false]);
    widening::<f32, bf16, f32>(&mut trial, [&[5, 8], &[8, 12]], PLAIN);
    widening::<f32, f16, f32>(&mut trial, [&[40], &[40, 24]], PLAIN);
    widening::<bf16, f16, f32>(&mut trial, [&[7, 72], &[72]], PLAIN);
    product::<f16>(&mut trial, [&[7, 33], &[33]], PLAIN);
    // A sum in 16 bits would stop at 2048. The second matrix starts in the middle of a word.
    let (k, one) = (2100, f16::ONE);
    let (a, b) = (trial.shaped(&vec![one; 2 * k], &[2, k]), trial.shaped(&vec![one; 3 * k + 3], &[k + 1, 3]));
    let c = trial.expected(&[f16::from_f32(k as f32); 11]);
    trial.graph.matmul(a, b.slice(3..), c.slice(..6));
    trial.graph.matmul(a.slice(..k), b.slice(3..), c.slice(6..9));
    trial.graph.matmul(a, b.slice(1..=k), c.slice(9..));
    trial.run()?;
    let mut trial = Trial::new(device);
    if trial.limits.f64 {
        widening::<f32, f64, f64>(&mut trial, [&[2, 20, 12], &[2, 16, 12]], [false, true]);
    }
    trial.run()
}

fn long_sums_and_large_tiles(device: &Device) -> Outcome {
    let mut trial = Trial::new(device);
    let limits = trial.within.insert(device.info().limits);
    (limits.max_workgroup_memory_bytes, limits.max_bindings, limits.max_workgroup_threads) = (16 << 10, 8, 256);
    of_sides::<f32>(&mut trial, [12, 1030, 9], [true, false]);
    if device.info().backend != Backend::Reference {
        // Each of the 128 tiles is 128 on one side or both.
        product::<i32>(&mut trial, [&[128, 9, 68], &[9, 72]], [true, false]);
        product::<i32>(&mut trial, [&[128, 66, 12], &[128, 5, 12]], [false, true]);
    }
    for flags in FLAGS.into_iter().filter(|_| is_fast(device)) {
        of_sides::<f32>(&mut trial, [1100, 12, 1924], flags);
        let [a, b] = laid_out([1000, 20, 2052], flags);
        widening::<f32, f16, f32>(&mut trial, [&a, &b], flags);
    }
    trial.run()
}

fn random_shapes(device: &Device) -> Outcome {
    let (mut trial, mut dice) = (Trial::new(device), fastrand::Rng::with_seed(1));
    for _ in 0..if is_large() { 150 } else { 8 } {
        let mut side = || [1, dice.usize(2..20), 4 * dice.usize(1..20), dice.usize(60..140)][dice.usize(..4)];
        let (sides, flags) = ([side(), side(), side()], FLAGS[dice.usize(..4)]);
        let batch = [dice.usize(1..3), dice.usize(1..4)];
        let [a, b] = laid_out(sides, flags).map(|matrix| {
            let axes = batch[dice.usize(..3)..].iter().map(|&len| if dice.u8(..3) == 0 { 1 } else { len });
            axes.chain(matrix).collect::<Vec<_>>()
        });
        let add =
            [product::<f32>, product::<i32>, product::<f16>, widening::<bf16, bf16, f32>, widening::<f32, f16, f32>];
        add[dice.usize(..add.len())](&mut trial, [&a, &b], flags);
    }
    trial.run()
}

fn views_that_move(device: &Device) -> Outcome {
    let mut graph = Graph::new("layers");
    let (x, w) = (graph.input::<f32>("x", [3, 4]), graph.input::<f16>("w", [3, 20, 4]));
    let (y, rows) = (graph.output::<f32>("y", [3, 3, 20]), graph.output::<f32>("rows", [3, 20]));
    let (first, passes) = (graph.param("first", 0_u32), graph.param("passes", 0_u32));
    graph.repeat(passes, |graph, pass| {
        let matrix = graph.view(w, first + pass).transposed().widened();
        graph.matmul(x, matrix, graph.view(y, pass));
        graph.matmul(graph.view(x, 0), matrix, graph.view(rows, pass));
    });
    let mut program = device.compile(&graph)?;
    let (of_x, of_w) = (numbers::<i64>(12, -2..3), numbers::<i64>(240, -2..3));
    let (_, all) = expected([&of_x, &of_w], [&[3, 4], &[3, 20, 4]], [false, true]);
    program.write(x, &cast(&of_x))?;
    program.write(w, &cast(&of_w))?;
    for (from, count) in [(0, 3), (1, 4), (2, 1)] {
        program.set(first, from as u32)?;
        program.set(passes, count)?;
        program.run()?;
        let mut wanted = cast::<f32>(&all[60 * from..]);
        wanted.resize(180, 0.0);
        assert_eq!(program.read(y)?, wanted);
        assert_eq!(program.read(rows)?, Vec::from_iter(wanted.chunks(60).flat_map(|layer| layer[..20].to_vec())));
    }
    let plan = program.plan().to_string();
    assert!(!plan.contains("copy") && !plan.contains("wide"), "{plan}");
    Ok(())
}

/// Whether a graph's plan still moves the transposed matrix.
fn transposes(graph: &Graph) -> kernweld::Result<bool> {
    Ok(Plan::new(graph, &Backend::Cuda.typical(), &CompileOptions::default())?.to_string().contains("turn"))
}

fn transposes_become_flags(device: &Device) -> Outcome {
    let (data, square) = ([1.0, 2.0, 3.0, 4.0], [2, 2]);
    for change in 0..5 {
        let mut trial = Trial::new(device);
        let (b, x) = (trial.shaped(&[1.0, 0.0, 1.0, 1.0], &square), trial.graph.state("x", square));
        trial.graph.set_contents(x, &data);
        let t = if change == 1 { trial.graph.output("t", square) } else { trial.graph.temp(square) };
        let (c, sum) = (trial.expected(&[4.0, 3.0, 6.0, 4.0]), trial.expected(&[if change == 2 { 10.0 } else { 0.0 }]));
        let twice = trial.expected(&[3.0, 2.0, 7.0, 4.0]);
        trial.graph.transpose(x, t).name("turn");
        match change {
            2 => _ = trial.graph.sum(t, sum),
            3 => _ = trial.graph.fill(x, 9.0),
            _ => {}
        }
        trial.graph.matmul(t.transposed(), b, twice);
        trial.graph.repeat(2, |graph, _| {
            graph.matmul(t, b, c);
            if change == 4 {
                graph.fill(x, 9.0);
            }
        });
        assert_eq!(transposes(&trial.graph)?, change > 0);
        trial.run()?;
    }
    Ok(())
}

#[kernel]
fn bias_and_relu<T: Scalar>(x: &[T], bias: &[T], y: &mut [T]) {
    y[thread::x()] = (x[thread::x()] + bias[thread::x() % bias.len()]).max(T::ZERO);
}

#[kernel]
fn backwards(x: &[i32], y: &mut [i32]) {
    y[thread::x()] = x[x.len() - 1 - thread::x()];
}

/// A product, a bias and an activation. The last two work in place, or else leave the product in a temporary.
fn layer<T: Scalar>(trial: &mut Trial, shapes: [&[usize]; 2], is_in_place: bool) {
    let (a, b, shape, result) = operands::<T, T>(trial, shapes, PLAIN);
    let biases = numbers::<i64>(shape[shape.len() - 1], -9..9);
    let wanted = Vec::from_iter(result.iter().zip(biases.iter().cycle()).map(|(x, bias)| (x + bias).max(0)));
    let (bias, y) = (trial.given(&cast::<T>(&biases)), trial.equal_in_value(&cast::<T>(&wanted)));
    let t = if is_in_place { y } else { trial.graph.temp(y.len()) };
    trial.graph.matmul(a, b, t);
    trial.graph.launch(y.len(), bias_and_relu(t, bias, y));
}

fn elementwise_work_follows(device: &Device) -> Outcome {
    let mut trial = Trial::new(device);
    layer::<f32>(&mut trial, [&[70, 8], &[8, 68]], false);
    layer::<i32>(&mut trial, [&[2, 9, 5], &[2, 5, 67]], true);
    layer::<f16>(&mut trial, [&[37, 40], &[40]], false);
    // A map of part of the product, which is narrowed on the way; one that reads others' elements; one that stores to `a`.
    let (a, b, _, result) = operands::<i8, i8>(&mut trial, [&[9, 5], &[5, 70]], PLAIN);
    let (t, part) = (trial.expected(&cast::<i8>(&result)), trial.expected(&cast::<i32>(&result[100..333])));
    trial.graph.matmul(a, b, t);
    trial.graph.map(t.slice(100..333), part, expr!(|x| i32::from(x)));
    let (a, b, _, mut result) = operands::<i32, i32>(&mut trial, [&[3, 70], &[70, 70]], PLAIN);
    let (t, copy, y) = (trial.graph.temp(210), trial.graph.output("copy", [3, 70]), trial.graph.temp(210));
    trial.expect(copy, &cast::<i32>(&Vec::from_iter(result.iter().map(|x| x + 1))));
    trial.graph.copy(a, copy);
    trial.graph.matmul(copy, b, t);
    trial.graph.map(t, copy, expr!(|x| x + 1));
    result.reverse();
    let reversed = trial.expected(&cast::<i32>(&result));
    trial.graph.matmul(a, b, y);
    trial.graph.launch(210, backwards(y, reversed));
    trial.run()
}

fn plan_of_layer(backend: Backend, shapes: [&[usize]; 2], n: usize, len: usize) -> kernweld::Result<Plan> {
    let mut graph = Graph::new("layer");
    let (a, b, bias) = (graph.input::<f32>("a", shapes[0]), graph.input("b", shapes[1]), graph.input("bias", n));
    let (t, y) = (graph.temp(len), graph.output("y", len));
    graph.matmul(a, b, t);
    graph.launch(len, bias_and_relu(t, bias, y));
    let (mut options, mut limits) = (CompileOptions::default(), Limits::APPLE);
    limits.max_workgroup_memory_bytes = 16 << 10;
    options.limits = Some(limits);
    Plan::new(&graph, &backend.typical(), &options)
}

fn plans_have_no_needless_launch(_: &Device) -> Outcome {
    let cases: [(_, [&[usize]; 2], _, _, _); 7] = [
        (Backend::Vulkan, [&[8192, 512], &[512, 512]], 512, 8192 * 512, 1),
        (Backend::Vulkan, [&[1001, 50], &[50, 999]], 999, 1001 * 999, 1),
        (Backend::Vulkan, [&[512, 8192], &[8192, 512]], 512, 512 * 512, 2),
        (Backend::Cuda, [&[3072, 768], &[768]], 3072, 3072, 1),
        (Backend::Cuda, [&[768], &[768, 3072]], 3072, 3072, 2),
        (Backend::Cpu, [&[3072, 768], &[768]], 3072, 3072, 1),
        (Backend::Cpu, [&[768], &[768, 3072]], 3072, 3072, 2),
    ];
    for (backend, shapes, n, len, launches) in cases {
        let plan = plan_of_layer(backend, shapes, n, len)?;
        assert_eq!(plan.report().final_node_count, launches, "{plan}\n{:#}", plan.report());
    }
    Ok(())
}

fn tiles_move_quads(_: &Device) -> Outcome {
    for [m, k, n] in [[8192, 512, 512], [3000, 100, 1000]] {
        let source = plan_of_layer(Backend::Vulkan, [&[m, k], &[k, n]], n, m * n)?.emit(Language::Wgsl)?;
        let buffers: Vec<_> = source.lines().filter(|line| line.contains("var<storage")).collect();
        assert!(buffers.len() == 4 && buffers.iter().all(|line| line.contains("array<vec4<f32>>")), "{source}");
        assert!(source.lines().all(|line| !line.contains("var ") || !line.contains("array<")), "{source}");
    }
    Ok(())
}

fn mistakes_are_named(_: &Device) -> Outcome {
    let cases: [([&[usize]; 3], _); 5] = [
        ([&[2, 3], &[2], &[2]], "as many columns in `a` as rows in `b`"),
        ([&[2, 3, 3], &[3, 3, 3], &[54]], "one length in `a` and `b`, or else 1"),
        ([&[2, 3, 4], &[4], &[3, 2]], "gives the shape [2, 3]"),
        ([&[2, 3, 4], &[4, 5], &[29]], "needs 30 f32 in `output`"),
        ([&[2, 1, 2, 1, 1, 1], &[2, 1, 2, 1, 2, 1, 1], &[32]], "a batch of at most 4 axes"),
    ];
    for ([a, b, c], message) in cases {
        let mut graph = Graph::new("wrong");
        let (a, b, c) = (graph.temp::<f32>(a), graph.temp(b), graph.temp(c));
        graph.matmul(a, b, c);
        let kind = if message.contains("at most") { ErrorKind::Unsupported } else { ErrorKind::Input };
        assert_fails(graph.validate(), kind, message);
    }
    let mut graph = Graph::new("narrowing");
    let (a, c) = (graph.temp::<f32>([2, 2]), graph.temp::<f16>([2, 2]));
    graph.matmul(a.widened(), c, c);
    assert_fails(graph.validate(), ErrorKind::Input, "`matmul` needs f16 in `a` and `b`");
    Ok(())
}
