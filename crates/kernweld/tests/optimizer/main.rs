//! Each rule of the optimizer, in the spellings that real kernels use, and what it must refuse.
//!
//! Every case asserts a number of launches, and that the results have the bits of the unoptimized graph's.

mod band_stages;
mod bands;
mod borders;
mod boundaries;
mod chunks;
mod counters;
mod division;
mod early_start;
mod exact_floats;
mod examples;
mod irregular;
mod last_iteration;
mod loops;
mod masks;
mod memory;
mod param_lengths;
mod private_sums;
mod reader;
mod reductions;
mod regrid;
mod replication;
mod respelled;
mod same_thread;
mod scalar_expansion;
mod side_by_side;
mod solvers;
mod spellings;
mod tiles;
mod transfers;
mod views;
mod whole_stores;
mod zeroing;

use kernweld::{Backend, CompileOptions, Device, Element, Graph, Limits, OptimizationReport, Plan, Role};
use kernweld_compiler::compile::Pass;

/// Declarations that most kernels here use. Pure inputs are `read_write`, as they often are.
const PRELUDE: &str = "
@group(0) @binding(0) var<storage, read_write> src: array<f32>;
@group(0) @binding(1) var<storage, read_write> dst: array<f32>;
@group(0) @binding(2) var<storage, read_write> other: array<f32>;
@group(0) @binding(3) var<uniform> n: u32;
@group(0) @binding(4) var<uniform> w: u32;
@group(0) @binding(5) var<uniform> h: u32;
@group(0) @binding(6) var<storage, read_write> count: array<u32>;
struct Ids {
    @builtin(global_invocation_id) global: vec3u,
    @builtin(local_invocation_id) local: vec3u,
    @builtin(workgroup_id) group: vec3u,
    @builtin(num_workgroups) groups: vec3u,
}
";

/// A graph that is being written.
#[derive(Clone, Default)]
struct Case {
    wgsl: String,
    sizes: String,
    params: String,
    buffers: String,
    nodes: Vec<String>,
    options: CompileOptions,
}

impl Case {
    /// With the sizes `w`, `h` and `n`, which fill no whole workgroup, and an `input` and an `output` of `n` floats.
    fn new() -> Case {
        Case::sized(70, 37)
    }

    fn sized(w: u32, h: u32) -> Case {
        let case = Case { sizes: format!("w = {w}\nh = {h}\nn = {0}\nlen = {0}", w * h), ..Case::default() };
        case.buffer("input", "f32", "len", "input").buffer("output", "f32", "len", "output")
    }

    /// Makes `n` a param that leaves the end of the buffers unused.
    fn with_param_length(mut self) -> Case {
        self.sizes = self.sizes.replace("\nn = ", "\nfull = ");
        self.params = "n = 2500".into();
        self
    }

    fn buffer(mut self, name: &str, element: &str, len: &str, role: &str) -> Case {
        self.buffers += &format!("{name} = {{ type = '{element}', shape = ['{len}'], role = '{role}' }}\n");
        self
    }

    fn temps(self, names: &str) -> Case {
        names.split(' ').fold(self, |case, name| case.buffer(name, "f32", "len", "temp"))
    }

    fn declare(mut self, wgsl: &str) -> Case {
        self.wgsl += &format!("{wgsl}\n");
        self
    }

    /// Adds a kernel, and gives the node that launches it. Its body has `ids`, and `id` for the global one.
    fn kernel(&mut self, Spelling(workgroup, grid, body): Spelling<'_>, args: &str) -> String {
        let name = format!("k{}", self.wgsl.matches("@compute").count());
        self.wgsl +=
            &format!("@compute @workgroup_size({workgroup}) fn {name}(ids: Ids) {{ let id = ids.global;\n{body}\n}}\n");
        format!("{{ kernel = 'k.wgsl:{name}', {grid}, args = {{ {args} }} }}")
    }

    fn launch(mut self, spelling: Spelling<'_>, args: &str) -> Case {
        let node = self.kernel(spelling, args);
        self.node(&node)
    }

    /// `dst[i] = expression`, for each `i` below `n`.
    fn map(self, expression: &str, args: &str) -> Case {
        self.launch(
            Spelling("64", "threads = ['n']", &format!("let i = id.x; if (i < n) {{ dst[i] = {expression}; }}")),
            args,
        )
    }

    fn node(mut self, node: &str) -> Case {
        self.nodes.push(node.to_owned());
        self
    }

    fn copy(self, from: &str, to: &str) -> Case {
        self.node(&format!("{{ copy = '{from}', to = '{to}' }}"))
    }

    /// Puts the nodes that `body` adds in a loop with these keys.
    fn repeat(mut self, keys: &str, body: impl FnOnce(Case) -> Case) -> Case {
        let outer = std::mem::take(&mut self.nodes);
        let mut case = body(self);
        let body = std::mem::replace(&mut case.nodes, outer).join(", ");
        case.node(&format!("{{ {keys}, body = [{body}] }}"))
    }

    fn without(mut self, passes: &[Pass]) -> Case {
        self.options.disabled.extend(passes.iter().map(|pass| pass.to_string().parse::<kernweld::Pass>().unwrap()));
        self
    }

    /// Switches every other kind of fusion off.
    fn only(self, fusion: Pass) -> Case {
        let fusions = [
            Pass::SameThread,
            Pass::Visitor,
            Pass::Reader,
            Pass::Epilogue,
            Pass::SameWorkgroup,
            Pass::Replicate,
            Pass::Tile,
            Pass::Bands,
            Pass::SideBySide,
        ];
        self.without(&fusions.into_iter().filter(|&pass| pass != fusion).collect::<Vec<_>>())
    }

    fn within(mut self, limits: Limits) -> Case {
        self.options.limits = Some(limits);
        self
    }

    fn graph(&self) -> Graph {
        let folder = tempfile::tempdir().unwrap();
        let Case { sizes, params, buffers, nodes, .. } = self;
        let toml =
            format!("nodes = [\n{}\n]\n[sizes]\n{sizes}\n[params]\n{params}\n[buffers]\n{buffers}", nodes.join(",\n"));
        std::fs::write(folder.path().join("k.wgsl"), format!("enable f16;{PRELUDE}{}", self.wgsl)).unwrap();
        std::fs::write(folder.path().join("graph.toml"), toml).unwrap();
        Graph::load(folder.path().join("graph.toml")).unwrap()
    }

    /// The plan that a typical device of some kind gets.
    fn report(&self, backend: Backend) -> OptimizationReport {
        let report = Plan::new(&self.graph(), &backend.typical(), &self.options).unwrap().report().clone();
        assert_eq!(report.error_message, None, "on {backend}");
        report
    }

    /// Checks the results against those with every pass off.
    #[track_caller]
    fn agrees(&self) -> OptimizationReport {
        let graph = self.graph();
        assert!(results(&graph, &self.options) == results(&graph, &literal()), "the results differ for\n{}", self.wgsl);
        self.report(Backend::Reference)
    }

    /// Checks the results, and the launches on the CPU and on CUDA.
    #[track_caller]
    fn takes(&self, launches: usize) -> OptimizationReport {
        for backend in [Backend::Cpu, Backend::Cuda] {
            let plan = Plan::new(&self.graph(), &backend.typical(), &self.options).unwrap();
            assert_eq!(plan.report().error_message, None, "on {backend}");
            assert_eq!(
                plan.report().final_node_count,
                launches,
                "on {backend}:\n{}\n{plan}{:#}",
                self.wgsl,
                plan.report()
            );
        }
        self.agrees()
    }

    /// As [`Case::takes`], and no temporary is left.
    #[track_caller]
    fn takes_no_temporary(&self, launches: usize) {
        let (report, graph) = (self.takes(launches), self.graph());
        let visible = graph
            .buffers()
            .filter(|buffer| buffer.role != Role::Temp)
            .map(|buffer| buffer.elements() * buffer.element.size());
        assert_eq!(report.final_memory_footprint, visible.sum::<u64>(), "{}\n{report:#}", self.wgsl);
    }
}

/// A workgroup size, a grid and a body.
#[derive(Clone, Copy)]
struct Spelling<'a>(&'a str, &'a str, &'a str);

/// Every pass off.
fn literal() -> CompileOptions {
    let mut options = CompileOptions::default();
    options.disabled = kernweld::Pass::all().collect();
    options
}

/// The outputs and states after two runs on the interpreter, from the same arbitrary inputs each time.
fn results(graph: &Graph, options: &CompileOptions) -> Vec<Vec<u8>> {
    results_on("reference", graph, options)
}

fn results_on(device: &str, graph: &Graph, options: &CompileOptions) -> Vec<Vec<u8>> {
    // A length past its buffers shows whether each access has kept its bounds check.
    let options = &mut options.clone();
    options.allow_overruns = true;
    let mut program = Device::open(device).unwrap().compile_with(graph, options).unwrap();
    let mut random = fastrand::Rng::with_seed(1);
    for buffer in graph.buffers().filter(|buffer| matches!(buffer.role, Role::Input | Role::State)) {
        let word = |_| {
            if buffer.element == Element::F32 {
                (random.f32() - 0.3).to_le_bytes()
            } else {
                random.u32(1000..2000).to_le_bytes()
            }
        };
        program.write_bytes(buffer.name, &(0..buffer.elements()).flat_map(word).collect::<Vec<_>>()).unwrap();
    }
    (0..2).for_each(|_| program.run().unwrap());
    let visible = graph.buffers().filter(|buffer| matches!(buffer.role, Role::Output | Role::State));
    let results: Vec<_> = visible.map(|buffer| program.read_bytes(buffer.name).unwrap()).collect();
    assert!(results.iter().flatten().any(|&byte| byte != 0), "a case that computes only zeros shows nothing");
    results
}

#[track_caller]
fn assert_says(report: &OptimizationReport, words: &[&str]) {
    assert!(
        report.optimization_steps.iter().any(|step| words.iter().all(|word| step.contains(word))),
        "no step has {words:?} in\n{report:#}"
    );
}

/// The ways that kernels give one thread to each `i` below `n`, which is `w * h`. `@` stands for the work.
const ELEMENTWISE: [Spelling<'static>; 13] = [
    Spelling("64", "threads = ['n']", "let i = id.x; if (i < n) { @ }"),
    Spelling("256", "threads = ['n']", "let i = id.x; if (i >= arrayLength(&src)) { return; } @"),
    Spelling("32", "threads = ['n']", "let i = id.x; @"),
    Spelling("128", "threads = ['n']", "let i = i32(id.x); if (i > i32(n) - 1) { return; } @"),
    Spelling("64", "groups = ['(n + 63) / 64']", "let i = ids.group.x * 64u + ids.local.x; if (i < n) { @ }"),
    Spelling("64", "groups = ['(n + 63) / 64']", "let i = (ids.group.x << 6u) | ids.local.x; if (i < n) { @ }"),
    Spelling("16", "groups = [9, '(n + 143) / 144']", "let i = id.y * ids.groups.x * 16u + id.x; if (i < n) { @ }"),
    Spelling("8, 8", "threads = ['w', 'h']", "if (all(id.xy < vec2(w, h))) { let i = dot(id.xy, vec2(1u, w)); @ }"),
    Spelling("16, 4", "threads = ['w', 'h']", "if (id.x >= w || id.y >= h) { return; } let i = id.x + w * id.y; @"),
    Spelling("8, 8", "threads = ['h', 'w']", "if (id.x < h && id.y < w) { let i = id.x * w + id.y; @ }"),
    Spelling("64", "threads = ['n']", "let y = id.x / w; let x = id.x % w; if (y < h) { let i = y * w + x; @ }"),
    Spelling("64", "threads = ['n']", "let y = id.x / w; let x = id.x - y * w; if (id.x < n) { let i = x + y * w; @ }"),
    Spelling("64", "groups = [3]", "for (var i = id.x; i < n; i += ids.groups.x * 64u) { @ }"),
];

impl Case {
    /// Launches `work` in one of the [`ELEMENTWISE`] spellings.
    fn spelled(self, Spelling(workgroup, grid, body): Spelling<'_>, work: &str, args: &str) -> Case {
        self.launch(Spelling(workgroup, grid, &body.replace('@', work)), args)
    }
}
