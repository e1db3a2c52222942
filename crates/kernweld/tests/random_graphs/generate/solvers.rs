//! Whole programs of the kind that tiles and bands are for: stencils on arrays with unequal halos, planes or half the
//! resolution, with boundary kernels, point sources, receivers, reductions, copies, counters and clocks between them.

use kernweld::{Backend, DeviceInfo};
use kernweld_compiler::compile::Pass;

use super::dice::Dice;
use crate::case::{Arithmetic, Buffer, Case, Launch, Loop, Node, Run};

#[derive(Clone, PartialEq)]
struct Form {
    /// Expressions that mean the same in a graph file and in WGSL.
    extents: [String; 3],
    channels: u32,
    has_planes: bool,
    is_coarse: bool,
}

#[derive(Clone)]
struct Array {
    name: String,
    form: Form,
}

struct Solver<'a> {
    dice: &'a Dice,
    rank: usize,
    /// The usual extent along z.
    depth: &'static str,
    /// The first is an input.
    arrays: Vec<Array>,
    /// The one that was written last.
    newest: usize,
    counters: Vec<String>,
    names: u32,
}

pub fn generate(seed: u64, dice: &Dice, device: &DeviceInfo) -> Case {
    let (rank, is_host) = (dice.pick(&[2, 2, 2, 2, 3, 1]), matches!(device.backend, Backend::Reference | Backend::Cpu));
    let is_fast = device.backend == Backend::Cpu || !is_host && !device.software;
    // Only a large grid has tiles in its interior.
    let (w, h) = match (rank, dice.percent(if is_fast { 50 } else { 6 })) {
        (1, is_large) => (dice.roll(20..if is_large { 5000 } else { 700 }), 1),
        (2, true) => (dice.pick(&[192, dice.roll(130..220)]), dice.roll(70..if is_fast { 220 } else { 110 })),
        (3, true) if is_fast => (dice.roll(100..150), dice.roll(50..80)),
        _ => (dice.pick(&[16, dice.roll(8..40)]), dice.roll(8..if rank == 3 { 14 } else { 30 })),
    };
    let mut solver = Solver {
        dice,
        rank,
        depth: dice.pick(&["9", "9", "14", "3"]),
        arrays: Vec::new(),
        newest: 0,
        counters: Vec::new(),
        names: 0,
    };
    let (usual, variety) = (solver.form(0), dice.pick(&[0, 30, 60]));
    let mut buffers = Vec::new();
    for number in 0..dice.roll(3..7) {
        let role =
            ["input", "state"].get(number as usize).copied().unwrap_or(dice.pick(&["temp", "temp", "state", "output"]));
        let array = Array {
            name: solver.name(role),
            form: if dice.percent(variety) { solver.form(50) } else { usual.clone() },
        };
        let shape = array.form.shape(rank, dice.percent(25));
        buffers.push(Buffer { name: array.name.clone(), element: "f32", len: "", role, shape });
        solver.arrays.push(array);
    }
    for (name, element, shape) in [("trace", "f32", "'24 * (w + 2)'"), ("tally", "u32", "16")] {
        buffers.push(Buffer { name: name.into(), element, len: "", role: "state", shape: shape.into() });
    }
    let role = dice.pick(&["state", "temp", "output"]);
    buffers.push(Buffer { name: "clock".into(), element: "f32", len: "", role, shape: "3".into() });
    let (role, shape) = (dice.pick(&["temp", "temp", "state"]), "'4 * (w + 6) * (h + 2) + 1'".into());
    buffers.push(Buffer { name: "chunks".into(), element: "f32", len: "", role, shape });
    let mut nodes = if dice.percent(70) { vec![solver.repeat()] } else { solver.steps() };
    if dice.percent(30) {
        nodes.extend(solver.steps());
    }
    // The CPU has bands only where tiles have left it the launches.
    let is_off = |pass: &Pass| match pass {
        Pass::CostModel => dice.percent(85),
        Pass::Tile => is_host && dice.percent(45),
        Pass::Reader | Pass::SameThread => dice.percent(15),
        _ => dice.percent(3),
    };
    let spare = dice.percent(15).then(|| dice.pick(&[0, 5, 40]));
    let run = |unused| Run { unused, steps: dice.roll(..12) };
    Case {
        seed,
        arithmetic: Arithmetic::Whole,
        w,
        h,
        param_length: false,
        spare,
        buffers,
        nodes,
        runs: vec![run(0), run(spare.map_or(0, |_| dice.roll(..5)))],
        disabled: Pass::ALL.iter().copied().filter(is_off).collect(),
        apple_limits: dice.percent(15),
    }
}

impl Form {
    fn shape(&self, rank: usize, is_flat: bool) -> String {
        let mut axes: Vec<String> = self.extents[..rank].iter().rev().map(|extent| format!("({extent})")).collect();
        if self.channels > 1 {
            axes.insert(if self.has_planes { 0 } else { rank }, self.channels.to_string());
        }
        format!("'{}'", axes.join(if is_flat { " * " } else { "', '" }))
    }

    /// As a `vec3i`.
    fn size(&self) -> String {
        format!("vec3i({})", self.extents.clone().map(|extent| format!("i32({extent})")).join(", "))
    }
}

impl Array {
    /// The cell of a channel at some coordinates.
    fn at(&self, coordinates: &str, channel: u32) -> String {
        let (Form { channels, has_planes, .. }, size) = (&self.form, self.form.size());
        let (p, name) = (format!("({coordinates})"), &self.name);
        match has_planes {
            true => format!("{name}[(({channel} * {size}.z + {p}.z) * {size}.y + {p}.y) * {size}.x + {p}.x]"),
            false => format!("{name}[(({p}.z * {size}.y + {p}.y) * {size}.x + {p}.x) * {channels} + {channel}]"),
        }
    }
}

impl Solver<'_> {
    fn name(&mut self, prefix: &str) -> String {
        self.names += 1;
        format!("{prefix}{}", self.names)
    }

    /// `oddness` is the percentage of extents that have a halo.
    fn form(&self, oddness: u32) -> Form {
        let (dice, is_coarse) = (self.dice, self.dice.percent(oddness / 3));
        let extents = [0, 1, 2].map(|axis| match ["w", "h", self.depth][axis] {
            _ if axis >= self.rank => "1".into(),
            usual if is_coarse => format!("({usual} + 1) / 2"),
            usual if dice.percent(oddness) => format!("{usual} + {}", dice.roll(1..=2)),
            usual => usual.into(),
        });
        Form { extents, channels: dice.pick(&[1, 1, 1, 2, 3]), has_planes: dice.percent(60), is_coarse }
    }

    /// A `vec3i` with a number for each axis of the grid.
    fn vector(&self, mut number: impl FnMut(usize) -> i32) -> String {
        let [x, y, z] = [0, 1, 2].map(|axis| if axis < self.rank { number(axis) } else { 0 });
        format!("vec3i({x}, {y}, {z})")
    }

    fn launch(&mut self, threads: &[String], body: &str) -> Node {
        let bound = self.arrays.iter().filter(|array| body.contains(&format!("{}[", array.name)));
        let mut declarations: Vec<_> =
            bound.map(|array| format!("var<storage, read_write> {}: array<f32>;", array.name)).collect();
        let others = [("trace", "f32"), ("tally", "atomic<u32>"), ("clock", "f32"), ("chunks", "f32")];
        let others = others.into_iter().filter(|(name, _)| body.contains(name));
        declarations.extend(others.map(|(name, ty)| format!("var<storage, read_write> {name}: array<{ty}>;")));
        let mut args = Vec::new();
        if let Some(counter) = self.counters.last().filter(|_| body.contains("time")) {
            declarations.push("var<uniform> time: u32;".into());
            args.push(format!("time = '{counter}'"));
        }
        let (workgroup, grid) =
            (["64", "8, 8", "8, 4, 2"][threads.len() - 1].into(), format!("threads = ['{}']", threads.join("', '")));
        Node::Launch(Launch { name: self.name("k"), workgroup, grid, args, declarations, body: body.into() })
    }

    /// An array to store to.
    fn target(&mut self, percent_newest: u32) -> Array {
        if self.newest == 0 || !self.dice.percent(percent_newest) {
            self.newest = self.dice.roll(1..self.arrays.len() as u32) as usize;
        }
        self.arrays[self.newest].clone()
    }

    fn constant(&self) -> String {
        if !self.counters.is_empty() && self.dice.percent(40) {
            "f32(time % 5)".into()
        } else if self.dice.percent(25) {
            format!("clock[{}]", self.dice.roll(..3))
        } else {
            format!("{}.0", self.dice.roll(..4))
        }
    }

    /// What the thread at `p` of `target` reads of another array.
    fn read(&self, source: &Array, target: &Array, channel: u32) -> String {
        let (dice, size) = (self.dice, source.form.size());
        let centre = match (source.form.is_coarse, target.form.is_coarse) {
            (true, false) => "p / 2",
            (false, true) => "2 * p",
            _ => "p",
        };
        let radius = dice.pick(&[0, 1, 1, 1, 2]);
        let at = format!("({centre} + {})", self.vector(|_| dice.roll(..=2 * radius) as i32 - radius as i32));
        match dice.roll(..12) {
            0..4 => source.at(&format!("clamp({at}, vec3(0), {size} - 1)"), channel),
            4..6 => source.at(&format!("({at} + {size}) % {size}"), channel),
            6..8 => format!("select(1.0, {}, all({at} >= vec3(0)) && all({at} < {size}))", source.at(&at, channel)),
            8 => {
                let upwind = format!("{at} + select(vec3(0), vec3(1, 0, 0), {} > 0)", self.arrays[0].at("p", 0));
                source.at(&format!("clamp({upwind}, vec3(0), {size} - 1)"), channel)
            }
            _ => source.at(&at, channel),
        }
    }

    fn stencil(&mut self) -> Node {
        let source = self.newest;
        self.target(10);
        self.stencil_from(source, self.newest)
    }

    /// A stencil that stores to one array, and is most likely to read one other.
    fn stencil_from(&mut self, likeliest: usize, target: usize) -> Node {
        self.newest = target;
        let (dice, newest, target) = (self.dice, self.arrays[likeliest].clone(), self.arrays[target].clone());
        let others: Vec<&Array> =
            self.arrays.iter().chain([&newest; 3]).filter(|array| array.name != target.name).collect();
        let (channels, mut work) = (target.form.channels, String::new());
        for channel in if dice.percent(75) { 0..channels } else { channels - 1..channels } {
            let mut terms = vec![self.constant()];
            for _ in 0..dice.roll(1..4) {
                let source = dice.pick(&others);
                terms.push(self.read(source, &target, dice.roll(..source.form.channels)));
            }
            terms.extend(dice.percent(30).then(|| target.at("p", dice.roll(..channels))));
            let store = format!("{} = wrap({});", target.at("p", channel), terms.join(dice.pick(&[" + ", " - "])));
            work += &if dice.percent(10) { format!("if {} > 0 {{ {store} }}", terms[1]) } else { store };
        }
        if dice.percent(8) {
            work += &self.tally(&target.at("p", channels - 1));
        }
        let (size, margin) = (target.form.size(), dice.pick(&[0, 0, 1, 1, 2]));
        let margins = self.vector(|_| margin);
        let work = format!("if all(p >= {margins}) && all(p < {size} - {margins}) {{ {work} }}");
        let extents = &target.form.extents[..self.rank];
        match dice.roll(..5) {
            4 => {
                let inner = format!("max({size} - 2 * {margins}, vec3(1))");
                let counts = extents.iter().map(|extent| format!("max({extent} - {}, 1)", 2 * margin));
                let place = format!(
                    "let n = {inner}; let i = i32(id.x); if i >= n.x * n.y * n.z {{ return; }}
                    let p = vec3(i % n.x, i / n.x % n.y, i / (n.x * n.y)) + {margins};"
                );
                self.launch(&[counts.collect::<Vec<_>>().join(" * ")], &format!("{place} {work}"))
            }
            0 => {
                let place = format!(
                    "let i = i32(id.x); let p = vec3(i % {size}.x, i / {size}.x % {size}.y, i / ({size}.x * {size}.y));"
                );
                self.launch(&[format!("({})", extents.join(") * ("))], &format!("{place} {work}"))
            }
            1 => self.launch(extents, &format!("let p = vec3i(id) + {margins}; {work}")),
            _ => self.launch(extents, &format!("let p = vec3i(id); {work}")),
        }
    }

    /// Sets the two faces of an array along one axis, with a thread for each cell of a face.
    fn boundary(&mut self) -> Node {
        let (dice, target, axis) = (self.dice, self.target(85), self.dice.roll(..self.rank as u32) as usize);
        let size = target.form.size();
        let (last, along) = (format!("{size}[{axis}] - 1"), self.vector(|own| (own == axis).into()));
        let mut coordinates = vec!["i32(id.x)", "i32(id.y)"];
        coordinates.insert(axis, "0");
        let at = |depth: &str, channel| target.at(&format!("p + ({depth}) * {along}"), channel);
        let mut work = String::new();
        for channel in 0..target.form.channels {
            let [first, before_last] = [at("1", channel), at(&format!("{last} - 1"), channel)];
            let [low, high] = match dice.roll(..4) {
                0 => [before_last, first],
                1 => [self.constant(), format!("-{before_last}")],
                _ => [first, before_last],
            };
            work += &format!("{} = {low}; {} = {high};", at("0", channel), at(&last, channel));
        }
        let mut threads = target.form.extents[..self.rank].to_vec();
        threads.remove(axis);
        threads.extend(threads.is_empty().then(|| "1".into()));
        self.launch(
            &threads,
            &format!("let p = vec3i({}); if all(p < {size}) && {last} > 2 {{ {work} }}", coordinates.join(", ")),
        )
    }

    fn time(&self) -> &'static str {
        if self.counters.is_empty() || self.dice.percent(15) { "0" } else { "i32(time)" }
    }

    /// The coordinates of one of up to three threads, which differ along x. They may follow from data or from time,
    /// and may lie outside the array.
    fn point(&self, array: &Array) -> String {
        let shift = match self.dice.roll(..4) {
            0 => format!("i32({}[0])", self.arrays[0].name),
            1 => format!("3 * {}", self.time()),
            _ => "0".into(),
        };
        let last = self.vector(|axis| (axis + 1 == self.rank).into());
        format!("{} / {} + vec3(i32(id.x), 0, 0) + {shift} * {last}", array.form.size(), self.dice.roll(2..5))
    }

    fn point_source(&mut self) -> Node {
        let (target, count) = (self.target(70), self.dice.pick(&[1, 1, 3]));
        let cell = target.at(&self.point(&target), 0);
        let body = format!("if id.x < {count} {{ {cell} = wrap({cell} + {} + 1); }}", self.constant());
        self.launch(&[count.to_string()], &body)
    }

    /// Records some points, or a row, of an array. In one layout of the record, iterations overwrite each other's cells.
    fn receiver(&mut self) -> Node {
        let (dice, source) = (self.dice, self.arrays[self.newest].clone());
        let (count, place) = match dice.percent(40) {
            true => ("w".into(), format!("vec3(i32(id.x), {}.yz / 3)", source.form.size())),
            false => (dice.pick(&[1, 1, 3]).to_string(), self.point(&source)),
        };
        let (value, time) = (source.at(&place, dice.roll(..source.form.channels)), self.time());
        let work = match dice.roll(..9) {
            0..3 => format!("trace[({time} + {}) * i32(w) + i32(id.x)] = {value};", dice.pick(&[0, 1, 12])),
            3 | 4 => format!("trace[i32(id.x) * 24 + {time} + {}] = {value};", dice.pick(&[0, 12])),
            5 => format!("trace[i32(id.x) + {time}] = {value};"),
            6 => format!("trace[{time} / 2 % 3 * {} + i32(id.x)] = {value};", dice.pick(&["i32(w)", "2"])),
            _ => self.tally(&value),
        };
        self.launch(std::slice::from_ref(&count), &format!("if id.x < u32({count}) {{ {work} }}"))
    }

    /// One thread advances a scalar, at times by something that the large launches compute.
    fn tick(&mut self) -> Node {
        let (dice, newest) = (self.dice, &self.arrays[self.newest].name);
        let step = if dice.percent(15) { format!("{newest}[5]") } else { self.constant() };
        let [to, from] = [(); 2].map(|()| dice.roll(..3));
        self.launch(&["1".into()], &format!("if id.x == 0 {{ clock[{to}] = wrap(clock[{from}] + {step} + 1); }}"))
    }

    /// A reduction in two launches: a thread for each chunk of each row, and then one thread for all of those.
    fn reduction(&mut self, array: usize) -> [Node; 2] {
        let (source, len) = (self.arrays[array].clone(), self.dice.pick(&[4, 8, 16]));
        let ([width, height, depth], size) = (&source.form.extents, source.form.size());
        let counts = [format!("({width} + {len} - 1) / {len}"), format!("({height}) * ({depth})")];
        let [across, rows] = counts.each_ref().map(|count| format!("u32({count})"));
        let cell = source.at(&format!("vec3(x, i32(id.y) % {size}.y, i32(id.y) / {size}.y)"), 0);
        let cell = if source.form.channels == 1 { format!("{}[i32(id.y) * {size}.x + x]", source.name) } else { cell };
        let first = format!(
            "if id.x < {across} && id.y < {rows} {{ var sum = {};
            for (var k = 0; k < {len}; k++) {{ let x = {len} * i32(id.x) + k; if x < {size}.x {{ sum += f32(k + 1) * {cell}; }} }}
            chunks[id.y * {across} + id.x] = sum; }}",
            self.constant()
        );
        let second = format!(
            "if id.x == 0 {{ var sum = 0.0; for (var i = 0u; i < {across} * {rows}; i++) {{ sum = wrap(3 * sum + chunks[i]); }}
            clock[{}] = sum; }}",
            self.dice.roll(..3)
        );
        [self.launch(&counts, &first), self.launch(&["1".into()], &second)]
    }

    /// A reduction by atomics.
    fn tally(&self, value: &str) -> String {
        format!("atomic{}(&tally[{}], u32(abs({value})));", self.dice.pick(&["Add", "Max"]), self.time())
    }

    /// A copy or a swap with an array of the same form, or else a fill.
    fn transfer(&mut self) -> Node {
        let (dice, from) = (self.dice, self.arrays[self.newest].clone());
        let (may_swap, to) = (self.newest > 0, self.target(0));
        let is_alike = from.form == to.form && from.name != to.name;
        Node::Plain(match dice.roll(..3) {
            0 if is_alike && may_swap => format!("swap = ['{}', '{}']", from.name, to.name),
            _ if is_alike => format!("copy = '{}', to = '{}'", from.name, to.name),
            _ => format!("fill = '{}', value = 1", to.name),
        })
    }

    fn steps(&mut self) -> Vec<Node> {
        let mut nodes = Vec::from_iter(self.dice.percent(12).then(|| self.reduction(1)).into_iter().flatten());
        nodes.push(self.stencil());
        for _ in 0..self.dice.roll(1..5) {
            nodes.extend(self.dice.percent(8).then(|| self.reduction(self.newest)).into_iter().flatten());
            nodes.push(match self.dice.roll(..28) {
                0..8 => self.stencil(),
                8..13 => self.boundary(),
                13 | 14 | 20 => self.point_source(),
                21..24 => self.receiver(),
                24.. => self.tick(),
                15 if self.counters.len() < 2 => self.repeat(),
                _ => self.transfer(),
            });
        }
        // Otherwise most of it would be dead code.
        if self.dice.percent(70) && self.newest != 1 {
            nodes.push(self.stencil_from(self.newest, 1));
        }
        nodes
    }

    fn repeat(&mut self) -> Node {
        let counter = self.name("pass");
        let repeat =
            self.dice.pick(if self.counters.is_empty() { &["2", "4", "7", "9", "steps"][..] } else { &["2", "3"] });
        self.counters.push(counter.clone());
        let body = self.steps();
        self.counters.pop();
        Node::Loop(Loop { repeat: repeat.into(), until: None, counter, body })
    }
}
