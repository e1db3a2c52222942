//! What bounds a launch, and what to do about it.

use kernweld_compiler::diagnostic::Span;
use kernweld_compiler::plan::{Launch, Origin, OriginKind};
use kernweld_compiler::probe::{Counts, Pattern, Spread};
use kernweld_compiler::target::{Machine, Target};

use crate::run::driver::Residency;
use crate::units::{bytes_text, ratio, time_text};
use crate::{Bottleneck, BottleneckKind, Ceilings, CompiledGraph};

/// In milliseconds: what cold caches can add to a launch that has next to no work.
const COLD_START: f64 = 0.01;
/// The most operations in each thread of such a launch.
const FEW_OPERATIONS: f64 = 1000.0;
/// A launch that uses less than this share of both ceilings may be held back by something else.
const LOW_SHARE: f64 = 0.25;
/// A launch that uses this share of the bandwidth is bound by it, whatever its other statements are guessed to cost.
const HIGH_SHARE: f64 = 0.6;
/// A GPU with less than this share of its warps cannot hide the wait for memory.
const LOW_OCCUPANCY: f64 = 0.125;
/// Fewer threads than this fill no GPU.
const FEW_THREADS: f64 = 2048.0;
/// CUDA's `sin` and `cos` reserve up to this much for huge arguments, and seldom use it.
const SINE_SCRATCH_BYTES: u32 = 40;
/// An operation on a denormal can take a hundred times as long, so this share of them may double a launch's time.
const MANY_DENORMALS: f64 = 0.01;
const MAX_ACCESSES_NAMED: usize = 4;

pub(super) struct Evidence<'a> {
    pub compiled: &'a CompiledGraph,
    pub launch: &'a Launch,
    pub counts: &'a Counts,
    pub ceilings: &'a Ceilings,
    pub residency: Option<Residency>,
    /// The median, in milliseconds.
    pub time: f64,
}

/// The shares of its time that parts of a launch's work would take at the ceilings.
#[derive(Clone, Copy)]
struct Shares {
    memory: f64,
    /// It is the launch's GFLOP/s over the ceiling's. The next two are estimates, by the cost model's weights.
    floats: f64,
    /// It also has integer arithmetic, and counts a division or a function as several operations.
    arithmetic: f64,
    /// It also has indices, tests, accesses and barriers.
    instructions: f64,
}

fn percent(share: f64) -> f64 {
    (100.0 * share).min(100.0)
}

impl Shares {
    /// A clause with the two shares that the launch's own figures give.
    fn uses(self) -> String {
        format!("{:.0}% of the bandwidth and {:.0}% of the peak GFLOP/s", percent(self.memory), percent(self.floats))
    }

    fn is_memory_side(self, has_spreads: bool) -> bool {
        let rival = if self.memory >= HIGH_SHARE { self.arithmetic } else { self.instructions };
        self.memory >= rival || has_spreads && 8.0 * self.memory >= self.instructions
    }

    /// Why a launch that is bound by its instructions does not reach the peak GFLOP/s, unless it comes close.
    fn remark_on_compute(self) -> &'static str {
        // A sum without a product reaches only half of the peak.
        const MUCH_MORE: f64 = 2.5;
        match () {
            () if self.instructions < LOW_SHARE => ", so it likely waits for its own results",
            () if self.instructions > MUCH_MORE * self.arithmetic => {
                "; most of its instructions are indices, tests, accesses and barriers"
            }
            () if self.arithmetic > MUCH_MORE * self.floats => {
                "; most of its arithmetic is on integers, or in divisions and functions"
            }
            () => "",
        }
    }
}

impl Evidence<'_> {
    fn shares(&self) -> Shares {
        let (Counts { bytes, float_operations, arithmetic_slots, issue_slots, .. }, ceilings) =
            (self.counts, self.ceilings);
        let share = |amount: f64, ceiling: f64| ratio(amount / 1e6, ceiling * self.time).unwrap_or(0.0);
        let [floats, arithmetic, instructions] = [0.0, *arithmetic_slots, *issue_slots]
            .map(|slots| share(float_operations.max(2.0 * slots), ceilings.compute_gflops));
        Shares { memory: share(*bytes, ceilings.memory_gbps), floats, arithmetic, instructions }
    }

    /// How much of the device the grid fills, if that is too little.
    fn scant_filling(&self) -> Option<f64> {
        let target = &self.compiled.device().info().target;
        let (filling, enough) = match (self.residency, target.machine) {
            (Some(residency), _) => (residency.occupancy, LOW_OCCUPANCY),
            (None, Machine::Host) => {
                // A core takes a whole workgroup, or at least a few vectors.
                let size = self.compiled.plan().inner.kernels[self.launch.kernel].workgroup.unwrap_or([32, 1, 1]);
                let cores = target.resident_threads / Target::THREADS_PER_CORE;
                (self.counts.threads / f64::from(size.iter().product::<u32>() * cores), 1.0)
            }
            (None, _) => (self.counts.threads / FEW_THREADS, 1.0),
        };
        (filling < enough).then_some(filling)
    }

    fn denormals(&self) -> Option<String> {
        let share = self.counts.denormal_share;
        (share >= MANY_DENORMALS).then(|| format!("{:.0}% of its float operations meet denormals", 100.0 * share))
    }

    pub fn bottleneck(&self) -> Bottleneck {
        use BottleneckKind::*;
        let (shares @ Shares { memory, floats, instructions, .. }, empty) =
            (self.shares(), self.ceilings.launch_time_ms);
        let (larger, uses) = (memory.max(instructions), shares.uses());
        let is_memory_side = shares.is_memory_side(!self.counts.spreads.is_empty());
        let is_irregular = self.counts.spreads.iter().any(|spread| spread.pattern == Pattern::Scattered);

        let is_trifle = larger * self.time <= empty && self.counts.issue_slots <= FEW_OPERATIONS * self.counts.threads;

        let (kind, severity, details) = if self.time <= 2.0 * empty + if is_trifle { COLD_START } else { 0.0 } {
            let [empty_text, time] = [empty, self.time].map(time_text);
            (
                Launch,
                ratio(empty, self.time).unwrap_or(1.0),
                format!("it takes {time}, and an empty launch {empty_text}"),
            )
        } else if let Some(denormals) = self.denormals().filter(|_| larger < LOW_SHARE) {
            (Compute, 1.0 - larger, format!("{denormals}, and it uses {uses}"))
        } else if larger < LOW_SHARE && self.counts.threads <= 1.0 {
            (Latency, 1.0 - larger, "one thread does all its work, step by step".to_owned())
        } else if let Some(filling) = self.scant_filling().filter(|_| larger < LOW_SHARE) {
            (
                Occupancy,
                1.0 - filling,
                format!("its {} threads leave most of the device idle, and use {uses}", self.counts.threads),
            )
        } else if larger < LOW_SHARE && (self.counts.atomic.is_some() || is_irregular && is_memory_side) {
            let cause = if self.counts.atomic.is_some() { "atomics" } else { "scattered accesses" };
            (Latency, 1.0 - larger, format!("it waits for {cause}, and uses {uses}"))
        } else if is_memory_side {
            let remark = match self.counts.spreads.first() {
                _ if memory > 1.1 => ", mostly from a cache".to_owned(),
                Some(Spread { pattern: Pattern::Scattered, span, .. }) => {
                    format!(", with a scattered access{}", self.at(*span))
                }
                Some(spread) => format!(", with a strided access{}", self.at(spread.span)),
                None => String::new(),
            };
            let bytes = bytes_text(self.counts.bytes as u64);
            (Memory, memory, format!("it moves {bytes} at {:.0}% of the bandwidth{remark}", percent(memory)))
        } else {
            (Compute, instructions, format!("it uses {uses}{}", shares.remark_on_compute()))
        };
        let used = match kind {
            Memory => memory,
            Compute => floats,
            _ => memory.max(floats),
        };
        Bottleneck { kind, severity: severity.clamp(0.0, 1.0), details, resource_utilization: percent(used) }
    }

    pub fn suggestions(&self) -> Vec<String> {
        // Nobody can change the launches of a library operation, or those that keep a loop's counter.
        let own_launches = self.compiled.plan().written.inner.launches();
        let is_users = |node: &Origin| match node.kind {
            OriginKind::Kernel => own_launches.iter().any(|(own, _)| own.span == node.span),
            kind => kind == OriginKind::Transfer,
        };
        let flushing = self.denormals().map(|denormals| {
            format!(
                "{denormals}, which some processors are many times slower on: `--flush-denormals`, or \
                 `CompileOptions::flush_denormals`, takes them for zero"
            )
        });
        if !self.launch.origins.iter().any(is_users) {
            return flushing.into_iter().collect();
        }
        // The library's kernels have no places.
        let spreads = self.counts.spreads.iter().filter(|spread| spread.span != Span::NONE);
        let mut lines: Vec<String> = spreads.map(|spread| self.about(spread)).collect();
        lines.dedup();
        lines.truncate(MAX_ACCESSES_NAMED);
        lines.splice(..0, flushing);
        let boundaries = self.compiled.plan().boundaries.iter();
        lines.extend(
            boundaries
                .filter(|boundary| self.launch.origins.contains(&boundary.node) && is_users(&boundary.node))
                .filter_map(|boundary| Some(format!("kernweld {}. {}", boundary.decision, boundary.cure?))),
        );

        let has_arrays = self.compiled.plan().inner.kernels[self.launch.kernel].private_bytes() > 0;
        if let Some(Residency { local_bytes: bytes @ 1.., .. }) = self.residency
            && (has_arrays || bytes > SINE_SCRATCH_BYTES)
        {
            lines.push(format!(
                "each thread keeps {bytes} bytes in memory, as spilled registers or as an array with a computed index: \
                 index small arrays by constants, or keep fewer values alive"
            ));
        }
        let threads = self.counts.threads;
        lines.extend(match (self.bottleneck().kind, self.residency, self.counts.atomic) {
            (BottleneckKind::Launch, ..) => Some(format!(
                "with {threads} thread{}, starting it costs more than its work: give it more elements, or let it fuse",
                if threads == 1.0 { "" } else { "s" }
            )),
            (BottleneckKind::Occupancy, Some(Residency { most_occupancy, registers, .. }), _)
                if most_occupancy < LOW_OCCUPANCY =>
            {
                Some(format!(
                    "its {registers} registers and its workgroup memory allow only {:.0}% of the GPU's warps: use less \
                     workgroup memory for each thread",
                    100.0 * most_occupancy
                ))
            }
            (BottleneckKind::Occupancy, ..) => {
                Some(format!("its grid of {threads} threads is too small: give each thread less, and launch more"))
            }
            (BottleneckKind::Latency, ..) if threads <= 1.0 => Some("share its loop among threads".to_owned()),
            (BottleneckKind::Latency, _, Some(atomic)) if atomic != Span::NONE => Some(format!(
                "threads may contend for the atomic{}: combine values within each workgroup first",
                self.at(atomic)
            )),
            _ => None,
        });
        lines
    }

    fn about(&self, &Spread { buffer, span, writes, pattern }: &Spread) -> String {
        let (name, verb) = (&self.compiled.plan().inner.names[buffer], if writes { "store to" } else { "load from" });
        let (kind, how_far, cure) = match pattern {
            Pattern::Strided(bytes) => {
                ("strided", bytes_text(bytes), "let the x id pick consecutive elements, or change the layout")
            }
            Pattern::Scattered => ("scattered", "far".to_owned(), "sort the indices, or the data by them"),
        };
        format!("the {verb} `{name}`{} is {kind}, with neighbouring threads {how_far} apart: {cure}", self.at(span))
    }

    fn at(&self, span: Span) -> String {
        self.compiled.graph().inner.sources.place(span).map(|place| format!(" at {place}")).unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use super::Shares;

    #[test]
    fn a_verdict_fits_the_figures() {
        let tree_sum = Shares { memory: 0.3, floats: 0.01, arithmetic: 0.02, instructions: 1.4 };
        assert_eq!(tree_sum.uses(), "30% of the bandwidth and 1% of the peak GFLOP/s");
        assert!(
            !tree_sum.is_memory_side(false) && tree_sum.remark_on_compute().contains("tests, accesses and barriers")
        );
        assert!(Shares { memory: 0.9, ..tree_sum }.is_memory_side(false));

        let sines = Shares { memory: 0.7, floats: 0.06, arithmetic: 0.9, instructions: 1.0 };
        assert!(!sines.is_memory_side(false) && sines.remark_on_compute().contains("functions"));
        assert_eq!(Shares { floats: 0.45, ..sines }.remark_on_compute(), "");
    }
}
