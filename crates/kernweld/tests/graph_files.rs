//! Loading graph files through the library. The command's tests have the bad files.

use std::path::{Path, PathBuf};

use kernweld::{Backend, CompileOptions, ErrorKind, Graph, GraphFile, Language, NameKind, Number, Plan};

fn examples() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../examples")
}

#[test]
fn every_example_loads() {
    for folder in examples().read_dir().unwrap().map(Result::unwrap).filter(|entry| entry.path().is_dir()) {
        let graph = Graph::load(folder.path().join("graph.toml")).unwrap();
        assert_eq!(folder.file_name(), graph.name());
    }
}

#[test]
fn settings_and_shapes_reach_the_graph() {
    let mut file = GraphFile::open(examples().join("harris/graph.toml")).unwrap();
    file.set("k", 1).unwrap();
    file.set("w", 7).unwrap();
    assert_eq!(file.data_shape("image").unwrap(), [None, Some(7), Some(3)]);
    let clash = file.clone().expect_data("image", &[5, 8, 3], "photo").unwrap_err().to_string();
    assert!(clash.contains("the size `w` is set to 7, but is 8 by the shape of `photo`"), "{clash}");

    file.expect_data("image", &[5, 7, 3], "photo").unwrap();
    let graph = file.build().unwrap();
    assert_eq!(graph.buffer("response").unwrap().shape, [5, 7]);
    assert_eq!(
        graph.params().map(|param| (param.name, param.default)).collect::<Vec<_>>(),
        [("k", Number::Float(1.0))]
    );
    let last = graph.bound_by_name().last().unwrap();
    assert_eq!((&*last.node, &*last.argument, last.source), ("corner_response", "k", NameKind::Param));
}

#[test]
fn a_data_file_is_never_left_as_zeros() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("graph.toml");
    std::fs::write(&path, r#"buffers.a = { type = "f32", shape = [2], role = "state", file = "a.npy" }"#).unwrap();
    let error = Graph::load(&path).unwrap_err().to_string();
    assert!(error.contains("`a.npy` has not been read for the buffer `a`"), "{error}");
    assert_eq!(GraphFile::open(&path).unwrap().data_files().collect::<Vec<_>>(), [("a", folder.path().join("a.npy"))]);
}

/// Replaces a number, an operator or a word with another, or moves a line.
fn mutate(text: &str, random: &mut fastrand::Rng) -> String {
    const NUMBERS: [&str; 9] =
        ["0", "1", "3", "-1", "65536", "2147483648", "4294967295", "9223372036854775807", "1e38"];
    const MARKS: [&str; 12] = ["+", "-", "*", "/", "%", "<<", ">>", "<", "..", "[", "(", "é"];
    let is_word = |c: char| c == '_' || c.is_alphanumeric();
    let mut lines: Vec<String> = text.lines().map(str::to_owned).collect();
    let line = random.usize(..lines.len());
    let words: Vec<&str> = text.split(|c| !is_word(c)).filter(|word| !word.is_empty()).collect();
    let pieces = lines[line].split(|c| !is_word(c)).chain(lines[line].matches(['+', '-', '*', '/', '%', '<']));
    match random.choice(pieces.filter(|piece| !piece.is_empty()).collect::<Vec<_>>()) {
        Some(piece) if random.u8(..4) > 0 => {
            let others = match piece {
                _ if piece.starts_with(|c: char| c.is_ascii_digit()) => &NUMBERS[..],
                _ if piece.starts_with(is_word) => &words,
                _ => &MARKS,
            };
            lines[line] = lines[line].replacen(piece, others[random.usize(..others.len())], 1);
        }
        _ => {
            let moved = lines.remove(line);
            lines.insert(random.usize(..=lines.len()), moved);
        }
    }
    lines.join("\n")
}

/// `KERNWELD_MUTANTS` sets how many there are of each file.
#[test]
fn a_damaged_example_compiles_or_is_blamed() {
    let mutants = std::env::var("KERNWELD_MUTANTS").map_or(12, |count| count.parse().unwrap());
    let targets = [Language::C, Language::Cuda, Language::Wgsl];
    let (mut compiled, mut refused) = (0, 0);
    for example in ["bitonic", "fluid", "life", "nbody"] {
        let folder = tempfile::tempdir().unwrap();
        let originals = examples().join(example).read_dir().unwrap().map(|entry| entry.unwrap().path());
        let files: Vec<_> = originals
            .filter(|path| path.extension().is_some_and(|extension| extension == "toml" || extension == "wgsl"))
            .map(|path| (folder.path().join(path.file_name().unwrap()), std::fs::read_to_string(path).unwrap()))
            .collect();
        files.iter().for_each(|(path, text)| std::fs::write(path, text).unwrap());
        for (path, text) in &files {
            for seed in 0..mutants {
                let mutant = mutate(text, &mut fastrand::Rng::with_seed(seed));
                std::fs::write(path, &mutant).unwrap();
                let language = targets[seed as usize % targets.len()];
                let device = language.backend().map(Backend::typical).unwrap();
                let outcome = Graph::load(folder.path().join("graph.toml"))
                    .and_then(|graph| Plan::new(&graph, &device, &CompileOptions::default()))
                    .and_then(|plan| plan.emit(language).map(|_| format!("{:?}", plan.warnings())));
                let (is_sound, count) = match &outcome {
                    Ok(warnings) => (!warnings.contains("without the pass"), &mut compiled),
                    Err(error) => (matches!(error.kind(), ErrorKind::Input | ErrorKind::Unsupported), &mut refused),
                };
                assert!(is_sound, "{example}, seed {seed}: {outcome:?}\n{mutant}");
                *count += 1;
            }
            std::fs::write(path, text).unwrap();
        }
    }
    assert!(compiled >= mutants && refused >= mutants, "{compiled} compiled, and {refused} were refused");
}

/// Runs the graph file of a page of the manual. Each block that is not Rust has its file's name in its first line.
fn run_page(page: &str, input: &str, output: &str) -> (f32, usize) {
    let folder = tempfile::tempdir().unwrap();
    let (text, mut graph) = (std::fs::read_to_string(examples().join("..").join(page)).unwrap(), None);
    for (language, block) in text.split("```").skip(1).step_by(2).filter_map(|block| block.split_once('\n')) {
        if ["wgsl", "toml"].contains(&language.trim()) {
            let path = folder.path().join(block.split_whitespace().nth(1).unwrap().trim_end_matches(':'));
            std::fs::write(&path, block).unwrap();
            graph = (language.trim() == "toml").then_some(path).or(graph);
        }
    }
    let graph = Graph::load(graph.unwrap()).unwrap();
    let mut program = kernweld::Device::open("reference").unwrap().compile(&graph).unwrap();
    program.write_range(input, 0, &[1.0_f32, 9.0, 1.0, 1.0]).unwrap();
    program.run().unwrap();
    (program.read(output).unwrap()[0], program.plan().report().final_node_count)
}

#[test]
fn the_graph_files_of_the_manual_run() {
    assert_eq!(run_page("README.md", "x", "y"), (4.0, 1));
    assert_eq!(run_page("docs/tutorial.md", "signal", "noise"), (24.125, 2));
}

/// The warnings of a graph with a float and an integer of each kind, where `n` is 100 and the param `p` is 8.
fn fractions(keys: &str, node: &str) -> kernweld::Result<Vec<String>> {
    let folder = tempfile::tempdir().unwrap();
    let wgsl = "struct Members { real: f32, whole: u32 }
        var<storage, read_write> y: array<f32>; var<uniform> a: f32; var<uniform> i: u32; var<uniform> s: Members;
        override real = 1.0; override whole = 1u;
        @compute @workgroup_size(1) fn uniforms() { y[i] = a; }
        @compute @workgroup_size(1) fn members() { y[s.whole] = s.real; }
        @compute @workgroup_size(1) fn overrides() { y[whole] = real; }";
    let defined = "var<storage, read_write> y: array<f32>;
        @compute @workgroup_size(1) fn main() { y[WHOLE] = (y[u32(CAST)] + 1.0) * REAL; }";
    let toml = format!(
        "sizes.n = 100\nparams.p = 8\nbuffers.y = {{ type = 'f32', shape = [4], role = 'state' }}\n{keys}\nnodes = [{node}]"
    );
    for (name, text) in [("k.wgsl", wgsl), ("defined.wgsl", defined), ("graph.toml", &toml)] {
        std::fs::write(folder.path().join(name), text).unwrap();
    }
    let graph = Graph::load(folder.path().join("graph.toml"))?;
    Ok(Plan::new(&graph, &Backend::Cpu.typical(), &CompileOptions::default())?.warnings().to_vec())
}

#[test]
fn a_fraction_that_a_float_loses_is_reported_wherever_the_two_meet() {
    let launch = |entry: &str, keys: &str| format!("{{ kernel = '{entry}', threads = [1], {keys} }}");
    let uniform = launch("k.wgsl:uniforms", "args = { a = @, i = '1 / n' }");
    let by_name = launch("k.wgsl:uniforms", "args = { i = 0 }");
    let places = [
        ("", uniform.clone()),
        ("", launch("k.wgsl:members", "args = { s = { real = @, whole = '1 / n' } }")),
        ("", launch("k.wgsl:overrides", "args = { real = @, whole = '1 / n' }")),
        ("", launch("defined.wgsl:main", "defines = { REAL = @, WHOLE = '1 / n', CAST = 'n / 64' }")),
        ("", "{ fill = 'y', value = @ }".into()),
        ("buffers.z = { type = 'f32', shape = [1], role = 'state', data = [@] }", String::new()),
        ("sizes.a = @", by_name.clone()),
        ("sizes.h = @\nparams.a = '2.0 * h'", by_name.clone()),
        ("params.a = @", by_name),
    ];
    for (keys, node) in places {
        let with = |text: &str| {
            let [keys, node] = [keys, &node].map(|part| part.replace('@', &format!("'{text}'")));
            fractions(&keys, &node).map_err(|error| error.to_string())
        };
        let error = with("1 / n").expect_err(&node);
        assert!(error.contains("`1.0 / n`") && error.contains("`floor(1 / n)`"), "{error}");
        for lossy in ["n / 3", "0.5 + 1 / n", "ceil(n / 3)"] {
            assert!(
                matches!(&with(lossy).unwrap()[..], [warning] if warning.contains("a division of integers")),
                "{node}"
            );
        }
        for fine in ["1.0 / n", "floor(1 / n)", "n / 4", "n / 3 % 3", "max(n / 256, 1)"] {
            assert_eq!(with(fine), Ok(Vec::new()), "{fine} in {keys} {node}");
        }
    }
    assert!(
        fractions("", &uniform.replace('@', "'1 / n * (p + 0.5)'")).unwrap_err().to_string().contains("makes it 0")
    );
    for (groups, warnings) in [("ceil(n / 64)", 1), ("ceil(p / 64)", 1), ("ceil(n / 64.0)", 0), ("n / 64", 0)] {
        let node = format!("{{ kernel = 'k.wgsl:overrides', groups = ['{groups}'] }}");
        assert_eq!(fractions("", &node).unwrap().len(), warnings, "{groups}");
    }
    // Another value of the param, or another pass, may leave a fraction.
    let in_loop = format!("{{ repeat = 3, counter = 'c', body = [{uniform}] }}");
    for (text, warnings) in [("'1 / p'", 1), ("'p / 2'", 1), ("'c / 2'", 1), ("'p / 2.0'", 0), ("'floor(c / 2)'", 0)] {
        assert_eq!(fractions("", &in_loop.replace('@', text)).unwrap().len(), warnings, "{text}");
    }
}

#[test]
fn a_float_param_of_the_builders_warns_of_a_division_of_integers() {
    let mut graph = Graph::new("derived");
    let steps = graph.param("steps", 10_u32);
    graph.derive::<u32>(steps / 3);
    graph.derive::<f32>(steps / 3.0);
    graph.derive::<f32>(steps / 3);
    assert_eq!(Plan::new(&graph, &Backend::Cpu.typical(), &CompileOptions::default()).unwrap().warnings().len(), 1);
}

/// Loads a graph of one launch of `main.wesl`, among these files.
fn with_modules(files: &[(&str, &str)], defines: &str) -> kernweld::Result<Graph> {
    let folder = tempfile::tempdir().unwrap();
    std::fs::create_dir(folder.path().join("lib")).unwrap();
    let graph = format!(
        r#"buffers.out = {{ type = "u32", shape = [1], role = "output" }}
        nodes = [{{ kernel = "main.wesl:main", threads = [1], defines = {{ {defines} }} }}]"#
    );
    for (name, text) in files.iter().chain([&("graph.toml", &*graph)]) {
        std::fs::write(folder.path().join(name), text).unwrap();
    }
    Graph::load(folder.path().join("graph.toml"))
}

const IMPORTER: (&str, &str) = (
    "main.wesl",
    "import package::lib::maths::scaled;
    @group(0) @binding(0) var<storage, read_write> out: array<u32>;
    fn factor() -> u32 { return 1; }
    @compute @workgroup_size(1) fn main() { out[0] = scaled(2) + factor(); }",
);

#[test]
fn imports_and_conditions_choose_the_code() {
    let maths = "@if(LARGE) fn factor() -> u32 { return 100; }
        @if(!LARGE) fn factor() -> u32 { return 10; }
        fn scaled(x: u32) -> u32 { return x * factor(); }";
    for (defines, expected) in [("LARGE = true", 201_u32), ("LARGE = false", 21)] {
        let graph = with_modules(&[IMPORTER, ("lib/maths.wesl", maths)], defines).unwrap();
        let mut program = kernweld::Device::open("reference").unwrap().compile(&graph).unwrap();
        program.run().unwrap();
        assert_eq!(program.read::<u32>("out").unwrap(), [expected]);
    }
}

/// What `scaled(2)` gives, where `maths` declares it.
fn scaled_two(maths: &str, defines: &str) -> u32 {
    let files = [IMPORTER, ("lib/maths.wesl", maths), ("lib/five.wesl", "const FIVE = 5u;")];
    let graph = with_modules(&files, defines).unwrap_or_else(|error| panic!("{error}"));
    let mut program = kernweld::Device::open("reference").unwrap().compile(&graph).unwrap();
    program.run().unwrap();
    program.read::<u32>("out").unwrap()[0] - 1
}

#[test]
fn conditions_choose_among_blocks_of_declarations() {
    let maths = "@if(D) import package::absent::FIVE;
        @else import super::five::FIVE;
        @if(A && (B || !C)) { // }
            struct Pair { @if(D) first: absent, second: u32 }
            @if(B) { const BASE = 10u; } @else const BASE = 20u;
            fn base() -> u32 { return Pair(BASE).second; }
        }
        @elif(B) fn base() -> u32 { return 30; }
        @elif /* ) */ (C) {
            fn base() -> u32 { return 8 * FIVE; }
            @if(false) {}
        }
        @else { fn base() -> u32 { return 50; } }
        @if(D) { const FIVE = package::absent::SIX; }
        fn scaled(x: u32) -> u32 { return x * base(); }";
    let cases = [("A = true, B = true", 20), ("A = true", 40), ("B = true", 60), ("A = true, C = true", 80), ("", 100)];
    for (defines, expected) in cases {
        assert_eq!(scaled_two(maths, defines), expected, "{defines}");
    }
}

#[test]
fn a_block_of_statements_under_a_condition_has_no_scope() {
    let maths = "const factor = 3u;
        fn scaled(x: u32, @if(C) absent: u32) -> u32 {
            @if(A) { let factor = 10u; } @elif(B) { @if(A) let factor = 0u; @else { let factor = 20u; } }
            { let factor = 0u; }
            var sum = 0u;
            loop {
                switch x { @if(C) case 2u: { return 0; } default: { @if(!C) { sum += x * factor; } } }
                continuing { @if(C) { sum = 0; } break if true; }
            }
            return sum;
        }";
    for (defines, expected) in [("A = true, B = true", 20), ("B = true", 40), ("", 6)] {
        assert_eq!(scaled_two(maths, defines), expected, "{defines}");
    }
}

#[test]
fn a_fault_in_or_around_a_block_is_shown_at_its_place() {
    for (lines, place, message) in [
        ("@if(\ntrue) {\n  fn f() -> u32 { return 1.5f; }\n}", "4:26", "f32"),
        ("@if(false) {\n  const = 1;\n}", "3:9", "unexpected token"),
        ("@if(A) {\n  const N = 1 }", "3:15", "unexpected token `}`"),
        ("@if(A) {\n  import super::other::N;\n}", "3:3", "unexpected token `import`"),
        ("@if(A) {\n  const N = 1;", "2:8", "never closed"),
        ("@if(A) {}\n}", "3:1", "unexpected token `}`"),
        ("@if(A) {} const N = 1;\n@else {}", "3:1", "does not follow"),
        ("@if(A) { @else {} }", "2:10", "does not follow"),
        ("@if(A) {} @else {} @elif(B) {}", "2:20", "does not follow"),
        ("@if(A == 1) {}", "2:1", "a condition is made of"),
        ("@if(A &&) {}", "2:1", "a condition is made of"),
        ("@if(A) @if(B) const N = 1;", "2:8", "a second condition"),
    ] {
        let maths = format!("fn scaled(x: u32) -> u32 {{ return f(); }}\n{lines}");
        let error = with_modules(&[IMPORTER, ("lib/maths.wesl", &maths)], "").unwrap_err().to_string();
        assert!(error.contains(&format!("maths.wesl:{place}")) && error.contains(message), "{lines}: {error}");
    }
}

#[test]
fn a_fault_in_a_module_is_shown_in_its_own_file() {
    let mistyped = [IMPORTER, ("lib/maths.wesl", "\n\nfn scaled(x: u32) -> u32 { return x * 1.5f; }")];
    let circular = [
        IMPORTER,
        ("lib/maths.wesl", "fn scaled(x: u32) -> u32 { return package::lib::back::again(x); }"),
        ("lib/back.wesl", "import super::maths::scaled;\nfn again(x: u32) -> u32 { return scaled(x); }"),
    ];
    for (files, parts) in [
        (&mistyped[..], ["maths.wesl:3:", "x * 1.5f"]),
        (&[IMPORTER], ["main.wesl:1:", "maths"]),
        (&[IMPORTER, ("lib/maths.wesl", "fn other() {}")], ["main.wesl:", "scaled"]),
        (&circular, [".wesl:", "itself"]),
    ] {
        let error = with_modules(files, "").unwrap_err().to_string();
        assert!(parts.iter().all(|part| error.contains(part)), "{parts:?} are not all in {error}");
    }
}

#[test]
fn numbers_in_a_module_are_those_of_wgsl() {
    let maths = |body| format!("fn scaled(x: u32) -> u32 {{ return {body}; }}");
    let graph = with_modules(&[IMPORTER, ("lib/maths.wesl", &maths("u32(0x1p3f - 1.0 + .5) * x"))], "").unwrap();
    let mut program = kernweld::Device::open("reference").unwrap().compile(&graph).unwrap();
    program.run().unwrap();
    assert_eq!(program.read::<u32>("out").unwrap(), [15]);
    for body in ["u32(4294967296u)", "u32(0x1p99999999999)"] {
        let error = with_modules(&[IMPORTER, ("lib/maths.wesl", &maths(body))], "").unwrap_err().to_string();
        assert!(error.contains("maths.wesl:1:") && error.contains(body), "{error}");
    }
}

#[test]
fn an_import_does_not_hide_a_declaration() {
    let both = format!("{}\nfn scaled(x: u32) -> u32 {{ return 0; }}", IMPORTER.1);
    let error = with_modules(&[("main.wesl", &both), ("lib/maths.wesl", "fn scaled(x: u32) -> u32 { return x; }")], "");
    assert!(error.unwrap_err().to_string().contains("`scaled` is imported where that name is already taken"));
}
