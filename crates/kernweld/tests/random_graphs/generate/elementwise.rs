//! Launches whose threads work alone: maps, stencils, gathers, scatters, atomics and scalar kernels.

use super::Generator;
use super::indices::comparison;
use super::kernel::{Binding, Kernel, Layout};
use super::spellings::{FLAT, NEAR_MISSES, PLANAR, Spelling, fill_in};
use super::values::as_float;
use crate::case::Node;

/// Indices that differ between any two threads for which the condition holds.
const SCATTERS: &[(&str, &str)] = &[
    ("true", "i + 1u"),
    ("true", "i - 1u"),
    ("true", "i + w"),
    ("true", "i ^ 1u"),
    ("true", "n - 1u - i"),
    ("i < n", "2u * i"),
    ("i < n", "3u * (n - i)"),
    ("true", "u32(i32(i) - i32(w))"),
    ("i < n", "i / 4u * 8u + i % 4u"),
    ("x < w && y < h", "(h - 1u - y) * w + x"),
    ("x < w && y < h", "y * (w + 2u) + x + 1u"),
    ("i < n", "2u * i + 1u"),
    ("i % 2u == 0u", "i / 2u"),
    ("x < w && y < h", "x * h + y"),
    ("i < n", "(i + 5u) % n"),
    ("i < n && n % 3u != 0u", "i * 3u % n"),
];

impl Generator<'_> {
    fn spelling(&self, count: &str) -> Spelling {
        let is_planar = count == "n" && self.dice.percent(40);
        self.dice.pick(if self.odd() {
            NEAR_MISSES
        } else if is_planar {
            PLANAR
        } else {
            FLAT
        })
    }

    pub(super) fn elementwise(&mut self, target: usize) -> Node {
        self.elementwise_on(target, None)
    }

    fn elementwise_on(&mut self, target: usize, indirect: Option<String>) -> Node {
        let second = self.dice.percent(12).then(|| self.target()).filter(|&second| second != target);
        let layout =
            if self.odd() && self.dice.percent(60) { self.dice.pick(&Layout::GROUPED) } else { Layout::Scalar };
        let count = match (self.buffers[target].len, layout) {
            _ if self.odd() && self.dice.percent(30) => {
                self.dice.pick(&["len", "len / 2", "len + 1", "h", "0", "steps"])
            }
            ("len", Layout::Vec4 | Layout::Vec3) => "len / 4",
            ("len", Layout::Pair) => "len / 2",
            ("len", _) | ("4 * len", Layout::Vec4 | Layout::Vec3) | ("2 * len", Layout::Pair) => "n",
            (len, _) => len,
        };
        let mut kernel = Kernel::new(self);
        let mut outputs = Vec::new();
        let (mut guard, mut work) = ("true", String::new());
        if self.odd() {
            let (condition, mut index) = self.dice.pick(SCATTERS);
            guard = condition;
            if self.dice.percent(15) {
                // The target is not claimed yet, so the choice comes from the input alone.
                let input = kernel.bind(super::INPUT, self.buffers[super::INPUT].name.clone(), Layout::Scalar);
                work += &format!("let side = u32({}[i] > 0.0); ", input.name);
                (guard, index) = ("i < n", "2u * i + side");
            }
            work += &format!("let place = {index}; ");
            outputs.push((kernel.claim(target, layout, Some("place")), "place"));
        } else {
            outputs.push((kernel.claim(target, layout, Some("i")), "i"));
        }
        outputs.extend(second.map(|second| (kernel.claim(second, Layout::Scalar, Some("i")), "i")));
        for (output, index) in &outputs {
            work += &kernel.statement(output, index);
            if self.dice.percent(6) {
                work += &kernel.statement(output, index);
            }
        }
        if self.odd() && self.dice.percent(25) {
            work = format!("if ({}) {{ return; }} {work}", comparison(self.dice));
        }
        if guard != "true" {
            work = format!("if ({guard}) {{ {work} }}");
        }
        let Spelling(workgroup, grid, body) = self.spelling(count);
        // The others rely on their own grids to keep their threads apart.
        let (workgroup, grid, body) = match &indirect {
            Some(grid) => ("32", grid.as_str(), self.dice.pick(&[FLAT[0].2, FLAT[3].2, FLAT[9].2])),
            None => (workgroup, grid, body),
        };
        let body = fill_in(&body.replace('$', &outputs[0].0.name), &work);
        let finished = kernel.finish(workgroup, grid, count, body);
        self.launch(finished)
    }

    /// A copy of one buffer of `len` elements to another, or nearly so.
    pub(super) fn copy_by_kernel(&mut self, from: usize, to: usize) -> Node {
        let mut kernel = Kernel::new(self);
        let to = kernel.claim(to, Layout::Scalar, None).name;
        let from = kernel.bind(from, self.buffers[from].name.clone(), Layout::Scalar).name;
        let work = format!("{to}[i] = {from}[{}];", if self.odd() { "n - 1u - i" } else { "i" });
        let Spelling(workgroup, grid, body) = self.spelling("n");
        let finished = kernel.finish(workgroup, grid, "n", fill_in(&body.replace('$', &to), &work));
        self.launch(finished)
    }

    /// Shows what a few buffers hold, and leaves no zeros in outputs, so that the next run shows a missing zeroing.
    pub(super) fn digest(&mut self, result: usize) -> Node {
        let mut kernel = Kernel::new(self);
        let mut work = String::from("var digest = 0u;");
        for _ in 0..self.written.len().min(3) {
            let buffer = self.dice.pick(&self.written);
            let cells = kernel.bind(buffer, self.buffers[buffer].name.clone(), Layout::Scalar);
            let seen = kernel.convert(as_float(format!("{}[i]", cells.name), cells.element), "u32");
            work += &format!(" digest = digest * 31u + {seen};");
            if self.buffers[buffer].role == "output" {
                work += &format!(" {}[i] += {}({0}[i] == 0);", cells.name, cells.element);
            }
        }
        work += &format!(" {}[i] = digest;", kernel.claim(result, Layout::Scalar, None).name);
        let finished = kernel.finish("64", "threads = ['#']", "len", fill_in(FLAT[0].2, &work));
        self.launch(finished)
    }

    /// A launch whose count of workgroups another computes.
    pub(super) fn indirect(&mut self) -> Vec<Node> {
        let target = self.target();
        let counts = self.declare("u32", "3", self.dice.pick(&["temp", "output"]));
        let name = self.buffers[counts].name.clone();
        let mut kernel = Kernel::new(self);
        let groups = kernel.value(0);
        let to = kernel.bind(counts, name.clone(), Layout::Scalar).name;
        let work = format!("{to}[0] = u32({groups} + 8.0) % 6u; {to}[1] = 1u; {to}[2] = 1u;");
        let finished = kernel.finish("1", "threads = [1]", "n", fill_in("let i = id.x; @", &work));
        vec![self.launch(finished), self.elementwise_on(target, Some(format!("indirect = '{name}'")))]
    }

    /// One operation for each launch, with no result used, so that the order does not matter.
    pub(super) fn atomics(&mut self) -> Node {
        let target = self.target_of("u32", self.dice.pick(&["1", "8", "h", "len"]));
        let mut kernel = Kernel::new(self);
        let to = kernel.claim(target, Layout::Atomic, None).name;
        let by_data = format!("u32({} + 8.0) / 2u", kernel.value(0));
        let index = self.dice.pick(&["0", "y", "i", "i % 8u", &by_data]);
        let operation = self.dice.pick(&["Add", "Add", "Add", "Sub", "Max", "Min", "Or", "Xor"]);
        let work = format!("atomic{operation}(&{to}[{index}], {} + 1u);", kernel.stored("u32"));
        let Spelling(workgroup, grid, body) = self.spelling("n");
        let finished = kernel.finish(workgroup, grid, "n", fill_in(&body.replace('$', &to), &work));
        self.launch(finished)
    }

    /// One thread, which may therefore touch anything.
    pub(super) fn scalar(&mut self, target: usize) -> Node {
        let mut kernel = Kernel::new(self);
        let output = kernel.claim(target, Layout::Scalar, Some(self.dice.pick(&["i", "i", "i - 1u", "i + 1u", "0"])));
        let work = kernel.statement(&output, "i");
        let (workgroup, body) = self.dice.pick(&[
            ("1", "let i = 0u + id.x; @"),
            ("1", "let i = id.x; @"),
            ("64", "if (id.x == 0u) { let i = id.x; @ }"),
            ("1", "let i = n - 1u; @"),
            ("1", "for (var i = 0u; i < min(n, 40u); i++) { @ }"),
        ]);
        let finished = kernel.finish(workgroup, "groups = [1]", "n", fill_in(body, &work));
        self.launch(finished)
    }

    /// Sets a loop's flag, by the pass number or by the data.
    pub(super) fn test(&mut self, flag: usize, counter: &str) -> Node {
        let mut kernel = Kernel::new(self);
        let to = kernel.claim(flag, Layout::Scalar, Some("0"));
        let done = if self.dice.percent(60) {
            format!("{} == {}u", kernel.uniform(counter), self.dice.roll(..5))
        } else {
            format!("{} > 2.0", kernel.value(0))
        };
        let work = match self.dice.roll(..3) {
            0 => format!("if ({done}) {{ {}[0] = 1u; }}", to.name),
            1 => format!("{0}[0] = u32({done} || {1} > 7.0);", to.name, as_float(format!("{}[0]", to.name), "u32")),
            _ => format!("{}[0] = u32({done});", to.name),
        };
        let finished = kernel.finish("1", "threads = [1]", "n", fill_in("let i = id.x; @", &work));
        self.launch(finished)
    }
}

impl Kernel<'_> {
    /// Stores to all or part of a cell that the thread owns, perhaps under a condition.
    pub fn statement(&mut self, output: &Binding, index: &str) -> String {
        let (graph, dice) = (self.graph, self.graph.dice);
        let (cell, members) = (format!("{}[{index}]", output.name), output.layout.members());
        let store = |kernel: &mut Kernel<'_>| {
            if members.len() > 1 && dice.percent(60) {
                let parts: Vec<_> = members.iter().map(|_| kernel.stored(output.element)).collect();
                format!("{cell} = {}({});", output.layout.wgsl(output.element), parts.join(", "))
            } else if dice.percent(8) {
                let (statements, value) = (kernel.branching_value(), kernel.convert("v".into(), output.element));
                format!("{{ {statements} {cell}{} = {value}; }}", dice.pick(members))
            } else {
                format!("{cell}{} = {};", dice.pick(members), kernel.stored(output.element))
            }
        };
        match (graph.odd() || dice.percent(graph.partial_stores), dice.percent(30)) {
            (false, _) => store(self),
            (true, false) => format!("if ({}) {{ {} }}", self.condition(), store(self)),
            (true, true) => format!("if ({}) {{ {} }} else {{ {} }}", self.condition(), store(self), store(self)),
        }
    }
}
