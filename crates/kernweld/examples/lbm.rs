//! D2Q9 lattice Boltzmann with BGK collisions: flow past cylinders, on a grid that wraps around.

use kernweld::prelude::*;

/// The velocity of each of a cell's nine populations.
const CX: [i32; 9] = [0, 1, 0, -1, 0, 1, -1, -1, 1];
const CY: [i32; 9] = [0, 0, 1, 0, -1, 1, 1, -1, -1];
const OPPOSITE: [usize; 9] = [0, 3, 4, 1, 2, 7, 8, 5, 6];
const WEIGHT: [f32; 9] =
    [4.0 / 9.0, 1.0 / 9.0, 1.0 / 9.0, 1.0 / 9.0, 1.0 / 9.0, 1.0 / 36.0, 1.0 / 36.0, 1.0 / 36.0, 1.0 / 36.0];

#[helper]
fn direction(q: usize) -> Vec2 {
    Vec2::new(CX[q], CY[q]).cast()
}

#[helper]
fn equilibrium(q: usize, density: f32, velocity: Vec2) -> f32 {
    let along = direction(q).dot(velocity);
    WEIGHT[q] * density * (1.0 + 3.0 * along + 4.5 * along * along - 1.5 * velocity.length_squared())
}

#[kernel]
fn macroscopic(f: &Shaped<f32, 3>, density: &mut Shaped<f32, 2>, velocity: &mut Shaped<Vec2, 2>) {
    let [y, x] = thread::index();
    let mass: f32 = (0..9).map(|q| f[[q, y, x]]).sum();
    let momentum: Vec2 = (0..9).map(|q| direction(q) * f[(q, y, x)]).sum();
    density[[y, x]] = mass;
    velocity[[y, x]] = momentum / mass;
}

#[kernel]
fn collide(
    f: &Shaped<f32, 3>,
    density: &Shaped<f32, 2>,
    velocity: &Shaped<Vec2, 2>,
    post: &mut Shaped<f32, 3>,
    omega: f32,
    force: f32,
) {
    let [y, x] = thread::index();
    let mut driven = velocity[[y, x]];
    driven.x += force / omega;
    for q in 0..9 {
        post[(q, y, x)] = f[(q, y, x)] + omega * (equilibrium(q, density[[y, x]], driven) - f[(q, y, x)]);
    }
}

/// In an obstacle, each population turns around instead of colliding.
#[kernel]
fn bounce_back(f: &Shaped<f32, 3>, solid: &Shaped<u32, 2>, post: &mut Shaped<f32, 3>) {
    let [y, x] = thread::index();
    if solid[[y, x]] != 0 {
        for q in 0..9 {
            post[(q, y, x)] = f[(OPPOSITE[q], y, x)];
        }
    }
}

/// Each cell pulls its populations from upstream.
#[kernel]
fn stream(post: &Shaped<f32, 3>, f: &mut Shaped<f32, 3>) {
    let [y, x] = thread::index();
    for q in 0..9 {
        f[(q, y, x)] = post.wrapped((q, y - CY[q], x - CX[q]));
    }
}

/// `omega` is 1 over the relaxation time, and `force` drives the flow along x.
pub fn lbm(w: i32, h: i32, steps: u32) -> Graph {
    let mut graph = Graph::new("lbm");
    let (f, solid) = (graph.state("f", [9, h, w]), graph.input("solid", [h, w]));
    let (omega, force) = (graph.param("omega", 1.5), graph.param("force", 1e-6));
    let (density, velocity) = (graph.named_temp("density", [h, w]), graph.named_temp("velocity", [h, w]));
    let post = graph.named_temp("post", [9, h, w]);
    graph.repeat(steps, |graph, _| {
        graph.launch_over([h, w], macroscopic(f, density, velocity));
        graph.launch_over([h, w], collide(f, density, velocity, post, omega, force));
        graph.launch_over([h, w], bounce_back(f, solid, post));
        graph.launch_over([h, w], stream(post, f));
    });
    graph
}

fn main() -> kernweld::Result<()> {
    let (w, h) = (192, 128);
    let solid = Shaped::from_fn([h, w], |[y, x]| u32::from((x % 96 - 40).pow(2) + (y % 64 - 30).pow(2) < 144));
    let mut f = Shaped::from_fn([9, h, w], |[q, _, _]| equilibrium(q as usize, 1.0, Vec2::new(0.05, 0.0)));

    let mut program = Device::auto()?.compile(&lbm(w, h, 500))?;
    program.write("solid", solid.as_slice())?;
    program.write("f", f.as_slice())?;
    program.run()?;
    f.as_mut_slice().copy_from_slice(&program.read("f")?);
    for (place, [y, x]) in [("behind a cylinder", [30, 56]), ("between two", [62, 40])] {
        let momentum: Vec2 = (0..9).map(|q| direction(q) * f[(q, y, x)]).sum();
        println!("{place}, the flow along x is {:.4}", momentum.x);
    }
    Ok(())
}
