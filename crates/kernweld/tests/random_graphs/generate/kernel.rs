//! A kernel that is being written: its bindings, and the rule that keeps it free of races.
//!
//! Outputs are claimed before anything is loaded. A claimed buffer is loaded only at a cell that the thread owns.

use super::{Generator, INPUT};
use crate::case::{Buffer, Launch, Node};

/// How a binding groups its buffer's elements.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Layout {
    Scalar,
    Vec4,
    /// With padding.
    Vec3,
    Pair,
    Atomic,
}

impl Layout {
    pub const GROUPED: [Layout; 3] = [Layout::Vec4, Layout::Vec3, Layout::Pair];

    pub fn members(self) -> &'static [&'static str] {
        match self {
            Layout::Scalar | Layout::Atomic => &[""],
            Layout::Vec4 => &[".x", ".y", ".z", ".w"],
            Layout::Vec3 => &[".x", ".y", ".z"],
            Layout::Pair => &[".p", ".q"],
        }
    }

    pub fn wgsl(self, element: &str) -> String {
        match self {
            Layout::Scalar => element.into(),
            Layout::Vec4 => format!("vec4<{element}>"),
            Layout::Vec3 => format!("vec3<{element}>"),
            Layout::Pair => format!("Pair_{element}"),
            Layout::Atomic => format!("atomic<{element}>"),
        }
    }
}

#[derive(Clone)]
pub struct Binding {
    pub name: String,
    pub buffer: usize,
    /// The buffer or range, as the graph file names it.
    pub view: String,
    pub element: &'static str,
    pub layout: Layout,
}

pub struct Kernel<'a> {
    pub graph: &'a Generator<'a>,
    bindings: Vec<Binding>,
    /// Each with the index of the thread's own cell, if it has one.
    outputs: Vec<(Binding, Option<&'static str>)>,
    args: Vec<String>,
    declarations: Vec<String>,
}

/// A kernel that lacks only its name.
pub struct Finished(Launch, Vec<usize>);

impl<'a> Kernel<'a> {
    pub fn new(graph: &'a Generator<'a>) -> Kernel<'a> {
        Kernel { graph, bindings: Vec::new(), outputs: Vec::new(), args: Vec::new(), declarations: Vec::new() }
    }

    pub fn declare(&mut self, declaration: String) {
        self.declarations.push(declaration);
    }

    /// A `u32` uniform that holds a size expression.
    pub fn uniform(&mut self, value: &str) -> String {
        self.uniform_of(value, "u32")
    }

    /// `value` may also be a buffer.
    pub fn uniform_of(&mut self, value: &str, element: &str) -> String {
        let name = format!("value{}_{element}", self.args.len());
        self.declare(format!("var<uniform> {name}: {element};"));
        self.args.push(format!("{name} = '{value}'"));
        name
    }

    pub fn bind(&mut self, buffer: usize, view: String, layout: Layout) -> Binding {
        let known = self.bindings.iter().find(|known| known.view == view && known.layout == layout);
        // A second binding of the same view is an alias, through which a thread still sees its own stores.
        if let Some(known) = known.filter(|_| !self.graph.dice.percent(10)) {
            return known.clone();
        }
        let element = self.graph.buffers[buffer].element;
        let name = format!("{layout:?}{}_{element}", self.bindings.len()).to_lowercase();
        if layout == Layout::Pair {
            self.declare(format!("struct Pair_{element} {{ p: {element}, q: {element} }}"));
        }
        self.declare(format!("var<storage, read_write> {name}: array<{}>;", layout.wgsl(element)));
        self.args.push(format!("{name} = '{view}'"));
        self.bindings.push(Binding { name, buffer, view, element, layout });
        self.bindings[self.bindings.len() - 1].clone()
    }

    /// The name of a binding for one of the generator's operands.
    pub fn operand(&mut self, buffer: &str, element: &str) -> String {
        self.declare(format!("var<storage, read_write> operand_{element}: array<{element}>;"));
        self.args.push(format!("operand_{element} = '{buffer}'"));
        format!("operand_{element}")
    }

    pub fn claim(&mut self, buffer: usize, layout: Layout, own: Option<&'static str>) -> Binding {
        let binding = self.bind(buffer, self.graph.view(buffer), layout);
        self.outputs.push((binding.clone(), own));
        binding
    }

    pub fn is_claimed(&self, buffer: usize) -> bool {
        self.outputs.iter().any(|(output, _)| output.buffer == buffer)
    }

    /// The thread's own cell of a claimed buffer.
    pub fn own_cell(&mut self, buffer: usize) -> Option<String> {
        let (output, own) = self.outputs.iter().find(|(output, _)| output.buffer == buffer)?.clone();
        let (own, binding) = (own?, self.bind(buffer, output.view, output.layout));
        Some(format!("{}[{own}]{}", binding.name, self.graph.dice.pick(output.layout.members())))
    }

    /// A binding that may be loaded anywhere: of `buffer`, unless that is claimed.
    pub fn readable(&mut self, buffer: usize) -> Binding {
        let buffer = if self.is_claimed(buffer) { INPUT } else { buffer };
        let graph = self.graph;
        let layout =
            if graph.odd() && graph.dice.percent(40) { graph.dice.pick(&Layout::GROUPED) } else { Layout::Scalar };
        self.bind(buffer, graph.view(buffer), layout)
    }

    /// `count` is what the kernel knows as `n`. It also stands for `#` in the grid.
    pub fn finish(mut self, workgroup: &str, grid: &str, count: &str, body: String) -> Finished {
        self.args.push(format!("n = '{count}'"));
        // In an expression, a size that is no smaller takes a param's place, so that the guard has work to do.
        let size = match count {
            "n" => "len",
            "steps" => "8",
            size => size,
        };
        let grid = grid.replace("'#'", &format!("'{count}'")).replace('#', &format!("({size})"));
        let Kernel { args, declarations, outputs, .. } = self;
        let launch = Launch { name: String::new(), workgroup: workgroup.into(), grid, args, declarations, body };
        Finished(launch, outputs.iter().rev().map(|(output, _)| output.buffer).collect())
    }
}

impl Generator<'_> {
    pub(super) fn launch(&mut self, Finished(launch, written): Finished) -> Node {
        self.written.extend(written);
        Node::Launch(Launch { name: self.name("k"), ..launch })
    }

    /// A buffer, or sometimes a range of it.
    fn view(&self, buffer: usize) -> String {
        let Buffer { name, len, .. } = &self.buffers[buffer];
        if self.odd() && self.dice.percent(50) { self.range(buffer, &self.part_of(len)) } else { name.clone() }
    }
}
