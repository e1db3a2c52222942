//! Graph files that call others.

use crate::Folder;

const ARRAYS: &str = "sizes.n = 3
buffers.src = { type = 'f32', shape = ['n'], role = 'input' }
buffers.dst = { type = 'f32', shape = ['n'], role = 'output' }
";
const PASSED: &str = "src = 'src', dst = 'dst'";

/// `g.toml` calls `middle.toml`, which has these nodes and may call `scale.toml`.
fn folder(nodes: &str) -> Folder {
    let folder = Folder::with_graph(&format!("{ARRAYS}nodes = [{{ graph = 'middle.toml', args = {{ {PASSED} }} }}]"));
    folder
        .write("middle.toml", format!("{ARRAYS}buffers.grid = {{ type = 'f32', shape = [2, 3] }}\nnodes = [{nodes}]"));
    folder.write("scale.toml", crate::SCALE);
    folder
}

#[test]
fn a_mistake_shows_its_line_and_the_chain_of_calls() {
    let cases = r"
        graph = 'scale.toml', args = { src = 'src', dst = 'dst[0..2]' } => shape
        graph = 'scale.toml', args = { src = 'src', dst = 'dst as u32' } => u32
        graph = 'scale.toml', args = { src = 'src', dst = 'src' } => input
        graph = 'scale.toml', args = { dst = 'dst' } => `src`
        graph = 'scale.toml', args = { src = 'src', dts = 'dst' } => did you mean `dst`?
        graph = 'scale.toml', args = { src = 'src', dst = 'dst', n = 4 } => shape
        graph = 'scale.toml', args = { src = 'src', dst = 'grid[0, 1, 2]' } => 3 is too many indices
        graph = 'middle.toml', args = { src = 'src', dst = 'dst' } => never ends
        graph = 'middle.toml', args = { src = 'src', dst = 'grid[1]' } => never ends";
    for case in cases.trim().lines() {
        let (call, message) = case.trim().split_once(" => ").unwrap();
        let error = folder(&format!("{{ {call} }}")).refuses("explain g.toml", message);
        assert!(error.contains("middle.toml:5:") && error.contains("g.toml:4") && error.len() < 2000, "{error}");
    }
}

#[test]
fn recursion_that_does_not_end_is_refused_however_it_branches() {
    for calls in [1, 2] {
        let call = "{ graph = 'g.toml', args.depth = 'depth + 1' },".repeat(calls);
        let error = Folder::with_graph(&format!("sizes.depth = 0\nnodes = [{call}]")).refuses("run g.toml", "256");
        assert!(error.contains("g.toml:2:") && error.len() < 2000, "{error}");
    }
    let call = "{ graph = 'g.toml', args.depth = 'depth + 1' },".repeat(2);
    let tree = format!("sizes.depth = 0\nnodes = [{{ when = 'depth < 60', body = [{call}] }}]");
    Folder::with_graph(&tree).refuses("run g.toml", "100000");
}

#[test]
fn the_state_of_a_call_has_a_name_on_the_command_line() {
    let folder = Folder::with_graph("nodes = [{ graph = 'tally.toml' }, { graph = 'tally.toml', args.gain = 3.0 }]");
    folder.write(
        "tally.toml",
        "params.gain = 2.0\nbuffers.dst = { type = 'f32', shape = [2], role = 'state', data = [1, 2] }
        nodes = [{ kernel = 'k.wgsl:scale', groups = [1], args.src = 'dst' }]",
    );
    folder.succeeds("run g.toml --out tally.dst=first.npy");
    folder.succeeds("run g.toml --in tally#2.dst=first.npy --out tally#2.dst=second.npy");
    assert_eq!([folder.array::<f32>("first.npy"), folder.array("second.npy")], [[2.0, 4.0], [6.0, 12.0]]);
}
