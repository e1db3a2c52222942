//! What `explain` shows.

use crate::{Folder, SCALE};

const TWICE: &str = "
buffers.src = { type = 'f32', shape = [4096], role = 'input' }
buffers.dst = { type = 'f32', shape = [2, 4096], role = 'output' }
nodes = [
    { graph = 'sorted.toml', args = { src = 'src', dst = 'dst[0]' } },
    { graph = 'sorted.toml', args = { src = 'dst[0]', dst = 'dst[1]' } },
]";
const SORTED: &str = "
buffers.src = { type = 'f32', shape = [4096], role = 'input' }
buffers.dst = { type = 'f32', shape = [4096], role = 'output' }
buffers.work = { type = 'f32', shape = [4096] }
nodes = [
    { kernel = 'k.wgsl:scale', threads = [4096], args = { dst = 'work', gain = 2.0 } },
    { op = 'scan', args = { input = 'work', output = 'work' } },
    { kernel = 'k.wgsl:scale', threads = [4096], args = { src = 'work', gain = 3.0 } },
]";

fn twice() -> Folder {
    let folder = Folder::with_graph(TWICE);
    folder.write("sorted.toml", SORTED);
    folder
}

#[test]
fn it_plans_for_a_device_that_is_absent() {
    let folder = Folder::with_graph(SCALE);
    // No machine has both of the last two.
    for (device, language, word) in
        [("cuda", "cuda", "__global__"), ("metal", "wgsl", "@compute"), ("dx12", "wgsl", "@compute")]
    {
        assert!(folder.succeeds(&format!("explain g.toml --device {device}")).contains("scale"));
        assert!(folder.succeeds(&format!("explain g.toml --device {device} --emit {language}")).contains(word));
    }
    folder.refuses("explain g.toml --device cdua", "cuda");
}

#[test]
fn it_names_only_the_users_files() {
    for options in ["", "--json", "--emit dot", "--emit flow", "--emit ir", "--no-optimize"] {
        let text = twice().succeeds(&format!("explain g.toml --device cuda {options}"));
        assert!(text.contains("scan") && !text.contains(".rs"), "{text}");
    }
}

#[test]
fn it_tells_two_uses_apart() {
    let text = twice().succeeds("explain g.toml --no-optimize");
    for name in ["`sorted.scale`", "`sorted.scale#2`", "`sorted#2.scale`", "`sorted.work`", "`sorted#2.work`"] {
        assert!(text.contains(name.trim_matches('`')), "{name} is missing:\n{text}");
    }
}

#[test]
fn it_shows_the_flow_after_each_pass() {
    let text = twice().succeeds("explain g.toml --emit flow");
    let headings: Vec<_> = text.lines().filter(|line| line.contains("after ")).collect();
    assert!(headings.len() > 2 && headings[0].contains("lower"), "{text}");
}
