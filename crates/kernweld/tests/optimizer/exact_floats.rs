//! Indices that are computed in floats.

use kernweld::{Backend, Language, Plan};

use crate::{Case, Spelling, results};

fn plan(case: &Case, backend: Backend) -> Plan {
    Plan::new(&case.graph(), &backend.typical(), &case.options).unwrap()
}

fn jacobi(size: u32, body: &str) -> Case {
    let case = Case::sized(size, size).buffer("a", "f32", "len", "state").buffer("b", "f32", "len", "state");
    case.declare("fn at(p: vec2f) -> u32 { return u32(p.y * f32(w) + p.x); }").repeat("repeat = 40", |case| {
        case.launch(Spelling("8, 8", "threads = ['w', 'h']", body), "src = 'a', dst = 'b'")
            .node("{ swap = ['a', 'b'] }")
    })
}

#[test]
fn a_stencil_in_floats_gets_the_plan_of_one_in_integers() {
    let integers = "if (id.x == 0 || id.y == 0 || id.x >= w - 1 || id.y >= h - 1) { return; } let i = id.y * w + id.x;
        dst[i] = 0.25 * (src[i - 1] + src[i + 1] + src[i - w] + src[i + w]);";
    let floats = "let p = vec2f(id.xy); let x = vec2f(1, 0); let y = vec2f(0, 1);
        if (p.x == 0 || p.y == 0 || p.x >= f32(w) - 1 || p.y >= f32(h) - 1) { return; }
        dst[at(p)] = 0.25 * (src[at(p - x)] + src[at(p + x)] + src[at(p - y)] + src[at(p + y)]);";
    for (backend, words) in [(Backend::Cuda, "takes a tile"), (Backend::Cpu, "takes a band")] {
        let [expected, found] = [integers, floats].map(|body| jacobi(2048, body).report(backend).optimization_steps);
        assert!(found.iter().any(|step| step.contains(words)), "{found:#?}");
        assert_eq!(found, expected);
    }
    let [expected, found] = [integers, floats].map(|body| jacobi(20, body)).map(|it| results(&it.graph(), &it.options));
    assert!(found == expected);
}

/// Checks an integer expression of `x`, which is the thread's id as a float. Gives whether any float is left.
#[track_caller]
fn keeps_floats(expression: &str, expected: impl Fn(f32) -> u32) -> bool {
    let body = format!("let x = f32(id.x); if (id.x < n) {{ count[id.x] = u32({expression}); }}");
    let case = Case::sized(8, 8).buffer("found", "u32", "len", "output");
    let case = case.launch(Spelling("64", "threads = ['n']", &body), "count = 'found'");
    let expected: Vec<u8> = (0..64_u8).flat_map(|id| expected(id.into()).to_le_bytes()).collect();
    assert!(results(&case.graph(), &case.options).contains(&expected), "{expression}");
    plan(&case, Backend::Cpu).emit(Language::Ir).unwrap().contains(": f32 =")
}

#[test]
fn halves_signs_and_saturation_need_no_floats() {
    assert!(!keeps_floats("floor(x + 0.5)", |x| x as u32));
    assert!(!keeps_floats("x - 7.5", |x| (x - 7.5) as u32));
    assert!(!keeps_floats("i32(x - 7.5)", |x| (x - 7.5) as i32 as u32));
    assert!(!keeps_floats("i32(floor((x - 7.5) / 4.0))", |x| ((x - 7.5) / 4.0).floor() as i32 as u32));
    assert!(!keeps_floats("i32(ceil(3.0 - x * 0.25))", |x| (3.0 - x * 0.25).ceil() as i32 as u32));
    assert!(!keeps_floats("clamp(abs(x - 9.0), 2.0, 30.0)", |x| (x - 9.0).abs().clamp(2.0, 30.0) as u32));
    assert!(!keeps_floats("select(x, fma(x, 3.0, 1.0), x < 5.5)", |x| if x < 5.5 { 3.0 * x + 1.0 } else { x } as u32));
    assert!(!keeps_floats("-x == 0.0", |x| (x == 0.0).into()));
    assert!(!keeps_floats("x + 16777153.0", |x| x as u32 + 16777153));
}

#[test]
fn what_may_round_or_shows_the_sign_of_zero_stays() {
    assert!(keeps_floats("x + 16777154.0", |x| (x + 16777154.0) as u32));
    assert!(keeps_floats("x * 0.1", |x| (x * 0.1) as u32));
    assert!(keeps_floats("x / 3.0", |x| (x / 3.0) as u32));
    assert!(keeps_floats("x * 134217728.0", |x| (x * 134217728.0).min(4294967040.0) as u32));
    assert!(keeps_floats("1.0 / -x < 0.0", |_| 1));
    assert!(keeps_floats("bitcast<u32>(-x)", |x| (-x).to_bits()));
}
