//! Templates, buffers of structs, and files for each run.

use crate::{Folder, SCALE};

const STRUCTS: &str = "
struct Inner { id: u32, pair: vec2<f32> }
struct Body { position: vec3f, charge: i32, inner: array<Inner, 2>, velocity: vec3f }
struct Plain { position: vec3f, velocity: vec3f }
var<storage, read_write> bodies: array<Body>;
struct Wrapper { items: array<Plain> }
@compute @workgroup_size(1) fn step() { bodies[0].velocity.z += bodies[0].inner[1].pair.y * f32(bodies[0].charge); }
";

const BODIES: &str = r#"
sizes.n = 1
buffers.bodies = { type = "s.wgsl:Body", shape = ["n"], role = "state" }
nodes = [{ kernel = "s.wgsl:step", groups = [1], args.bodies = "bodies[1..2]" }]
"#;

const FIELDS: &str = "('position', '<f4', (3,)), ('charge', '<i4'), \
    ('inner', [('id', '<u4'), ('pair', '<f4', (2,))], (2,)), ('velocity', '<f4', (3,))";

fn write_records(folder: &Folder, fields: &str, rows: usize, data: &[u8]) {
    let header = format!("{{'descr': [{fields}], 'fortran_order': False, 'shape': ({rows},), }}\n");
    folder.write(
        "in.npy",
        [b"\x93NUMPY\x01\x00", &(header.len() as u16).to_le_bytes()[..], header.as_bytes(), data].concat(),
    );
}

#[test]
fn a_struct_with_no_size_is_no_buffer_type() {
    let folder = Folder::with_graph(&BODIES.replace(":Body", ":Wrapper"));
    folder.write("s.wgsl", STRUCTS);
    folder.refuses("run g.toml", "`Wrapper` ends in a runtime-sized array");
    folder.write("s.wgsl", "struct Open { items: array<f32> } alias Wrapper = Open;");
    folder.refuses("run g.toml", "`Wrapper` ends in a runtime-sized array");
    folder.write("s.wgsl", "struct Wrapper { flag: bool }");
    folder.refuses("run g.toml", "`Wrapper` is not a struct that a buffer can hold");
}

#[test]
fn structs_go_to_numpy_and_back() {
    let folder = Folder::with_graph(BODIES);
    folder.write("s.wgsl", STRUCTS);
    let row = |last: f32| {
        [1.0, 2.0, 3.0, f32::from_bits(2), f32::from_bits(7), 4.0, 5.0, f32::from_bits(8), 6.0, 7.0, 8.0, 9.0, last]
    };
    let bytes = |rows: [[f32; 13]; 2]| rows.concat().into_iter().flat_map(f32::to_le_bytes).collect::<Vec<_>>();
    write_records(&folder, FIELDS, 2, &bytes([row(10.0), row(10.0)]));
    folder.succeeds("run g.toml --in bodies=in.npy --out bodies=out.npy");
    assert!(folder.read("out.npy").ends_with(&bytes([row(10.0), row(24.0)])));
    folder.succeeds("run g.toml --in bodies=out.npy --out bodies=out.npy");
    assert!(folder.read("out.npy").ends_with(&bytes([row(10.0), row(38.0)])));

    for (from, to, message) in [
        ("('charge', '<i4'), ", "", "it lacks the field `charge`"),
        ("('id', '<u4')", "('id', '<u4'), ('more', '|u1')", "it has the field `inner.more`"),
        ("(3,)), ('charge'", "(4,)), ('charge'", "`position` does not have the struct's shape, [3]"),
    ] {
        write_records(&folder, &FIELDS.replace(from, to), 2, &[0; 200]);
        folder.refuses("run g.toml --in bodies=in.npy", message);
    }
    folder.refuses("run g.toml --set n=2 --out bodies=a.png", "holds structs");
}

#[test]
fn fields_match_by_name_in_any_order_and_type() {
    let folder = Folder::with_graph(r#"buffers.plain = { type = "s.wgsl:Plain", shape = [1], role = "state" }"#);
    folder.write("s.wgsl", STRUCTS);
    let fields = "('velocity', '>i2', (3,)), ('', '|V2'), ('position', '|u1', (3,))";
    write_records(&folder, fields, 1, &[0, 4, 0, 5, 0, 6, 99, 99, 1, 2, 3]);
    folder.succeeds("run g.toml --in plain=in.npy --out plain=out.npy");
    assert!(folder.read("out.npy").ends_with(&[1.0, 2.0, 3.0, 4.0, 5.0, 6.0].map(f32::to_le_bytes).concat()));
}

#[test]
fn a_row_that_is_no_item_gets_a_warning_and_one_that_lacks_its_padding_an_error() {
    for (shape, status, row) in
        [("[4, 3]", 2, 12), ("[4, 5]", 0, 20), ("[4, 4]", 0, 16), ("[4, 2, 2]", 0, 16), ("[32]", 0, 16)]
    {
        let buffer = format!("buffers.p = {{ type = 'f32', shape = {shape}, role = 'state' }}");
        let folder = Folder::with_graph(&format!("{buffer}\nnodes = [{{ kernel = 'k.wgsl:main', groups = [1] }}]"));
        let main = "@compute @workgroup_size(1) fn main() { p.all[1] += 1; }";
        folder.write("k.wgsl", format!("struct P {{ all: array<vec3f> }} var<storage, read_write> p: P; {main}"));
        let (_, said) = folder.exits(status, "run g.toml");
        let misfit = format!("a row of `p` has {row} bytes, but an item of `p` has 16");
        assert!(if row == 16 { said.is_empty() } else { said.contains(&misfit) }, "{said}");
    }
}

#[test]
fn joined_files_keep_their_own_lines() {
    let folder = Folder::with_graph(
        r#"sizes = { on = false, half = 0.5 }
        params.v = [1.0, 2.0]
        buffers.y = { type = "f32", shape = [1], role = "output" }
        nodes = [{ kernel = ["a.wgsl", "b.wgsl:main"], groups = [1], defines = { ON = "on", GAIN = "-half * 4" } }]"#,
    );
    folder.write("a.wgsl", "enable subgroups;\nfn gain() -> f32 { return select(1.0, GAIN, ON); } // no line end");
    let main = "var<storage, read_write> y: f32; var<storage> v: array<f32>;\n@compute @workgroup_size(1) fn main() { y = gain() * v[2]; }";
    folder.write("b.wgsl", main);
    folder.succeeds("run g.toml --set on=true --set half=1 --set v=1,2,3 --out y=y.npy");
    assert_eq!(folder.array::<f32>("y.npy"), [-12.0]);
    folder.refuses("run g.toml --set on=2", "the size `on` is a boolean");
    folder.refuses("run g.toml --set half=1,2", "takes 1 number, not 2");
    folder.write("b.wgsl", main.replace("gain()", "gian()"));
    folder.refuses("run g.toml", "b.wgsl:2:");
}

#[test]
fn each_run_has_its_files() {
    let folder = Folder::with_graph(SCALE);
    let options = "run g.toml --in src=in{run}.npy --out dst=out{run:02}.npy --out dst=last.npy --runs";
    for run in 0..3_u8 {
        folder.write_npy(&format!("in{run}.npy"), "|u1", "'shape': (2,)", &[run, 10]);
    }
    folder.refuses(&format!("{options} 4"), "cannot read `in3.npy`");
    folder.write_npy("in3.npy", "|u1", "'shape': (1,)", &[0]);
    folder.refuses(&format!("{options} 4"), "in3.npy");
    assert!(!folder.0.path().join("out00.npy").exists());
    folder.refuses("run g.toml --random 1 --out dst={run:x}.npy", "`{run:04}`");
    folder.succeeds(&format!("{options} 3"));
    let written = ["out00.npy", "out01.npy", "out02.npy", "last.npy"].map(|name| folder.array::<f32>(name));
    assert_eq!(written, [[0.0, 20.0], [2.0, 20.0], [4.0, 20.0], [4.0, 20.0]]);
}
