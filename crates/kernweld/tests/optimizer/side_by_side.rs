use kernweld::{Backend, Limits};

use kernweld_compiler::compile::Pass;

use crate::{Case, ELEMENTWISE, Spelling, assert_says};

/// Updates of tensors of different lengths.
fn tensors(count: usize, scale: usize, spelling: Spelling<'_>) -> Case {
    (0..count).fold(Case::new(), |case, tensor| {
        let (name, len) = (format!("tensor{tensor}"), (scale * (1 + 37 * tensor % 101)).to_string());
        let Spelling(workgroup, grid, body) = spelling;
        let grid = grid.replace('n', &len);
        let args = format!("n = {len}, src = '{name}', dst = '{name}'");
        case.buffer(&name, "f32", &len, "state").spelled(
            Spelling(workgroup, &grid, body),
            "dst[i] = 0.9 * src[i] + 1.0;",
            &args,
        )
    })
}

#[test]
fn small_independent_launches_share_one_in_any_spelling() {
    for spelling in [0, 1, 2, 4, 12] {
        assert_says(&tensors(20, 3, ELEMENTWISE[spelling]).takes(1), &["side by side"]);
    }
}

#[test]
fn kernels_with_workgroups_share_one_too() {
    let body = "shared_[ids.local.x] = src[id.x]; workgroupBarrier(); let i = id.x; if (i < n) { dst[i] = shared_[63u - ids.local.x] + f32(ids.groups.x + ids.group.x); }";
    tensors(6, 5, Spelling("64", "threads = ['n']", body)).declare("var<workgroup> shared_: array<f32, 64>;").takes(1);
}

#[test]
fn a_few_free_threads_join_a_launch_of_workgroups() {
    let body = "shared_[ids.local.x] = src[id.x]; workgroupBarrier(); if (id.x < n) { dst[id.x] = shared_[63u - ids.local.x]; }";
    tensors(1, 100, Spelling("64", "threads = ['n']", body))
        .declare("var<workgroup> shared_: array<f32, 64>;")
        .buffer("few", "f32", "3", "state")
        .launch(Spelling("1", "threads = [3]", "dst[id.x] += 1.0;"), "dst = 'few'")
        .takes(1);
}

#[test]
fn the_device_s_bindings_set_how_many_share() {
    let report = tensors(60, 3, ELEMENTWISE[0]).within(Limits::APPLE).takes(3);
    assert_eq!(report.apple_silicon_optimizations_applied, 2);
}

#[test]
fn two_chains_go_level_by_level_also_in_a_loop_and_with_a_param() {
    let chains = |case: Case| {
        let other =
            Spelling("64", "threads = [100]", "if (id.x < 100u) { dst[id.x] = src[(id.x + 1u) % 100u] + 1.0; }");
        case.map("src[i + 1u]", "src = 'a', dst = 'b'")
            .map("src[i + 1u] + 1.0", "src = 'b', dst = 'a'")
            .launch(other, "src = 'c', dst = 'd'")
            .launch(other, "src = 'd', dst = 'c'")
    };
    let case = [("a", "len"), ("b", "len"), ("c", "100"), ("d", "100")]
        .iter()
        .fold(Case::new(), |case, (name, len)| case.buffer(name, "f32", len, "state"));
    chains(case.clone()).takes(2);
    case.with_param_length().without(&[Pass::Tile]).repeat("repeat = 3", chains).takes(2);
}

#[test]
fn large_launches_keep_their_own_grids() {
    for backend in [Backend::Cpu, Backend::Cuda] {
        assert_eq!(tensors(3, 5_000_000, ELEMENTWISE[0]).report(backend).final_node_count, 3);
    }
}

#[test]
fn the_cpu_compiles_like_launches_once() {
    let case = (0..12).fold(Case::new(), |case, number| {
        let body = format!("if id.x < arrayLength(&dst) {{ dst[id.x] += 0.5 * src[id.x + {}]; }}", number % 2);
        let (name, len) = (format!("s{number}"), (1 + 37 * number).to_string());
        let (grid, args) = (format!("threads = [{len}]"), format!("src = 'input', dst = '{name}'"));
        case.buffer(&name, "f32", &len, "state").launch(Spelling("64", &grid, &body), &args)
    });
    let graph = case.graph();
    let plan = kernweld::Plan::new(&graph, &kernweld::Backend::Cpu.typical(), &case.options).unwrap();
    let parts = plan.emit(kernweld::Language::C).unwrap().matches("void run_part").count();
    assert!((1..=6).contains(&parts), "{parts}");
    assert!(crate::results_on("cpu", &graph, &case.options) == crate::results(&graph, &crate::literal()));
}
