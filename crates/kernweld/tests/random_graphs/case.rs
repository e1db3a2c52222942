//! A graph in a form that can be shrunk, and its files.

use std::collections::BTreeSet;
use std::fmt;

use kernweld::Graph;
use kernweld_compiler::compile::Pass;

/// Which float operations a graph may use.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Arithmetic {
    /// Small integers, which give the same result in any order.
    Whole,
    /// Operations that IEEE 754 rounds in one way.
    Rounded,
    /// Also functions whose last bits differ between devices.
    Approximate,
}

#[derive(Clone, Debug)]
pub struct Buffer {
    pub name: String,
    pub element: &'static str,
    /// A size expression.
    pub len: &'static str,
    pub role: &'static str,
    /// Its dimensions, as the graph file lists them.
    pub shape: String,
}

#[derive(Clone, Debug)]
pub struct Launch {
    pub name: String,
    pub workgroup: String,
    pub grid: String,
    pub args: Vec<String>,
    pub declarations: Vec<String>,
    pub body: String,
}

#[derive(Clone, Debug)]
pub enum Node {
    Launch(Launch),
    /// The keys of a copy, fill, swap or barrier.
    Plain(String),
    Loop(Loop),
    Branch(Branch),
    Call(Call),
}

#[derive(Clone, Debug)]
pub struct Branch {
    pub when: String,
    pub body: Vec<Node>,
    pub otherwise: Vec<Node>,
}

/// A call of a file that has the caller's names for everything.
#[derive(Clone, Debug)]
pub struct Call {
    pub name: String,
    /// The counters of the loops around it, which are params of the callee.
    pub counters: Vec<String>,
    /// The buffers that are not passed, so that the callee has its own.
    pub own: Vec<String>,
    pub body: Vec<Node>,
}

#[derive(Clone, Debug)]
pub struct Loop {
    pub repeat: String,
    pub until: Option<String>,
    pub counter: String,
    pub body: Vec<Node>,
}

/// The params of one run.
#[derive(Clone, Copy, Debug)]
pub struct Run {
    /// How far `n` is below `len`, or `w` and `h` below the case's, where they are params.
    pub unused: u32,
    pub steps: u32,
}

/// It is free of races at every size and without any of its nodes, so that shrinking cannot add one.
#[derive(Clone, Debug)]
pub struct Case {
    pub seed: u64,
    pub arithmetic: Arithmetic,
    pub w: u32,
    pub h: u32,
    pub param_length: bool,
    /// If `w` and `h` are params, how much greater they are in the buffers' shapes.
    pub spare: Option<u32>,
    pub buffers: Vec<Buffer>,
    pub nodes: Vec<Node>,
    pub runs: Vec<Run>,
    pub disabled: Vec<Pass>,
    pub apple_limits: bool,
}

const PRELUDE: &str = "@group(0) @binding(0) var<uniform> n: u32;
@group(0) @binding(1) var<uniform> w: u32;
@group(0) @binding(2) var<uniform> h: u32;
struct Ids {
    @builtin(global_invocation_id) global: vec3u,
    @builtin(local_invocation_id) local: vec3u,
    @builtin(workgroup_id) group: vec3u,
    @builtin(num_workgroups) groups: vec3u,
}
fn wrap(v: f32) -> f32 { return v - 16.0 * floor(v * 0.0625 + 0.5); }
";

impl Case {
    pub fn load(&self) -> kernweld::Result<Graph> {
        let folder = tempfile::tempdir().unwrap();
        self.files().iter().for_each(|(name, text)| std::fs::write(folder.path().join(name), text).unwrap());
        Graph::load(folder.path().join("graph.toml"))
    }

    pub fn params(&self, run: Run) -> Vec<(&'static str, u32)> {
        let length = self.param_length.then(|| ("n", (self.w * self.h).saturating_sub(run.unused)));
        let sides = [("w", self.w), ("h", self.h)].map(|(name, side)| (name, side.saturating_sub(run.unused).max(1)));
        length
            .into_iter()
            .chain(self.spare.and(Some(sides)).into_iter().flatten())
            .chain([("steps", run.steps)])
            .collect()
    }

    fn files(&self) -> Vec<(String, String)> {
        let mut files = vec![("graph.toml".into(), self.toml(&self.nodes, None))];
        for node in walk(&self.nodes) {
            if let Node::Call(call) = node {
                files.push((format!("{}.toml", call.name), self.toml(&call.body, Some(call))));
            }
        }
        files.push(("k.wgsl".into(), self.wgsl()));
        files
    }

    fn wgsl(&self) -> String {
        let nodes = walk(&self.nodes).into_iter();
        let launches: Vec<_> =
            nodes.filter_map(|node| if let Node::Launch(it) = node { Some(it) } else { None }).collect();
        let declarations: BTreeSet<_> = launches.iter().flat_map(|launch| &launch.declarations).collect();
        let mut text = format!("enable f16;\n{PRELUDE}");
        for (binding, declaration) in declarations.into_iter().enumerate() {
            if declaration.starts_with("var<storage") || declaration.starts_with("var<uniform") {
                text += &format!("@group(1) @binding({binding}) ");
            }
            text += &format!("{declaration}\n");
        }
        for Launch { name, workgroup, body, .. } in launches {
            text += &format!(
                "@compute @workgroup_size({workgroup}) fn {name}(ids: Ids) {{ let id = ids.global;\n    {body}\n}}\n"
            );
        }
        text
    }

    fn toml(&self, nodes: &[Node], call: Option<&Call>) -> String {
        let Case { w, h, .. } = self;
        let mut text = format!("nodes = [\n{}]\n[sizes]\nlen = {}\n", self.list(nodes, 1), w * h);
        text += &self.spare.map_or(format!("w = {w}\nh = {h}\n"), |by| format!("W = {}\nH = {}\n", w + by, h + by));
        if !self.param_length {
            text += &format!("n = {}\n", w * h);
        }
        text += "[params]\n";
        let counters = call.iter().flat_map(|call| &call.counters).map(|counter| (counter.as_str(), 0));
        for (name, value) in self.params(self.runs[0]).into_iter().chain(counters) {
            text += &format!("{name} = {value}\n");
        }
        text += "[buffers]\n";
        for Buffer { name, element, role, shape, .. } in &self.buffers {
            let is_passed = call.is_some_and(|call| !call.own.contains(name));
            let role = if is_passed && *role != "input" { "state" } else { role };
            let shape = if self.spare.is_some() { shape.to_uppercase() } else { shape.clone() };
            text += &format!("{name} = {{ type = '{element}', shape = [{shape}], role = '{role}' }}\n");
        }
        text
    }

    fn list(&self, nodes: &[Node], depth: usize) -> String {
        let indent = "  ".repeat(depth);
        let block = |nodes| format!("[\n{}{indent}]", self.list(nodes, depth + 1));
        let mut text = String::new();
        for node in nodes {
            let keys = match node {
                Node::Launch(Launch { name, grid, args, .. }) => {
                    format!("kernel = 'k.wgsl:{name}', {grid}, args = {{ {} }}", args.join(", "))
                }
                Node::Plain(keys) => keys.clone(),
                Node::Loop(Loop { repeat, until, counter, body }) => {
                    let until = until.as_ref().map_or(String::new(), |flag| format!(", until = '{flag}'"));
                    format!("repeat = '{repeat}'{until}, counter = '{counter}', body = {}", block(body))
                }
                Node::Branch(Branch { when, body, otherwise }) => {
                    format!("when = '{when}', body = {}, otherwise = {}", block(body), block(otherwise))
                }
                Node::Call(Call { name, counters, own, .. }) => {
                    let buffers = self.buffers.iter().map(|buffer| &buffer.name).filter(|name| !own.contains(name));
                    let params = self.params(self.runs[0]).into_iter().map(|(name, _)| name);
                    let names = params.chain(buffers.chain(counters).map(String::as_str));
                    let args: Vec<_> = names.map(|name| format!("{name} = '{name}'")).collect();
                    format!("graph = '{name}.toml', args = {{ {} }}", args.join(", "))
                }
            };
            text += &format!("{indent}{{ {keys} }},\n");
        }
        text
    }
}

/// These nodes and all within them.
fn walk(nodes: &[Node]) -> Vec<&Node> {
    let within = |node| match node {
        &Node::Launch(_) | &Node::Plain(_) => Vec::new(),
        Node::Loop(Loop { body, .. }) | Node::Call(Call { body, .. }) => walk(body),
        Node::Branch(Branch { body, otherwise, .. }) => [walk(body), walk(otherwise)].concat(),
    };
    nodes.iter().chain(nodes.iter().flat_map(within)).collect()
}

impl fmt::Display for Case {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let runs: Vec<_> = self.runs.iter().map(|&run| self.params(run)).collect();
        writeln!(f, "runs: {runs:?}\npasses off: {:?}\nApple's limits: {}", self.disabled, self.apple_limits)?;
        self.files().iter().try_for_each(|(name, text)| write!(f, "--- {name}\n{text}"))
    }
}
