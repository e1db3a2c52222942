//! A plan as a CUDA graph: a node for each launch, an edge for each true dependency, and loops that stay on the device.

use std::collections::HashSet;
use std::ptr::null_mut;

use cudarc::driver::sys;
use kernweld_compiler::Id;
use kernweld_compiler::graph::BufferId;
use kernweld_compiler::plan::{AllocationId, Count, Flag, Loop, Step, Touch};

use super::Kernels;
use super::blas::Blas;
use super::call::{Addresses, Argument, Call};
use super::cells::{self, Cells};
use super::context::Owned;
use super::nodes::Nodes;
use super::rounds::{Known, Rounds, count_of, split};
use crate::Result;

pub(super) struct Graph {
    executable: Owned<sys::CUgraphExec>,
    /// New addresses reach the executable graph through this one.
    template: Owned<sys::CUgraph>,
    calls: Vec<(sys::CUgraphNode, Call)>,
    /// The addresses that cuBLAS has put in its own nodes, where they cannot be changed.
    recorded: Vec<(AllocationId, u64)>,
}

// SAFETY: the driver's handles may be used from any thread, and the nodes only are through `&mut self`.
unsafe impl Send for Graph {}

impl Graph {
    /// The cells are at `block` on the device, and at `staging` on the host.
    pub fn new(
        kernels: &Kernels,
        blas: Option<&Blas>,
        cells: &Cells,
        [block, staging]: [u64; 2],
        addresses: &Addresses,
        known: Known<'_>,
        stream: sys::CUstream,
    ) -> Result<Graph> {
        let context = &kernels.context;
        // SAFETY: the two calls belong together.
        let template = unsafe { context.own(|graph| sys::cuGraphCreate(graph, 0), sys::cuGraphDestroy) }?;
        let mut builder = Builder {
            kernels,
            blas,
            cells,
            block,
            staging,
            addresses,
            known,
            calls: Vec::new(),
            recorded: Vec::new(),
            launches: HashSet::new(),
        };
        builder.steps(&mut Nodes::new(template.handle), &kernels.plan.steps)?;
        // SAFETY: the handles are alive. Without the upload, the first run would pay for it.
        unsafe {
            let instantiate = |executable| sys::cuGraphInstantiateWithFlags(executable, template.handle, 0);
            let executable = context.own(instantiate, sys::cuGraphExecDestroy)?;
            context.check(sys::cuGraphUpload(executable.handle, stream))?;
            Ok(Graph { executable, template, calls: builder.calls, recorded: builder.recorded })
        }
    }

    /// Whether it has to be built again for these addresses.
    pub fn is_outdated(&self, addresses: &Addresses) -> bool {
        self.recorded.iter().any(|&(allocation, address)| addresses[allocation] != address)
    }

    /// Launches that are already queued keep their addresses.
    pub fn bind(&mut self, addresses: &Addresses) -> Result<()> {
        let (context, mut is_changed) = (&self.template.context, false);
        for (node, call) in &mut self.calls {
            if call.bind(addresses) {
                is_changed = true;
                // SAFETY: the node is the template's, and only its arguments change.
                context.check(unsafe { sys::cuGraphKernelNodeSetParams_v2(*node, &call.params()) })?;
            }
        }
        if is_changed {
            let mut outcome = std::mem::MaybeUninit::uninit();
            let (executable, template) = (self.executable.handle, self.template.handle);
            // SAFETY: both handles are alive, and the driver only writes to the third argument.
            context.check(unsafe { sys::cuGraphExecUpdate_v2(executable, template, outcome.as_mut_ptr()) })?;
        }
        Ok(())
    }

    /// # Safety
    /// It is bound to memory that outlives the launch.
    pub unsafe fn launch(&mut self, stream: sys::CUstream) -> sys::CUresult {
        // SAFETY: it touches only that memory and its program's cells.
        unsafe { sys::cuGraphLaunch(self.executable.handle, stream) }
    }
}

fn pointer_to(nodes: &[sys::CUgraphNode]) -> *const sys::CUgraphNode {
    if nodes.is_empty() { std::ptr::null() } else { nodes.as_ptr() }
}

struct Builder<'a> {
    kernels: &'a Kernels,
    blas: Option<&'a Blas>,
    cells: &'a Cells,
    block: u64,
    staging: u64,
    addresses: &'a Addresses,
    known: Known<'a>,
    calls: Vec<(sys::CUgraphNode, Call)>,
    recorded: Vec<(AllocationId, u64)>,
    /// The nodes that run the plan's kernels.
    launches: HashSet<sys::CUgraphNode>,
}

fn has_product(step: &Step) -> bool {
    match step {
        Step::Launch(launch) => launch.product.is_some(),
        Step::Loop(repeat) => repeat.body.iter().any(has_product),
    }
}

impl Builder<'_> {
    /// cuBLAS's workspace counts as one more allocation.
    fn touches(&self, step: &Step) -> Vec<Touch> {
        let allocation = AllocationId::new(self.addresses.len());
        let workspace = Touch { buffer: BufferId::new(0), allocation, bytes: 0..1, writes: true };
        step.touches().into_iter().chain(has_product(step).then_some(workspace)).collect()
    }

    fn steps(&mut self, nodes: &mut Nodes, steps: &[Step]) -> Result<()> {
        for step in steps {
            match step {
                Step::Launch(launch)
                    if let Some(blas) = self.blas
                        && let Some(product) = blas.product_of(launch) =>
                {
                    let (child, mut node) = (blas.record(product, self.addresses)?, null_mut());
                    let allocations = product.matrices.map(|matrices| matrices.place.0);
                    self.recorded.extend(allocations.map(|allocation| (allocation, self.addresses[allocation])));
                    nodes.add(&self.touches(step), |graph, after| {
                        // SAFETY: the handles are alive, and the driver copies the child.
                        let added = unsafe {
                            sys::cuGraphAddChildGraphNode(
                                &raw mut node,
                                graph,
                                pointer_to(after),
                                after.len(),
                                child.handle,
                            )
                        };
                        self.kernels.context.check(added).map(|()| node)
                    })?;
                }
                Step::Launch(launch) => {
                    let call = Call::of_launch(launch, self.block + self.cells.offset(step), self.kernels);
                    let starts_early = self.kernels.starts_early[launch.kernel];
                    nodes.add(&launch.touches, |graph, after| match *after {
                        [only] if starts_early && self.launches.contains(&only) => self.call_early(graph, only, call),
                        _ => self.call(graph, after, call),
                    })?;
                    self.launches.extend(nodes.added.last());
                }
                Step::Loop(repeat) => {
                    let (written_out, looped) = split(repeat, self.known);
                    (0..written_out).try_for_each(|_| self.steps(nodes, &repeat.body))?;
                    looped.into_iter().try_for_each(|rounds| self.repeat(nodes, step, repeat, rounds))?;
                }
            }
        }
        Ok(())
    }

    fn repeat(&mut self, nodes: &mut Nodes, step: &Step, repeat: &Loop, rounds: Rounds) -> Result<()> {
        let Kernels { context, loop_control: Some(control), .. } = self.kernels else {
            unreachable!("it is compiled for each plan that has such a node")
        };
        let (raw_context, mut handle) = (context.handle, 0);
        // SAFETY: the graph and the context are alive.
        let created = unsafe { sys::cuGraphConditionalHandleCreate(&raw mut handle, nodes.graph, raw_context, 0, 0) };
        context.check(created)?;
        let [host_tally, halt] = [Cells::tally(repeat.id), cells::HALT].map(|at| self.staging + at);
        let [iterations, tally, last_look] =
            [self.cells.offset(step), Cells::tally(repeat.id), cells::HALT].map(|at| self.block + at);
        let (count, stored_count) = match count_of(repeat, self.known) {
            Count::Fixed(count) => (count, Argument::Value(0)),
            Count::Param(_) => (0, Argument::Value(iterations + 8)),
            Count::Stored(word) => (0, word.into()),
        };
        let words = [repeat.until, repeat.flag.map(|flag| flag.word(Flag::ITERATIONS))];
        let test = |before: Option<u32>, adds: u32| {
            let (keeps, adds) = (before.is_none().into(), (before.unwrap_or(0) + adds).into());
            let values = [
                handle,
                keeps,
                adds,
                rounds.leaves.into(),
                iterations,
                tally,
                host_tally,
                halt,
                last_look,
                count.into(),
            ];
            let words = words.map(|word| word.map_or(Argument::Value(0), Argument::from));
            let arguments = values.map(Argument::Value).into_iter().chain([stored_count]).chain(words);
            Call::new(control, [1; 3], [1; 3], arguments.collect())
        };
        let mut body = null_mut();
        nodes.add(&self.touches(step), |graph, after| {
            let (start, mut node) = (self.call(graph, after, test(rounds.after, 0))?, null_mut());
            // SAFETY: the driver wants the unused bytes zero. It points `phGraph_out` at one graph, which the node owns.
            unsafe {
                let mut params: sys::CUgraphNodeParams = std::mem::zeroed();
                params.type_ = sys::CUgraphNodeType::CU_GRAPH_NODE_TYPE_CONDITIONAL;
                params.__bindgen_anon_1.conditional = sys::CUDA_CONDITIONAL_NODE_PARAMS {
                    handle,
                    type_: sys::CUgraphConditionalNodeType::CU_GRAPH_COND_TYPE_WHILE,
                    size: 1,
                    phGraph_out: null_mut(),
                    ctx: raw_context,
                };
                let no_edge_data = std::ptr::null();
                context.check(sys::cuGraphAddNode_v2(
                    &raw mut node,
                    graph,
                    &raw const start,
                    no_edge_data,
                    1,
                    &raw mut params,
                ))?;
                body = *params.__bindgen_anon_1.conditional.phGraph_out;
            }
            Ok(node)
        })?;
        let mut inner = Nodes::new(body);
        (0..rounds.together).try_for_each(|_| self.steps(&mut inner, &repeat.body))?;
        self.call(body, &inner.last(), test(None, rounds.together)).map(drop)
    }

    /// Its kernel may start while the one before it runs, and waits for that itself.
    fn call_early(&mut self, graph: sys::CUgraph, after: sys::CUgraphNode, call: Call) -> Result<sys::CUgraphNode> {
        let node = self.call(graph, &[], call)?;
        let edge = sys::CUgraphEdgeData {
            from_port: sys::CU_GRAPH_KERNEL_NODE_PORT_PROGRAMMATIC as u8,
            to_port: 0,
            type_: sys::CUgraphDependencyType::CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC as u8,
            reserved: [0; 5],
        };
        // SAFETY: both are kernel nodes of this graph, and each pointer is to one item.
        let added =
            unsafe { sys::cuGraphAddDependencies_v2(graph, &raw const after, &raw const node, &raw const edge, 1) };
        self.kernels.context.check(added).map(|()| node)
    }

    fn call(&mut self, graph: sys::CUgraph, after: &[sys::CUgraphNode], mut call: Call) -> Result<sys::CUgraphNode> {
        call.bind(self.addresses);
        let (mut node, dependencies) = (null_mut(), pointer_to(after));
        // SAFETY: the arguments match the emitted signature, and the driver copies them before it returns.
        let added =
            unsafe { sys::cuGraphAddKernelNode_v2(&raw mut node, graph, dependencies, after.len(), &call.params()) };
        self.kernels.context.check(added)?;
        self.calls.push((node, call));
        Ok(node)
    }
}
