//! Plans as Graphviz pictures: a box for each launch, and an arrow for each buffer from its writer to its reader.

use std::collections::BTreeMap;

use super::lines::Lines;
use crate::graph::{BufferId, Graph, Role};
use crate::plan::{OriginKind, Plan, Step};

/// The most names in one box.
const MAX_NAMES: usize = 12;

/// One picture with each of these plans of a graph in a frame of its own, under its title.
pub fn source(graph: &Graph, plans: &[(&str, &Plan)]) -> String {
    let mut out = Lines::default();
    out.line(format!("digraph {} {{", quoted([graph.name.as_str()])));
    out.line("node [shape=box, style=filled, fillcolor=white, fontname=sans, fontsize=11];");
    out.line("edge [fontname=sans, fontsize=9];");
    let mut drawing = Drawing { out, nodes: 0, writers: BTreeMap::new(), edges: Vec::new() };
    for (title, plan) in plans {
        drawing.plan(graph, title, plan);
    }
    drawing.out.line("}");
    drawing.out.text
}

/// Lines of a user's text, as one string in which none of it is markup.
fn quoted<'a>(lines: impl IntoIterator<Item = &'a str>) -> String {
    let escape = |line: &str| {
        line.replace('\\', "\\\\").replace('"', "\\\"").replace('&', "&amp;").replace(char::is_control, " ")
    };
    format!("\"{}\"", lines.into_iter().map(escape).collect::<Vec<_>>().join("\\n"))
}

struct Drawing {
    out: Lines,
    nodes: usize,
    /// The node that last wrote each buffer.
    writers: BTreeMap<BufferId, usize>,
    /// They come last: a node belongs to the first frame that mentions it.
    edges: Vec<String>,
}

impl Drawing {
    fn node(&mut self, label: &str, style: &str) -> usize {
        self.nodes += 1;
        self.out.line(format!("n{} [label={label}{style}];", self.nodes));
        self.nodes
    }

    fn frame(&mut self, label: &str, style: &str) {
        self.nodes += 1;
        self.out.line(format!("subgraph cluster_{} {{", self.nodes));
        self.out.line(format!("label={}; fontname=sans; style={style};", quoted([label])));
    }

    fn plan(&mut self, graph: &Graph, title: &str, plan: &Plan) {
        self.frame(title, "solid");
        self.writers.clear();
        let with_role = |role: Role| {
            let visible =
                graph.buffers.iter().filter(move |(_, buffer)| buffer.role == role || buffer.role == Role::State);
            visible.map(|(id, buffer)| (id, quoted([buffer.name.as_str()])))
        };
        for (buffer, label) in with_role(Role::Input) {
            let node = self.node(&label, ", shape=ellipse");
            self.writers.insert(buffer, node);
        }
        self.steps(plan, &plan.steps);
        for (buffer, label) in with_role(Role::Output) {
            let node = self.node(&label, ", shape=ellipse");
            self.edges.extend(self.writers.get(&buffer).map(|writer| format!("n{writer} -> n{node};")));
        }
        self.edges.drain(..).for_each(|edge| self.out.line(edge));
        self.out.line("}");
    }

    fn steps(&mut self, plan: &Plan, steps: &[Step]) {
        for step in steps {
            match step {
                Step::Launch(launch) => {
                    let more = format!("and {} more", launch.origins.len().saturating_sub(MAX_NAMES));
                    let names = launch.origins.iter().take(MAX_NAMES).map(|origin| origin.name.as_str());
                    let label = quoted(names.chain((launch.origins.len() > MAX_NAMES).then_some(more.as_str())));
                    let computes = launch.origins.iter().any(|origin| origin.kind == OriginKind::Kernel);
                    let node =
                        self.node(&label, if computes { ", fillcolor=lightblue" } else { ", fillcolor=lightgray" });
                    let (reads, writes) = plan.traffic(launch);
                    for (buffer, writer) in reads.into_iter().filter_map(|read| Some((read, self.writers.get(&read)?)))
                    {
                        self.edges
                            .push(format!("n{writer} -> n{node} [label={}];", quoted([plan.names[buffer].as_str()])));
                    }
                    self.writers.extend(writes.into_iter().map(|buffer| (buffer, node)));
                }
                Step::Loop(repeat) => {
                    self.frame(&plan.loop_text(repeat), "dashed");
                    self.steps(plan, &repeat.body);
                    self.out.line("}");
                }
            }
        }
    }
}
