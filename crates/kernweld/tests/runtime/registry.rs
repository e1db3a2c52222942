//! Named graphs.

use kernweld::ErrorKind::Input;
use kernweld::{Device, Registry};

use crate::{ALL, Outcome, assert_fails, cases, graphs};

cases![names_clones_and_totals on ALL, the_report_follows_a_new_plan on &["reference"]];

fn names_clones_and_totals(device: &Device) -> Outcome {
    let (registry, mut program) = (Registry::new(), device.compile(&graphs::accumulate(3, "1"))?);
    program.write("x", &[1_u32, 2, 3])?;
    program.set("a", 10)?;
    registry.add("twin", program.compiled().program()?)?;
    registry.add("first", program)?;
    registry.add("idle", device.compile(&graphs::affine(3))?)?;
    assert_fails(registry.add("idle", device.compile(&graphs::affine(3))?), Input, "already has a graph `idle`");
    assert_fails(registry.run("frist"), Input, "`first`");

    registry.run("first")?;
    let compiles = device.cache_statistics().compiler_calls;
    let copy = registry.clone_graph("first", "copy")?;
    std::thread::scope(|scope| (0..4).for_each(|_| _ = scope.spawn(|| registry.run("copy").unwrap())));
    assert_fails(registry.run("twin"), Input, "`x` has no contents");
    assert_eq!(copy.lock().read::<u32>("count")?, [50, 100, 150]);
    assert_eq!(registry.get("first")?.lock().read::<u32>("count")?, [10, 20, 30]);
    assert_eq!(
        (registry.list().join(" "), device.cache_statistics().compiler_calls),
        ("copy first idle twin".into(), compiles)
    );

    let report = registry.report();
    let runs: Vec<_> = report.graphs.iter().map(|graph| graph.statistics.total_executions).collect();
    let totals = &report.aggregate;
    assert_eq!((runs, totals.total_graphs, totals.graphs_with_executions), (vec![4, 2, 0, 2], 3, 2));
    assert_eq!((totals.total_successful_executions, totals.total_failed_executions), (5, 1));
    assert!(report.to_string().contains("3 graphs, 6 runs, of which 1 failed"), "{report}");

    registry.reset_statistics();
    registry.remove("copy")?.lock().run()?;
    assert_eq!((registry.report().aggregate.total_executions, registry.list().len()), (0, 3));
    assert_fails(registry.remove("copy"), Input, "has no graph `copy`");
    Ok(())
}

fn the_report_follows_a_new_plan(device: &Device) -> Outcome {
    let registry = Registry::new();
    let shared = registry.add("step", device.compile(&graphs::accumulate(3, "1"))?)?;
    *shared.lock() = device.compile(&graphs::affine(3))?;
    shared.lock().write("x", &[1_u32, 2, 3])?;
    registry.run("step")?;
    let statistics = &registry.report().graphs[0].statistics;
    assert_eq!((&*statistics.name, statistics.total_executions), ("affine", 1));
    Ok(())
}
