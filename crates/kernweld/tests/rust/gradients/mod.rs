//! Gradients, against values that were derived by hand.

pub mod random;

use kernweld::ErrorKind::{Input, Unsupported};
use kernweld::prelude::*;
use kernweld::{Backend, CompileOptions, FindingKind, Gradient, Language, Plan, stop_gradient, with_gradient};

use crate::{ALL, Outcome, REFERENCE, assert_fails, cases};

cases![
    loops_updates_and_overwrites_in_a_kernel on ALL,
    a_branch_that_is_not_taken_makes_no_nan on ALL,
    ties_share_and_abs_is_flat_at_zero on ALL,
    threads_cooperate on ALL,
    a_helper_brings_its_own_derivative on ALL,
    a_time_loop_keeps_checkpoints on ALL,
    a_step_of_descent_uses_the_gradient on ALL,
    a_stencil_needs_no_atomics on REFERENCE,
    what_has_no_derivative_is_refused on REFERENCE,
    check_compares_with_finite_differences on REFERENCE,
];

type Floats = BufferRef<f32>;

/// The gradient of the sum of what `build` stores to its second buffer, by the first.
fn graph_of(len: usize, build: impl FnOnce(&mut Graph, Floats, Floats)) -> Graph {
    let mut graph = Graph::new("gradient");
    let (x, y) = (graph.state::<f32>("x", len), graph.temp::<f32>(len));
    let (loss, dx) = (graph.output::<f32>("loss", 1), graph.output::<f32>("dx", len));
    build(&mut graph, x, y);
    graph.sum(y, loss);
    graph.gradient(Gradient::of(loss).by(x, dx));
    graph
}

fn slopes(device: &Device, at: &[f32], build: impl FnOnce(&mut Graph, Floats, Floats)) -> kernweld::Result<Vec<f32>> {
    let mut program = device.compile(&graph_of(at.len(), build))?;
    program.write("x", at)?;
    program.run()?;
    program.read("dx")
}

#[kernel]
fn awkward(x: &mut [f32], y: &mut [f32], most: u32) {
    let i = thread::x();
    let mut power = 1.0;
    for _ in 0..most {
        power *= x[i];
        if power > 20.0 {
            break;
        }
    }
    let mut pair = Vec2::new(x[i], x[i]);
    pair.y = power;
    pair.y *= pair.x;
    x[i] *= x[i];
    y[i] = pair.y + x[i];
}

fn loops_updates_and_overwrites_in_a_kernel(device: &Device) -> Outcome {
    // These are x^101 + x^2, x^6 + x^2 and x^4 + x^2.
    let found = slopes(device, &[1.0, 2.0, 3.0], |graph, x, y| {
        let most = graph.param("most", 100_u32);
        graph.launch(3, awkward(x, y, most));
    })?;
    assert_eq!(found, [103.0, 196.0, 114.0]);
    Ok(())
}

fn a_branch_that_is_not_taken_makes_no_nan(device: &Device) -> Outcome {
    let found = slopes(device, &[-1.0, 0.0, 4.0], |graph, x, y| {
        let roots = graph.temp::<f32>(3);
        graph.map(x, roots, expr!(|x| x.sqrt()));
        graph.map(roots, y, expr!(|root| if root > 0.0 { root } else { 0.0 }));
    })?;
    assert!(found[..2] == [0.0; 2] && (found[2] - 0.25).abs() < 1e-6, "{found:?}");
    assert_eq!(slopes(device, &[3.0], |graph, x, y| _ = graph.map(x, y, expr!(|x| (0.0 * x).sqrt())))?, [0.0]);
    Ok(())
}

fn ties_share_and_abs_is_flat_at_zero(device: &Device) -> Outcome {
    let found =
        slopes(device, &[-1.0, 0.0, 2.0], |graph, x, y| _ = graph.map(x, y, expr!(|x| x.abs() + 4.0 * x.max(2.0))))?;
    assert_eq!(found, [-1.0, 0.0, 3.0]);
    assert_eq!(
        slopes(device, &[-1.0, 2.0], |graph, x, y| _ = graph.map(x, y, expr!(|x| x.copysign(-1.0))))?,
        [1.0, -1.0]
    );
    assert_eq!(slopes(device, &[5.0, 1.0, 5.0], |graph, x, y| _ = graph.max(x, y.slice(..1)))?, [0.5, 0.0, 0.5]);
    Ok(())
}

#[kernel(workgroup_size(4))]
fn product(x: &[f32], y: &mut [f32]) {
    let (own, shared) = (thread::local_x(), workgroup::shared::<[f32; 4]>());
    shared[own] = x[own];
    for distance in [2, 1] {
        workgroup::barrier();
        if own < distance {
            shared[own] *= shared[own + distance];
        }
    }
    workgroup::barrier();
    atomic::add(&mut y[own % 2], shared[0]);
}

#[kernel(workgroup_size(4))]
fn weighted_prefixes(x: &[f32], y: &mut [f32]) {
    let own = x[thread::x()];
    y[thread::x()] = subgroup::sum(own) * own + subgroup::inclusive_sum(own);
}

fn threads_cooperate(device: &Device) -> Outcome {
    let at = [1.0, 2.0, 3.0, 4.0];
    assert_eq!(slopes(device, &at, |graph, x, y| _ = graph.launch(4, product(x, y)))?, [96.0, 48.0, 32.0, 24.0]);
    if device.info().limits.subgroups {
        assert_eq!(
            slopes(device, &at, |graph, x, y| _ = graph.launch(4, weighted_prefixes(x, y)))?,
            [24.0, 23.0, 22.0, 21.0]
        );
    }
    Ok(())
}

#[helper]
fn straight_through(x: f32) -> f32 {
    with_gradient(x.round(), x)
}

#[kernel]
fn rounded(x: &[f32], y: &mut [f32]) {
    y[thread::x()] = straight_through(x[thread::x()]) * stop_gradient(x[thread::x()]);
}

fn a_helper_brings_its_own_derivative(device: &Device) -> Outcome {
    assert_eq!(slopes(device, &[1.25, 2.75], |graph, x, y| _ = graph.launch(2, rounded(x, y)))?, [1.25, 2.75]);
    Ok(())
}

#[kernel]
fn logistic(x: &mut [f32], rate: f32) {
    x[thread::x()] += rate * x[thread::x()] * (1.0 - x[thread::x()]);
}

fn a_time_loop_keeps_checkpoints(device: &Device) -> Outcome {
    for memory in [u64::MAX, 20] {
        let mut graph = Graph::new("logistic");
        let [x, dx, d_rate] = ["x", "dx", "d_rate"].map(|name| graph.state::<f32>(name, 1));
        let (rate, steps) = (graph.param("rate", 0.05_f32), graph.param("steps", 30_u32));
        graph.repeat(steps, |graph, _| _ = graph.launch(1, logistic(x, rate)));
        graph.gradient(Gradient::of(x).by(x, dx).by_param(rate, d_rate).memory(memory));
        let mut program = device.compile(&graph)?;
        for count in [30, 0, 7, 101] {
            program.write(x, &[0.1])?;
            program.set(steps, count)?;
            program.run()?;
            let step = |[x, dx, d_rate]: [f64; 3], _| {
                let slope = 1.0 + 0.05 * (1.0 - 2.0 * x);
                [x + 0.05 * x * (1.0 - x), dx * slope, d_rate * slope + x * (1.0 - x)]
            };
            for (buffer, wanted) in [x, dx, d_rate].into_iter().zip((0..count).fold([0.1, 1.0, 0.0], step)) {
                let found = f64::from(program.read(buffer)?[0]);
                assert!((found - wanted).abs() <= 1e-4 * wanted, "{found} is not {wanted} after {count} steps");
            }
        }
    }
    Ok(())
}

fn a_step_of_descent_uses_the_gradient(device: &Device) -> Outcome {
    let mut graph = Graph::new("descent");
    let (x, [loss, dx]) = (graph.state::<f32>("x", 1), [(); 2].map(|()| graph.temp::<f32>(1)));
    graph.repeat(3, |graph, _| {
        graph.map(x, loss, expr!(|x| x * x));
        graph.gradient(Gradient::of(loss).by(x, dx));
        graph.zip(x, dx, x, expr!(|x, dx| x - 0.25 * dx));
    });
    let mut program = device.compile(&graph)?;
    program.write(x, &[8.0])?;
    program.run()?;
    assert_eq!(program.read(x)?, [1.0]);
    Ok(())
}

#[kernel]
fn react(x: &[f32], y: &mut [f32], side: usize) {
    let (column, row) = (thread::x(), thread::y());
    let (east, north) = (x[row * side + (column + 1) % side], x[(row.max(1) - 1) * side + column]);
    y[row * side + column] = east * north + x[row * side + column];
}

fn a_stencil_needs_no_atomics(_: &Device) -> Outcome {
    let graph = graph_of(512 * 512, |graph, x, y| {
        graph.repeat(100, |graph, _| {
            graph.launch([512, 512], react(x, y, 512_usize));
            graph.copy(y, x);
        });
    });
    let plan = Plan::new(&graph, &Backend::Cuda.typical(), &CompileOptions::default())?;
    assert!(!plan.emit(Language::Ir)?.contains("atomic"));
    assert!(plan.report().optimization_steps.iter().any(|step| step.contains("keeps 10 checkpoints of x")));
    Ok(())
}

#[kernel]
fn pack(x: &[f32], y: &mut [f32], next: &mut u32) {
    y[atomic::add(next, 1) as usize] = x[thread::x()];
}

#[kernel]
fn add_rounded(x: &[f32], total: &mut u32) {
    atomic::add(total, (256.0 * x[thread::x()]).round() as u32);
}

fn what_has_no_derivative_is_refused(device: &Device) -> Outcome {
    let bits = graph_of(2, |graph, x, y| _ = graph.map(x, y, expr!(|x| f32::from_bits(x.to_bits() >> 1))));
    assert_fails(device.compile(&bits), Unsupported, "works on the bits of a float");
    let racing = graph_of(2, |graph, x, y| {
        let next = graph.temp::<u32>(1);
        graph.launch(2, pack(x, y, next));
    });
    assert_fails(device.compile(&racing), Unsupported, "follows the order of the threads");
    let many = graph_of(2, |graph, x, y| _ = graph.gradient(Gradient::of(x).by(x, y)));
    assert_fails(device.compile(&many), Input, "needs 1 float here");
    let fixed_point = graph_of(2, |graph, x, y| {
        let total = graph.temp::<u32>(1);
        graph.launch(2, add_rounded(x, total));
        graph.map(total, y.slice(..1), expr!(|total| total as f32 / 256.0));
    });
    assert_fails(device.compile(&fixed_point), Unsupported, "a sum in fixed point");
    let between = graph_of(1, |graph, x, y| {
        graph.copy(x, y);
        graph.gradient(Gradient::of(y).by(y, x));
    });
    assert_fails(device.compile(&between), Input, "but those compute");
    let outside = graph_of(1, |graph, x, y| {
        graph.copy(x, y);
        graph.repeat(2, |graph, _| _ = graph.gradient(Gradient::of(y).by(x, x)));
    });
    assert_fails(device.compile(&outside), Unsupported, "only the nodes above it in its own list");
    let set_up = graph_of(1, |graph, x, y| {
        let rate = graph.param("rate", 1.0_f32);
        graph.setup(|graph| _ = graph.fill(x, rate));
        graph.gradient(Gradient::of(x).by_param(rate, y));
    });
    assert_fails(device.compile(&set_up), Unsupported, "only the nodes above it in its own list");
    Ok(())
}

fn check_compares_with_finite_differences(device: &Device) -> Outcome {
    let right = graph_of(2, |graph, x, y| _ = graph.map(x, y, expr!(|x| x * x.sin())));
    let wrong = graph_of(2, |graph, x, y| _ = graph.launch(2, rounded(x, y)));
    for (graph, kinds) in [(right, vec![]), (wrong, vec![FindingKind::Gradient])] {
        let mut program = device.compile(&graph)?;
        program.write("x", &[1.25_f32, 0.25])?;
        assert_eq!(Vec::from_iter(program.check()?.findings.iter().map(|it| it.kind)), kinds);
    }
    Ok(())
}
