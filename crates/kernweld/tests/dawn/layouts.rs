//! Cases that move random structs between address spaces, and store to their scalars.

use crate::case::Case;
use crate::expression::{Generator, Ty};

/// Enough for any type that is generated, but for a rare one that both sides then refuse.
const BYTES: usize = 8192;

struct Shape {
    name: String,
    /// The scalars in it, each by its path and with its type.
    scalars: Vec<(String, Ty)>,
    /// No smaller than its size, so that `@size` can start from it.
    size: usize,
}

fn within(paths: impl Iterator<Item = String>, part: &Shape) -> Vec<(String, Ty)> {
    paths.flat_map(|start| part.scalars.iter().map(move |(path, ty)| (format!("{start}{path}"), *ty))).collect()
}

fn repeated(name: String, item: &Shape, count: usize) -> Shape {
    let scalars = within((0..count).map(|at| format!("[{at}]")), item);
    Shape { name, scalars, size: count * item.size }
}

fn shape(generator: &mut Generator, depth: usize, source: &mut String) -> Shape {
    let (kind, [count, columns]) = (generator.pick("iuf".chars()), [(); 2].map(|()| generator.rng.usize(2..=4)));
    let scalar =
        |kind| Shape { name: Ty::scalar(kind).to_string(), scalars: vec![("".into(), Ty::scalar(kind))], size: 4 };
    let vector = |kind| Shape { size: 16, ..repeated(format!("vec{count}{kind}"), &scalar(kind), count) };
    match generator.rng.usize(..if depth == 0 { 5 } else { 10 }) {
        0 | 1 => scalar(kind),
        2 | 3 => vector(kind),
        4 => repeated(format!("mat{columns}x{count}f"), &vector('f'), columns),
        5 | 6 => {
            let item = shape(generator, depth - 1, source);
            repeated(format!("array<{}, {}>", item.name, count - 1), &item, count - 1)
        }
        _ => structure(generator, depth - 1, source),
    }
}

fn structure(generator: &mut Generator, depth: usize, source: &mut String) -> Shape {
    let (mut members, mut scalars, mut size) = (String::new(), Vec::new(), 0);
    for index in 0..generator.rng.usize(1..=3) {
        let mut member = shape(generator, depth, source);
        if generator.chance(0.25) {
            members += &format!("@align({}) ", generator.pick(["8", "16", "16u", "2 * 16", "32", "1 << 6"]));
        }
        if generator.chance(0.2) {
            member.size += 4 * generator.rng.usize(..6);
            members += &format!("@size({}) ", member.size);
        }
        members += &format!("m{index}: {}, ", member.name);
        scalars.extend(within([format!(".m{index}")].into_iter(), &member));
        size += member.size.next_multiple_of(64);
    }
    let name = format!("S{}", source.lines().count());
    *source += &format!("struct {name} {{ {members}}}\n");
    Shape { name, scalars, size }
}

pub fn layout(generator: &mut Generator, _: usize) -> Case {
    let mut source = String::new();
    let Shape { name, scalars, .. } = structure(generator, 2, &mut source);
    let (space, stop) = (generator.pick(["storage", "uniform"]), generator.pick(["private", "workgroup"]));
    let mut body = generator
        .pick([
            "out.items[0] = input;",
            "stop = input; out.items[1] = stop;",
            "var copy = input; let pointer = &out.items[1]; *pointer = copy;",
            "out.items[0] = stop;",
        ])
        .to_owned();
    for number in 0..12 {
        let (path, ty) = generator.pick(&scalars);
        let (other, other_ty) = generator.pick(&scalars);
        let item = generator.pick(["0", "1", "out.count & 1"]);
        body += &match generator.rng.usize(..3) {
            0 => format!("\nout.items[{item}]{path} = {number};"),
            1 => format!("\nout.items[{item}]{} = input{0};", path.rsplit_once(['.', '[']).map_or("", |cut| cut.0)),
            _ => format!("\nout.items[{item}]{path} = bitcast<{ty}>({other_ty}(input{other}));"),
        };
    }
    source += &format!(
        "struct Out {{ count: u32, items: array<{name}> }}
@group(0) @binding(0) var<{space}> input: {name};
@group(0) @binding(1) var<storage, read_write> out: Out;
var<{stop}> stop: {name};
@compute @workgroup_size(1) fn main() {{\n_ = &input; out.count = arrayLength(&out.items);\n{body}\n}}\n"
    );
    // Each word is a different ordinary float, which no device changes as it moves it.
    let words = |first: u32| (first..).flat_map(u32::to_le_bytes);
    let (input, out) = (words(0x4000_0000).take(BYTES).collect(), words(0x4100_0000).take(2 * BYTES).collect());
    Case { source, input, out, ..Case::default() }
}
