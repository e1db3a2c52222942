//! The Rust examples do what their WGSL and TOML do.

#[allow(dead_code)]
#[path = "../../examples/cg.rs"]
mod cg;
#[allow(dead_code)]
#[path = "../../examples/harris.rs"]
mod harris;
#[allow(dead_code)]
#[path = "../../examples/lbm.rs"]
mod lbm;
#[allow(dead_code)]
#[path = "../../examples/monte_carlo.rs"]
mod monte_carlo;

use std::path::{Path, PathBuf};

use kernweld::prelude::*;
use kernweld::{Backend, CompileOptions, GraphFile, Plan};

use crate::{ALL, Outcome, REFERENCE};

crate::cases! {
    harris_gives_the_same_results on ALL,
    cg_gives_the_same_results on ALL,
    lbm_matches_its_reference on ALL,
    monte_carlo_finds_the_price_with_no_paths_in_memory on ALL,
    examples_are_shorter_and_take_no_more_launches on REFERENCE,
}

fn folder(example: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../examples").join(example)
}

fn loaded(example: &str, w: i32, h: i32) -> kernweld::Result<Graph> {
    let mut file = GraphFile::open(folder(example).join("graph.toml"))?;
    file.set("w", w)?;
    file.set("h", h)?;
    file.build()
}

/// The norm of the difference between two graphs' outputs for one random input, relative to the second's.
fn distance(device: &Device, graphs: [Graph; 2], input: &str, output: &str) -> kernweld::Result<f32> {
    let mut random = fastrand::Rng::with_seed(5);
    let data: Vec<f32> = (0..graphs[0].buffer(input)?.elements()).map(|_| random.f32()).collect();
    let [rust, wgsl] = graphs.map(|graph| {
        let mut program = device.compile(&graph)?;
        program.write(input, &data)?;
        program.run()?;
        program.read::<f32>(output)
    });
    let (rust, wgsl) = (rust?, wgsl?);
    let difference: f32 = rust.iter().zip(&wgsl).map(|(a, b)| (a - b).powi(2)).sum();
    Ok((difference / wgsl.iter().map(|b| b * b).sum::<f32>()).sqrt())
}

fn harris_gives_the_same_results(device: &Device) -> Outcome {
    let distance = distance(device, [harris::harris(37, 21), loaded("harris", 37, 21)?], "image", "response")?;
    let is_exact = matches!(device.info().backend, Backend::Reference | Backend::Cpu | Backend::Cuda);
    assert!(distance <= if is_exact { 0.0 } else { 1e-5 }, "{distance}");
    Ok(())
}

/// Its sums add in another order.
fn cg_gives_the_same_results(device: &Device) -> Outcome {
    let distance = distance(device, [cg::cg(37, 21, 50), loaded("cg", 37, 21)?], "b", "x")?;
    assert!(distance <= 4e-6, "{distance}");
    Ok(())
}

/// The reference is in `f64`, with flat indices, and pushes each population where the example pulls it.
fn lbm_matches_its_reference(device: &Device) -> Outcome {
    const VELOCITIES: [(i32, i32); 9] = [(0, 0), (1, 0), (0, 1), (-1, 0), (0, -1), (1, 1), (-1, 1), (-1, -1), (1, -1)];
    let (w, h, steps, omega, force) = (45, 26, 20, 1.5, 1e-4);
    let (cells, mut random) = ((w * h) as usize, fastrand::Rng::with_seed(3));
    let weight = |(cx, cy): (i32, i32)| 4.0 / 9.0 / 4_f64.powi(cx.abs() + cy.abs());
    let solid: Vec<u32> = (0..w * h).map(|i: i32| u32::from((i % w - 4).pow(2) + (i / w - 9).pow(2) < 30)).collect();
    let populations = (0..9 * cells).map(|i| VELOCITIES[i / cells]);
    let start: Vec<f32> =
        populations.map(|c| (weight(c) * (0.99 + 0.15 * f64::from(c.0) + 0.02 * random.f64())) as f32).collect();

    let mut f: Vec<f64> = start.iter().copied().map(f64::from).collect();
    for _ in 0..steps {
        let old = f.clone();
        for (cell, i) in (0..cells).zip(0..) {
            let of = |q: usize| old[q * cells + cell];
            let density: f64 = (0..9).map(of).sum();
            let ux = (of(1) - of(3) + of(5) - of(6) - of(7) + of(8)) / density + force / omega;
            let uy = (of(2) - of(4) + of(5) + of(6) - of(7) - of(8)) / density;
            for (q, (cx, cy)) in VELOCITIES.into_iter().enumerate() {
                let cu = f64::from(cx) * ux + f64::from(cy) * uy;
                let resting = weight((cx, cy)) * density * (1.0 - 1.5 * (ux * ux + uy * uy) + 3.0 * cu + 4.5 * cu * cu);
                let opposite = VELOCITIES.iter().position(|&c| c == (-cx, -cy)).ok_or("no opposite")?;
                let target = (i / w + cy + h) % h * w + (i % w + cx + w) % w;
                f[q * cells + target as usize] =
                    if solid[cell] != 0 { of(opposite) } else { of(q) + omega * (resting - of(q)) };
            }
        }
    }

    let mut program = device.compile(&lbm::lbm(w, h, steps))?;
    program.write("solid", &solid)?;
    program.write("f", &start)?;
    program.set("force", force as f32)?;
    program.run()?;
    let errors =
        program.read::<f32>("f")?.into_iter().zip(f).map(|(found, exact)| (f64::from(found) / exact - 1.0).abs());
    let worst = errors.max_by(f64::total_cmp);
    assert!(worst.is_some_and(|worst| worst < 1e-5), "{worst:?}");
    Ok(())
}

fn monte_carlo_finds_the_price_with_no_paths_in_memory(device: &Device) -> Outcome {
    const PATHS: usize = 1 << 18;
    let market = monte_carlo::Market { spot: 100.0, rate: 0.05, volatility: 0.2, years: 1.0 };
    let mut program = device.compile(&monte_carlo::european_call(market, PATHS))?;
    program.run()?;
    // Black and Scholes give 10.4506. A payoff deviates by 14.7, so this is four standard errors.
    let price = program.read::<f32>("price")?[0];
    assert!((price - 10.4506).abs() < 0.115, "{price}");
    assert!(program.plan().report().final_memory_footprint < PATHS as u64 / 16, "{}", program.plan());
    Ok(())
}

fn examples_are_shorter_and_take_no_more_launches(_: &Device) -> Outcome {
    let (w, h) = (509, 383);
    for (example, graph) in [("harris", harris::harris(w, h)), ("cg", cg::cg(w as usize, h as usize, 50))] {
        let lines = |path: PathBuf| std::fs::read_to_string(path).map(|text| text.lines().count());
        let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("examples").join(example).with_extension("rs");
        assert!(
            lines(source)? < lines(folder(example).join("kernels.wgsl"))? + lines(folder(example).join("graph.toml"))?
        );
        for backend in [Backend::Cpu, Backend::Cuda, Backend::Vulkan, Backend::Metal] {
            let plan = |graph| Plan::new(graph, &backend.typical(), &CompileOptions::default());
            let twin = loaded(example, w, h)?;
            let (rust, wgsl) = (plan(&graph)?, plan(&twin)?);
            assert!(rust.report().final_node_count <= wgsl.report().final_node_count, "{backend}\n{rust}\n{wgsl}");
        }
    }
    Ok(())
}
