//! Planted faults, and their innocent twins.

use kernweld::FindingKind::{self, Barrier, Nan, OutOfBounds, Race, Unwritten};
use kernweld::{Check, CheckOptions, Device, ErrorKind, Graph, Wgsl, expr};

use crate::devices::{ALL, Outcome, assert_fails, cases};
use crate::graphs;

cases![
    races_are_found on REFERENCE,
    ordered_accesses_are_no_races on REFERENCE,
    accesses_out_of_bounds_are_found on REFERENCE,
    missed_barriers_are_found on REFERENCE,
    reads_of_what_nothing_wrote_are_found on REFERENCE,
    the_first_nan_is_found on REFERENCE,
    rust_kernels_are_checked_at_their_lines on REFERENCE,
    a_check_can_time_out on REFERENCE,
    the_device_is_compared_and_left_as_it_was on ALL,
    a_difference_names_its_node on &["cpu"],
    structs_are_compared_by_their_members on &["cpu"],
    a_sum_that_cancels_passes on ALL,
    reused_seeds_are_found on REFERENCE,
    later_runs_have_their_numbers on REFERENCE,
];

const REFERENCE: &[&str] = &["reference"];

/// Two workgroups of 64 run `body`, whose first line is the file's second. `x` counts from 0, and `t` is a temporary.
fn checked(device: &Device, body: &str) -> Check {
    let text = format!(
        "var<storage, read> x: array<f32>; var<storage, read_write> y: array<f32>; var<storage, read_write> same: array<f32>; \
        var<storage, read_write> t: array<f32>; var<storage, read_write> count: array<atomic<u32>>; \
        var<storage, read_write> plain: array<u32>; var<workgroup> tile: array<f32, 64>; @compute @workgroup_size(64) \
        fn main(@builtin(global_invocation_id) id: vec3u, @builtin(local_invocation_index) l: u32) {{ let i = id.x;\n{body}\n}}"
    );
    let mut graph = Graph::new("planted");
    let (x, y, count) = (graph.input::<f32>("x", 128), graph.output::<f32>("y", 128), graph.temp::<u32>(2));
    let t = graph.temp::<f32>(128);
    graph.fill(t.slice(..100), 1.0);
    let kernel = Wgsl::new("k.wgsl", text).entry("main");
    graph.launch(128, kernel.arg("same", y.slice(1..)).arg("t", t).arg("count", count).arg("plain", count));
    let mut program = device.compile(&graph).unwrap();
    program.write(x, &std::array::from_fn::<f32, 128, _>(|i| i as f32)).unwrap();
    program.check().unwrap()
}

/// A finding's kind, whether it is a warning, its element, and the line of the body and the thread of each place.
type Expected<'a> = (FindingKind, bool, Option<i64>, &'a [(usize, u32)]);

#[track_caller]
fn assert_finds(device: &Device, body: &str, expected: &[Expected<'_>]) {
    let check = checked(device, body);
    let found = check.findings.iter().map(|finding| {
        let places = finding.places.iter().map(|place| (place.line.unwrap() - 1, place.thread.unwrap()[0]));
        (finding.kind, finding.is_warning, finding.element, places.collect::<Vec<_>>())
    });
    let expected =
        expected.iter().map(|&(kind, is_warning, element, places)| (kind, is_warning, element, places.to_vec()));
    assert_eq!(found.collect::<Vec<_>>(), expected.collect::<Vec<_>>(), "{body}\n{check}");
}

fn races_are_found(device: &Device) -> Outcome {
    let race = |body, element, places| assert_finds(device, body, &[(Race, false, Some(element), places)]);
    race("y[i / 2] = x[i];", 0, &[(1, 1), (1, 0)]);
    race("y[l] = x[i];", 0, &[(1, 64), (1, 0)]);
    race("let next = y[(i + 1) % 128];\ny[i] = next;", 1, &[(2, 1), (1, 0)]);
    race("y[i] = x[i];\nif l < 63 { t[i] = same[i]; }", 1, &[(2, 0), (1, 1)]);
    race("tile[l] = x[i];\ny[i] = tile[63 - l];", 63, &[(2, 0), (1, 63)]);
    race("tile[l] = x[i]; workgroupBarrier();\nlet v = tile[63 - l];\ntile[l] = v;", 0, &[(3, 0), (2, 63)]);
    race("let first = tile[0];\nif l == 0 { tile[0] = first + 1; }", 0, &[(2, 0), (1, 63)]);
    race("atomicAdd(&count[0], 1);\nif i == 127 { plain[0] = 5; }", 0, &[(2, 127), (1, 0)]);
    race("atomicAdd(&count[0], 1);\nif i == 127 { y[i] = f32(plain[0]); }", 0, &[(2, 127), (1, 0)]);
    // No barrier orders two workgroups.
    race("if i == 0 { t[0] = y[5]; }\nstorageBarrier();\nif i == 69 { y[5] = 1; }", 5, &[(3, 69), (1, 0)]);
    assert_finds(device, "y[3] = 1;", &[(Race, true, Some(3), &[(1, 1), (1, 0)])]);
    // The last thread to store the common value then stores another.
    assert_finds(
        device,
        "tile[0] = 1;\nif l == 63 { tile[0] = 2; }",
        &[(Race, true, Some(0), &[(1, 1), (1, 0)]), (Race, false, Some(0), &[(2, 63), (1, 62)])],
    );
    assert_finds(
        device,
        "tile[0] = 1; workgroupBarrier();\nif l == 63 { tile[0] = 2; }",
        &[(Race, true, Some(0), &[(1, 1), (1, 0)])],
    );
    assert_finds(
        device,
        "y[i] = x[i];\nworkgroupBarrier();\nt[i] = y[i ^ 1];",
        &[(Race, true, Some(1), &[(3, 0), (1, 1)])],
    );
    assert_finds(
        device,
        "tile[l] = x[i];\nstorageBarrier();\ny[i] = tile[l ^ 1];",
        &[(Race, true, Some(1), &[(3, 0), (1, 1)])],
    );
    // Reads from before the wrong barrier hide no race after it.
    race(
        "if l == 0 { t[i] = tile[0]; } storageBarrier();\nif l == 2 || l == 3 { t[i] = tile[0]; }\nif l == 3 { tile[0] = 1; }",
        0,
        &[(3, 3), (2, 2)],
    );
    assert!(!checked(device, "y[l] = x[i];").passed());
    Ok(())
}

fn ordered_accesses_are_no_races(device: &Device) -> Outcome {
    for body in [
        "y[i] = x[i]; y[i] += x[0];",
        "if i < 127 { same[i] = 1; y[i + 1] += 1; }",
        "atomicAdd(&count[i % 2], 1);",
        "y[i] = x[i]; storageBarrier(); t[i] = y[i ^ 1];",
        "tile[l] = x[i]; for (var s = 32u; s > 0; s /= 2) { workgroupBarrier(); if l < s { tile[l] += tile[l + s]; } }
        if l == 0 { y[i] = tile[0]; }",
        "tile[l] = x[i]; y[i] = 1; workgroupBarrier(); storageBarrier(); t[i] = tile[l ^ 1] + y[i ^ 1];",
        "let v = vec3f(x[i], 1, 2); y[i] = v[i % 3];",
        "if l == 3 { tile[0] = x[i]; } y[i] = workgroupUniformLoad(&tile[0]); tile[l] = 2;",
        "if i + 1 < 128 && x[i + 1] > 0 { y[i] = 1; }",
        "y[i] = select(0, log(x[i] - 1), i > 1);",
    ] {
        let check = checked(device, body);
        assert!(check.is_clean(), "{body}\n{check}");
    }
    Ok(())
}

fn accesses_out_of_bounds_are_found(device: &Device) -> Outcome {
    let outside = |body, element, places| assert_finds(device, body, &[(OutOfBounds, true, Some(element), places)]);
    outside("let v = x[i + 1];\ny[i] = v;", 128, &[(1, 127)]);
    outside("let v = 1.0;\ny[i32(i) - 1] = v;", -1, &[(2, 0)]);
    outside("same[i] = 1;", 128, &[(1, 127)]);
    outside("y[i + 1000] = 1;", 1000, &[(1, 0)]);
    outside("tile[l + 1] = 1;", 64, &[(1, 63)]);
    outside("var own: array<f32, 4>;\nown[i] = 1;", 4, &[(2, 4)]);
    outside("var own: array<f32, 4>; let last = 3;\nown[last + 1] = 1;", 4, &[(2, 0)]);
    outside("let v = vec3f(x[i], 1, 2);\ny[i] = v[i];", 3, &[(2, 3)]);
    outside("let m = mat2x2f(x[i], 1, 2, 3);\ny[i] = m[i32(i % 2) - 1].x;", -1, &[(2, 0)]);
    outside("let pair = array(x[i], 1);\ny[i] = pair[i];", 2, &[(2, 2)]);
    outside("let pair = array(x[i], 1); let last = 1;\ny[i] = pair[last + 1];", 2, &[(2, 0)]);
    outside("let zeros = array<f32, 5>();\ny[i] = zeros[i];", 5, &[(2, 5)]);
    let check = checked(device, "y[i + 100] = 1;");
    assert!(check.passed() && !check.is_clean() && check.findings[0].count == 100, "{check}");
    Ok(())
}

fn missed_barriers_are_found(device: &Device) -> Outcome {
    assert_finds(
        device,
        "if l < 32 {\nworkgroupBarrier(); }\ny[i] = 1;",
        &[(Barrier, false, None, &[(2, 32), (3, 32)])],
    );
    assert_finds(
        device,
        "for (var k = 0u; k <= l % 2; k++) {\nworkgroupBarrier(); }\ny[i] = 1;",
        &[(Barrier, false, None, &[(2, 0), (3, 0)])],
    );
    assert_finds(
        device,
        "if i >= 100 { return; }\nworkgroupBarrier();\ny[i] = 1;",
        &[(Barrier, true, None, &[(2, 100)])],
    );
    assert_finds(device, "if i >= 64 { workgroupBarrier(); }\ny[i] = 1;", &[]);
    Ok(())
}

fn reads_of_what_nothing_wrote_are_found(device: &Device) -> Outcome {
    assert_finds(device, "let v = t[i];\ny[i] = v;", &[(Unwritten, true, Some(100), &[(1, 100)])]);
    assert_finds(device, "t[i] = 2;\ny[i] = t[i];", &[]);

    let mut graph = Graph::new("copies");
    let ([a, b], y) = ([(); 2].map(|()| graph.temp::<u32>(4)), graph.output::<u32>("y", 4));
    graph.fill(a.slice(..3), 1);
    graph.swap(a, b);
    graph.copy(b.slice(..3), y.slice(..3));
    assert!(device.compile(&graph)?.check()?.is_clean());
    graph.copy(b, y);
    let findings = device.compile(&graph)?.check()?.findings;
    assert_eq!(
        findings.iter().map(|finding| (finding.kind, finding.element)).collect::<Vec<_>>(),
        [(Unwritten, Some(3))]
    );

    for (filled, element) in [(1, Some(1)), (3, None)] {
        let mut graph = Graph::new("indirect");
        let counts = graph.temp::<u32>(4);
        graph.fill(counts.slice(..filled), 1);
        let idle = Wgsl::new("k.wgsl", "@compute @workgroup_size(1) fn idle() {}");
        graph.launch(kernweld::Grid::indirect(counts), idle.entry("idle"));
        assert_eq!(device.compile(&graph)?.check()?.findings.first().and_then(|finding| finding.element), element);
    }
    Ok(())
}

fn the_first_nan_is_found(device: &Device) -> Outcome {
    let body = "let root = sqrt(70 - x[i]);\nvar sum = 0.0; for (var k = 0; k < 3; k++) { sum += root; }\ny[i] = 2 * sum;\nt[i] = y[i];";
    let check = checked(device, body);
    let [finding] = &check.findings[..] else { panic!("{check}") };
    assert_eq!((finding.kind, finding.element, &*finding.node), (Nan, Some(71), "main"));
    assert_finds(device, "let v = x[i] / x[i];\ny[i] = 2 * v;", &[(Nan, true, Some(0), &[(1, 0), (2, 0)])]);
    assert_finds(device, "y[i] = bitcast<f32>(0x7fc00000 + i);", &[]);
    Ok(())
}

fn rust_kernels_are_checked_at_their_lines(device: &Device) -> Outcome {
    use kernweld::{kernel, thread};
    const LINE: u32 = line!() + 5;
    #[kernel]
    fn halves(y: &mut [u32]) {
        let i = thread::x();
        if i < 9 {
            y[i / 2] = i as u32;
        }
    }
    let mut graph = Graph::new("planted");
    let y = graph.output::<u32>("y", 5);
    graph.launch(10, halves(y));
    let check = device.compile(&graph)?.check()?;
    let place = &check.findings[0].places[0];
    assert_eq!((check.findings[0].kind, place.file.as_deref(), place.line), (Race, Some(file!()), Some(LINE as usize)));
    Ok(())
}

fn a_check_can_time_out(device: &Device) -> Outcome {
    let mut program = device.compile(&graphs::until())?;
    program.write("x", &[0_u32])?;
    program.set_timeout(Some(std::time::Duration::from_millis(20)));
    assert_fails(program.check(), ErrorKind::Timeout, "in `until`, at `");
    Ok(())
}

fn the_device_is_compared_and_left_as_it_was(device: &Device) -> Outcome {
    let mut program = device.compile(&graphs::accumulate(70, "passes"))?;
    assert_fails(program.check(), ErrorKind::NoResult, "`x`");
    program.write("x", &[3_u32; 70])?;
    program.set("passes", 4)?;
    program.run()?;
    let check = program.check()?;
    assert!(
        check.is_clean() && check.comparisons.len() == 1 && check.comparisons[0].backend == device.info().backend,
        "{check}"
    );
    assert_eq!((program.read::<u32>("count")?, program.statistics().total_executions), (vec![12; 70], 1));
    Ok(())
}

/// The CPU's `tan` differs from the reference's in its last bit, which no tolerance of zero allows.
fn a_difference_names_its_node(device: &Device) -> Outcome {
    let mut graph = Graph::new("inexact");
    let y = graph.output::<f32>("y", 256);
    for (name, value) in [("count", "f32(id.x)"), ("bend", "tan(y[id.x])"), ("double", "2 * y[id.x]")] {
        let text = format!(
            "var<storage, read_write> y: array<f32>;
            @compute @workgroup_size(64) fn {name}(@builtin(global_invocation_id) id: vec3u) {{ y[id.x] = {value}; }}"
        );
        graph.launch(256, Wgsl::new(name, text).entry(name).arg("y", y));
    }
    let (mut program, mut options) = (device.compile(&graph)?, CheckOptions::default());
    assert!(program.check()?.is_clean());
    options.tolerance = 0.0;
    let check = program.check_with(&options)?;
    let difference = check.comparisons[0].difference.as_ref().unwrap();
    assert_eq!(
        (check.passed(), difference.node.as_deref(), &*difference.buffer, &difference.pass),
        (false, Some("bend"), "y", &None)
    );
    let right = f64::tan(difference.element as f64) as f32;
    assert!(difference.expected.parse::<f32>()? == right && difference.found.parse::<f32>()? != right, "{check}");
    Ok(())
}

fn structs_are_compared_by_their_members(device: &Device) -> Outcome {
    use kernweld::prelude::*;

    #[derive(Clone, Copy, Data)]
    #[repr(C)]
    struct Mixed {
        id: u32,
        at: Vec2,
    }

    #[kernel]
    fn bend(items: &mut [Mixed]) {
        let i = thread::x();
        items[i] = Mixed { id: i as u32, at: Vec2::new(i as f32, (i as f32).tan()) };
    }

    let mut graph = Graph::new("mixed");
    let items = graph.output::<Mixed>("items", 256);
    graph.launch(256, bend(items));
    let (mut program, mut options) = (device.compile(&graph)?, CheckOptions::default());
    assert!(program.check()?.is_clean());
    options.tolerance = 0.0;
    let check = program.check_with(&options)?;
    let difference = check.comparisons[0].difference.as_ref().unwrap();
    assert_eq!(difference.expected.parse::<f32>()?, f64::tan(difference.element as f64) as f32);
    assert!(check.to_string().contains(&format!("`items[{}].at[1]`", difference.element)), "{check}");
    Ok(())
}

fn a_sum_that_cancels_passes(device: &Device) -> Outcome {
    const N: usize = 20_000;
    let mut graph = Graph::new("centred");
    let (x, total, rest) = (graph.temp::<f32>(N), graph.temp::<f32>(1), graph.output::<f32>("rest", 1));
    graph.random(x, 1);
    graph.map(x, x, expr!(|x| x.exp()));
    graph.sum(x, total);
    graph.map(
        x,
        x,
        expr!(|x| {
            let total: f32 = total;
            x - total / N as f32
        }),
    );
    graph.sum(x, rest);
    let check = device.compile(&graph)?.check()?;
    assert!(check.is_clean(), "{check}");
    let comparison = &check.comparisons[0];
    assert_eq!(comparison.within_rounding == ["rest"], comparison.relative_error > Some(1e-4), "{check}");
    Ok(())
}

fn reused_seeds_are_found(device: &Device) -> Outcome {
    let reuses = |draw: fn(&mut Graph, [kernweld::BufferRef<f32>; 2])| {
        let mut graph = Graph::new("seeds");
        let buffers = ["a", "b"].map(|name| graph.output::<f32>(name, 10));
        draw(&mut graph, buffers);
        let check = device.compile(&graph).unwrap().check().unwrap();
        assert!(check.passed() && check.findings.iter().all(|finding| finding.kind == FindingKind::ReusedSeed));
        check.findings.iter().map(|finding| finding.count).collect::<Vec<_>>()
    };
    assert_eq!(
        reuses(|graph, [a, b]| {
            graph.random(a, 7);
            graph.random_normal(b, 7);
        }),
        [1]
    );
    assert_eq!(
        reuses(|graph, [a, b]| {
            graph.random(a, 7);
            graph.random_normal(b, 8);
        }),
        [0; 0]
    );
    assert_eq!(reuses(|graph, [a, _]| _ = graph.repeat(5, |graph, _| _ = graph.random(a, 7))), [4]);
    assert_eq!(reuses(|graph, [a, _]| _ = graph.repeat(5, |graph, pass| _ = graph.random(a, pass))), [0; 0]);
    let overlapping = |graph: &mut Graph, [a, b]: [_; 2]| {
        graph.repeat(5, |graph, pass| {
            let next = graph.derive::<u32>(pass + 1);
            graph.random(a, pass);
            graph.random(b, next);
        });
    };
    assert_eq!(reuses(overlapping), [4]);
    Ok(())
}

fn later_runs_have_their_numbers(device: &Device) -> Outcome {
    let mut graph = Graph::new("frames");
    let (y, run) = (graph.output::<u32>("y", 2), graph.run_number());
    let text = "var<storage, read_write> y: array<u32>; var<uniform> run: u32;
        @compute @workgroup_size(1) fn main() { y[run] = 1u; }";
    graph.launch(1, Wgsl::new("k.wgsl", text).entry("main").arg("y", y).arg("run", run));
    let (mut program, mut options) = (device.compile(&graph)?, CheckOptions::default());
    for (runs, findings) in [(2, 0), (3, 1)] {
        options.runs = runs;
        assert_eq!(program.check_with(&options)?.findings.len(), findings);
    }
    Ok(())
}
