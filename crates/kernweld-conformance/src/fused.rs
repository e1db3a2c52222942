//! Fusing two launches changes no bit, though the device's compiler then sees both operations and could refold them.

use crate::case::{Case, cases};
use crate::value::{Value, tabulate};

cases![pairs_of_f32, pairs_of_f64, negated_zeros_of_f32, negated_zeros_of_f64];

/// Of `x`, with `y` and `z` as other operands. The last two do not use `x`, so they put a constant in its place.
const FORMS: [&str; 19] = [
    "-x",
    "abs(x)",
    "x + y",
    "y - x",
    "x * y",
    "y / x",
    "fma(x, y, z)",
    "z - x * y",
    "min(x, y)",
    "max(x, T(0))",
    "min(T(1), x)",
    "T(0) - x",
    "x + T(0)",
    "x * T(-1)",
    "T(i32(x))",
    "floor(x)",
    "sqrt(x)",
    "T(0)",
    "-T(0)",
];

/// Each form is applied to the result of each. The trial compares the fused graph's bits with the unfused one's.
fn pairs<T: Value>(narrow: fn(f64) -> T, denormal: f64) -> Case {
    let specials = [0.0, -0.0, 1.0, -1.0, f64::INFINITY, f64::NEG_INFINITY, denormal, 0.3].map(narrow);
    let (rows, count) = (specials.len().pow(3), FORMS.len().pow(2));
    // Each pair starts at another row, so that no two share a result: some folds need a value with one use.
    let column = |place| tabulate(rows + count, |row| specials[row / specials.len().pow(place) % specials.len()]);
    let kernel = |(number, form)| {
        format!(
            "@compute @workgroup_size(64) fn form{number}(@builtin(global_invocation_id) id: vec3u) {{
                let x = xs[id.x]; let y = ys[id.x]; let z = zs[id.x]; result[id.x] = {form};
            }}\n"
        )
    };
    let mut case = Case::new(format!(
        "alias T = {}; var<storage> xs: array<T>; var<storage> ys: array<T>; var<storage> zs: array<T>;
        var<storage, read_write> result: array<T>;\n{}",
        T::NAME,
        FORMS.iter().enumerate().map(kernel).collect::<String>()
    ));
    let mut nodes = String::new();
    for pair in 0..count {
        let own = |buffer: &str| format!("{buffer}[{pair}..{}]", pair + rows);
        let (between, out) = (format!("t{pair}"), format!("out[{}..{}]", pair * rows, (pair + 1) * rows));
        let launches = [
            (pair / FORMS.len(), [own("a"), own("b"), own("c"), between.clone()]),
            (pair % FORMS.len(), [between.clone(), own("c"), own("b"), out]),
        ];
        for (form, [xs, ys, zs, result]) in launches {
            let args = format!(r#"xs = "{xs}", ys = "{ys}", zs = "{zs}", result = "{result}""#);
            nodes += &format!("{{ kernel = \"k.wgsl:form{form}\", threads = [{rows}], args = {{ {args} }} }},\n");
        }
        // It keeps each fused kernel small.
        nodes += if (pair + 1).is_multiple_of(FORMS.len()) { "{ barrier = true },\n" } else { "" };
        case = case.temp::<T>(&between, rows);
    }
    let case = case.input("a", &column(0)).input("b", &column(1)).input("c", &column(2));
    let case = case.buffer::<T>("out", "output", count * rows).nodes(&nodes);
    // The first pair negates twice.
    let unchanged = column(0)[..rows].to_vec();
    let case = case.check(move |results| {
        let is_same =
            results.get::<T>("out").iter().zip(&unchanged).all(|(got, &expected)| got.matches(expected, true));
        is_same.then_some(()).ok_or("negating twice changes a value".into())
    });
    Case { strict_only: true, ..case }
}

fn pairs_of_f32() -> Case {
    pairs(|x| x as f32, 1e-45)
}

fn pairs_of_f64() -> Case {
    pairs(|x| x, 5e-324).needs("f64", |limits| limits.f64)
}

/// One thread makes an exact +0 in several ways, which a CPU does in scalar code, and another launch negates each.
fn negated_zeros<T: Value>(negative_zero: T, ones: [T; 16]) -> Case {
    let zeros = ["x * y - T(1)", "fma(x, y, -x)", "mix(x, -y, T(0.5))", "x % y", "y - x * x"];
    let negations = ["-t[0]", "t[0] * T(-1)", "-T(0) - t[0]"];
    let mut wgsl = format!(
        "alias T = {}; var<storage> ones: array<T>; var<storage, read_write> t: array<T>;
        var<storage, read_write> result: array<T>;\n",
        T::NAME
    );
    let (mut case, mut nodes) = (Case::new(""), String::new());
    let pairs: Vec<_> = zeros.iter().flat_map(|zero| negations.map(|negation| (zero, negation))).collect();
    for (n, (zero, negation)) in pairs.iter().enumerate() {
        wgsl += &format!(
            "@compute @workgroup_size(1) fn zero{n}() {{ let x = ones[{n}]; let y = ones[{n} + 1]; t[0] = {zero}; }}
            @compute @workgroup_size(1) fn negate{n}() {{ result[{n}] = {negation}; }}\n"
        );
        for entry in ["zero", "negate"] {
            nodes += &format!("{{ kernel = \"k.wgsl:{entry}{n}\", threads = [1], args = {{ t = \"t{n}\" }} }},\n");
        }
        case = case.temp::<T>(&format!("t{n}"), 1);
    }
    Case { wgsl, ..case }.input("ones", &ones).output("result", &vec![negative_zero; pairs.len()]).nodes(&nodes)
}

fn negated_zeros_of_f32() -> Case {
    negated_zeros(-0.0_f32, [1.0; 16])
}

fn negated_zeros_of_f64() -> Case {
    negated_zeros(-0.0_f64, [1.0; 16]).needs("f64", |limits| limits.f64)
}
