//! Programs whose sizes change between runs.

use std::path::Path;

use kernweld::ErrorKind::{Input, NoResult};
use kernweld::prelude::*;
use kernweld::{Backend, Checkpoint, GraphFile, Role};

use crate::{ALL, Outcome, assert_fails, cases};

cases![
    the_examples_agree_with_fixed_plans on ALL,
    large_images_share_their_kernels on &["cpu", "cuda", "vulkan", "metal", "dx12"],
    states_keep_what_both_shapes_have on ALL,
    params_handles_and_statistics_stay on ALL,
    a_failure_changes_nothing on ALL,
    resuming_resizes on ALL,
    wrong_keys_are_refused on &["reference"],
];

/// An example with some sizes set, of which some are resizable. Its files are gone by the time that it is resized.
fn example(name: &str, resizable: &[&str], sizes: &[(&str, usize)]) -> kernweld::Result<Graph> {
    let folder = tempfile::tempdir().unwrap();
    for entry in std::fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("../../examples").join(name)).unwrap() {
        let path = entry.unwrap().path();
        _ = std::fs::copy(&path, folder.path().join(path.file_name().unwrap()));
    }
    let path = folder.path().join("graph.toml");
    let text = std::fs::read_to_string(&path).unwrap();
    std::fs::write(&path, format!("resizable = {resizable:?}\n{text}")).unwrap();
    let mut file = GraphFile::open(path)?;
    sizes.iter().try_for_each(|&(name, value)| file.set(name, value as u64))?;
    file.build()
}

/// The outputs and states after a run from seeded inputs and states.
fn results(program: &mut Program) -> kernweld::Result<Vec<Vec<f32>>> {
    let (graph, mut random) = (program.graph().clone(), fastrand::Rng::with_seed(0));
    for buffer in graph.buffers().filter(|buffer| matches!(buffer.role, Role::Input | Role::State)) {
        program.write(buffer.name, &(0..buffer.elements()).map(|_| 0.1 + 0.5 * random.f32()).collect::<Vec<_>>())?;
    }
    program.run()?;
    let readable = graph.buffers().filter(|buffer| matches!(buffer.role, Role::Output | Role::State));
    readable.map(|buffer| program.read(buffer.name)).collect()
}

fn assert_agrees(resized: &mut Program, fixed: &Graph) -> Outcome {
    let device = resized.compiled().device().clone();
    let is_exact = matches!(device.info().backend, Backend::Cpu | Backend::Cuda | Backend::Reference);
    let is_close =
        |(a, b): (&f32, &f32)| a.to_bits() == b.to_bits() || !is_exact && (a - b).abs() <= 1e-4 * b.abs().max(1.0);
    let (found, expected) = (results(resized)?.concat(), results(&mut device.compile(fixed)?)?.concat());
    let sizes: Vec<_> = resized.graph().resizable_sizes().collect();
    assert!(
        found.len() == expected.len() && found.iter().zip(&expected).all(is_close),
        "{} at {sizes:?}",
        fixed.name()
    );
    Ok(())
}

fn the_examples_agree_with_fixed_plans(device: &Device) -> Outcome {
    let mut random = fastrand::Rng::with_seed(2);
    let rounds = if device.info().backend == Backend::Reference { 8 } else { 2 };
    for (name, resizable, most, others) in [
        ("harris", &["w", "h"][..], 70, &[][..]),
        ("gray-scott", &["w", "h"], 70, &[("steps", 4)]),
        ("black-scholes", &["n"], 3000, &[]),
        ("nbody", &["n"], 150, &[("steps", 2)]),
    ] {
        let mut sizes = || resizable.iter().map(|&size| (size, random.usize(1..most))).collect::<Vec<_>>();
        let mut program = device.compile(&example(name, resizable, &[&sizes(), others].concat())?)?;
        for sizes in (0..rounds).map(|_| sizes()) {
            program.resize(&sizes)?;
            assert_agrees(&mut program, &example(name, &[], &[&sizes, others].concat())?)?;
        }
    }
    Ok(())
}

/// These sizes get tiles or bands.
fn large_images_share_their_kernels(device: &Device) -> Outcome {
    let (mut random, options) = (fastrand::Rng::with_seed(3), &mut kernweld::DeviceOptions::default());
    options.cache_directory = None;
    let device = Device::open_with(&device.info().backend.to_string(), options)?;
    let mut program = device.compile(&example("harris", &["w", "h"], &[])?)?;
    program.allocate()?;
    for _ in 0..20 {
        program.resize(&["w", "h"].map(|size| (size, random.usize(350..550))))?;
        assert!(program.plan().report().final_node_count <= 2);
    }
    let (calls, pool) = (device.cache_statistics().compiler_calls, device.pool().statistics());
    assert!(calls <= 4, "{calls} calls");
    assert!(pool.total_bytes_in_pool <= 3 * pool.bytes_in_use, "{pool:?}");
    let fixed = example("harris", &[], &program.graph().resizable_sizes().collect::<Vec<_>>())?;
    assert_agrees(&mut program, &fixed)
}

fn states_keep_what_both_shapes_have(device: &Device) -> Outcome {
    let (graph, (words, bytes)) = Graph::resizable("volume", [("d", 2), ("h", 3), ("w", 4)], |graph, shape| {
        (graph.state::<u32>("words", shape), graph.state::<u8>("bytes", shape))
    });
    let (mut program, mut random, mut old) = (device.compile(&graph)?, fastrand::Rng::with_seed(6), [2, 3, 4]);
    for _ in 0..30 {
        let contents: Vec<u8> = (0..old.iter().product()).map(|_: usize| random.u8(1..)).collect();
        program.write(bytes, &contents)?;
        program.write(words, &contents.iter().map(|&byte| byte.into()).collect::<Vec<_>>())?;
        let new @ [d, h, w] = old.map(|extent| if random.bool() { extent } else { random.usize(..6) });
        program.resize(&[("d", d), ("h", h), ("w", w)])?;

        let places = (0..d).flat_map(|z| (0..h).flat_map(move |y| (0..w).map(move |x| [z, y, x])));
        let kept = |[z, y, x]: [usize; 3]| {
            if z < old[0] && y < old[1] && x < old[2] { contents[(z * old[1] + y) * old[2] + x] } else { 0 }
        };
        let expected: Vec<u8> = places.map(kept).collect();
        assert_eq!(program.read(bytes)?, expected, "{old:?} to {new:?}");
        assert!(program.read(words)?.into_iter().eq(expected.into_iter().map(u32::from)), "{old:?} to {new:?}");
        old = new;
    }
    Ok(())
}

struct Handles {
    x: BufferRef<u32>,
    sums: BufferRef<u32>,
    gain: Param<u32>,
}

/// `sums` starts as 100, and each run adds `gain * x + n` to it. `y` is a copy of `weights`.
fn accumulating() -> (Graph, Handles) {
    Graph::resizable("accumulating", [("n", 2)], |graph, [n]| {
        let (x, sums) = (graph.input::<u32>("x", n), graph.state::<u32>("sums", n));
        let (weights, y) = (graph.input::<u32>("weights", 2), graph.output::<u32>("y", 2));
        let (gain, bias) = (graph.param("gain", 1_u32), graph.param("bias", n as u32));
        graph.setup(|graph| _ = graph.fill(sums, 100));
        graph.zip(x, sums, sums, expr!(|x, sum| sum + gain * x + bias));
        graph.copy(weights, y);
        Handles { x, sums, gain }
    })
}

fn after_one_run(device: &Device) -> kernweld::Result<(Program, Handles)> {
    let (graph, handles) = accumulating();
    let mut program = device.compile(&graph)?;
    program.write(handles.x, &[1, 2])?;
    program.write("weights", &[8_u32, 9])?;
    program.set(handles.gain, 10)?;
    program.submit().map(|_| (program, handles))
}

fn params_handles_and_statistics_stay(device: &Device) -> Outcome {
    let (mut program, Handles { x, sums, gain }) = after_one_run(device)?;
    let (bound, y, monitor) = (program.buffer(sums)?, program.buffer::<u32>("y")?, program.monitor().clone());
    program.resize(&[("n", 3)])?;
    assert_fails(program.run(), Input, "`x` has no contents");
    assert_fails(program.read::<u32>("y"), NoResult, "`y`");
    program.write(x, &[1, 1, 1])?;
    program.run()?;
    assert_eq!((program.read(sums)?, bound.read(..)?, y.read(..)?), (vec![125, 135, 13], vec![112, 122], vec![8, 9]));

    program.set(gain, 0)?;
    program.run()?;
    assert_eq!((program.read(sums)?, monitor.snapshot().successful_executions), (vec![128, 138, 16], 3));
    assert_fails(program.read(sums.slice(..1)), Input, "has been resized");
    assert_fails(program.set(accumulating().1.gain, 1), Input, "another graph");
    Ok(())
}

fn a_failure_changes_nothing(device: &Device) -> Outcome {
    let (mut program, Handles { sums, .. }) = after_one_run(device)?;
    assert_fails(program.resize(&[("m", 3)]), Input, "`m` is not a resizable size");
    assert_fails(program.resize(&[("n", 3), ("n", 4)]), Input, "given twice");
    assert!(program.resize(&[("n", usize::MAX)]).is_err() && program.resize(&[("n", 1 << 33)]).is_err());
    program.run()?;
    assert_eq!(program.read(sums)?, [124, 144]);

    let mut added = accumulating().0;
    added.barrier();
    assert_fails(device.compile(&added)?.resize(&[("n", 3)]), Input, "has been added to");
    assert_fails(device.compile(&Graph::new("fixed"))?.resize(&[("n", 3)]), Input, "has no resizable sizes");
    Ok(())
}

fn resuming_resizes(device: &Device) -> Outcome {
    let ((mut program, _), folder) = (after_one_run(device)?, tempfile::tempdir()?);
    program.resize(&[("n", 3)])?;
    program.save(&folder)?;

    let (graph, Handles { x, sums, .. }) = accumulating();
    let mut later = device.compile(&graph)?;
    later.resume(&Checkpoint::open(&folder)?)?;
    later.write(x, &[1, 1, 1])?;
    later.write("weights", &[0_u32, 0])?;
    later.run()?;
    assert_eq!((later.read(sums)?, later.next_run()), (vec![125, 135, 13], 2));
    Ok(())
}

fn wrong_keys_are_refused(_: &Device) -> Outcome {
    let folder = tempfile::tempdir()?;
    for (list, text) in [
        ("'n'", "`resizable`"),
        ("['rate']", "`rate` is not in `[sizes]`"),
        ("['n', 'n']", "has `n` twice"),
        ("['half']", "not an integer of 0 or more"),
    ] {
        let path = folder.path().join("graph.toml");
        std::fs::write(
            &path,
            format!("resizable = {list}\nsizes = {{ n = 1, half = 0.5 }}\nparams.rate = 1\nnodes = []"),
        )?;
        assert_fails(Graph::load(path), Input, text);
    }
    Ok(())
}
