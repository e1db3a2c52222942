//! Where one program's time goes.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use serde::Serialize;

use crate::observe::profile::Details;
use crate::units::{duration, time_text};
use crate::{GraphStatistics, Timer};

const COLUMNS: usize = 100;
/// The most rows in the table, and the most launches that get advice, without `{:#}`.
const MAX_ROWS: usize = 25;
const MAX_ADVISED: usize = 5;

/// What [`Program::profile`](crate::Program::profile) found.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Profile {
    /// The graph's name.
    pub graph_name: String,
    /// The clock behind the launches' times.
    pub timer: Timer,
    /// The median device time of a whole run. Launches may overlap there, so it can be less than their sum.
    pub time_ms: f64,
    /// The same without the optimizer. It is `None` if the program has none either, or as the notes say.
    pub unoptimized_time_ms: Option<f64>,
    /// That time over the first.
    pub measured_speedup: Option<f64>,
    /// What the cost model expected.
    pub predicted_speedup: Option<f64>,
    /// The most that the device does.
    pub ceilings: Ceilings,
    /// What could not be measured as usual.
    pub notes: Vec<String>,
    /// Each launch of the plan, in order, with one iteration of each loop.
    pub kernels: Vec<KernelProfile>,
    /// Of the whole runs that were timed.
    pub statistics: GraphStatistics,
    #[serde(skip)]
    pub(crate) details: Details,
}

/// The roofline of one device, as kernweld's own kernels measure it.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Ceilings {
    /// Bytes read and written, in arrays that fit no cache.
    pub memory_gbps: f64,
    /// In `f32`, with an FMA as two operations.
    pub compute_gflops: f64,
    /// What a launch with next to no work is timed at.
    pub launch_time_ms: f64,
}

/// One launch of a plan. Its times are `None` if it never ran.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct KernelProfile {
    /// The names of its nodes.
    pub name: String,
    /// The kernels, copies and fills that were merged into it.
    pub sources: Vec<KernelSource>,
    /// Whether it is set-up, which is not timed.
    pub is_setup: bool,
    /// How often it was timed.
    pub iterations: u64,
    /// How often it runs in one run of the graph.
    pub launches_per_run: f64,
    /// Its share of all launches' time, from 0 to 100.
    pub time_percentage: Option<f64>,
    /// The mean.
    pub average_time_ms: Option<f64>,
    /// The median.
    pub median_time_ms: Option<f64>,
    /// The least.
    pub min_time_ms: Option<f64>,
    /// The most.
    pub max_time_ms: Option<f64>,
    /// The standard deviation.
    pub std_dev_ms: Option<f64>,
    /// At 50, 90, 95 and 99, by the nearest rank.
    pub percentile_timings_ms: BTreeMap<u8, Option<f64>>,
    /// The distinct bytes that one execution reads, plus those that it writes, counted from its code.
    pub bytes: u64,
    /// Its float operations, counted from its code. An FMA is two, and `exp` or the like is one.
    pub float_operations: u64,
    /// Whether those two follow data, or were scaled up from a sample of threads that differ.
    pub counts_are_estimates: bool,
    /// The bytes over the median time.
    pub memory_throughput_gbps: Option<f64>,
    /// The operations over the median time.
    pub compute_throughput_gflops: Option<f64>,
    /// From 0 to 1. On CUDA, the share of the GPU's warps that its registers, workgroup memory and grid let be resident.
    /// On the CPU, the busy share of the workers.
    pub achieved_occupancy: Option<f64>,
    /// Of one thread, on CUDA.
    pub registers: Option<u32>,
    /// What bounds it.
    pub bottleneck: Option<Bottleneck>,
    /// What might make it faster.
    pub optimization_suggestions: Vec<String>,
    #[serde(skip)]
    pub(crate) histogram: Vec<u64>,
}

/// Where a kernel, copy or fill is written.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct KernelSource {
    /// The kernel's name, or the node's.
    pub name: String,
    /// The file.
    pub file: String,
    /// From 1.
    pub line: usize,
}

/// What bounds a launch.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Bottleneck {
    /// The cause.
    pub kind: BottleneckKind,
    /// How much of the launch's time the cause explains, from 0 to 1.
    pub severity: f64,
    /// The evidence, in a sentence.
    pub details: String,
    /// Of the ceiling that binds it, or else of the nearer one, from 0 to 100. It is the launch's GB/s or GFLOP/s over
    /// that ceiling's, so it is low for a launch that is busy with integers.
    pub resource_utilization: f64,
}

/// The kinds of [`Bottleneck`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum BottleneckKind {
    /// Moving its bytes.
    Memory,
    /// Its arithmetic.
    Compute,
    /// Starting it.
    Launch,
    /// Too few threads at a time.
    Occupancy,
    /// Waiting for atomics or scattered accesses, or for one thread.
    Latency,
}

impl fmt::Display for BottleneckKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{self:?}").to_lowercase())
    }
}

impl fmt::Display for KernelSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({}:{})", self.name, self.file, self.line)
    }
}

/// Lines that fit the columns. Those after the first are indented as far as `prefix` reaches.
fn hanging(f: &mut fmt::Formatter<'_>, prefix: &str, text: &str) -> fmt::Result {
    let indent = " ".repeat(prefix.len());
    let options = textwrap::Options::new(COLUMNS).initial_indent(prefix).subsequent_indent(&indent);
    let options = options.word_splitter(textwrap::WordSplitter::NoHyphenation);
    f.write_str(&textwrap::fill(&text.replace(char::is_control, " "), options))
}

impl KernelProfile {
    pub(crate) const HEADINGS: [&str; 6] = ["share", "calls", "median", "GB/s", "GFLOP/s", "bound by"];

    /// Its cells under [`KernelProfile::HEADINGS`].
    pub(crate) fn cells(&self) -> [String; 6] {
        let about = if self.counts_are_estimates { "~" } else { "" };
        let rate = |rate: f64| format!("{about}{rate:.*}", usize::from(rate < 100.0));
        [
            self.time_percentage.map(|share| format!("{share:.1}%")),
            Some(format!("{:.0}", self.launches_per_run)),
            self.median_time_ms.map(time_text),
            self.memory_throughput_gbps.map(rate),
            self.compute_throughput_gflops.map(rate),
            self.bottleneck.as_ref().map(|bottleneck| bottleneck.kind.to_string()),
        ]
        .map(|cell| cell.unwrap_or_else(|| "-".to_owned()))
    }

    /// [`median_time_ms`](Self::median_time_ms), as a `Duration`.
    pub fn median_time(&self) -> Option<Duration> {
        self.median_time_ms.map(duration)
    }

    pub(crate) fn why_untimed(&self) -> &'static str {
        if self.is_setup { "is set-up, which is not timed" } else { "never ran" }
    }
}

/// Its name, what bounds it, and the suggestions.
impl fmt::Display for KernelProfile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let verdict = |Bottleneck { kind, details, .. }: &Bottleneck| format!("is bound by {kind}: {details}");
        let verdict = self.bottleneck.as_ref().map_or_else(|| self.why_untimed().to_owned(), verdict);
        hanging(f, "", &format!("`{}` {verdict}", self.name))?;
        self.optimization_suggestions.iter().try_for_each(|line| writeln!(f).and_then(|()| hanging(f, "  - ", line)))
    }
}

impl Profile {
    /// The launches with their positions, those that take most time first.
    pub(crate) fn ranked(&self) -> Vec<(usize, &KernelProfile)> {
        let mut ranked: Vec<_> = self.kernels.iter().enumerate().collect();
        let share = |kernel: &KernelProfile| kernel.time_percentage.unwrap_or(0.0);
        ranked.sort_by(|(_, a), (_, b)| share(b).total_cmp(&share(a)));
        ranked
    }

    /// Labelled lines about the whole.
    pub(crate) fn summary(&self) -> Vec<(&'static str, String)> {
        let Ceilings { memory_gbps, compute_gflops, launch_time_ms } = self.ceilings;
        let mut lines = vec![("time", format!("{} a run, by the {}'s clock", time_text(self.time_ms), self.timer))];
        if let (Some(time), Some(measured)) = (self.unoptimized_time_ms, self.measured_speedup) {
            let predicted = self.predicted_speedup.map(|predicted| format!(", {predicted:.2}x predicted"));
            let predicted = predicted.unwrap_or_default();
            lines.push(("speed-up", format!("{measured:.2}x measured{predicted}; unoptimized, {}", time_text(time))));
        }
        let launch = time_text(launch_time_ms);
        lines.push(("ceilings", format!("{memory_gbps:.1} GB/s, {compute_gflops:.1} GFLOP/s, {launch} a launch")));
        lines.extend(self.notes.iter().map(|note| ("note", note.clone())));
        lines
    }
}

/// A table of the launches that take most time, within 100 columns, and advice on the first few. `{:#}` has them all.
impl fmt::Display for Profile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (label, text) in self.summary() {
            hanging(f, &format!("{label:<10}"), &text).and_then(|()| writeln!(f))?;
        }
        let [rows, advised] = if f.alternate() { [usize::MAX; 2] } else { [MAX_ROWS, MAX_ADVISED] };
        let row =
            |f: &mut fmt::Formatter<'_>, [share, calls, median, bytes, operations, bound]: [String; 6], name: &str| {
                let cells = format!("{share:>6} {calls:>6} {median:>9} {bytes:>7} {operations:>8}  {bound:<9}  ");
                writeln!(f).and_then(|()| hanging(f, &cells, name))
            };
        let ranked = self.ranked();
        row(f, KernelProfile::HEADINGS.map(String::from), "launch")?;
        ranked.iter().take(rows).try_for_each(|(_, kernel)| row(f, kernel.cells(), &kernel.name))?;
        if let Some(rest @ [_, ..]) = ranked.get(rows..) {
            let share: f64 = rest.iter().filter_map(|(_, kernel)| kernel.time_percentage).sum();
            write!(f, "\n{share:>5.1}% in {} more", rest.len())?;
        }
        if ranked.iter().take(rows).any(|(_, kernel)| kernel.counts_are_estimates) {
            write!(f, "\n~ marks an estimate")?;
        }
        ranked.iter().take(advised).try_for_each(|(_, kernel)| write!(f, "\n\n{kernel}"))
    }
}
