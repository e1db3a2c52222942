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
    /// How far `n` is below `len`, where it is a param.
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
        std::fs::write(folder.path().join("k.wgsl"), self.wgsl()).unwrap();
        std::fs::write(folder.path().join("graph.toml"), self.toml()).unwrap();
        Graph::load(folder.path().join("graph.toml"))
    }

    pub fn params(&self, run: Run) -> Vec<(&'static str, u32)> {
        let length = self.param_length.then(|| ("n", (self.w * self.h).saturating_sub(run.unused)));
        length.into_iter().chain([("steps", run.steps)]).collect()
    }

    fn wgsl(&self) -> String {
        let launches = launches(&self.nodes);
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

    fn toml(&self) -> String {
        let Case { w, h, .. } = self;
        let mut text = format!("nodes = [\n{}]\n[sizes]\nw = {w}\nh = {h}\nlen = {}\n", list(&self.nodes, 1), w * h);
        if !self.param_length {
            text += &format!("n = {}\n", w * h);
        }
        text += "[params]\n";
        for (name, value) in self.params(self.runs[0]) {
            text += &format!("{name} = {value}\n");
        }
        text += "[buffers]\n";
        for Buffer { name, element, len, role } in &self.buffers {
            text += &format!("{name} = {{ type = '{element}', shape = ['{len}'], role = '{role}' }}\n");
        }
        text
    }
}

fn launches(nodes: &[Node]) -> Vec<&Launch> {
    let mut found = Vec::new();
    for node in nodes {
        match node {
            Node::Launch(launch) => found.push(launch),
            Node::Plain(_) => {}
            Node::Loop(repeat) => found.extend(launches(&repeat.body)),
        }
    }
    found
}

fn list(nodes: &[Node], depth: usize) -> String {
    let indent = "  ".repeat(depth);
    let keys = |node: &Node| match node {
        Node::Launch(Launch { name, grid, args, .. }) => {
            format!("kernel = 'k.wgsl:{name}', {grid}, args = {{ {} }}", args.join(", "))
        }
        Node::Plain(keys) => keys.clone(),
        Node::Loop(Loop { repeat, until, counter, body }) => {
            let until = until.as_ref().map_or(String::new(), |flag| format!(", until = '{flag}'"));
            format!("repeat = '{repeat}'{until}, counter = '{counter}', body = [\n{}{indent}]", list(body, depth + 1))
        }
    };
    nodes.iter().map(|node| format!("{indent}{{ {} }},\n", keys(node))).collect()
}

impl fmt::Display for Case {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let runs: Vec<_> = self.runs.iter().map(|&run| self.params(run)).collect();
        writeln!(f, "runs: {runs:?}\npasses off: {:?}\nApple's limits: {}", self.disabled, self.apple_limits)?;
        write!(f, "--- graph.toml\n{}--- k.wgsl\n{}", self.toml(), self.wgsl())
    }
}
