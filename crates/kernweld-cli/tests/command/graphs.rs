//! What graph files mean.

use crate::{Folder, KERNELS, SCALE};

/// Runs nodes on `src = [1, 2, 3, 4]`, and gives `dst`.
fn result(nodes: &str) -> Vec<f32> {
    let folder = Folder::with_graph(&format!(
        r#"
        sizes = {{ half = "(n - 5) / 2 + 3", n = "2 * (7 % 5)", BIAS = 0 }}
        params = {{ gain = 2.0, live = 1 }}
        buffers.src = {{ type = "f32", shape = ["n"], role = "state", data = [1, 2, 3.0, 4] }}
        buffers.dst = {{ type = "f32", shape = [2, "half"], role = "output" }}
        buffers.done = {{ type = "u32", shape = [] }}
        buffers.grid = {{ type = "u32", shape = [4], role = "input", data = [9, 1, 1, 1] }}
        nodes = [{nodes}]"#
    ));
    folder.succeeds("run g.toml --out dst=dst.npy");
    folder.array("dst.npy")
}

#[test]
fn each_kind_of_node_runs() {
    for (nodes, expected) in [
        ("", [0.0; 4]),
        (r#"{ kernel = "k.wgsl:scale", threads = ["live"] }"#, [2.0, 4.0, 6.0, 8.0]),
        (r#"{ kernel = "k.wgsl:scale", groups = [0] }"#, [0.0; 4]),
        (
            r#"{ kernel = "k.wgsl:scale", indirect = "grid[1..4]", args = { gain = "n", BIAS = 0.5 } }"#,
            [4.5, 8.5, 12.5, 16.5],
        ),
        (
            r#"{ kernel = "k.wgsl:scale", groups = [1], args = { gain = "src[2..3]", dst = "dst[1 .. n - 1]" } }"#,
            [0.0, 3.0, 6.0, 0.0],
        ),
        (
            r#"{ copy = "src", to = "dst" }, { barrier = true }, { copy = "dst[0..3]", to = "dst[1..4]" }"#,
            [1.0, 1.0, 2.0, 3.0],
        ),
        (
            r#"{ fill = "dst[half..n]", value = -inf }, { swap = ["dst[0..1]", "src[3..4]"] }"#,
            [4.0, 0.0, -f32::INFINITY, -f32::INFINITY],
        ),
        (
            r#"{ repeat = 9, until = "done", counter = "count", body = [
                { kernel = "k.wgsl:shift", groups = [1], args = { settings = { offset = ["gain", "count"] } } },
                { kernel = "k.wgsl:finish", groups = [1] },
            ] }"#,
            [2.0, 12.0, 22.0, 0.0],
        ),
    ] {
        assert_eq!(result(nodes), expected, "{nodes}");
    }
}

#[test]
fn byte_order_marks_and_line_ends_do_not_matter() {
    for line_end in ["\r\n", "\r"] {
        let saved = |text: &str| format!("\u{feff}{}", text.replace('\n', line_end));
        let folder =
            Folder::with_graph(&saved(&SCALE.replace("role = \"input\"", "role = \"input\", data = [1, 2, 3]")));
        folder.write("k.wgsl", saved(&format!("// A comment ends with its line.{KERNELS}")));
        folder.succeeds("run g.toml --out dst=dst.npy");
        assert_eq!(folder.array::<f32>("dst.npy"), [2.0, 4.0, 6.0]);
    }
}

#[test]
fn a_file_key_is_relative_to_the_graph_and_yields_to_the_command_line() {
    let folder = Folder::with_graph("");
    std::fs::create_dir(folder.0.path().join("inner")).unwrap();
    folder.write(
        "inner/g.toml",
        r#"sizes.n = 1
        buffers.a = { type = "u8", shape = ["n"], role = "state", file = "a.npy" }"#,
    );
    folder.refuses("run inner/g.toml", "a.npy");
    folder.write_npy("a.npy", "|u1", "'shape': (3,)", &[7, 8, 9]);
    folder.succeeds("run inner/g.toml --in a=a.npy --out a=out.npy");
    assert_eq!(folder.array::<u8>("out.npy"), [7, 8, 9]);
    folder.write_npy("inner/a.npy", "|u1", "'shape': (2,)", &[5, 6]);
    folder.succeeds("run inner/g.toml --out a=out.npy");
    assert_eq!(folder.array::<u8>("out.npy"), [5, 6]);
}
