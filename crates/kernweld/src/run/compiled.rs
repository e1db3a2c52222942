//! A graph that is compiled for one device.

use std::sync::Arc;

use kernweld_compiler::Arena;
use kernweld_compiler::graph::BufferId;
use kernweld_compiler::plan::AllocationId;

use crate::run::driver::Code;
use crate::run::driver::memory::{Account, Memory};
use crate::run::lengths::HeldPlans;
use crate::run::resizer::Resizer;
use crate::run::statistics::FailedAt;
use crate::{Backend, Device, Error, Graph, GraphStatistics, Monitor, Plan, Program, Result, Role};

/// A plan and its compiled kernels. Clones share it, also between threads, and each can make [`Program`]s of it.
///
/// ```
/// use kernweld::prelude::*;
///
/// let mut graph = Graph::new("ones");
/// let y = graph.output::<u32>("y", 4);
/// graph.fill(y, 1);
///
/// let compiled = Device::open("reference")?.compile(&graph)?.compiled().clone();
/// let mut theirs = compiled.program()?;
/// let other = std::thread::spawn(move || theirs.run());
/// compiled.program()?.run()?;
/// other.join().unwrap()?;
/// assert_eq!(compiled.statistics().total_executions, 2);
/// # Ok::<(), kernweld::Error>(())
/// ```
#[derive(Clone)]
pub struct CompiledGraph {
    shared: Arc<Shared>,
    monitor: Monitor,
    resizer: Option<Arc<Resizer>>,
    held_plans: Option<Arc<HeldPlans>>,
}

struct Shared {
    device: Device,
    plan: Plan,
    code: Arc<dyn Code>,
    visible: Vec<Visible>,
    roles: Arena<AllocationId, Role>,
    prints: bool,
}

/// An input, output or state. Each has an allocation to itself.
#[derive(Clone, Copy)]
pub(crate) struct Visible {
    pub buffer: BufferId,
    pub home: AllocationId,
    pub role: Role,
}

impl CompiledGraph {
    pub(crate) fn new(device: Device, plan: Plan, code: Arc<dyn Code>) -> CompiledGraph {
        let declared = plan.graph.inner.buffers.iter().filter(|(_, declared)| declared.role != Role::Temp);
        let visible: Vec<_> = declared
            .filter_map(|(buffer, declared)| {
                Some(Visible { buffer, home: plan.inner.homes[buffer]?, role: declared.role })
            })
            .collect();
        let mut roles = plan.inner.allocations.table(Role::Temp);
        visible.iter().for_each(|visible| roles[visible.home] = visible.role);
        let prints = device.info().backend == Backend::Reference
            && plan.graph.inner.launches().iter().any(|(_, launch)| !launch.function.kernel.pieces.is_empty());
        let monitor = Monitor::new(plan.graph.name(), &plan);
        CompiledGraph {
            shared: Arc::new(Shared { device, plan, code, visible, roles, prints }),
            monitor,
            resizer: None,
            held_plans: None,
        }
    }

    /// A new program, with buffers and params of its own. Nothing is compiled again.
    pub fn program(&self) -> Result<Program> {
        Program::new(self.clone())
    }

    /// The device that it runs on.
    pub fn device(&self) -> &Device {
        &self.shared.device
    }

    /// What the graph became.
    pub fn plan(&self) -> &Plan {
        &self.shared.plan
    }

    /// The runs of all its programs so far.
    pub fn statistics(&self) -> GraphStatistics {
        self.monitor.snapshot()
    }

    /// What keeps those statistics.
    pub fn monitor(&self) -> &Monitor {
        &self.monitor
    }

    /// The same code, with statistics of its own under another name.
    pub(crate) fn renamed(&self, name: &str) -> CompiledGraph {
        CompiledGraph { monitor: Monitor::new(name, self.plan()), ..self.clone() }
    }

    pub(crate) fn with_resizer(self, resizer: Option<Arc<Resizer>>) -> CompiledGraph {
        CompiledGraph { resizer, ..self }
    }

    pub(crate) fn resizer(&self) -> Option<&Arc<Resizer>> {
        self.resizer.as_ref()
    }

    /// Its graph at other sizes, with the same statistics.
    pub(crate) fn resized(&self, graph: &Graph) -> Result<CompiledGraph> {
        let resizer = self.resizer.clone().unwrap_or_else(|| Arc::new(Resizer::new(graph, &self.plan().options)));
        let (plan, code) = resizer.compile(graph, self.device())?;
        Ok(self.with_plan(plan, code).with_resizer(Some(resizer)))
    }

    /// Another plan, with the same statistics.
    pub(crate) fn with_plan(&self, plan: Plan, code: Arc<dyn Code>) -> CompiledGraph {
        CompiledGraph::new(self.device().clone(), plan, code).in_place_of(self)
    }

    /// The same code, with all else of another.
    pub(crate) fn in_place_of(self, other: &CompiledGraph) -> CompiledGraph {
        CompiledGraph { shared: self.shared, ..other.clone() }
    }

    pub(crate) fn with_held_plans(self, held_plans: Option<Arc<HeldPlans>>) -> CompiledGraph {
        CompiledGraph { held_plans, ..self }
    }

    pub(crate) fn held_plans(&self) -> Option<&Arc<HeldPlans>> {
        self.held_plans.as_ref()
    }

    /// The graph that the user has the handles of, if its sizes have changed since.
    pub(crate) fn resized_from(&self) -> Option<&Graph> {
        let first = &self.resizer.as_ref()?.first;
        (!Arc::ptr_eq(&first.inner, &self.plan().written.inner)).then_some(first)
    }

    pub(crate) fn name(&self) -> &str {
        self.monitor.name()
    }

    pub(crate) fn graph(&self) -> &Graph {
        &self.shared.plan.graph
    }

    pub(crate) fn code(&self) -> Arc<dyn Code> {
        Arc::clone(&self.shared.code)
    }

    pub(crate) fn visible(&self) -> &[Visible] {
        &self.shared.visible
    }

    /// Zeroes what no launch writes of an output, in memory that others may have written.
    pub(crate) fn zero_unwritten(&self, visible: Visible, memory: &Memory) -> Result<()> {
        let mut ends = self.plan().inner.unwritten.iter().filter(|end| end.buffer == visible.buffer);
        ends.try_for_each(|end| memory.zero(end.range()))
    }

    pub(crate) fn prints(&self) -> bool {
        self.shared.prints
    }

    pub(crate) fn role_of(&self, allocation: AllocationId) -> Role {
        self.shared.roles[allocation]
    }

    pub(crate) fn account(&self) -> Account {
        Account { pool: self.device().pool().clone(), usage: self.monitor.usage() }
    }

    /// Counts an error outside a run, and names the graph in it.
    pub(crate) fn failed(&self, error: Error) -> Error {
        self.monitor.record_failure(None, &error);
        error.in_graph(self.name())
    }

    pub(crate) fn failed_run(&self, stage: FailedAt, error: Error) -> Error {
        tracing::debug!(graph = self.name(), %error, "the run failed");
        self.monitor.record_failure(Some(stage), &error);
        error.in_graph(self.name())
    }
}

impl std::fmt::Debug for CompiledGraph {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("CompiledGraph").field("name", &self.name()).finish_non_exhaustive()
    }
}
