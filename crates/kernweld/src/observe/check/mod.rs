//! Looks for faults in a graph, and compares devices with the reference.

mod blame;
mod compare;
mod gradients;
mod report;
mod seeds;

use std::time::Instant;

use kernweld_compiler::compile::Pass as Switch;
use kernweld_compiler::graph::BufferId;
use kernweld_compiler::inspect::{self, Fault, Inspector};
use kernweld_compiler::interpret::Halt;

pub use report::{Check, Comparison, Difference, Finding, FindingKind, FindingPlace};

use crate::describe::ranges::zeroed;
use crate::run::driver::Stop;
use crate::run::program::{Contents, Start, to_stderr};
use crate::stack::with_deep_stack;
use crate::{CompileOptions, Device, Error, ErrorKind, Graph, Pass, Program, Result, Role};

const DEFAULT_TOLERANCE: f64 = 1e-4;

/// How to [check](Program::check_with).
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct CheckOptions {
    /// How far a buffer of floats may be from the reference's, as a relative norm. The default is 1e-4. A buffer that
    /// is mostly rounding error may be as far off as that explains, less so for a tighter tolerance.
    pub tolerance: f64,
    /// How many runs to check, one after another. The default is 1.
    pub runs: u32,
    /// The devices to compare, besides the program's own.
    pub devices: Vec<Device>,
}

impl Default for CheckOptions {
    fn default() -> CheckOptions {
        CheckOptions { tolerance: DEFAULT_TOLERANCE, runs: 1, devices: Vec::new() }
    }
}

impl Program {
    /// Interprets the next run, and reports races, accesses out of bounds, barriers that threads miss, reads of what
    /// nothing wrote, and the first NaN. Then compares gradients with finite differences, and this device's results with
    /// the reference's.
    ///
    /// The program stays as it is. The interpreter does some millions of threads a second, so check at small sizes.
    ///
    /// ```
    /// use kernweld::prelude::*;
    ///
    /// #[kernel]
    /// fn count(total: &mut u32) {
    ///     *total += 1; // It needs `atomic::add`.
    /// }
    ///
    /// let mut graph = Graph::new("racy");
    /// let total = graph.output::<u32>("total", 1);
    /// graph.launch(64, count(total));
    ///
    /// let check = Device::open("reference")?.compile(&graph)?.check()?;
    /// assert!(!check.passed() && check.findings[0].kind == kernweld::FindingKind::Race);
    /// # Ok::<(), kernweld::Error>(())
    /// ```
    pub fn check(&mut self) -> Result<Check> {
        self.check_with(&CheckOptions::default())
    }

    /// [`Program::check`], with options.
    pub fn check_with(&mut self, options: &CheckOptions) -> Result<Check> {
        let &CheckOptions { tolerance, runs, ref devices } = options;
        if tolerance.is_nan() || tolerance < 0.0 {
            return Err(Error::input(format!("the tolerance is {tolerance}, and must be 0 or more")));
        }
        self.take_plan_for_lengths()?;
        let (start, compiled, runs) = (self.start()?, self.compiled(), runs.max(1));
        let (graph, own_options) = (&compiled.plan().written, &compiled.plan().options);
        let _span = tracing::info_span!("check", graph = graph.name()).entered();
        let (reference, flush_denormals) = (Device::open("reference")?, own_options.flush_denormals);
        let perturbed = |graph: &Graph, perturbation| {
            // These run even without optimizing, and are on trial too.
            let disabled = [Switch::Coarsen, Switch::LoadAhead, Switch::PrivateSums].map(Pass).into();
            let as_written =
                CompileOptions { optimize: false, disabled, flush_denormals, perturbation, ..Default::default() };
            start.results(&graph.holding_nothing(), &reference, &as_written, runs)
        };
        let expect = |graph: &Graph| perturbed(graph, None);
        let (findings, expected) =
            rayon::join(|| start.inspect(compiled.graph(), runs, true, &mut to_stderr), || expect(graph));
        let (mut findings, expected) = (findings?, expected?);
        findings.extend(seeds::reused(&graph.inner, &start.values));
        let plain = CompileOptions { optimize: false, flush_denormals, ..Default::default() };
        let once = |start: &Start, graph: &Graph| start.results(&graph.holding_nothing(), &reference, &plain, 1);
        findings.extend(gradients::mismatches(graph, &start, &once)?);

        let compare = |device: &Device| {
            let run = |graph: &Graph, options: &CompileOptions| start.results(graph, device, options, runs);
            let trial = blame::Trial {
                graph,
                options: own_options,
                values: &start.values,
                tolerance,
                has_race: findings.iter().any(|finding| matches!(finding.fault, Fault::Race | Fault::Unfenced)),
                expect: &expect,
                perturbed: &|graph, way| perturbed(graph, Some(way)),
                run: &run,
            };
            let info = device.info();
            let mut comparison = Comparison::new(info.backend, &info.name);
            match trial.compare(&expected) {
                Ok((verdict, difference)) => {
                    (comparison.relative_error, comparison.difference) = (verdict.error, difference);
                    let name = |buffer| graph.inner.buffers[buffer].name.clone();
                    comparison.within_rounding = verdict.within_rounding.into_iter().map(name).collect();
                }
                Err(error) if matches!(error.kind(), ErrorKind::Unsupported | ErrorKind::Unavailable) => {
                    comparison.skipped = Some(error.headline().to_owned())
                }
                Err(error) => comparison.error = Some(error.to_string()),
            }
            comparison
        };
        let is_new = |device: &&Device| !device.pool().is(compiled.device().pool());
        Ok(Check {
            graph_name: compiled.name().to_owned(),
            findings: findings.iter().map(|finding| Finding::new(finding, &compiled.graph().inner.sources)).collect(),
            comparisons: std::iter::once(compiled.device()).chain(devices.iter().filter(is_new)).map(compare).collect(),
        })
    }

    /// Prints what the kernels print in the next run. No plan keeps a print, so this interprets the run beforehand.
    pub(crate) fn print(&mut self, print: &mut (dyn FnMut(&str) + Send)) -> Result<()> {
        let graph = self.compiled().graph().clone();
        self.start()?.inspect(&graph, 1, false, print).map(drop)
    }
}

impl Start {
    fn inspect(
        &self,
        graph: &Graph,
        runs: u32,
        checks: bool,
        print: &mut (dyn FnMut(&str) + Send),
    ) -> Result<Vec<inspect::Finding>> {
        let room = |(id, buffer): (BufferId, &kernweld_compiler::graph::Buffer)| {
            let mut bytes = zeroed::<u8>(&(0..buffer.bytes()), &format!("`{}`", buffer.name))?;
            self.contents.get(&id).inspect(|contents| bytes.copy_from_slice(contents));
            Ok(bytes)
        };
        let inspect = || {
            let (memory, mut stop) = (graph.inner.buffers.iter().map(room).collect::<Result<_>>()?, Stop::default());
            let halt = stop.halt.clone();
            let mut inspector = Inspector::new(&graph.inner, self.values.clone(), memory, &halt.flag, print);
            for run in 0..runs {
                if run > 0 {
                    graph.count_run(&mut inspector.values);
                    (graph.inner.derive_params(&mut inspector.values))
                        .map_err(|fault| Error::from_diagnostic(&fault, &graph.inner.sources))?;
                }
                inspector.is_first_run = self.is_first_run && run == 0;
                stop.start_clock(Instant::now(), self.timeout);
                let _alarm = stop.set_alarm()?;
                inspector.run(checks).or_else(|halt| match halt {
                    Halt::Stopped => stop.check().map_err(|error| error.at_node(|| inspector.last_node())),
                    Halt::Fault(fault) => Err(Error::from_diagnostic(&fault, &graph.inner.sources)),
                })?;
            }
            Ok(inspector.finish())
        };
        with_deep_stack(inspect).map_err(|error| error.in_graph(graph.name()))
    }

    /// The outputs and states after some runs.
    fn results(&self, graph: &Graph, device: &Device, options: &CompileOptions, runs: u32) -> Result<Contents> {
        let mut program = Program::started(device.compile_graph(graph, options)?, self)?;
        (0..runs).try_for_each(|_| program.run())?;
        program.contents(&[Role::Output, Role::State])
    }
}
