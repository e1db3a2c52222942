//! Graph files that call each other.

use kernweld::prelude::*;
use kernweld::{Checkpoint, GraphCall, GraphFile};
use tempfile::TempDir;

use crate::devices::{ALL, Outcome, cases};
use crate::programs::both;

cases![
    arguments_bind_buffers_sizes_and_params on ALL,
    temporaries_and_outputs_start_each_call_as_zero on ALL,
    an_input_is_read_as_the_call_found_it on ALL,
    a_state_that_is_left_out_belongs_to_its_call on ALL,
    a_call_in_setup_follows_the_nodes_before_it on ALL,
    structs_are_passed_as_numbers_are on &["reference"],
    recursion_ends_by_sizes on ALL,
    mistakes_are_refused_in_few_words on &["reference"],
    a_checkpoint_keeps_the_states_of_calls on &["reference"],
    the_builder_calls_files on &["reference"],
    what_is_left_out_by_mistake_gets_a_warning on &["reference"],
];

const KERNELS: &str = "
var<storage, read_write> y: array<i32>; var<storage, read> x: array<i32>; var<uniform> gain: i32; var<uniform> n: i32;
var<storage, read> weights: array<i32>;
@compute @workgroup_size(1) fn scale(@builtin(global_invocation_id) id: vec3u) { y[id.x] += gain * x[id.x] + 100 * n; }
@compute @workgroup_size(1) fn add(@builtin(global_invocation_id) id: vec3u) { y[id.x] += x[id.x]; }
@compute @workgroup_size(1) fn reverse(@builtin(global_invocation_id) id: vec3u) { y[id.x] = x[arrayLength(&y) - 1 - id.x]; }
@compute @workgroup_size(1) fn weigh(@builtin(global_invocation_id) id: vec3u) { y[id.x] = weights[id.x]; }
";

const X_AND_Y: &str = "sizes.n = 1
    buffers.x = { type = 'i32', shape = ['n'], role = 'input' }
    buffers.y = { type = 'i32', shape = ['n'], role = 'output' }";

/// Each has the buffers `x` and `y`.
const CALLEES: [(&str, &str); 7] = [
    ("scale", "params = { base = 1, gain = '2 * base' }\nnodes = [{ kernel = '../k:scale', threads = ['n'] }]"),
    ("reverse", "nodes = [{ kernel = '../k:reverse', threads = ['n'] }]"),
    ("weigh", "params.weights = [1]\nnodes = [{ kernel = '../k:weigh', threads = ['n'] }]"),
    ("nothing", "nodes = []"),
    (
        "through",
        "buffers.t = { type = 'i32', shape = ['n'] }
        nodes = [{ kernel = '../k:add', threads = ['n'], args.y = 't' }, { kernel = '../k:add', threads = [1], args.x = 't' }]",
    ),
    (
        "total",
        "buffers.sum = { type = 'i32', shape = ['n'], role = 'state' }
        setup = [{ fill = 'sum', value = 1000 }]
        nodes = [{ kernel = '../k:add', threads = ['n'], args.y = 'sum' }, { copy = 'sum', to = 'y' }]",
    ),
    (
        "mirror",
        "nodes = [{ when = 'n == 1', body = [{ copy = 'x', to = 'y' }], otherwise = [
            { graph = 'mirror.toml', args = { x = 'x[0..n / 2]', y = 'y[n - n / 2..n]' } },
            { graph = 'mirror.toml', args = { x = 'x[n / 2..n]', y = 'y[0..n - n / 2]' } },
        ] }]",
    ),
];

/// `g.toml` has these nodes. Its `x` has the rows `[1, 2]` to `[7, 8]`, and its output `y` has that shape too.
fn folder(nodes: &str) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    let write = |name: &str, text: &str| std::fs::write(folder.path().join(name), text).unwrap();
    std::fs::create_dir(folder.path().join("lib")).unwrap();
    CALLEES.iter().for_each(|(name, text)| write(&format!("lib/{name}.toml"), &format!("{X_AND_Y}\n{text}")));
    write("k", KERNELS);
    let declarations = "params = { p = 4, list = [3, 4] }
        buffers.x = { type = 'i32', shape = [4, 2], role = 'input', data = [1, 2, 3, 4, 5, 6, 7, 8] }
        buffers.y = { type = 'i32', shape = [4, 2], role = 'output' }
        buffers.live = { type = 'u32', shape = [1], role = 'state', data = [3] }";
    write("g.toml", &format!("{declarations}\nnodes = [{nodes}]"));
    folder
}

fn load(folder: &TempDir) -> Graph {
    Graph::load(folder.path().join("g.toml")).unwrap_or_else(|error| panic!("{error}"))
}

/// `results` has `y` after each run.
#[track_caller]
fn expect(device: &Device, nodes: &str, results: &[[i32; 8]]) -> Outcome {
    for mut program in both(device, &load(&folder(nodes))) {
        assert!(program.check()?.passed(), "{nodes}");
        for y in results {
            program.run()?;
            assert_eq!(program.read::<i32>("y")?, y, "{nodes}");
        }
    }
    Ok(())
}

fn call(callee: &str, args: &str) -> String {
    format!("{{ graph = 'lib/{callee}.toml', args = {{ {args} }} }}")
}

fn looped(count: &str, body: &str) -> String {
    format!("{{ repeat = {count}, counter = 't', body = [{body}] }}")
}

fn arguments_bind_buffers_sizes_and_params(device: &Device) -> Outcome {
    expect(device, &call("scale", "x = 'x[1]', y = 'y[0]'"), &[[206, 208, 0, 0, 0, 0, 0, 0]])?;
    expect(device, &call("scale", "x = 'x[0..3]', y = 'y[4..7]', base = 'p'"), &[[0, 0, 0, 0, 308, 316, 324, 0]])?;
    let rows = call("scale", "x = 'x[t]', y = 'y[t + 1]', base = 't - live[0]'");
    expect(device, &looped("'p'", &rows), &[[0, 0, 194, 188, 188, 184, 190, 188]])?;
    let lists = [
        call("weigh", "x = 'x[0]', y = 'y[0]', weights = 'list'"),
        call("weigh", "x = 'x[0]', y = 'y[1]', weights = ['p', 9]"),
    ];
    expect(device, &lists.join(", "), &[[3, 4, 4, 9, 0, 0, 0, 0]])?;
    // A range that stretches gives the callee the shape of all that it can be, and the length that it has.
    expect(device, &call("reverse", "x = 'x[0..live[0]]', y = 'y[0..live[0]]'"), &[[3, 2, 1, 0, 0, 0, 0, 0]])?;
    // A size that follows a counter unrolls its loop.
    let growing = call("scale", "n = 't + 1', x = 'x[0..t + 1]', y = 'y[2 * t..3 * t + 1]'");
    expect(device, &looped("3", &growing), &[[102, 0, 202, 204, 302, 304, 306, 0]])
}

fn temporaries_and_outputs_start_each_call_as_zero(device: &Device) -> Outcome {
    let nines = "{ fill = 'y', value = 9 }";
    expect(
        device,
        &format!("{nines}, {}", looped("'p'", &call("through", "x = 'x[t]', y = 'y[1]'"))),
        &[[9, 9, 7, 0, 9, 9, 9, 9]; 2],
    )?;
    expect(
        device,
        &format!("{nines}, {}", looped("3", &call("through", "x = 'x[t]', y = 'y[t]'"))),
        &[[1, 0, 3, 0, 5, 0, 9, 9]],
    )?;
    expect(device, &format!("{nines}, {}", call("nothing", "x = 'x[0]', y = 'y[2]'")), &[[9, 9, 9, 9, 0, 0, 9, 9]])
}

fn an_input_is_read_as_the_call_found_it(device: &Device) -> Outcome {
    let copy = "{ copy = 'x', to = 'y' }";
    expect(
        device,
        &format!("{copy}, {}", call("reverse", "x = 'y[0..5]', y = 'y[1..6]'")),
        &[[1, 5, 4, 3, 2, 1, 7, 8]],
    )?;
    expect(
        device,
        &format!("{copy}, {}", looped("'p'", &call("reverse", "x = 'y[t]', y = 'y[3 * t / 2]'"))),
        &[[2, 1, 4, 3, 5, 6, 6, 5]],
    )?;
    for (args, y) in [
        ("x = 'y[t]', y = 'y[t + 1]'", [1, 2, 2, 1, 1, 2, 2, 1]),
        ("x = 'y[t % 2]', y = 'y[(t + 1) % 2]'", [1, 2, 2, 1, 5, 6, 7, 8]),
    ] {
        let nodes = format!("{copy}, {}", looped("'p'", &call("reverse", args)));
        expect(device, &nodes, &[y])?;
        assert_eq!(load(&folder(&nodes)).buffers().count(), 3, "rows that differ need no copy");
    }
    Ok(())
}

fn totals() -> String {
    [call("total", "x = 'x[0]', y = 'y[0]'"), looped("3", &call("total", "x = 'x[t]', y = 'y[t + 1]'"))].join(", ")
}

fn a_state_that_is_left_out_belongs_to_its_call(device: &Device) -> Outcome {
    let results = [[1001, 1002, 1001, 1002, 1004, 1006, 1009, 1012], [1002, 1004, 1010, 1014, 1013, 1018, 1018, 1024]];
    expect(device, &totals(), &results)?;
    // It is one call, even if its loop is unrolled.
    let unroller = call("nothing", "n = 't', x = 'x[0..t]'");
    let unrolled = totals().replace("body = [", &format!("body = [{unroller}, "));
    expect(device, &unrolled, &results)?;

    let mut program = device.compile(&load(&folder(&totals())))?;
    program.run()?;
    assert_eq!([program.read::<i32>("total.sum")?, program.read("total#2.sum")?], [[1001, 1002], [1009, 1012]]);
    Ok(())
}

/// `g.toml` has this text in place of its own, and `lib/own.toml` has the other.
fn folder_of(text: &str, own: &str) -> TempDir {
    let folder = folder("");
    std::fs::write(folder.path().join("g.toml"), text).unwrap();
    std::fs::write(folder.path().join("lib/own.toml"), own).unwrap();
    folder
}

fn a_call_in_setup_follows_the_nodes_before_it(device: &Device) -> Outcome {
    let own = format!(
        "{X_AND_Y}\nbuffers.sum = {{ type = 'i32', shape = ['n'], role = 'state' }}
        setup = [{{ kernel = '../k:add', threads = ['n'], args.y = 'sum' }}]\nnodes = [{{ copy = 'sum', to = 'y' }}]"
    );
    let once = call("own", "x = 's[0]', y = 's[1]'");
    for nodes in [looped("3", &once), once] {
        let text = format!(
            "buffers.s = {{ type = 'i32', shape = [2], role = 'state' }}\nsetup = [{{ fill = 's[0]', value = 4 }}, {nodes}]"
        );
        for mut program in both(device, &load(&folder_of(&text, &own))) {
            program.run()?;
            assert_eq!(program.read::<i32>("s")?, [4, 4], "{nodes}");
        }
    }
    Ok(())
}

fn structs_are_passed_as_numbers_are(device: &Device) -> Outcome {
    let own = "sizes.n = 0
        buffers.items = { type = '../pair:Pair', shape = ['n'], role = 'input' }
        buffers.count = { type = 'i32', shape = [], role = 'output' }
        nodes = [{ fill = 'count', value = 'n' }]";
    for (view, count) in [("pairs[1]", 3), ("pairs[1, 2]", 1), ("pairs[0..6]", 6), ("pairs[1..3]", 2)] {
        let text = format!(
            "buffers.pairs = {{ type = 'pair:Pair', shape = [2, 3] }}
            buffers.y = {{ type = 'i32', shape = [1], role = 'output' }}\nnodes = [{}]",
            call("own", &format!("items = '{view}', count = 'y'"))
        );
        let folder = folder_of(&text, own);
        std::fs::write(folder.path().join("pair"), "struct Pair { a: f32, b: u32 }")?;
        let mut program = device.compile(&load(&folder))?;
        program.run()?;
        assert_eq!(program.read::<i32>("y")?, [count], "{view}");
    }
    Ok(())
}

fn mistakes_are_refused_in_few_words(_: &Device) -> Outcome {
    let caller = "params.p = 1\nbuffers.t1 = { type = 'u32', shape = [2, 1] }\nbuffers.s = { type = 'u32', shape = [2, 1], role = 'state' }";
    let states = "sizes.size = 1\nparams.q = 1\nbuffers.a = { type = 'u32', shape = [1], role = 'state' }
        buffers.b = { type = 'u32', shape = [1], role = 'state' }";
    let setup = "setup = [{ fill = 'a', value = 'q' }]";
    let chase = (0..40).fold("q".to_owned(), |index, _| format!("a[{index}]"));
    let cases = [
        ("a = 's[t]'", setup, "set-up depends on the caller's counter `t`"),
        ("a = 's[t]', size = 't / 2'", setup, "set-up depends on the caller's counter"),
        ("q = 't', size = 't / 2'", setup, "set-up depends on the caller's counter"),
        ("q = 't1[0, 0]'", setup, "set-up depends on the caller's `t1`"),
        ("a = 's[t]', b = 's[t]'", "nodes = []", "`a` and `b`, which overlap"),
        ("", "sizes.n = 'a.shape[0]'", "not known until `a` is declared"),
        ("", "nodes = [{ graph = '../lib/own.toml' }]", "never ends"),
        ("q = 'p'", "nodes = [{ graph = 'own.toml', args.q = 'q * q' }]", "more than 100000 terms"),
        ("a = 's[t]', q = 'p'", &format!("nodes = [{{ fill = 'b', value = '{chase}' }}]"), "more than 100000 terms"),
    ];
    for (args, nodes, message) in cases {
        let text = format!("{caller}\nnodes = [{}]", looped("2", &call("own", args)));
        let folder = folder_of(&text, &format!("{states}\n{nodes}"));
        let error = Graph::load(folder.path().join("g.toml")).unwrap_err().to_string();
        assert!(error.contains(message) && error.len() < 2000, "{error}");
    }
    Ok(())
}

fn recursion_ends_by_sizes(device: &Device) -> Outcome {
    expect(device, &call("mirror", "x = 'x[0..7]', y = 'y[0..7]'"), &[[7, 6, 5, 4, 3, 2, 1, 0]])?;
    expect(device, &looped("'p'", &call("mirror", "x = 'x[t]', y = 'y[t + 1]'")), &[[0, 0, 2, 1, 4, 3, 6, 5]])
}

fn a_checkpoint_keeps_the_states_of_calls(device: &Device) -> Outcome {
    let folder = folder(&totals());
    let (saved, mut program) = (folder.path().join("saved"), device.compile(&load(&folder))?);
    program.run()?;
    program.save(&saved)?;
    program.run()?;
    let (checkpoint, mut resumed) = (Checkpoint::open(&saved)?, device.compile(&load(&folder))?);
    resumed.resume(&checkpoint)?;
    resumed.run()?;
    assert_eq!(resumed.read::<i32>("y")?, program.read::<i32>("y")?);

    let callee = folder.path().join("lib/total.toml");
    assert!(load(&folder).source_files().any(|file| file == callee));
    std::fs::write(&callee, std::fs::read_to_string(&callee)?.replace("1000", "1001"))?;
    assert!(checkpoint.check(&GraphFile::open(folder.path().join("g.toml"))?.build()?).is_err());
    Ok(())
}

fn the_builder_calls_files(device: &Device) -> Outcome {
    let (folder, mut graph) = (folder(""), Graph::new("calls"));
    let (rows, base) = (graph.state::<i32>("rows", [3, 2]), graph.param("base", 1));
    graph.set_contents(rows, &[1, 2, 0, 0, 0, 0]);
    graph.repeat(2, |graph, t| {
        let scale = GraphCall::new(folder.path().join("lib/scale.toml")).arg("base", base + t);
        graph.call(scale.arg("x", graph.view(rows, t)).arg("y", graph.view(rows, t + 1)));
    });
    let total = GraphCall::new(folder.path().join("lib/total.toml")).name("last");
    graph.call(total.arg("x", graph.view(rows, 2)).arg("y", graph.view(rows, 0)));
    let mut program = device.compile(&graph)?;
    program.run()?;
    assert_eq!(
        [program.read(rows)?, program.read("last.sum")?],
        [vec![2008, 2016, 202, 204, 1008, 1016], vec![2008, 2016]]
    );
    Ok(())
}

fn what_is_left_out_by_mistake_gets_a_warning(device: &Device) -> Outcome {
    let folder = folder(&call("scale", "x = 'x[0]'"));
    let path = folder.path().join("g.toml");
    std::fs::write(&path, std::fs::read_to_string(&path)?.replace("p = 4", "base = 4, gain = 1"))?;
    let program = device.compile(&load(&folder))?;
    let warnings = program.plan().warnings().concat();
    assert!(
        ["`base`", "`gain`", "`y`"].iter().all(|name| warnings.contains(&format!("leaves out {name}"))),
        "{warnings}"
    );
    Ok(())
}
