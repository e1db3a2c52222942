//! Makes a race-free graph from a seed. Few buffers, and a taste for the last one written, give the passes chains.

mod control;
mod dice;
mod elementwise;
mod indices;
mod kernel;
mod loops;
mod lures;
mod pipelines;
mod products;
mod rows;
mod solvers;
mod spellings;
mod stores;
mod transfers;
mod values;
mod views;
mod workgroups;

use kernweld::{Backend, DeviceInfo};
use kernweld_compiler::compile::Pass;

use crate::case::{Arithmetic, Buffer, Case, Node, Run};
use dice::Dice;
use views::Stack;

/// An input of `len` floats, which every kernel may read.
const INPUT: usize = 0;

struct Generator<'a> {
    dice: &'a Dice,
    arithmetic: Arithmetic,
    /// What nodes work on. The name of a row of a stack is a view.
    buffers: Vec<Buffer>,
    stacks: Vec<Stack>,
    /// The matrices that no other node picks.
    operands: Vec<Buffer>,
    /// The buffers written so far, in order.
    written: Vec<usize>,
    /// Those of the loops around the next node.
    counters: Vec<String>,
    names: u32,
    /// The percentage of choices that leave the common path. One oddity in a plain graph gets furthest.
    oddness: u32,
    /// The percentage of loads that take neighbours.
    stencils: u32,
    /// The percentage of stores that have a condition, besides the odd ones.
    partial_stores: u32,
    /// The percentage of buffers that are rows of a stack.
    views: u32,
    /// The percentage of steps that are branches or calls.
    control: u32,
}

pub fn generate(seed: u64, device: &DeviceInfo) -> Case {
    let dice = &Dice::new(seed);
    let arithmetic = match device.backend {
        Backend::Reference | Backend::Cpu | Backend::Cuda if dice.percent(4) => Arithmetic::Approximate,
        Backend::Reference | Backend::Cpu | Backend::Cuda => Arithmetic::Rounded,
        _ => Arithmetic::Whole,
    };
    if dice.percent(15) {
        return rows::generate(seed, dice, device);
    }
    if dice.percent(25) {
        return solvers::generate(seed, dice, device);
    }
    if dice.percent(if matches!(device.backend, Backend::Reference | Backend::Cpu) { 25 } else { 5 }) {
        return pipelines::generate(seed, dice);
    }
    let (w, h) = sizes(dice, device);
    // Tiles are for plain stencils.
    let is_large = w * h > 2000;
    let (oddness, stencils) = if is_large { (dice.pick(&[0, 8]), 70) } else { (dice.pick(&[3, 8, 15, 30]), 25) };
    let partial_stores = dice.pick(&[3, 3, 10, 40]);
    let (views, control) = (dice.pick(&[0, 0, 30, 80]), dice.pick(&[0, 0, 10, 25]));
    // Rows of three cells are refused as `vec3`s that lack their padding.
    let views = if w * h == 3 { 0 } else { views };
    let (buffers, stacks, operands, written, counters) = Default::default();
    let mut generator = Generator {
        dice,
        arithmetic,
        buffers,
        stacks,
        operands,
        written,
        counters,
        names: 0,
        oddness,
        stencils,
        partial_stores,
        views,
        control,
    };
    generator.declare("f32", "len", "input");
    generator.declare(dice.pick(&["f32", "u32"]), "len", dice.pick(&["input", "state"]));
    // The C compiler takes most of a graph's time on the CPU.
    let mut nodes = generator.nodes(dice.roll(1..=if device.backend == Backend::Cpu { 3 } else { 5 }));
    let result = generator.declare("f32", "len", "output");
    if dice.percent(70) || generator.written.iter().all(|&buffer| generator.buffers[buffer].role == "temp") {
        nodes.push(generator.elementwise(result));
    }

    if dice.percent(40) {
        let result = generator.declare("u32", "len", "output");
        nodes.push(generator.digest(result));
    }

    let some_off = dice.pick(&[0, 0, 10, 35]);
    let is_off = |pass: &Pass| dice.percent(if *pass == Pass::CostModel { 60 } else { some_off });
    let run = || Run { unused: dice.pick(&[0, 1, w, dice.roll(..=w * h)]), steps: dice.roll(..6) };
    Case {
        seed,
        arithmetic,
        w,
        h,
        param_length: dice.percent(if is_large { 10 } else { 20 }),
        spare: None,
        buffers: generator.declarations(),
        nodes,
        runs: vec![run(), run()],
        disabled: Pass::ALL.iter().copied().filter(is_off).collect(),
        apple_limits: dice.percent(15),
    }
}

/// Now and then large enough for the device's threads to get tiles.
fn sizes(dice: &Dice, device: &DeviceInfo) -> (u32, u32) {
    let is_gpu = !device.software && !matches!(device.backend, Backend::Reference | Backend::Cpu);
    let side = || match dice.roll(..20) {
        0 => dice.roll(1..4),
        1..6 => dice.pick(&[4, 8, 16, 32]),
        _ => dice.roll(4..20),
    };
    match dice.roll(..100) {
        0..2 if device.backend == Backend::Cuda => (dice.roll(2040..2200), dice.roll(2100..2200)),
        // Any larger, and a sum of whole numbers could be rounded.
        0..6 if is_gpu => (dice.pick(&[1024, dice.roll(1024..1080)]), dice.roll(1024..1060)),
        0..3 => (dice.roll(60..100), dice.roll(40..70)),
        _ => (side(), side()),
    }
}

impl Generator<'_> {
    fn odd(&self) -> bool {
        self.dice.percent(self.oddness)
    }

    fn name(&mut self, prefix: &str) -> String {
        self.names += 1;
        format!("{prefix}{}", self.names)
    }

    fn declare(&mut self, element: &'static str, len: &'static str, role: &'static str) -> usize {
        let mut buffer = Buffer { name: self.name(role), element, len, role, shape: format!("'{len}'") };
        if len == "len" && self.dice.percent(self.views) {
            buffer.name = self.new_row(&buffer);
        }
        self.buffers.push(buffer);
        self.buffers.len() - 1
    }

    fn role(&self) -> &'static str {
        self.dice.pick(&["temp", "temp", "temp", "state", "output"])
    }

    fn element(&self) -> &'static str {
        if self.odd() { self.dice.pick(&["u32", "u32", "f16"]) } else { "f32" }
    }

    /// A buffer to write, old or new.
    fn target_of(&mut self, element: &'static str, len: &'static str) -> usize {
        let fits = |buffer: &Buffer| buffer.role != "input" && buffer.len == len && buffer.element == element;
        let old: Vec<_> = (0..self.buffers.len()).filter(|&buffer| fits(&self.buffers[buffer])).collect();
        if self.dice.roll(..3) < old.len() as u32 {
            self.dice.pick(&old)
        } else {
            self.declare(element, len, self.role())
        }
    }

    fn target(&mut self) -> usize {
        let odd_lengths = ["len / 2", "len + 3", "2 * len", "4 * len", "h", "w", "8", "1", "len / 20"];
        self.target_of(self.element(), if self.odd() { self.dice.pick(&odd_lengths) } else { "len" })
    }

    /// A buffer to read: most likely one that was just written.
    fn source(&self) -> usize {
        let age = self.dice.pick(&[1, 1, 1, 1, 1, 2, 2, 3, usize::MAX, usize::MAX]);
        match self.written.len().checked_sub(age) {
            Some(at) => self.written[at],
            None => self.dice.roll(..self.buffers.len() as u32) as usize,
        }
    }

    fn nodes(&mut self, steps: u32) -> Vec<Node> {
        (0..steps).flat_map(|_| self.step()).collect()
    }

    /// A node, or a few that belong together.
    fn step(&mut self) -> Vec<Node> {
        if self.dice.percent(self.control) {
            return vec![if self.dice.percent(60) { self.branch() } else { self.call() }];
        }
        let may_loop = self.counters.len() < self.dice.pick(&[1, 1, 2]);
        match self.dice.roll(..100) {
            0..10 if may_loop => vec![self.any_loop()],
            10..20 if may_loop => vec![self.time_steps()],
            20..34 => self.reduction_and_tail(),
            34..39 => vec![self.shared_tile(self.dice.pick(&[4, 16, 16, 64]))],
            39..43 => vec![self.atomics()],
            43..47 => {
                let target = self.target();
                vec![self.scalar(target)]
            }
            47..49 => self.indirect(),
            49..65 => self.transfers(),
            65 => vec![Node::Plain("barrier = true".into())],
            66..71 => vec![self.several_cells()],
            71..73 => vec![self.within_one_buffer()],
            73..75 => vec![self.through_storage()],
            75..83 => self.lure(),
            83..87 if may_loop => vec![self.repeat(Self::partial_step)],
            87..89 => vec![self.padded()],
            96.. => self.product(),
            _ => {
                let target = self.target();
                vec![self.elementwise(target)]
            }
        }
    }
}
