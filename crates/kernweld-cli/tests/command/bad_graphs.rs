//! Each bad graph file gets exit status 2, and a message that names the cause and shows the line.

use crate::Folder;

const DECLARATIONS: &str = r#"
sizes.n = 4
params = { gain = 2.0, live = 1 }
buffers.src = { type = "f32", shape = ["n"], role = "input" }
buffers.dst = { type = "f32", shape = ["n"], role = "output" }
buffers.ints = { type = "u32", shape = [2] }
"#;

/// Each case is a line: what `graph` makes a file of, ` => `, and a part of the message.
fn check(cases: &str, graph: impl Fn(&str) -> String) {
    for case in cases.trim().lines() {
        let (fault, message) = case.trim().split_once(" => ").unwrap();
        let error = Folder::with_graph(&graph(fault)).refuses("explain g.toml", message);
        assert!(error.contains("g.toml:") && error.contains(fault), "the line is not shown:\n{error}");
    }
}

#[test]
fn bad_declarations() {
    let cases = r#"
        name = => not valid TOML
        bufers = {} => did you mean `buffers`?
        nodes = {} => `nodes` must be a list, not a table
        setup = {} => `[[setup]]`
        counter = "taken" => the name of both
        sizes = { a = "b + 1", b = "2 * a" } => the cycle is a -> b -> a
        sizes = { a = "1 / (b - 2)", b = 2 } => divides by zero
        sizes.a = "4294967296 * 4294967296" => overflows 64 bits
        sizes.a = "2 * (3" => ends where `)` should be
        sizes.a = "1.5.2" => `1.5.2`, which is not a 64-bit number
        sizes.a = "1.5 << 4" => shifts a float
        sizes.a = "1 << 64" => overflows 64 bits
        sizes.a = "log2(0)" => not above zero
        sizes.a = "sqrt(-1)" => has no real value
        sizes.a = "exp(1)" => the functions are: min, max
        sizes.a = "min(1)" => has `)` where `,` should be
        params = { a = "b + 1", b = "2 * a" } => the cycle is a -> b -> a
        params = { a = "1 / b", b = 0 } => divides by zero
        params = { a = "2 * b", b = [1] } => `b` is a list
        buffers.a = { type = "f32", shape = ["1.5"] } => must be an integer, not 1.5
        buffers.a = { type = "k.wgsl:Setings", shape = [1] } => did you mean `Settings`?
        buffers.a = { type = "k.wgsl:vec3f", shape = [1] } => `vec3f` is not a struct
        buffers.a = { type = "k.wgsl:f32>; //", shape = [1] } => cannot name a struct
        sizes = { width = 1, a = "widht" } => did you mean `width`?
        sizes.a-b = 1 => `a-b` cannot name a size
        params."1e3" = 1 => `1e3` cannot name a param
        params."a " = 1 => no space at either end
        buffers."taken[0..1]" = { type = "u8", shape = [] } => cannot name a buffer
        params."a\nb" = 1 => `a\nb` cannot name a param
        counter = "" => cannot name a counter
        name = " " => `name` is blank
        params.a = 18446744073709551616 => too large
        params.a = [[1, 2], [3]] => the items of the param `a` differ in shape
        buffers.a = { type = "f32", shape = [1], defines = { N = 1 } } => its type is no WGSL struct
        buffers.a = { type = "k.wgsl:helper", shape = [1] } => `helper` is not a struct that a buffer can hold
        params.a = {} => the param `a` must be a number
        params.a = 1e999 => too large
        params.taken = 1 => `taken` is the name of both a param and a buffer
        buffers.a = { type = "f33", shape = [1] } => did you mean `f32`?
        buffers.a = { type = "f32" } => the buffer `a` needs the key `shape`
        buffers.a = { type = "f32", shape = [1], rol = "input" } => did you mean `role`?
        buffers.a = { type = "f32", shape = ["1 - 2"] } => is -1, which is negative
        buffers.a = { type = "f32", shape = [65536, 65536] } => the limit is 4294967295 elements
        buffers.a = { type = "u8", shape = [1], data = [1] } => `a` is a temp, so it cannot be given contents
        buffers.a = { type = "u8", shape = [2], role = "input", data = [1] } => `a` has 1 numbers
        buffers.a = { type = "u8", shape = [1], role = "input", data = [256] } => 256 does not fit `a`"#;
    check(cases, |line| format!("buffers.taken = {{ type = \"u8\", shape = [] }}\n{line}\n"));
}

#[test]
fn bad_nodes() {
    let cases = r#"
        { kernal = "k.wgsl:scale" } => did you mean `kernel`?
        { op = "sum" } => `sum` needs the argument `input`
        { copy = "src", fill = "dst" } => cannot have both `copy` and `fill`
        { copy = "src" } => a copy needs the key `to`
        { copy = "scr", to = "dst" } => did you mean `src`?
        { copy = "n", to = "dst" } => `n` is a size
        { copy = "dst", to = "src" } => a copy stores to `src`, which is an input
        { copy = "src[0..2]", to = "ints" } => `src[0..2]` has 2 f32 and `ints` has 2 u32
        { copy = "src[0..n + 1]", to = "dst" } => `src[0..5]` is outside the buffer
        { copy = "src[2..1]", to = "dst" } => ends before it starts
        { copy = "src[2, 0]", to = "dst" } => 2 is too many indices
        { copy = "src[gain]", to = "dst[0]" } => an index must be an integer
        { copy = "src[2", to = "dst" } => is not a view
        { when = "1 < live < 3", body = [] } => compar
        { when = "dst", body = [] } => a flag in a u32 buffer
        { when = "live" } => needs the key `body`
        { repeat = "src[0]", body = [] } => only a u32 buffer
        { graph = "none.toml" } => cannot read the graph file `none.toml`
        { fill = "ints", value = -1 } => cannot fill `ints` with -1
        { fill = "dst", value = 1e39 } => does not fit its type f32
        { swap = ["dst"] } => exactly two buffers
        { swap = ["dst", "src"] } => a swap stores to `src`
        { swap = ["dst[0..2]", "dst[1..3]"] } => which overlap
        { copy = "src as u32", to = "dst" } => `src as u32` has 4 u32 and `dst` has 4 f32
        { fill = "dst[0..1] as u64", value = 0 } => a multiple of 8 bytes
        { fill = "dst[0..gain]", value = 0 } => the ends of a range must be integers
        { op = "transpose", args = { input = "src[0..live]", output = "dst" } } => it cannot follow a param
        { op = "sort", args = { keys = "dst[0..live]", values = "ints[0..live / 2]" } } => with the same expression
        { op = "sum", args = { input = "src[0..live]", output = "dst[live..live + 2]" } } => needs 1 f32 in `output`
        { op = "sum", args = { input = "dst", output = "src[live..live + 1]" } } => which is an input
        { repeat = "live", counter = "t", body = [{ op = "random", args = { output = "dst", seed = "t * 0.5" } }] } => the seed is a float
        { repeat = "live", counter = "t", body = [{ op = "transpose", args = { input = "src[0..t]", output = "dst" } }] } => its loop would be unrolled
        { repeat = 999999, counter = "t", body = [{ op = "sum", args = { input = "src", output = "dst[0..1]", axis = "t * 0" } }] } => with this loop unrolled
        { fill = "ints", value = "gain" } => the param `gain` is a float, but `value` is an integer
        { repeat = "live - 99", body = [] } => error: `live - 99` is -
        { swap = ["dst[0..2] as u32", "dst[1..3] as u32"] } => which overlap
        { repeat = true, body = [] } => `repeat` must be an integer, not a boolean
        { repeat = 1, counter = "1", body = [] } => cannot name a counter
        { op = "random", args = { output = "dst", seed = true } } => `seed` must be an integer
        { barrier = false } => can only be `true`
        { repeat = "gain", body = [] } => the param `gain` is a float, but a count is an integer
        { repeat = 4294967296, body = [] } => overflows 32 bits
        { repeat = 1, until = "dst", body = [] } => `until` needs a flag in a u32 buffer
        { repeat = 1, counter = "n", body = [] } => both a size and a counter
        { repeat = 1, counter = "t", body = [] }, { repeat = "t", body = [] } => `t` is not a size, param or buffer"#;
    check(cases, |nodes| format!("{DECLARATIONS}nodes = [{nodes}]"));
}

#[test]
fn bad_launches() {
    let cases = r#"
        "k.wgsl", groups = [1] => not of the form `FILE:ENTRY`
        "none.wgsl:scale", groups = [1] => cannot read the kernel file `none.wgsl`
        "k.wgsl:scael", groups = [1] => did you mean `scale`?
        "k.wgsl:helper", groups = [1] => `helper` is not a compute entry point
        "k.wgsl:scale" => needs one of `threads`, `groups`, `indirect`
        "k.wgsl:scale", threads = [1, 1, 1, 1] => takes 1 to 3 counts
        "k.wgsl:scale", threads = ["gain + 1"] => `gain + 1` is a float
        "k.wgsl:scale", groups = [1], defines = { "A = 1; const B" = 2 } => cannot name a constant
        "k.wgsl:scale", groups = [1], defines = { gain = 2 } => `gain` is declared twice
        "k.wgsl:scale", groups = [1], args = { dst = [1] } => stores to values; it needs a buffer
        "k.wgsl:scale", groups = [2000000000] => 8000000000 threads along one axis
        "k.wgsl:scale", indirect = "ints" => needs three workgroup counts
        "k.wgsl:scale", groups = [1], args = { gian = 1 } => did you mean `gain`?
        "k.wgsl:scale", groups = [1], args = { dst = "src" } => through its argument `dst`, stores to `src`
        "k.wgsl:scale", groups = [1], args = { src = "ints" } => made of f32, but the buffer `ints` is u32
        "k.wgsl:scale", groups = [1], args = { src = 1 } => `src` must be a list
        "k.wgsl:scale", groups = [1], args = { BIAS = "gain" } => the override `BIAS` is fixed when the graph is compiled
        "k.wgsl:stride", groups = [1] => the override `STEP` has no default
        "k.wgsl:stride", groups = [1], args = { STEP = 0.5 } => 0.5 does not fit the override `STEP`
        "k.wgsl:finish", groups = [1] => has no value for `done`
        "k.wgsl:shift", groups = [1], args = { settings = "ints" } => needs 16 bytes
        "k.wgsl:shift", groups = [1], args.settings.offset = [1, 2] => has no value for `settings.count`
        "k.wgsl:shift", groups = [1], args.settings.offset = [1] => takes a list of 2 values, not 1
        "k.wgsl:shift", groups = [1], args.settings.cuont = 1 => did you mean `count`?
        "k.wgsl:shift", groups = [1], args.settings = { offset = [1, 2], count = -1 } => -1 does not fit `settings.count`"#;
    check(cases, |launch| format!("{DECLARATIONS}nodes = [{{ kernel = {launch} }}]"));
}

#[test]
fn an_empty_file_is_a_mistake_and_an_empty_graph_is_not() {
    Folder::with_graph("# Nothing yet.\n").refuses("run g.toml", "the graph file `g.toml` is empty");
    Folder::with_graph("nodes = []").succeeds("run g.toml");
}

#[test]
fn a_param_that_follows_others_keeps_its_kind() {
    let folder = Folder::with_graph(r#"params = { n = 2, twice = "2 * n", half = "1.0 / n" }"#);
    folder.succeeds("run g.toml --set twice=1_000 --set half=1");
    folder.succeeds("run g.toml --set n=0 --set half=0.5");
    folder.refuses("run g.toml --set twice=1.5", "the param `twice` is an integer");
}

#[test]
fn limits() {
    let loops = (0..33).fold(String::new(), |body, _| format!("{{ repeat = 1, body = [{body}] }}"));
    for (graph, message) in [
        (format!("nodes = [{loops}]"), "nested more than 32 deep"),
        (format!("sizes.n = \"{}1\"", "(".repeat(5000)), "nested more than 100 deep"),
        ("[[nodes]]\nbarrier = true\n".repeat(100_001), "more than 100000 nodes"),
    ] {
        Folder::with_graph(&graph).refuses("explain g.toml", message);
    }
}

#[test]
fn a_bad_kernel_is_shown_at_its_own_line() {
    let folder = Folder::with_graph(r#"nodes = [{ kernel = "k.wgsl:main", groups = [1] }]"#);
    for (body, message) in
        [("let x = y;", "`y`"), ("var x: u32; x = 1f;", "f32"), ("let x = ;", "expected an expression")]
    {
        folder.write("k.wgsl", format!("enable subgroups;\n@compute @workgroup_size(1)\nfn main() {{ {body} }}"));
        assert!(folder.refuses("run g.toml", message).contains("k.wgsl:3:"));
    }
}

#[test]
fn long_lines_and_names_are_cut_short() {
    let folder = Folder::with_graph(r#"nodes = [{ kernel = "k.wgsl:main", groups = [1] }]"#);
    let comment = format!("/*{}*/", "é".repeat(100_000));
    folder.write("k.wgsl", format!("\n{comment} @compute @workgroup_size(1) fn main() {{ _ = nope; }} {comment}"));
    let message = folder.refuses("run g.toml", "k.wgsl:2:100050");
    let lines: Vec<_> = message.lines().collect();
    let shown = lines.iter().position(|line| line.contains("_ = nope;")).unwrap();
    let column = |line: &str, text| line[..line.find(text).unwrap()].chars().count();
    assert!(message.len() < 1000 && column(lines[shown], "nope") == column(lines[shown + 1], "^^^^"), "{message}");

    folder.write("g.toml", format!("{} = 1", "z".repeat(200_000)));
    assert!(folder.refuses("run g.toml", "unknown key `zzz").len() < 3000);
}
