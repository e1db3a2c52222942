//! One launch's times and counts, as its [`KernelProfile`].

use std::collections::{BTreeSet, HashMap};

use kernweld_compiler::diagnostic::Span;
use kernweld_compiler::graph::{Function, Graph};
use kernweld_compiler::plan::{Control, Launch, OriginKind, Step};
use kernweld_compiler::probe::Counts;

use super::advice::Evidence;
use super::laps::{Laps, Samples};
use crate::units::{milliseconds, ratio};
use crate::{Ceilings, CompiledGraph, KernelProfile, KernelSource};

const HISTOGRAM_BARS: usize = 40;

/// By the nearest rank, of sorted values.
pub(super) fn percentile(sorted: &[f64], percent: u8) -> Option<f64> {
    sorted.get((sorted.len() * usize::from(percent)).div_ceil(100).saturating_sub(1)).copied()
}

/// The kernel of each launch node, by the node's place and name.
pub(super) type Functions<'a> = HashMap<(Span, &'a str), &'a Function>;

pub(super) fn functions(graph: &Graph) -> Functions<'_> {
    graph.launches().into_iter().map(|(node, launch)| ((node.span, &*node.name), &*launch.function)).collect()
}

fn sources(launch: &Launch, graph: &Graph, functions: &Functions<'_>) -> Vec<KernelSource> {
    let mut seen = BTreeSet::new();
    let written =
        launch.origins.iter().filter(|origin| matches!(origin.kind, OriginKind::Kernel | OriginKind::Transfer));
    let sources = written.filter_map(|origin| {
        let function = functions.get(&(origin.span, &origin.name));
        let (name, span) = function.map_or((&origin.name, origin.span), |function| (&function.name, function.span));
        let (file, line) = graph.sources.locate(span).or_else(|| graph.sources.locate(origin.span))?;
        seen.insert((name, file, line)).then(|| KernelSource { name: name.clone(), file: file.to_owned(), line })
    });
    sources.collect()
}

pub(super) fn profiles(
    compiled: &CompiledGraph,
    laps: &Laps,
    counts: &[Counts],
    ceilings: &Ceilings,
) -> Vec<KernelProfile> {
    let (plan, graph) = (compiled.plan(), &*compiled.graph().inner);
    let functions = functions(graph);
    let all_time: f64 = laps.of_launches.iter().flat_map(|samples| &samples.milliseconds).sum();
    let profile = |(((launch, is_setup), samples), counts): (((&Launch, bool), &Samples), &Counts)| {
        let mut times = samples.milliseconds.clone();
        times.sort_by(f64::total_cmp);
        let (count, total) = (times.len() as f64, times.iter().fold(0.0, |total, time| total + time));
        let (mean, median) = (ratio(total, count), percentile(&times, 50));
        let spread = |mean: f64| (times.iter().map(|time| (time - mean).powi(2)).sum::<f64>() / count).sqrt();
        let rate = |amount: f64| ratio(amount / 1e6, median?);
        let residency = compiled.code().residency(launch);
        let busy_share = samples.busy.and_then(|busy| ratio(milliseconds(busy), total)).map(|share| share.min(1.0));
        let evidence = median.map(|time| Evidence { compiled, launch, counts, ceilings, residency, time });
        KernelProfile {
            name: launch.name(),
            sources: sources(launch, graph, &functions),
            is_setup,
            iterations: times.len() as u64,
            launches_per_run: count / f64::from(laps.runs),
            time_percentage: ratio(100.0 * total, all_time).map(|share| share.min(100.0)),
            average_time_ms: mean,
            median_time_ms: median,
            min_time_ms: times.first().copied(),
            max_time_ms: times.last().copied(),
            std_dev_ms: mean.map(spread),
            percentile_timings_ms: [50, 90, 95, 99].map(|percent| (percent, percentile(&times, percent))).into(),
            bytes: counts.bytes as u64,
            float_operations: counts.float_operations as u64,
            counts_are_estimates: counts.is_estimate,
            memory_throughput_gbps: rate(counts.bytes),
            compute_throughput_gflops: rate(counts.float_operations),
            achieved_occupancy: residency.map(|residency| residency.occupancy).or(busy_share),
            registers: residency.map(|residency| residency.registers),
            bottleneck: evidence.as_ref().map(Evidence::bottleneck),
            optimization_suggestions: evidence.as_ref().map(Evidence::suggestions).unwrap_or_default(),
            histogram: histogram(&times),
        }
    };
    let in_setup = plan.inner.steps.iter().flat_map(|step| {
        std::iter::repeat_n(matches!(step, Step::Loop(repeat) if repeat.control == Control::Setup), step.launch_count())
    });
    let mut is_setup = vec![false; counts.len()];
    plan.inner
        .positions_in_one_iteration()
        .into_iter()
        .zip(in_setup)
        .for_each(|(position, is)| is_setup[position] = is);
    plan.inner.one_iteration().into_iter().zip(is_setup).zip(&laps.of_launches).zip(counts).map(profile).collect()
}

/// From the least time to the 99th percentile. The last bar also has the slower ones.
fn histogram(sorted: &[f64]) -> Vec<u64> {
    let (Some(least), Some(most)) = (sorted.first(), percentile(sorted, 99)) else { return Vec::new() };
    let mut bars = vec![0; HISTOGRAM_BARS];
    for time in sorted {
        let position = ratio(time - least, most - least).unwrap_or(0.5);
        bars[((position * HISTOGRAM_BARS as f64) as usize).min(HISTOGRAM_BARS - 1)] += 1;
    }
    bars
}
