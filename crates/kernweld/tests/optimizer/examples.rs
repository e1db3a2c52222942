use std::path::Path;

use kernweld::{Backend, CompileOptions, Graph, Language, Limits, Plan};

fn plan(example: &str, backend: Backend, options: &CompileOptions) -> Plan {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../examples").join(example).join("graph.toml");
    Plan::new(&Graph::load(path).unwrap(), &backend.typical(), options).unwrap()
}

#[test]
fn a_large_cg_keeps_no_product_and_updates_x_with_p() {
    let mut file =
        kernweld::GraphFile::open(concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples/cg/graph.toml")).unwrap();
    ["w", "h"].into_iter().for_each(|side| file.set(side, 4096).unwrap());
    let plan = Plan::new(&file.build().unwrap(), &Backend::Cuda.typical(), &CompileOptions::default()).unwrap();
    crate::assert_says(plan.report(), &["computed apply_operator inside"]);
    crate::assert_says(plan.report(), &["fused update_x + update_p"]);
    crate::assert_says(plan.report(), &["reset the passes of loop side by side"]);
}

#[test]
fn the_examples_take_few_launches() {
    // Three of cg's come before its loop.
    let launches = [
        ("black-scholes", 8, [1, 1]),
        ("harris", 10, [1, 1]),
        ("gray-scott", 6, [1, 1]),
        ("cg", 20, [8, 6]),
        ("adam", 144, [1, 1]),
        ("nbody", 3, [2, 2]),
    ];
    for (which, backend) in [Backend::Cpu, Backend::Cuda].into_iter().enumerate() {
        for (example, before, after) in launches {
            let plan = plan(example, backend, &CompileOptions::default());
            assert_eq!(
                (plan.report().original_node_count, plan.report().final_node_count),
                (before, after[which]),
                "{backend}: {plan}"
            );
            assert!(plan.report().estimated_performance_improvement > Some(1.0));
        }
        assert_eq!(
            plan("black-scholes", backend, &CompileOptions::default()).report().final_memory_footprint,
            5 * 4 * 100_003
        );
    }
    for backend in [Backend::Cpu, Backend::Cuda] {
        assert_eq!(
            plan("harris", backend, &CompileOptions::default()).report().final_memory_footprint,
            4 * 4 * 509 * 383
        );
    }
    let mut apple = CompileOptions::default();
    apple.limits = Some(Limits::APPLE);
    assert_eq!(plan("adam", Backend::Cuda, &apple).report().final_node_count, 7);
}

#[test]
fn clamped_stencils_on_short_rows_take_bands_on_the_cpu() {
    for example in ["harris", "../benchmarks/unsharp"] {
        let report = plan(example, Backend::Cpu, &CompileOptions::default()).report().clone();
        crate::assert_says(&report, &["takes a band"]);
        assert!(!report.optimization_steps.iter().any(|step| step.starts_with("computed")), "{report}");
    }
}

#[test]
fn a_tile_that_advances_its_counter_is_still_a_tile() {
    let plan = plan("../benchmarks/maxwell", Backend::Cuda, &CompileOptions::default());
    let report = plan.report();
    crate::assert_says(report, &["passes of update_ex", "takes a tile"]);
    crate::assert_says(report, &["fused advance t with its pass"]);
    assert!(!report.optimization_steps.iter().any(|step| step.starts_with("kept update_ex")), "{report:#}");
}

#[test]
fn unoptimized_keeps_every_node_and_buffer() {
    let mut options = CompileOptions::default();
    options.optimize = false;
    let report = plan("harris", Backend::Cpu, &options).report().clone();
    assert_eq!((report.final_node_count, report.kernel_fusions_applied, report.memory_reduction), (10, 0, Some(0.0)));
}

#[test]
fn the_analysis_is_of_the_graph_as_written() {
    let report = plan("harris", Backend::Cuda, &CompileOptions::default()).report().clone();
    let analysis = &report.analysis_results;
    assert_eq!((analysis.node_count, analysis.critical_path_length, analysis.parallelism_opportunities), (10, 5, 3));
    assert_eq!((report.kernel_fusions_applied, report.memory_optimizations_applied), (9, 9));
}

#[test]
fn launches_that_differ_only_in_length_share_a_kernel() {
    let mut options = CompileOptions::default();
    options.disabled = vec!["side-by-side".parse().unwrap()];
    let plan = plan("adam", Backend::Cuda, &options);
    assert_eq!(plan.report().final_node_count, 48);
    assert!(plan.emit(Language::Cuda).unwrap().matches("__global__").count() <= 8);
}

#[test]
fn the_picture_shows_before_and_after() {
    let dot = plan("black-scholes", Backend::Cpu, &CompileOptions::default()).emit(Language::Dot).unwrap();
    assert_eq!(dot.matches("lightblue").count(), 8 + 1);
    assert!(dot.contains("as written") && dot.contains("as run") && dot.contains("[label=\"cdf_d1\"]"));
}
