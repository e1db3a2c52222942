//! `--checkpoint`, `--every` and `--resume`, and states that set-up would overwrite.

use std::fs;
use std::path::Path;

use crate::Folder;

/// The `life` example as `g.toml`, on a small grid.
pub fn life() -> Folder {
    let example = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../examples/life");
    let folder = Folder::with_graph(&fs::read_to_string(example.join("graph.toml")).unwrap().replace("= 256", "= 24"));
    folder.write("kernels.wgsl", fs::read(example.join("kernels.wgsl")).unwrap());
    folder
}

/// Each run makes `a` into `gain * a + 1`, after a set-up that fills `b`.
const GROWTH: &str = r#"
sizes.n = 2
params.gain = 2.0
buffers.a = { type = "f32", shape = ["n"], role = "state" }
buffers.b = { type = "f32", shape = ["n"], role = "state" }
setup = [{ fill = "b", value = 100.0 }]
nodes = [{ kernel = "k.wgsl:scale", threads = ["n"], args = { src = "a", dst = "a", BIAS = 1 } }]
"#;

#[test]
fn life_goes_on_with_the_same_bits() {
    let folder = life();
    let outputs = |to: &str| format!("--out picture={to}/{{run}}.npy --out last_alive={to}.npy");
    folder.succeeds(&format!("run g.toml --set seed=7 --runs 20 {}", outputs("whole")));
    folder.succeeds(&format!("run g.toml --set seed=7 --runs 12 --checkpoint ck --every 5 {}", outputs("parts")));
    folder.succeeds(&format!("run g.toml --runs 3 --resume ck --checkpoint ck --no-optimize {}", outputs("parts")));
    folder.succeeds(&format!("run g.toml --runs 5 --resume ck --device auto {}", outputs("parts")));
    assert_eq!(folder.names("parts").len(), 20);
    for name in (0..20).map(|run| format!("/{run}.npy")).chain([".npy".into()]) {
        assert!(folder.read(&format!("whole{name}")) == folder.read(&format!("parts{name}")), "{name}");
    }
    assert!(folder.array::<u32>("whole.npy").contains(&20));
}

#[test]
fn settings_and_given_states_carry_over() {
    let folder = Folder::with_graph(GROWTH);
    folder.write_npy("a.npy", "|u1", "'shape': (3,)", &[0, 1, 2]);
    folder.write_npy("other.npy", "|u1", "'shape': (3,)", &[9, 9, 9]);
    folder.succeeds("run g.toml --set gain=3 --in a=a.npy --checkpoint ck");
    assert_eq!(folder.array::<f32>("ck/kernweld-states-1/a.npy"), [1.0, 4.0, 7.0]);
    for (options, expected) in [
        ("", [4.0, 13.0, 22.0]),
        ("--set gain=3 --in a=a.npy --random 1", [4.0, 13.0, 22.0]),
        ("--set gain=2", [3.0, 9.0, 15.0]),
    ] {
        folder.succeeds(&format!("run g.toml --resume ck --out a=out.npy {options}"));
        assert_eq!(folder.array::<f32>("out.npy"), expected, "{options}");
    }
    folder.refuses("run g.toml --resume ck --in a=other.npy", "`--in a=other.npy` would be lost");
    folder.refuses("run g.toml --resume ck --set n=4", "the size `n` is 3 there, and 4 here");
    folder.refuses("run g.toml g.toml --checkpoint ck", "a checkpoint is of one graph");
    folder.refuses("run g.toml --every 2", "--checkpoint");
    folder.refuses("run g.toml --checkpoint g.toml", "it is a file");
}

#[test]
fn inputs_go_on_with_their_run() {
    let folder = Folder::with_graph(
        r#"buffers.x = { type = "f32", shape = [1, 1], role = "input", data = [0] }
        buffers.a = { type = "f32", shape = [1, 1], role = "state" }
        nodes = [{ copy = "x", to = "a" }]"#,
    );
    image::ImageBuffer::<image::Luma<u16>, _>::from_raw(1, 1, vec![7]).unwrap().save(folder.path("0.png")).unwrap();
    image::GrayImage::from_raw(1, 1, vec![2]).unwrap().save(folder.path("1.png")).unwrap();
    folder.succeeds("run g.toml --in x={run}.png --checkpoint ck");
    fs::remove_file(folder.path("0.png")).unwrap();
    folder.refuses("run g.toml --resume ck", "give `--in x=FILE` again");
    folder.succeeds("run g.toml --in x={run}.png --resume ck --out a=out.png");
    assert_eq!(image::open(folder.path("out.png")).unwrap().as_luma16().unwrap().as_raw(), &[2 * 257]);
}

#[test]
fn only_what_changes_results_makes_another_graph() {
    let folder = Folder::with_graph(GROWTH);
    folder.succeeds("run g.toml --checkpoint ck");
    let kernels = String::from_utf8(folder.read("k.wgsl")).unwrap();
    fs::create_dir(folder.path("moved")).unwrap();
    folder
        .write("moved/new.wgsl", format!("/* a /* b */ */{} // c", kernels.replace(" = ", "=").replace('\n', "\r\n")));
    let named = GROWTH
        .replace("{ kernel = \"k.", "{ name = 'grow', kernel = \"new.")
        .replace("\"state\"", "'state', range = 'auto'");
    folder.write("moved/h.toml", format!("# The same.\nname = 'renamed'\n{named}"));
    folder.succeeds("run moved/h.toml --resume ck --out a=out.npy");
    assert_eq!(folder.array::<f32>("out.npy"), [3.0, 3.0]);

    for (from, to, message) in [
        ("BIAS = 1", "BIAS = 5", "its nodes, buffers or kernels differ"),
        ("n = 2", "n = 3", "`a` is f32 [2] there, and f32 [3] here"),
        ("buffers.b", "buffers.c = { type = 'u8', shape = [], role = 'state' }\nbuffers.b", "it lacks the state `c`"),
        ("\"state\" }\nsetup", "\"output\" }\nsetup", "it has the state `b`"),
    ] {
        folder.write("h.toml", GROWTH.replace(from, to));
        let said = folder.refuses("run h.toml --resume ck", message);
        assert!(said.contains("`ck`: it is from another graph, `g`"), "{said}");
    }
    folder.write("k.wgsl", kernels.replace("+ BIAS", "- BIAS"));
    folder.refuses("run g.toml --resume ck", "add `--allow-edits`");
    folder.succeeds("run g.toml --resume ck --allow-edits --out a=out.npy");
    assert_eq!(folder.array::<f32>("out.npy"), [1.0, 1.0]);
}

#[test]
fn a_damaged_or_newer_checkpoint_is_refused_by_name() {
    let folder = Folder::with_graph(GROWTH);
    folder.refuses("run g.toml --resume ck", "`ck`: there is none");
    folder.succeeds("run g.toml --checkpoint ck");
    for name in ["kernweld-checkpoint.json", "kernweld-states-1/a.npy"] {
        let path = format!("ck/{name}");
        let whole = folder.read(&path);
        for at in 0..whole.len() {
            let mut flipped = whole.clone();
            flipped[at] ^= 1 << (at % 8);
            for damaged in [&flipped, &whole[..at]] {
                folder.write(&path, damaged);
                assert!(kernweld::Checkpoint::open(folder.path("ck")).is_err(), "{name} at {at}");
            }
        }
        folder.refuses("run g.toml --resume ck", &format!("`ck`: it is damaged: `{name}`"));
        fs::remove_file(folder.path(&path)).unwrap();
        folder.refuses("run g.toml --resume ck", &format!("`{name}` is missing"));
        folder.write(&path, whole);
    }
    let manifest = String::from_utf8(folder.read("ck/kernweld-checkpoint.json")).unwrap();
    folder.write("ck/kernweld-checkpoint.json", manifest.replace("\"version\": 1", "\"version\": 2"));
    for option in ["--resume", "--checkpoint"] {
        folder.refuses(&format!("run g.toml {option} ck"), "`ck`: its format is version 2, which is newer");
    }
}

#[test]
fn leftovers_go_and_the_users_files_stay() {
    let folder = Folder::with_graph(GROWTH);
    folder.succeeds("run g.toml --checkpoint ck --out a=ck/a.npy");
    fs::create_dir(folder.path("ck/kernweld-states-2")).unwrap();
    for name in ["kernweld-states-2/a.npy", "kernweld-states-2/manifest.draft", "kernweld-states-1/mine.npy"] {
        folder.write(&format!("ck/{name}"), "cut sho");
    }
    folder.succeeds("run g.toml --resume ck --checkpoint ck");
    assert_eq!(folder.names("ck"), ["a.npy", "kernweld-checkpoint.json", "kernweld-states-1", "kernweld-states-2"]);
    assert_eq!(folder.names("ck/kernweld-states-1"), ["mine.npy"]);
    assert_eq!(folder.names("ck/kernweld-states-2"), ["a.npy", "b.npy"]);
}

#[test]
fn a_failed_run_keeps_the_runs_before_it() {
    let folder = Folder::with_graph(crate::SCALE);
    for (run, value) in [(0, 1.0_f64), (1, 2.0), (2, 1e300)] {
        folder.write_npy(&format!("{run}.npy"), "<f8", "'shape': (1,)", &value.to_le_bytes());
    }
    folder.refuses("run g.toml --in src={run}.npy --out dst=out/{run}.npy --runs 3 --checkpoint ck", "cannot hold");
    assert_eq!(folder.names("out"), ["0.npy", "1.npy"]);
    assert_eq!(kernweld::Checkpoint::open(folder.path("ck")).unwrap().next_run(), 2);
}

#[test]
#[cfg(unix)]
fn a_checkpoint_is_never_ahead_of_the_files() {
    let folder = Folder::with_graph(
        "buffers.large = { type = 'f32', shape = [100000], role = 'output' }
        nodes = [{ fill = 'large', value = 1 }]",
    );
    // The limit on a file's size stands for a full disk. It leaves room for a checkpoint.
    let script = "trap '' XFSZ; ulimit -f 50; exec \"$0\" run g.toml --device reference --runs 5 --every 1 \
        --checkpoint ck --out 'large={run}.npy'";
    let mut shell = std::process::Command::new("sh");
    let output =
        shell.args(["-c", script, env!("CARGO_BIN_EXE_kernweld")]).current_dir(folder.path("")).output().unwrap();
    assert!(!output.status.success() && !folder.path("0.npy").exists());
    assert_eq!(kernweld::Checkpoint::open(folder.path("ck")).unwrap().next_run(), 0);
}

#[test]
fn another_seed_is_refused_and_a_replaced_checkpoint_noted() {
    let folder = Folder::with_graph(crate::SCALE);
    folder.succeeds("run g.toml --set n=2 --random 1 --runs 3 --checkpoint ck");
    folder.refuses("run g.toml --random 2 --resume ck", "had `--random 1`");
    folder.succeeds("run g.toml --random 1 --resume ck");
    let (_, said) = folder.exits(0, "run g.toml --set n=2 --random 2 --checkpoint ck");
    assert!(said.contains("replaces the checkpoint of 3 runs"), "{said}");
}

#[test]
fn set_up_is_judged_without_padding_and_beyond_its_clamps() {
    let folder = Folder::with_graph(
        "buffers.p = { type = 'f32', shape = [1, 4], role = 'state' }
        setup = [{ kernel = 's.wgsl:start', groups = [1] }]
        nodes = []",
    );
    folder.write_npy("p.npy", "|u1", "'shape': (1, 4)", &[5, 6, 7, 0]);
    let start = |value: &str| {
        let function = format!("@compute @workgroup_size(1) fn start() {{ p[0] = {value}; }}");
        folder.write("s.wgsl", format!("var<storage, read_write> p: array<vec3f>; {function}"));
    };
    start("vec3(2.0)");
    folder.refuses("run g.toml --in p=p.npy", "set-up overwrites `p`");
    start("max(p[0], vec3(273.0))");
    folder.succeeds("run g.toml --in p=p.npy");
}

#[test]
fn set_up_may_change_a_given_state_and_may_not_discard_it() {
    let scale = |src| format!("{{ kernel = 'k.wgsl:scale', threads = ['n'], args = {{ src = '{src}', dst = 'b' }} }}");
    let with_setup = |nodes: &str| {
        let folder = Folder::with_graph(&GROWTH.replace(r#"{ fill = "b", value = 100.0 }"#, nodes));
        folder.write_npy("b.npy", "|u1", "'shape': (2,)", &[5, 6]);
        folder
    };
    for (nodes, node) in [
        ("{ fill = 'b', value = 100.0 }", "`fill b`"),
        (&scale("a"), "`scale`"),
        (&format!("{{ copy = 'a', to = 'b' }}, {}", scale("b")), "`scale`"),
        ("{ op = 'random', args = { output = 'b', seed = 1 } }", "random"),
        ("{ repeat = 'n', counter = 'i', body = [{ fill = 'b[i..i + 1]', value = 3 }] }", "fill b"),
    ] {
        let folder = with_setup(nodes);
        let said = folder.refuses("run g.toml --in b=b.npy", "set-up overwrites `b`");
        assert!(said.lines().next().unwrap().contains(node) && said.contains("--resume"), "{said}");
        folder.succeeds("run g.toml --random 1");
    }
    for (nodes, expected) in [
        (&*scale("b"), [10.0, 12.0]),
        ("{ fill = 'b[0..1]', value = 3 }", [3.0, 6.0]),
        ("{ copy = 'b', to = 'a' }, { fill = 'b', value = 3 }", [3.0, 3.0]),
    ] {
        let folder = with_setup(nodes);
        folder.succeeds("run g.toml --in b=b.npy --out b=out.npy");
        assert_eq!(folder.array::<f32>("out.npy"), expected, "{nodes}");
    }
    let folder = life();
    folder.succeeds("run g.toml --out cells=cells.npy");
    folder.refuses("run g.toml --in cells=cells.npy", "set-up overwrites `cells` in `sow`");
}
