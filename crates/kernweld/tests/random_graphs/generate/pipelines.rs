//! Programs on tall grids, whose bands are long enough to fold their temporaries: smoothers and wide filters on three
//! levels of a pyramid, with copies, walls, sources and receivers between them.

use kernweld_compiler::compile::Pass;

use super::dice::Dice;
use crate::case::{Arithmetic, Buffer, Case, Launch, Loop, Node, Run};

const LEVELS: u32 = 3;
/// The cells of the receiver's record.
const RECORD: u32 = 16;

/// What an array's third coordinate `k` is.
#[derive(Clone, Copy, PartialEq)]
enum Depth {
    None,
    /// The outermost, which no stencil reaches along.
    Layers,
    /// The one between `x` and `y`, so that a row is a plane.
    Lines,
}

#[derive(Clone)]
struct Array {
    name: String,
    level: u32,
    /// The columns and rows that it has beyond those of its level.
    extra: [u32; 2],
}

struct Pipeline<'a> {
    dice: &'a Dice,
    depth: Depth,
    /// The first is an input.
    arrays: Vec<Array>,
    /// The one that was written last.
    newest: usize,
    counter: Option<String>,
    names: u32,
}

pub fn generate(seed: u64, dice: &Dice) -> Case {
    let depth = dice.pick(&[Depth::None, Depth::None, Depth::None, Depth::Layers, Depth::Lines]);
    let w = if depth == Depth::Lines || dice.percent(35) { dice.roll(24..44) } else { dice.roll(9..17) };
    let h = dice.roll(90..if depth == Depth::None { 420 } else { 180 });
    let mut pipeline = Pipeline { dice, depth, arrays: Vec::new(), newest: 0, counter: None, names: 0 };
    let mut buffers =
        vec![Buffer { name: "record".into(), element: "f32", len: "", role: "output", shape: RECORD.to_string() }];
    let (coarseness, staggering) = (dice.pick(&[0, 60]), dice.pick(&[0, 0, 40]));
    for number in 0..dice.roll(4..8) {
        let role = ["input", dice.pick(&["state", "output"])].get(number as usize).copied();
        let role = role.unwrap_or(dice.pick(&["temp", "temp", "temp", "temp", "output"]));
        let level = if number > 2 && dice.percent(coarseness) { dice.pick(&[1, 1, LEVELS - 1]) } else { 0 };
        let array =
            Array { name: pipeline.name(role), level, extra: [(); 2].map(|()| dice.percent(staggering).into()) };
        let shape = format!("'{}'", pipeline.axes(&array).into_iter().rev().collect::<Vec<_>>().join("', '"));
        buffers.push(Buffer { name: array.name.clone(), element: "f32", len: "", role, shape });
        pipeline.arrays.push(array);
    }
    let mut nodes = if dice.percent(50) { pipeline.steps() } else { Vec::new() };
    if nodes.is_empty() || dice.percent(30) {
        let counter = pipeline.counter.insert("pass".into()).clone();
        let repeat = dice.pick(&["2", "3", "5", "steps"]).into();
        nodes.push(Node::Loop(Loop { repeat, until: None, counter, body: pipeline.steps() }));
    }
    let is_off = |pass: &Pass| match pass {
        Pass::CostModel => dice.percent(95),
        Pass::Tile | Pass::SameWorkgroup => dice.percent(90),
        Pass::Reader => dice.percent(70),
        Pass::SameThread => dice.percent(45),
        _ => dice.percent(3),
    };
    let run = || Run { unused: 0, steps: dice.roll(..7) };
    Case {
        seed,
        arithmetic: Arithmetic::Whole,
        w,
        h,
        param_length: false,
        spare: None,
        buffers,
        nodes,
        runs: vec![run(), run()],
        disabled: Pass::ALL.iter().copied().filter(is_off).collect(),
        apple_limits: dice.percent(10),
    }
}

impl Array {
    /// Its columns and its rows, as expressions that mean the same in a graph file and in WGSL.
    fn extents(&self) -> [String; 2] {
        [0, 1].map(|axis| format!("(({} - 1) / {} + {})", ["w", "h"][axis], 1 << self.level, 1 + self.extra[axis]))
    }

    /// The same, as a `vec2i`.
    fn size(&self) -> String {
        format!("vec2i({})", self.extents().map(|extent| format!("i32{extent}")).join(", "))
    }
}

impl Pipeline<'_> {
    fn name(&mut self, prefix: &str) -> String {
        self.names += 1;
        format!("{prefix}{}", self.names)
    }

    /// The innermost first.
    fn axes(&self, array: &Array) -> Vec<String> {
        let [columns, rows] = array.extents();
        match self.depth {
            Depth::None => vec![columns, rows],
            Depth::Layers => vec![columns, rows, "2".into()],
            Depth::Lines => vec![columns, "2".into(), rows],
        }
    }

    /// The cell at a `vec2i`, and at `k`.
    fn at(&self, array: &Array, place: &str) -> String {
        let (name, size) = (&array.name, array.size());
        match self.depth {
            Depth::None | Depth::Layers => format!("{name}[(k * {size}.y + ({place}).y) * {size}.x + ({place}).x]"),
            Depth::Lines => format!("{name}[(({place}).y * 2 + k) * {size}.x + ({place}).x]"),
        }
    }

    fn launch(&mut self, threads: &[String], body: &str) -> Node {
        let names = self.arrays.iter().map(|array| array.name.as_str()).chain(["record"]);
        let bound = names.filter(|name| body.contains(&format!("{name}[")));
        let mut declarations: Vec<_> =
            bound.map(|name| format!("var<storage, read_write> {name}: array<f32>;")).collect();
        let mut args = Vec::new();
        if let Some(counter) = self.counter.as_ref().filter(|_| body.contains("time")) {
            declarations.push("var<uniform> time: u32;".into());
            args.push(format!("time = '{counter}'"));
        }
        let (workgroup, grid) = ("8".into(), format!("threads = ['{}']", threads.join("', '")));
        Node::Launch(Launch { name: self.name("k"), workgroup, grid, args, declarations, body: body.into() })
    }

    /// A launch with a thread `p` for each cell of an array, of which those within a margin of its edges do nothing.
    fn over(&mut self, array: &Array, margin: u32, work: &str) -> Node {
        let ids = if self.depth == Depth::Lines {
            "vec2i(id.xz); let k = i32(id.y)"
        } else {
            "vec2i(id.xy); let k = i32(id.z)"
        };
        let inside = format!("all(p >= vec2({margin})) && all(p < {} - {margin})", array.size());
        self.launch(&self.axes(array), &format!("let p = {ids}; if {inside} {{ {work} }}"))
    }

    fn time(&self) -> &'static str {
        if self.counter.is_some() { "time" } else { "1u" }
    }

    /// An array that may be stored to, other than `source`.
    fn other_than(&self, source: usize) -> usize {
        self.dice.pick(&(1..self.arrays.len()).filter(|&array| array != source).collect::<Vec<_>>())
    }

    /// A stencil that is now and then a tall one. It resamples if the levels differ.
    fn stencil(&mut self, source: usize, target: usize, margin: u32) -> Node {
        let (dice, from, to) = (self.dice, self.arrays[source].clone(), self.arrays[target].clone());
        let (size, centre) = (from.size(), format!("p * {} / {}", 1 << to.level, 1 << from.level));
        let offsets: Vec<[i32; 2]> = match dice.roll(..5) {
            0 => (-4..=dice.roll(3..6) as i32).map(|y| [0, y]).collect(),
            _ => (0..dice.roll(1..5)).map(|_| [(); 2].map(|()| dice.roll(..3) as i32 - 1)).collect(),
        };
        let rule = dice.roll(..8);
        let tap = |[x, y]: &[i32; 2]| {
            let place = format!("{centre} + vec2({x}, {y})");
            match rule {
                0 => self.at(&from, &format!("({place} + {size}) % {size}")),
                1..5 if margin > 0 => self.at(&from, &place),
                _ => self.at(&from, &format!("clamp({place}, vec2(0), {size} - 1)")),
            }
        };
        let mut terms: Vec<String> = offsets.iter().map(tap).collect();
        terms.push(if dice.percent(15) { format!("f32({})", self.time()) } else { "1".into() });
        terms.extend(dice.percent(12).then(|| self.at(&to, "p")));
        self.newest = target;
        self.over(&to, margin, &format!("{} = wrap({});", self.at(&to, "p"), terms.join(" + ")))
    }

    fn red_or_black(&mut self, array: &Array) -> Node {
        let [own, left, right, above] =
            ["p", "p - vec2(1, 0)", "p + vec2(1, 0)", "p - vec2(0, 1)"].map(|it| self.at(array, it));
        let colour = self.dice.roll(..2);
        self.over(
            array,
            1,
            &format!("if (p.x + p.y) % 2 == {colour} {{ {own} = wrap({own} + {left} - {right} + {above}); }}"),
        )
    }

    /// Sets the first row and the last, of the first `k`.
    fn floor_and_lid(&mut self, array: &Array) -> Node {
        let size = array.size();
        let row = |y: &str| self.at(array, &format!("vec2(i32(id.x), {y})"));
        let mut inner = [row("1"), row(&format!("{size}.y - 2"))];
        inner.rotate_left(self.dice.roll(..2) as usize);
        let work = format!("{} = {}; {} = -{};", row("0"), inner[0], row(&format!("{size}.y - 1")), inner[1]);
        self.launch(&array.extents()[..1], &format!("let k = 0; if i32(id.x) < {size}.x && {size}.y > 3 {{ {work} }}"))
    }

    /// A source or a receiver.
    fn point(&mut self, array: &Array) -> Node {
        let (cell, time) = (self.at(array, &format!("{} / {}", array.size(), self.dice.roll(2..5))), self.time());
        let work = match self.dice.percent(50) {
            true => format!("{cell} = wrap({cell} + f32({time}));"),
            false => format!("record[{time} + {}] = {cell};", self.dice.roll(..RECORD / 2)),
        };
        self.launch(&["1".into()], &format!("let k = 0; if id.x == 0 {{ {work} }}"))
    }

    fn steps(&mut self) -> Vec<Node> {
        let (dice, mut nodes) = (self.dice, Vec::new());
        // Borders stay zero only if all launches agree on them.
        let usual = dice.pick(&[0, 1, 1]);
        let margin = || if dice.percent(90) { usual } else { dice.roll(..3) };
        self.newest = dice.pick(&[self.newest, 1, 1]);
        for _ in 0..dice.roll(1..6) {
            let (source, target) = (self.newest, self.other_than(self.newest));
            let (from, to) = (self.arrays[source].clone(), self.arrays[target].clone());
            let is_alike = source > 0 && (from.level, from.extra) == (to.level, to.extra);
            match dice.roll(..20) {
                0..3 | 14..17 if is_alike => {
                    nodes.push(Node::Plain(format!("copy = '{}', to = '{}'", from.name, to.name)));
                    nodes.push(self.stencil(target, source, 1));
                }
                3 if is_alike => {
                    nodes.push(self.stencil(source, target, margin()));
                    nodes.push(Node::Plain(format!("swap = ['{}', '{}']", from.name, to.name)));
                }
                4 => nodes.push(Node::Plain(format!("fill = '{}', value = {}", to.name, dice.pick(&[0, 0, 1])))),
                5 if source > 0 => nodes.push(self.red_or_black(&from)),
                6 | 7 if source > 0 => nodes.push(self.floor_and_lid(&from)),
                8 | 9 if source > 0 => nodes.push(self.point(&from)),
                10..14 => {
                    let sibling = self.other_than(source);
                    nodes.extend([target, sibling].map(|target| self.stencil(source, target, margin())));
                    let (both, to) = (self.arrays[sibling].clone(), self.arrays[target].clone());
                    let [own, other] = [&to, &both].map(|array| self.at(array, "p"));
                    nodes.push(self.over(&to, usual, &format!("{own} = wrap({own} - 2 * {other});")));
                    self.newest = target;
                }
                _ => nodes.push(self.stencil(source, target, margin())),
            }
        }
        // Otherwise most of it would be dead code.
        nodes.extend((self.newest != 1).then(|| self.stencil(self.newest, 1, margin())));
        nodes
    }
}
