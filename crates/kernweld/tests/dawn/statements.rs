//! Cases of random control flow, assignments and calls. `trace` hashes what it is given, and so records the order.
//!
//! Some swizzles are never zero, shifted or stepped, to keep clear of the differences in `known.rs`.

use crate::case::Case;
use crate::expression::{Generator, Ty};
use crate::values::read_input;

const DECLARATIONS: &str = "@group(0) @binding(1) var<storage, read_write> out: Out;
struct Out { hash: u32, counter: atomic<u32>, cell: vec4u, rest: array<u32> }
struct Pair { number: i32, rows: array<vec3u, 2> }
override scale: u32 = 3;
override twice = scale * 2 + 1;
var<private> fuel = 60;
var<private> pair = Pair(-2, array(vec3(1, 2, 3), vec3(twice)));
var<workgroup> slots: array<u32, scale - 1>;
var<private> private_cell = vec4u(0, 1, 2, 3);
var<workgroup> workgroup_cell: vec4u;
fn trace(value: u32) -> u32 { out.hash = out.hash * 31 + value; return out.hash >> 3; }
";

/// A helper's pointer leads to one of these. Only `main` names them, as WGSL forbids two ways to one variable.
const CELLS: [(&str, &str); 3] = [("function", "own"), ("private", "private_cell"), ("workgroup", "workgroup_cell")];

/// Where a statement stands.
#[derive(Clone, Copy, Default)]
struct Context {
    depth: usize,
    breaks: bool,
    continues: bool,
    /// How the function returns, if it may here.
    returns: Option<&'static str>,
}

struct Writer<'g> {
    generator: &'g mut Generator,
    /// What may be assigned.
    targets: Vec<(String, Ty)>,
    names: usize,
}

const WORD: Ty = Ty { kind: 'u', lanes: 1 };

impl Writer<'_> {
    fn fill(&mut self, templates: &[&str], ty: Ty) -> String {
        self.generator.fill_one_of(templates, ty, 1)
    }

    /// Makes a variable and its lanes targets.
    fn variable(&mut self, name: &str, ty: Ty) {
        let parts = [(".x", 1), ("[fuel & 1]", 1), ("[trace(1) % 2]", 1), (".yx", 2), (".gr.y", 1), (".zxy.xy", 2)];
        let parts = parts.into_iter().take([0, 5, 6, 6][ty.lanes - 1]).chain([("", ty.lanes)]);
        for (part, lanes) in parts {
            self.generator.places.push((format!("{name}{part}"), Ty { lanes, ..ty }));
            self.targets.extend((part != ".gr.y").then(|| (format!("{name}{part}"), Ty { lanes, ..ty })));
        }
    }

    /// Runs `write`, and then forgets what it declared.
    fn scoped(&mut self, write: impl FnOnce(&mut Self) -> String) -> String {
        let outer = (self.generator.places.len(), self.targets.len());
        let text = write(self);
        self.generator.places.truncate(outer.0);
        self.targets.truncate(outer.1);
        text
    }

    fn statements(&mut self, at: Context) -> String {
        let at = Context { depth: at.depth + 1, ..at };
        (0..self.generator.rng.usize(1..=3)).map(|_| self.statement(at) + "\n").collect()
    }

    fn block(&mut self, at: Context) -> String {
        self.scoped(|this| format!("{{\n{}}}", this.statements(at)))
    }

    fn statement(&mut self, at: Context) -> String {
        let test = self.fill(&["$b", "($u % 3 == 0)", "(fuel % 2 == 0)"], WORD);
        match self.generator.rng.usize(..if at.depth < 4 { 14 } else { 9 }) {
            0 | 1 => self.declaration(),
            2..=5 => self.assignment(),
            6 => self.fill(&["trace($u);", "_ = $u;", "atomicAdd(&out.counter, $u);"], WORD),
            7 | 8 => {
                let exits = [at.breaks.then_some("break;"), at.continues.then_some("continue;"), at.returns, Some(";")];
                let exit = self.fill(&exits.into_iter().flatten().collect::<Vec<_>>(), WORD);
                if self.generator.chance(0.1) { exit } else { format!("if {test} {{ {exit} }}") }
            }
            9 => format!("if {test} {}", self.block(at)),
            10 => {
                let (first, second) = (self.block(at), self.fill(&["$b"], WORD));
                format!("if {test} {first} else if {second} {} else {}", self.block(at), self.block(at))
            }
            11 => {
                let mut labels = ["case 0", "case 1u, 1 + 2,", self.generator.pick(["default", "case 2, default"])];
                self.generator.rng.shuffle(&mut labels);
                let selector = self.fill(&["$u % 5"], WORD);
                let clauses = labels.map(|label| format!("{label}: {}\n", self.block(Context { breaks: true, ..at })));
                format!("switch {selector} {{\n{}}}", clauses.concat())
            }
            _ => self.scoped(|this| this.repeat(&test, at)),
        }
    }

    fn repeat(&mut self, test: &str, at: Context) -> String {
        const BURN: &str = "fuel--; if fuel < 0 { break; }";
        let inside = Context { breaks: true, continues: true, ..at };
        let counter = format!("n{}", self.names);
        self.names += 1;
        match self.generator.rng.usize(..3) {
            0 => format!("while {test} {{ {BURN} {} }}", self.block(inside)),
            1 => {
                let end = self.fill(&["3", "$u % 4"], WORD);
                self.generator.places.push((counter.clone(), WORD));
                format!("for (var {counter} = 0u; {counter} < {end}; {counter}++) {{ {BURN} {} }}", self.block(inside))
            }
            _ => {
                let (early, body) = (self.declaration(), self.block(inside));
                let continuing = self.statements(Context { depth: at.depth, ..Context::default() });
                let end = self.fill(&["break if $b;", ""], WORD);
                format!("loop {{ {BURN} {early} {body} continuing {{\n{continuing}{end} }} }}")
            }
        }
    }

    fn declaration(&mut self) -> String {
        let (name, ty) = (format!("v{}", self.names), self.generator.pick(&self.targets).1);
        let ty = Ty { kind: self.generator.pick([ty.kind, ty.kind, 'b']), ..ty };
        let (value, (target, target_ty)) = (self.fill(&["$T"], ty), self.generator.pick(&self.targets).clone());
        self.names += 1;
        match self.generator.rng.usize(..5) {
            0 => {
                self.generator.places.push((name.clone(), ty));
                return format!("let {name} = {value};");
            }
            // The inner name hides the outer one only after its initializer.
            1 if target.chars().all(char::is_alphanumeric) => {
                return format!("{{ let {target} = {target}; {} }}", self.fill(&["trace($u);"], WORD));
            }
            2 if target.ends_with(']') && target.contains("rows") && target_ty.lanes > 1 => {
                self.variable(&format!("(*{name})"), target_ty);
                return format!("let {name} = &{target};");
            }
            _ => self.variable(&name, ty),
        }
        if ty.lanes == 1 && self.generator.chance(0.3) {
            format!("var {name}: {ty};")
        } else {
            format!("var {name} = {value};")
        }
    }

    fn assignment(&mut self) -> String {
        let (target, ty) = self.generator.pick(&self.targets).clone();
        let templates =
            [" = $T;", " &= $T;", " |= $T;", " ^= $T;", " += $T;", " -= $S;", " *= $T;", " /= $T;", " %= $S;"];
        let change = match ty.kind {
            'b' => self.fill(&templates[..3], ty),
            _ if ty.lanes == 1 && self.generator.chance(0.2) => self.fill(&["++;", "--;"], ty),
            _ if ty.lanes != 2 && self.generator.chance(0.1) => self.fill(&[" <<= $U % 4;", " >>= $U % 32;"], ty),
            _ => self.fill(&templates, ty),
        };
        target + &change
    }
}

pub fn program(generator: &mut Generator, _: usize) -> Case {
    let mut source = DECLARATIONS.to_owned();
    let input = read_input(generator, &mut source);
    generator
        .places
        .extend(["trace(2)", "trace(3)", "u32(fuel)", "(twice + out.hash)"].map(|text| (text.into(), WORD)));
    let mut writer = Writer { generator, targets: vec![], names: 0 };
    writer.variable("pair.number", Ty::scalar('i'));
    writer.variable("pair.rows[trace(4) & 1]", Ty { kind: 'u', lanes: 3 });
    writer.variable("slots[fuel & 1]", WORD);
    writer.variable("out.cell", Ty { kind: 'u', lanes: 4 });

    let mut calls = Vec::new();
    for helper in 0..2 {
        let (space, cell) = writer.generator.pick(CELLS);
        let body = writer.scoped(|this| {
            this.generator.places.push(("given".into(), WORD));
            let pointee = this.generator.pick(["(*cell)", "(*&*cell)"]);
            this.variable(pointee, Ty { kind: 'u', lanes: 4 });
            let body = this.statements(Context { depth: 1, returns: Some("return $u;"), ..Context::default() });
            body + &this
                .fill(&["return $u;", "loop { return $u; }", "if $b { return cell.y; } else { return $u; }"], WORD)
        });
        source += &format!("fn helper{helper}(cell: ptr<{space}, vec4u>, given: u32) -> u32 {{\n{body}\n}}\n");
        calls.push((writer.fill(&[&format!("helper{helper}(&{cell}, $u)")], WORD), WORD));
    }
    writer.generator.places.extend([&calls[..]; 3].concat());
    CELLS.iter().for_each(|(_, cell)| writer.variable(cell, Ty { kind: 'u', lanes: 4 }));
    let body = [(); 2].map(|()| writer.statements(Context::default())).concat();
    let record = |(at, (target, ty)): (usize, &(String, Ty))| {
        format!("out.rest[{at}] = u32({target}{});\n", if ty.lanes > 1 { "[1]" } else { "" })
    };
    let records: String = writer.targets.iter().enumerate().map(record).collect();
    source += &format!(
        "@compute @workgroup_size(1) fn main() {{\n_ = &input; var own = vec4u(3, 2, 1, 0);\n{body}{records}}}\n"
    );
    Case { source, input, out: vec![0; 512], ..Case::default() }
}
