//! Cases that evaluate many expressions of `x`, `y` and `z` on many operands.
//!
//! Each thread loads one triple. A second launch passes a few of them as constants, for the compiler to fold.

use crate::case::Case;
use crate::value::{Value, compare, is_close};

/// How many of the first triples are also tried as constants.
const FOLDED: usize = 5;

/// An expression, and the same in Rust.
pub struct Row<I, O> {
    pub wgsl: &'static str,
    pub rust: fn(I, I, I) -> O,
}

macro_rules! rows {
    ($x:ident $y:ident $z:ident: $($wgsl:literal => $rust:expr),* $(,)?) => {
        &[$(crate::table::Row { wgsl: $wgsl, rust: |$x, $y, $z| { _ = ($x, $y, $z); $rust } }),*]
    };
}
pub(crate) use rows;

pub struct Table<I> {
    operands: Vec<[I; 3]>,
    case: Case,
    statements: String,
    outputs: usize,
    strict_only: bool,
}

/// `first`, and then every pair of `values`, each with some third.
pub fn pairs<I: Value>(first: [[I; 3]; FOLDED], values: &[I]) -> Vec<[I; 3]> {
    let n = values.len();
    first
        .into_iter()
        .chain((0..n * n).map(|at| [at / n, at % n, (at / n * 3 + at + 1) % n].map(|i| values[i])))
        .collect()
}

impl<I: Value> Table<I> {
    /// The expressions may call the operands' type `T`.
    pub fn new(mut operands: Vec<[I; 3]>) -> Table<I> {
        operands.extend_from_within(..FOLDED);
        let case = Case::new(format!("enable f16; enable wgpu_int16;\nalias T = {};\n", I::NAME))
            .input("operands", operands.as_flattened());
        Table { operands, case, statements: String::new(), outputs: 0, strict_only: false }
    }

    /// The rows from here on follow from IEEE rules, and bind only the devices that promise those.
    pub fn strict_only(self) -> Table<I> {
        Table { strict_only: true, ..self }
    }

    /// Each expression is converted to `O`.
    pub fn exact<O: Value>(self, rows: &[Row<I, O>]) -> Table<I> {
        let expected = rows.iter().map(|row| (row.wgsl, self.operands.iter().map(|&[x, y, z]| (row.rust)(x, y, z))));
        let expected = expected.map(|(wgsl, values)| (wgsl, values.collect())).collect();
        self.add(expected, |got: O, expected, strict| got.matches(expected, strict))
    }

    /// The first tolerance is for strict devices, and the second for graphics drivers.
    pub fn close(self, tolerances: [f64; 2], rows: &[Row<f64, f64>]) -> Table<I> {
        let expected = self.in_f64(rows);
        self.add(expected, move |got: I, expected, strict| is_close(got.wide(), expected, tolerances[!strict as usize]))
    }

    /// The tolerance is relative, whatever the size of the result.
    pub fn relative(self, tolerance: f64, rows: &[Row<f64, f64>]) -> Table<I> {
        let expected = self.in_f64(rows);
        self.add(expected, move |got: f32, expected: f64, _| {
            got.matches(expected as f32, false)
                || (f64::from(got) - expected).abs() <= tolerance * expected.abs().min(1e39) + 1e-37
        })
    }

    fn in_f64(&self, rows: &[Row<f64, f64>]) -> Vec<(&'static str, Vec<f64>)> {
        let column = |row: &Row<f64, f64>| {
            (row.wgsl, self.operands.iter().map(|[x, y, z]| (row.rust)(x.wide(), y.wide(), z.wide())).collect())
        };
        rows.iter().map(column).collect()
    }

    fn add<O: Value, E: Value>(
        mut self,
        rows: Vec<(&'static str, Vec<E>)>,
        agree: impl Fn(O, E, bool) -> bool + Send + Sync + 'static,
    ) -> Table<I> {
        let (name, ty, operands) = (format!("out{}", self.outputs), O::NAME, self.operands.clone());
        let (count, strict_only) = (operands.len(), self.strict_only);
        self.outputs += 1;
        self.case.wgsl += &format!("var<storage, read_write> {name}: array<{ty}>;\n");
        for (number, (wgsl, _)) in rows.iter().enumerate() {
            self.statements += &format!("    {name}[{}u + i] = {ty}({wgsl});\n", number * count);
        }
        self.case = self.case.buffer::<O>(&name, "output", rows.len() * count).check(move |results| {
            let got = results.get::<O>(&name);
            let faults = rows.iter().zip(got.chunks(count)).filter_map(|((wgsl, expected), got)| {
                let place = |at| {
                    let folded = if at < count - FOLDED { "" } else { "the constants " };
                    format!("`{wgsl}` of {folded}{:?}", operands[at])
                };
                compare(got, expected, |got, expected| agree(got, expected, results.strict), place).err()
            });
            let faults: Vec<_> = faults.collect();
            if faults.is_empty() || (strict_only && !results.strict) { Ok(()) } else { Err(faults.join("\n")) }
        });
        self
    }

    pub fn case(mut self) -> Case {
        let (loaded, statements) = (self.operands.len() - FOLDED, self.statements);
        let call = |at: usize| format!("evaluate({at}u, {});", self.operands[at].map(I::literal).join(", "));
        let calls: String = (loaded..loaded + FOLDED).map(call).collect();
        self.case.wgsl += &format!(
            "var<storage> operands: array<array<T, 3>>;
            fn evaluate(i: u32, x: T, y: T, z: T) {{\n{statements}}}
            @compute @workgroup_size(64) fn loaded(@builtin(global_invocation_id) id: vec3u) {{
                if id.x < {loaded}u {{ evaluate(id.x, operands[id.x][0], operands[id.x][1], operands[id.x][2]); }}
            }}
            @compute @workgroup_size(1) fn folded() {{ {calls} }}"
        );
        self.case.nodes(&format!(
            r#"{{ kernel = "k.wgsl:loaded", threads = [{loaded}] }}, {{ kernel = "k.wgsl:folded", threads = [1] }}"#
        ))
    }
}
