//! A plan as a CUDA graph: a node for each launch, an edge for each true dependency, and loops that stay on the device.

use std::collections::HashMap;
use std::ffi::c_void;
use std::ptr::null_mut;
use std::sync::Arc;

use cudarc::driver::{CudaContext, CudaFunction, CudaSlice, CudaStream, DevicePtr, result, sys};
use kernweld_compiler::Arena;
use kernweld_compiler::plan::{AllocationId, Count, Hazards, KernelId, Launch, Loop, Plan, Slot, Step, Touch, Word};

use super::{Memory, nvrtc};
use crate::Result;

/// A loop of up to this many launches is written out, which spares each pass the test.
const MAX_UNROLLED_NODES: u64 = 1024;

/// One cell of the device's block of params.
#[derive(Clone, Copy)]
enum Cell {
    Param(Slot),
    Fixed(u32),
}

pub(super) struct Graph {
    executable: Executable,
    cells: Vec<Cell>,
    /// What the device's block holds.
    values: Vec<u64>,
    block: CudaSlice<u64>,
    /// The graph refers to these.
    _functions: (Arena<KernelId, CudaFunction>, Option<CudaFunction>),
}

struct Executable(sys::CUgraphExec, Arc<CudaContext>);

// SAFETY: the driver's handles may be used from any thread, and `Graph` uses this one only through `&mut self`.
unsafe impl Send for Executable {}

impl Drop for Executable {
    fn drop(&mut self) {
        // SAFETY: this is the handle's only owner.
        _ = self.1.bind_to_thread().and_then(|()| unsafe { result::graph::exec_destroy(self.0) });
    }
}

impl Graph {
    pub fn new(plan: &Plan, stream: &Arc<CudaStream>, memory: &Memory) -> Result<Graph> {
        let context = stream.context();
        let functions = nvrtc::load_kernels(plan, context)?;
        let block = stream.alloc_zeros::<u64>(most_cells(&plan.steps).max(1))?;
        let mut builder = Builder {
            plan,
            context,
            functions: &functions,
            control: None,
            addresses: memory.items().iter().map(|allocation| allocation.device_ptr(stream).0).collect(),
            block: block.device_ptr(stream).0,
            cells: Vec::new(),
            regions: HashMap::new(),
        };
        context.bind_to_thread()?;
        let (mut root, mut executable) = (null_mut(), null_mut());
        // SAFETY: the pointers are to live handles. The executable graph does not need the one that it is made from.
        unsafe {
            sys::cuGraphCreate(&raw mut root, 0).result()?;
            let built = builder.steps(&mut Nodes::new(root), &plan.steps);
            let built =
                built.and_then(|()| Ok(sys::cuGraphInstantiateWithFlags(&raw mut executable, root, 0).result()?));
            _ = result::graph::destroy(root);
            built?;
        }
        let executable = Executable(executable, Arc::clone(context));
        // SAFETY: both handles are alive. Without this, the first run would pay for the upload.
        unsafe { result::graph::upload(executable.0, stream.cu_stream())? };
        let Builder { cells, control, .. } = builder;
        Ok(Graph { executable, cells, values: Vec::new(), block, _functions: (functions, control) })
    }

    /// Writes the params in stream order, if they have changed.
    pub fn set_params(&mut self, params: &Arena<Slot, u64>, stream: &Arc<CudaStream>) -> Result<()> {
        let values = self.cells.iter().map(|cell| match *cell {
            Cell::Param(slot) => params[slot],
            Cell::Fixed(count) => count.into(),
        });
        if !values.clone().eq(self.values.iter().copied()) {
            let values: Vec<u64> = values.collect();
            stream.memcpy_htod(&values, &mut self.block)?;
            self.values = values;
        }
        Ok(())
    }

    pub fn launch(&mut self, stream: &CudaStream) -> Result<()> {
        // SAFETY: the graph touches only its plan's allocations and its own block, which outlive the run.
        Ok(unsafe { result::graph::launch(self.executable.0, stream.cu_stream()) }?)
    }
}

/// The size of the block: each launch's params, and for each loop its count and its number of passes.
fn most_cells(steps: &[Step]) -> usize {
    let cells = |step: &Step| match step {
        Step::Launch(launch) => launch.params.len(),
        Step::Loop(repeat) => 2 + most_cells(&repeat.body),
    };
    steps.iter().map(cells).sum()
}

/// The launches in some steps, with every loop that can be written out; it saturates.
fn unrolled_size(steps: &[Step]) -> u64 {
    let size = |step: &Step| match step {
        Step::Launch(_) => 1,
        Step::Loop(Loop { count: Count::Fixed(count), until: None, body, .. }) => {
            unrolled_size(body).saturating_mul((*count).into())
        }
        Step::Loop(_) => MAX_UNROLLED_NODES,
    };
    steps.iter().map(size).fold(0, u64::saturating_add)
}

/// One graph, or one loop's body.
struct Nodes {
    graph: sys::CUgraph,
    added: Vec<sys::CUgraphNode>,
    /// Those that nothing depends on yet.
    is_last: Vec<bool>,
    hazards: Hazards,
}

impl Nodes {
    fn new(graph: sys::CUgraph) -> Nodes {
        Nodes { graph, added: Vec::new(), is_last: Vec::new(), hazards: Hazards::default() }
    }

    /// Adds what `add` makes, given the nodes that it must follow.
    fn add(
        &mut self,
        touches: &[Touch],
        add: impl FnOnce(sys::CUgraph, &[sys::CUgraphNode]) -> Result<sys::CUgraphNode>,
    ) -> Result<()> {
        let earlier = self.hazards.add(touches);
        earlier.iter().for_each(|&node| self.is_last[node] = false);
        let node = add(self.graph, &earlier.iter().map(|&node| self.added[node]).collect::<Vec<_>>())?;
        self.added.push(node);
        self.is_last.push(true);
        Ok(())
    }

    fn last(&self) -> Vec<sys::CUgraphNode> {
        self.added.iter().zip(&self.is_last).filter(|(_, is_last)| **is_last).map(|(node, _)| *node).collect()
    }
}

struct Builder<'a> {
    plan: &'a Plan,
    context: &'a Arc<CudaContext>,
    functions: &'a Arena<KernelId, CudaFunction>,
    /// Compiled when a loop first needs it.
    control: Option<CudaFunction>,
    addresses: Arena<AllocationId, u64>,
    block: u64,
    cells: Vec<Cell>,
    /// The address of each step's cells, by the step's own. A step that is written out many times has one set.
    regions: HashMap<*const Step, u64>,
}

impl Builder<'_> {
    fn region(&mut self, step: &Step, cells: impl IntoIterator<Item = Cell>) -> u64 {
        *self.regions.entry(step).or_insert_with(|| {
            let address = self.block + 8 * self.cells.len() as u64;
            self.cells.extend(cells);
            address
        })
    }

    fn address(&self, word: Word) -> u64 {
        self.addresses[word.allocation] + 4 * u64::from(word.index)
    }

    fn steps(&mut self, nodes: &mut Nodes, steps: &[Step]) -> Result<()> {
        for step in steps {
            match step {
                Step::Launch(launch) => {
                    let params = self.region(step, launch.params.iter().map(|&slot| Cell::Param(slot)));
                    nodes.add(&launch.touches, |graph, after| self.launch(graph, after, launch, params))?;
                }
                Step::Loop(repeat @ Loop { count: Count::Fixed(count), until: None, .. }) => {
                    // A long loop runs many passes for each test, and the passes that are left over follow it.
                    let together = (MAX_UNROLLED_NODES / unrolled_size(&repeat.body).max(1))
                        .clamp(1, (*count).max(1).into()) as u32;
                    let written_out = if *count == together { *count } else { count % together };
                    if written_out < *count {
                        self.repeat(nodes, step, repeat, Count::Fixed(count / together), together)?;
                    }
                    (0..written_out).try_for_each(|_| self.steps(nodes, &repeat.body))?;
                }
                Step::Loop(repeat) => self.repeat(nodes, step, repeat, repeat.count, 1)?,
            }
        }
        Ok(())
    }

    fn launch(
        &self,
        graph: sys::CUgraph,
        after: &[sys::CUgraphNode],
        launch: &Launch,
        params: u64,
    ) -> Result<sys::CUgraphNode> {
        let arguments: Vec<u64> = std::iter::once(params)
            .chain(launch.bindings.iter().map(|&allocation| self.addresses[allocation]))
            .collect();
        let grid =
            launch.grid.map(|count| count.fixed().unwrap_or_else(|| unreachable!("a CUDA plan's grids are fixed")));
        kernel_node(
            graph,
            after,
            &self.functions[launch.kernel],
            grid,
            self.plan.kernels[launch.kernel].workgroup.unwrap_or([1; 3]),
            arguments,
        )
    }

    /// A `WHILE` node whose body is `together` passes.
    fn repeat(&mut self, nodes: &mut Nodes, step: &Step, repeat: &Loop, count: Count, together: u32) -> Result<()> {
        let control = match &self.control {
            Some(control) => control.clone(),
            None => self
                .control
                .insert(nvrtc::load(include_str!("loop_control.cu"), self.context)?.load_function("loop_control")?)
                .clone(),
        };
        let count_cell =
            if let Count::Param(slot) = count { Cell::Param(slot) } else { Cell::Fixed(count.fixed().unwrap_or(0)) };
        let passes = self.region(step, [Cell::Fixed(0), count_cell]);
        let count = if let Count::Stored(word) = count { self.address(word) } else { passes + 8 };
        let (until, context) = (repeat.until.map_or(0, |word| self.address(word)), self.context.cu_ctx());
        let mut handle = 0;
        // SAFETY: the graph and the context are alive.
        unsafe { sys::cuGraphConditionalHandleCreate(&raw mut handle, nodes.graph, context, 0, 0) }.result()?;
        let control_node = |graph, after: &[sys::CUgraphNode], starts: bool| {
            kernel_node(graph, after, &control, [1; 3], [1; 3], vec![handle, passes, count, until, starts.into()])
        };
        let mut body = null_mut();
        nodes.add(&step.touches(), |graph, after| {
            let start = control_node(graph, after, true)?;
            let mut node = null_mut();
            // SAFETY: the driver wants the unused bytes zero. It points `phGraph_out` at one graph, which the node owns.
            unsafe {
                let mut params: sys::CUgraphNodeParams = std::mem::zeroed();
                params.type_ = sys::CUgraphNodeType::CU_GRAPH_NODE_TYPE_CONDITIONAL;
                params.__bindgen_anon_1.conditional = sys::CUDA_CONDITIONAL_NODE_PARAMS {
                    handle,
                    type_: sys::CUgraphConditionalNodeType::CU_GRAPH_COND_TYPE_WHILE,
                    size: 1,
                    phGraph_out: null_mut(),
                    ctx: context,
                };
                sys::cuGraphAddNode_v2(&raw mut node, graph, &raw const start, std::ptr::null(), 1, &raw mut params)
                    .result()?;
                body = *params.__bindgen_anon_1.conditional.phGraph_out;
            }
            Ok(node)
        })?;
        let mut inner = Nodes::new(body);
        (0..together).try_for_each(|_| self.steps(&mut inner, &repeat.body))?;
        control_node(body, &inner.last(), false).map(drop)
    }
}

/// Every argument of our kernels takes 8 bytes.
fn kernel_node(
    graph: sys::CUgraph,
    after: &[sys::CUgraphNode],
    function: &CudaFunction,
    grid: [u32; 3],
    block: [u32; 3],
    mut arguments: Vec<u64>,
) -> Result<sys::CUgraphNode> {
    let mut pointers: Vec<*mut c_void> =
        arguments.iter_mut().map(|argument| std::ptr::from_mut(argument).cast()).collect();
    let params = sys::CUDA_KERNEL_NODE_PARAMS {
        func: function.cu_function(),
        gridDimX: grid[0],
        gridDimY: grid[1],
        gridDimZ: grid[2],
        blockDimX: block[0],
        blockDimY: block[1],
        blockDimZ: block[2],
        sharedMemBytes: 0,
        kernelParams: pointers.as_mut_ptr(),
        extra: null_mut(),
        kern: null_mut(),
        ctx: null_mut(),
    };
    let (mut node, dependencies) = (null_mut(), if after.is_empty() { std::ptr::null() } else { after.as_ptr() });
    // SAFETY: the arguments match the emitted signature, and the driver copies them before it returns.
    unsafe { sys::cuGraphAddKernelNode_v2(&raw mut node, graph, dependencies, after.len(), &raw const params) }
        .result()?;
    Ok(node)
}
