//! Cases that compute one expression. Their outermost forms take turns, so that each is soon seen.

use crate::case::Case;
use crate::expression::{Generator, Ty};
use crate::forms::{Accuracy, FORMS, Forms};

const INPUT: &str = "struct Input { f: array<vec4f, 2>, i: array<vec4i, 2>, u: array<vec4u, 2> }
@group(0) @binding(0) var<storage> input: Input;
";

/// Declares `input`, gives the generator its parts to read, and gives its bytes.
pub fn read_input(generator: &mut Generator, source: &mut String) -> Vec<u8> {
    *source += INPUT;
    for (kind, item) in "fiu".chars().flat_map(|kind| [(kind, 0), (kind, 1)]) {
        for swizzle in ["x", "y", "z", "w", "xy", "wz", "zyw", "xyzw"] {
            generator.places.push((format!("input.{kind}[{item}].{swizzle}"), Ty { kind, lanes: swizzle.len() }));
        }
    }
    generator.places.push(("(input.i[0].x < input.i[1].x)".into(), Ty::scalar('b')));
    let word = |at: usize| match generator.rng.usize(..4) {
        _ if at < 8 => (f32::from(generator.rng.i8(-16..=16)) / 4.0).to_bits(),
        0 => generator.pick([0, u32::MAX, 1 << 31, (1 << 31) - 1, 32]),
        1 => generator.rng.u32(..),
        _ => generator.rng.i32(-4..20) as u32,
    };
    (0..24).map(word).flat_map(u32::to_le_bytes).collect()
}

/// Each template, with its row.
pub fn templates() -> impl Iterator<Item = (&'static Forms, &'static str)> + Clone {
    FORMS.iter().flat_map(|forms| forms.3.iter().map(move |template| (forms, *template)))
}

pub fn constant(generator: &mut Generator, turn: usize) -> Case {
    generator.abstract_share = generator.pick([0.0, 0.0, 0.2, 1.0]);
    generator.mistake_share = generator.pick([0.0, 0.0, 0.0, 0.05]);
    let mut source = "enable f16;\n".to_owned();
    let input = read_input(&mut Generator::new(0), &mut source);
    let (value, ty, tolerance) = outermost(generator, turn);
    let annotation = if generator.chance(0.5) { format!(": {ty}") } else { String::new() };
    let word = |lane| match ty.kind {
        'f' | 'h' => format!("f32({lane})"),
        'i' => format!("u32(i32({lane}))"),
        _ => format!("u32({lane})"),
    };
    let constants: Vec<_> = lanes(ty).map(word).collect();
    source += &format!("const value{annotation} = {value};\n{}", main("", &constants));
    Case { source, input, out: vec![0; 16], tolerance, constants }
}

pub fn running(generator: &mut Generator, turn: usize) -> Case {
    generator.abstract_share = generator.pick([0.0, 0.0, 0.2]);
    let mut source = String::new();
    let input = read_input(generator, &mut source);
    let (value, ty, tolerance) = outermost(generator, turn);
    let words: Vec<_> = lanes(ty).map(|lane| if ty.kind == 'b' { format!("u32({lane})") } else { lane }).collect();
    source += &main(&format!("let value: {ty} = {value};"), &words);
    Case { source, input, out: vec![0; 16], tolerance, ..Case::default() }
}

fn lanes(ty: Ty) -> impl Iterator<Item = String> {
    (0..ty.lanes).map(move |lane| if ty.lanes == 1 { "value".into() } else { format!("value[{lane}]") })
}

fn main(start: &str, words: &[String]) -> String {
    let stores = words.iter().enumerate().map(|(at, word)| format!(" out[{at}] = bitcast<u32>({word});"));
    format!(
        "@group(0) @binding(1) var<storage, read_write> out: array<u32>;
@compute @workgroup_size(1) fn main() {{\n{start}\n_ = &input;{}\n}}\n",
        stores.collect::<String>()
    )
}

/// An expression, its type, and its tolerance.
fn outermost(generator: &mut Generator, turn: usize) -> (String, Ty, Option<f32>) {
    let is_constant = generator.places.is_empty();
    // SwiftShader has no `f16`.
    let mut possible = templates().filter(|(forms, _)| is_constant || forms.0 != "h").cycle();
    let (Forms(kinds, lanes, accuracy, _), template) = possible.nth(turn).expect("it has no end");
    let kind = generator.pick(kinds.chars().filter(|&kind| is_constant || kind != 'h'));
    let ty = Ty { kind, lanes: generator.pick(lanes.clone()) };
    let is_exact = *accuracy == Accuracy::Exact || *accuracy == Accuracy::Rounded && is_constant;
    generator.is_short = !(is_constant && is_exact && kind != 'h' && generator.chance(0.5));
    let depth = match accuracy {
        _ if kind == 'h' => 0,
        _ if !generator.is_short => 2,
        _ => generator.rng.usize(..=1),
    };
    let tolerance = match accuracy {
        _ if kind == 'h' => 2e-2,
        _ if is_exact || *accuracy == Accuracy::Short => 0.0,
        _ if is_constant => 1e-5,
        _ => 2e-3,
    };
    (generator.fill(template, ty, depth), ty, ty.is_float().then_some(tolerance))
}
