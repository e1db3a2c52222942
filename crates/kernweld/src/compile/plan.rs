//! A graph, optimized for one kind of device.

use std::fmt::{self, Write};
use std::sync::Arc;
use std::time::Instant;

use kernweld_compiler::compile::{self, Boundary, Choice, Recipe};
use kernweld_compiler::graph::ParamId;
use kernweld_compiler::target::{Limits, Machine, Target};
use kernweld_compiler::{Arena, emit, plan};

use super::isa;
use crate::stack::{together, with_deep_stack};
use crate::{Backend, DeviceInfo, Error, ErrorKind, Graph, Number, OptimizationReport, Pass, Result};

/// How to [compile](crate::Device::compile_with) a graph. Start from the default, and set the fields.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct CompileOptions {
    /// If false, no node is merged, moved or removed, and each buffer has its own allocation.
    pub optimize: bool,
    /// Keeps the plan within these as well as the device's own, such as [`Limits::APPLE`].
    pub limits: Option<Limits>,
    /// The passes to leave out.
    pub disabled: Vec<Pass>,
    /// Lets the device take denormal floats for zero, which some processors are many times slower on. Results that pass
    /// through that range then differ between devices, and may differ with the optimizer.
    pub flush_denormals: bool,
    /// Lets a run go ahead with a length in a param that is past its buffers' capacity. Ranges are then cut to fit, stores
    /// past the end are dropped, and loads from there give zero.
    pub allow_overruns: bool,
    /// How the reference perturbs its rounding, for a check.
    pub(crate) perturbation: Option<u32>,
    /// What tuning chose.
    pub(crate) picks: Vec<usize>,
}

impl Default for CompileOptions {
    fn default() -> CompileOptions {
        CompileOptions {
            optimize: true,
            limits: None,
            disabled: Vec::new(),
            flush_denormals: false,
            allow_overruns: false,
            perturbation: None,
            picks: Vec::new(),
        }
    }
}

impl CompileOptions {
    fn for_the_compiler(&self) -> compile::Options {
        compile::Options {
            optimize: self.optimize,
            disabled: self.disabled.iter().map(|pass| pass.0).collect(),
            picks: self.picks.clone(),
            allows_overruns: self.allow_overruns,
            floats: plan::FloatMode { flushes_denormals: self.flush_denormals, perturbation: self.perturbation },
            ..compile::Options::default()
        }
    }
}

/// What [`Plan::emit`] can print.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Language {
    /// The kernels as wgpu gets them.
    Wgsl,
    /// The kernels as Metal gets them.
    Msl,
    /// The kernels as NVRTC gets them.
    Cuda,
    /// The kernels as the C compiler gets them.
    C,
    /// The kernels in kernweld's own IR.
    Ir,
    /// The launches and buffers, for Graphviz.
    Dot,
    /// The tasks and their kernels after each pass of the optimizer.
    Flow,
}

impl Language {
    /// The back end to plan for, if the language belongs to one.
    pub fn backend(self) -> Option<Backend> {
        match self {
            Language::Wgsl => Some(Backend::Vulkan),
            Language::Msl => Some(Backend::Metal),
            Language::Cuda => Some(Backend::Cuda),
            Language::C => Some(Backend::Cpu),
            Language::Ir | Language::Dot | Language::Flow => None,
        }
    }
}

/// The launches and allocations that a graph became. It prints as a list of them. Making one needs no device.
///
/// ```
/// use kernweld::prelude::*;
/// use kernweld::{Backend, CompileOptions, Language, Plan};
///
/// let mut graph = Graph::new("two steps");
/// let (x, between, y) = (graph.input::<f32>("x", 1000), graph.temp::<f32>(1000), graph.output::<f32>("y", 1000));
/// graph.map(x, between, expr!(|x| 2.0 * x));
/// graph.map(between, y, expr!(|x| x + 1.0));
///
/// let plan = Plan::new(&graph, &Backend::Cuda.typical(), &CompileOptions::default())?;
/// assert_eq!(plan.report().final_node_count, 1);
/// println!("{}", plan.emit(Language::Cuda)?);
/// # Ok::<(), kernweld::Error>(())
/// ```
#[derive(Clone)]
pub struct Plan {
    pub(crate) inner: Arc<plan::Plan>,
    /// With its operations expanded for the device. Only `written` can be planned again.
    pub(crate) graph: Graph,
    pub(crate) written: Graph,
    pub(crate) options: CompileOptions,
    pub(crate) boundaries: Arc<[Boundary]>,
    pub(crate) choices: Arc<[Choice]>,
    /// What a run takes, by the cost model.
    pub(crate) seconds: f64,
    pub(crate) recipe: Arc<Recipe>,
    target: Target,
    report: OptimizationReport,
    pub(crate) warnings: Vec<String>,
}

impl Plan {
    /// Optimizes a graph for a device, which may be a [typical](Backend::typical) one. Where lengths are params, this
    /// is the plan for their defaults.
    pub fn new(graph: &Graph, device: &DeviceInfo, options: &CompileOptions) -> Result<Plan> {
        let general = Plan::exact(graph, device, options)?;
        let held = (!graph.is_resizable()).then(|| general.tiled_for(&graph.inner.defaults(), device));
        Ok(held.flatten().unwrap_or(general))
    }

    /// One that holds no lengths but those that the graph does.
    pub(crate) fn exact(graph: &Graph, device: &DeviceInfo, options: &CompileOptions) -> Result<Plan> {
        Plan::made_with(graph, device, options, &options.for_the_compiler())
    }

    /// Its graph with the lengths held at these values, if it has any, and they fit its buffers.
    pub(crate) fn holding(&self, values: &Arena<ParamId, Number>) -> Option<Graph> {
        let (mut graph, mut values) = (self.written.clone(), values.clone());
        (self.options.optimize && !graph.inner.lengths().is_empty()).then_some(())?;
        graph.inner.derive_params(&mut values).ok()?;
        self.inner.params.evaluate(&self.graph.inner, &values, true).ok()?;
        graph.edit().hold_lengths(&values);
        Some(graph)
    }

    /// The plan for these lengths alone, if that has tiles or bands.
    pub(crate) fn tiled_for(&self, values: &Arena<ParamId, Number>, device: &DeviceInfo) -> Option<Plan> {
        let plan = Plan::exact(&self.holding(values)?, device, &self.options).ok()?;
        (plan.inner.tiled_launches() > self.inner.tiled_launches()).then_some(plan)
    }

    pub(crate) fn has_tiles(&self) -> bool {
        self.inner.tiled_launches() > 0
    }

    /// One whose kernels are likely to have the same shapes at other sizes.
    pub(crate) fn resizable(
        graph: &Graph,
        device: &DeviceInfo,
        options: &CompileOptions,
        recipe: Option<Arc<Recipe>>,
    ) -> Result<Plan> {
        let settings = compile::Options { is_resizable: true, recipe, ..options.for_the_compiler() };
        Plan::made_with(graph, device, options, &settings)
    }

    fn made_with(
        graph: &Graph,
        device: &DeviceInfo,
        options: &CompileOptions,
        settings: &compile::Options,
    ) -> Result<Plan> {
        let desugared = graph.desugared()?;
        let mut target = Target { limits: device.limits, ..device.target.clone() };
        if let Some(limits) = options.limits {
            target.limits = target.limits.within(limits);
            target.name = format!(
                "{}{}",
                target.name,
                if limits == Limits::APPLE { " within Apple's limits" } else { " within the given limits" }
            );
        }
        require_a_thread(&target.limits)?;
        let _span = tracing::debug_span!("optimize", graph = graph.name()).entered();
        let written = graph.clone();
        let graph = &with_deep_stack(|| Ok(desugared.expanded(&target)))?
            .map_err(|error| Error::from_diagnostic(&error, &written.inner.sources))?;
        let (sources, maps_buffers) = (&graph.inner.sources, device.unified_memory && target.machine != Machine::Host);
        let (start_time, started) = (jiff::Timestamp::now(), Instant::now());
        let compiled = with_deep_stack(|| {
            compile::compile(&graph.inner, &target, settings, together)
                .map_err(|error| Error::from_diagnostic(&error, sources))
        })?;
        Ok(Plan {
            report: OptimizationReport::new(
                &graph.inner,
                &target,
                maps_buffers,
                &compiled,
                start_time,
                started.elapsed(),
            ),
            warnings: compiled.log.warnings.iter().map(|warning| sources.render(warning)).collect(),
            inner: Arc::new(compiled.plan),
            graph: graph.clone(),
            written,
            options: options.clone(),
            boundaries: compiled.log.boundaries.into(),
            choices: compiled.log.choices.into(),
            seconds: compiled.log.seconds[1],
            recipe: Arc::new(compiled.log.recipe),
            target,
        })
    }

    /// What optimizing did.
    pub fn report(&self) -> &OptimizationReport {
        &self.report
    }

    /// The limits that it keeps within.
    pub fn limits(&self) -> Limits {
        self.target.limits
    }

    /// What is suspect in the graph, each with its source line; and why it is interpreted, if `auto` had to resort to that.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    /// The plan's code. A language that has a [`Language::backend`] needs a plan for that kind of device.
    ///
    /// The text is for people to read, and may change in any release.
    pub fn emit(&self, language: Language) -> Result<String> {
        let (plan, graph) = (&*self.inner, &*self.graph.inner);
        let failed = |error| Error::from_diagnostic(&error, &graph.sources);
        with_deep_stack(|| match (language, self.target.machine) {
            (Language::Ir, _) => Ok(plan.kernels.iter().fold(format!("{plan}"), |mut text, (id, kernel)| {
                _ = write!(text, "\n{id}: {kernel}");
                text
            })),
            (Language::C, Machine::Host) => {
                let isa = isa::isa_to_print().map_err(|missing| Error::input(missing.to_string()))?;
                Ok(emit::c::source(plan.kernels.iter(), isa))
            }
            (Language::Cuda, Machine::Cuda) => Ok(emit::cuda::source(plan, &plan.kernels.ids().collect::<Vec<_>>())),
            (Language::Wgsl | Language::Msl, Machine::Wgpu) => {
                let is_msl = language == Language::Msl;
                let features = emit::wgsl::Features {
                    f16: is_msl,
                    int64: is_msl,
                    is_for_naga: is_msl,
                    workgroup_bytes: self.target.limits.max_workgroup_memory_bytes,
                    ..Default::default()
                };
                let module = |(id, kernel)| {
                    let wgsl = emit::wgsl::source(kernel, features);
                    let text = if is_msl { emit::wgsl::to_msl(&wgsl).map_err(failed)? } else { wgsl };
                    Ok(format!("// {id}, a module of its own\n{text}\n"))
                };
                plan.kernels.iter().map(module).collect()
            }
            (Language::Flow, _) => {
                let options = compile::Options { dumps: true, ..self.options.for_the_compiler() };
                Ok(compile::compile(graph, &self.target, &options, together).map_err(failed)?.log.dump)
            }
            (Language::Dot, _) => {
                let as_written = compile::Options::default();
                // It may be only the optimized graph that fits the device.
                let before = compile::compile(graph, &self.target, &as_written, together).ok();
                let plans: Vec<_> =
                    before.iter().map(|before| ("as written", &before.plan)).chain([("as run", plan)]).collect();
                Ok(emit::dot::source(graph, &plans))
            }
            _ => Err(Error::new(ErrorKind::Input, format!("a plan for {} has no {language:?} code", self.target.name))),
        })
    }
}

fn require_a_thread(limits: &Limits) -> Result<()> {
    let extents = [limits.max_workgroup_size, limits.max_workgroups].concat();
    if limits.max_workgroup_threads == 0 || extents.contains(&0) {
        return Err(Error::input("the limits allow no thread: those on workgroups and their sizes must be at least 1"));
    }
    Ok(())
}

impl fmt::Display for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.inner.fmt(f)
    }
}

impl fmt::Debug for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Plan")
            .field("graph", &self.written.name())
            .field("device", &self.target.name)
            .finish_non_exhaustive()
    }
}
