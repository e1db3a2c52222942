//! The gradients of seeded random graphs, against central differences in `f64`.
//!
//! `KERNWELD_GRADIENT_SEEDS=100..5000` runs other seeds.

use std::fmt::Write;

use fastrand::Rng;
use kernweld::prelude::*;
use kernweld::{CompileOptions, Gradient, Language};

use crate::{Outcome, REFERENCE, cases};

cases![random_gradients_agree_with_differences on REFERENCE];

const SIDE: usize = 8;
const LEN: usize = SIDE * SIDE;

const HEAD: &str = "
    @group(0) @binding(0) var<storage> a: array<f64>;
    @group(0) @binding(1) var<storage> b: array<f64>;
    @group(0) @binding(2) var<storage, read_write> out: array<f64>;
    @group(0) @binding(3) var<uniform> p: f64;
    @group(0) @binding(4) var<uniform> t: u32;
    var<workgroup> row: array<f64, 8>;
    @compute @workgroup_size(8) fn main(@builtin(global_invocation_id) id: vec3u) {
        let x = id.x; let y = id.y; let i = y * 8 + x; _ = &a; _ = &b; _ = p; _ = t;
        var u = a[i]; var v = b[i]; var q: array<f64, 6>;";

/// Writes kernels whose values stay near 1, and that have kinks only where two values cross.
struct Writer(Rng);

impl Writer {
    fn pick<'a>(&mut self, choices: &[&'a str]) -> &'a str {
        choices[self.0.usize(..choices.len())]
    }

    fn leaf(&mut self) -> String {
        let column =
            self.pick(&["x", "x", "(x + 1) % 8", "(x + 7) % 8", "max(x, 1) - 1", "min(x + 2, 7)", "7 - x", "x / 2"]);
        let row = self.pick(&["y", "y", "y", "(y + 1) % 8", "max(y, 1) - 1", "t % 8"]);
        let array = self.pick(&["a", "b"]);
        match self.0.u32(..12) {
            0..5 => format!("{array}[({row}) * 8 + {column}]"),
            5 => format!(
                "{array}[{}]",
                self.pick(&["3", "x + 2", "y", "i % 4", "i / 16", "i + 9", "x * 8 + y", "i * i % 64"])
            ),
            6 => format!("q[{}]", self.pick(&["0", "i % 6", "(i + t) % 6"])),
            _ => self.pick(&["u", "v", "u", "v", "p", "out[i]"]).into(),
        }
    }

    fn value(&mut self, depth: u32) -> String {
        if depth == 0 {
            return self.leaf();
        }
        let (a, b) = (self.value(depth - 1), self.value(depth / 2 * (depth - 1)));
        match self.0.u32(..12) {
            0..3 => format!("(0.7 * {a} - 0.4 * {b})"),
            3..5 => format!("tanh({a} * {b} + 0.3)"),
            5 => format!("({a} / (2 + cos({b})))"),
            6 => format!("{}({a}, 0.9 * {b} + 0.01)", self.pick(&["min", "max"])),
            7 => format!("{}(1.5 + sin({a}))", self.pick(&["sqrt", "log", "inverseSqrt", "log2", "atan", "asinh"])),
            8 => format!(
                "{}(0.5 * sin({a}))",
                self.pick(&["exp", "exp2", "asin", "acos", "atanh", "tan", "sinh", "cosh"])
            ),
            9 => format!("{}(1.2 + 0.5 * sin({a}), cos({b}))", self.pick(&["pow", "atan2"])),
            10 => format!("select(sqrt({a} - 0.11), abs({b} + 0.013), {a} < 0.3)"),
            _ => a,
        }
    }

    fn block(&mut self, depth: u32, is_in_loop: bool) -> String {
        let mut text = String::new();
        for _ in 0..self.0.u32(1..4) {
            let (target, value) = (self.pick(&["u", "v", "u", "v", "q[(i + 1) % 6]", "q[0]", "out[i]"]), self.value(2));
            _ = match self.0.u32(..if depth == 0 { 5 } else { 9 }) {
                0..3 => write!(text, "{target} = {value};"),
                3 => write!(text, "{target} *= cos({value});"),
                4 if is_in_loop => write!(text, "if {value} > 0.61 {{ {}; }}", self.pick(&["break", "continue"])),
                4 => write!(text, "{target} += 0.2 * {value};"),
                5..7 => {
                    let [then, otherwise] = [(); 2].map(|()| self.block(depth - 1, is_in_loop));
                    write!(text, "if {value} > 0.21 {{ {then} }} else {{ {otherwise} }}")
                }
                _ => {
                    let end = self.pick(if is_in_loop { &["2", "x % 3"] } else { &["3", "x", "i % 5 + t % 2", "70"] });
                    let body = self.block(depth - 1, true);
                    write!(text, "for (var k = 0u; k < {end}; k++) {{ let s = u; {body} u = 0.9 * s + 0.1 * u; }}")
                }
            };
        }
        text
    }

    fn kernel(&mut self) -> String {
        let mut text = format!("{HEAD} {}", self.block(2, false));
        if self.0.u32(..4) == 0 {
            let (passes, body) = (self.pick(&["1u", "2u", "20u"]), self.block(0, false));
            _ = write!(text, "for (var k = 0u; k < {passes}; k++) {{ row[x] = u; workgroupBarrier();
                for (var j = 0u; j < x; j++) {{ v = 0.9 * v + 0.1 * sin(row[(j + k) % 8]); }} workgroupBarrier(); }} {body}");
        }
        let guard = self.pick(&["true", "true", "x > 0 && y < 7", "(x + y + t) % 2 == 0"]);
        text + &format!("if {guard} {{ out[i] = sin(u + {}); }} }}", self.value(1))
    }

    fn nodes(
        &mut self,
        graph: &mut Graph,
        fields: &[BufferRef<f64>],
        p: Param<f64>,
        pass: Option<kernweld::Counter>,
        depth: u32,
    ) {
        for _ in 0..self.0.u32(1..4) {
            let mut order = fields.to_vec();
            self.0.shuffle(&mut order);
            let [a, b, out] = [order[0], order[self.0.usize(..2)], order[2]];
            match self.0.u32(..if depth == 0 { 12 } else { 16 }) {
                0..6 => {
                    let launch = Wgsl::new("random.wgsl", self.kernel())
                        .entry("main")
                        .arg("a", a)
                        .arg("b", b)
                        .arg("out", out)
                        .arg("p", p);
                    graph.launch(
                        [SIDE, SIDE],
                        pass.map_or(launch.clone().arg("t", 3_u32), |pass| launch.arg("t", pass)),
                    );
                }
                6 => _ = graph.swap(a, out),
                7 => _ = graph.copy(a.slice(..LEN - 5), order[self.0.usize(..2)].slice(5..)),
                8 => _ = graph.copy(a, out),
                9 => _ = graph.scan(a.slice(..3), order[self.0.usize(..2)].slice(..3)),
                10 => _ = graph.sum(a.slice(9..12), out.slice(..1)),
                11 => _ = graph.fill(out.slice(7..20), p),
                _ => {
                    _ = graph
                        .repeat(self.0.u32(1..6), |graph, pass| self.nodes(graph, fields, p, Some(pass), depth - 1))
                }
            }
        }
    }
}

fn random_gradients_agree_with_differences(device: &Device) -> Outcome {
    let seeds = std::env::var("KERNWELD_GRADIENT_SEEDS").unwrap_or("0..30".into());
    let ends = Vec::from_iter(seeds.split("..").map(|end| end.parse::<u64>().unwrap()));
    let failed = Vec::from_iter((ends[0]..ends[1]).filter_map(|seed| {
        let problem = disagreement(device, seed).unwrap_or_else(|error| Some(error.to_string()));
        problem.map(|problem| format!("seed {seed}: {problem}"))
    }));
    assert!(failed.is_empty(), "{}", failed.join("\n"));
    Ok(())
}

fn disagreement(device: &Device, seed: u64) -> kernweld::Result<Option<String>> {
    let (mut graph, mut writer) = (Graph::new("random"), Writer(Rng::with_seed(seed)));
    let (x, y, weights) =
        (graph.state::<f64>("x", LEN), graph.output::<f64>("y", LEN), graph.input::<f64>("weights", LEN));
    let (fields, p) = ([x, y, graph.temp(LEN)], graph.param("p", 0.6_f64));
    graph.map(x, y, expr!(|x| x.cos()));
    writer.nodes(&mut graph, &fields, p, None, 2);
    let mut plain = CompileOptions::default();
    plain.optimize = false;
    let mut forward = device.compile_with(&graph, &plain)?;
    let (dx, dp) = (graph.output::<f64>("dx", LEN), graph.output::<f64>("dp", 1));
    graph.gradient(Gradient::weighted(y, weights).by(x, dx).by_param(p, dp));

    let [start, direction, factors] = [(); 3].map(|()| Vec::from_iter((0..LEN).map(|_| 2.0 * writer.0.f64() - 1.0)));
    let dot = |a: &[f64], b: &[f64]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f64>();
    let run = |program: &mut Program, step: f64| {
        program.write(x, &Vec::from_iter(start.iter().zip(&direction).map(|(at, along)| at + step * along)))?;
        program.write(weights, &factors)?;
        program.set(p, 0.6 + step)?;
        program.run().and_then(|()| program.read(y))
    };
    let (wanted, mut slopes, mut has_atomics) = (run(&mut forward, 0.0)?, Vec::new(), false);
    for options in [plain, CompileOptions::default()] {
        let mut program = device.compile_with(&graph, &options)?;
        if run(&mut program, 0.0)? != wanted {
            return Ok(Some("the forward results changed".into()));
        }
        has_atomics |= program.plan().emit(Language::Ir)?.contains("atomic");
        slopes.push(dot(&program.read(dx)?, &direction) + program.read(dp)?[0]);
    }
    if (slopes[0] - slopes[1]).abs() > if has_atomics { 1e-9 * (1.0 + slopes[0].abs()) } else { 0.0 } {
        return Ok(Some(format!("the optimizer changed {} to {}", slopes[0], slopes[1])));
    }
    // A long step may cross a kink, and a short one may drown in rounding.
    let mut found = Vec::new();
    for step in [1e-6, 1e-8, 1e-10] {
        found.push(
            (dot(&run(&mut forward, step)?, &factors) - dot(&run(&mut forward, -step)?, &factors)) / (2.0 * step),
        );
        if (found[found.len() - 1] - slopes[0]).abs() <= (1e-6 + 1e-14 / step) * (1.0 + slopes[0].abs()) {
            return Ok(None);
        }
    }
    Ok(Some(format!("the gradient gives {}, and differences give {found:?}", slopes[0])))
}
