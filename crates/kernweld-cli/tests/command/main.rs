//! Runs the `kernweld` binary on the reference device, in a scratch folder.

mod bad_graphs;
mod cache;
mod calls;
mod checkpoints;
#[cfg(all(target_os = "linux", feature = "cuda"))]
mod cuda;
mod data_files;
mod diagnosis;
mod explain;
mod formats;
mod graphs;
mod help;
mod images;
mod options;
mod other_tools;
mod programs;
mod resizing;
mod selftest;
mod signals;

use std::fs;
use std::path::PathBuf;
use std::process::{Command, Output};

use tempfile::TempDir;

const KERNELS: &str = "
@group(0) @binding(0) var<storage, read_write> src: array<f32>;
@group(0) @binding(1) var<storage, read_write> dst: array<f32>;
@group(0) @binding(2) var<uniform> gain: f32;
struct Settings { offset: vec2f, count: u32 }
@group(0) @binding(3) var<uniform> settings: Settings;
@group(0) @binding(4) var<storage, read_write> done: u32;
override BIAS: f32 = 0;
override STEP: u32;

@compute @workgroup_size(4) fn scale(@builtin(global_invocation_id) id: vec3u) { dst[id.x] = gain * src[id.x] + BIAS; }
@compute @workgroup_size(1) fn shift() { dst[settings.count] = settings.offset.x + 10 * settings.offset.y; }
@compute @workgroup_size(1) fn stride() { dst[0] = f32(STEP); }
@compute @workgroup_size(1) fn finish() { done = u32(dst[2] > 0); }
@compute @workgroup_size(1) fn spin() { while dst[0] == 0 { dst[1] += 1; } }
fn helper() {}
";

/// `dst = gain * src`
const SCALE: &str = r#"
sizes.n = 3
params.gain = 2.0
buffers.src = { type = "f32", shape = ["n"], role = "input" }
buffers.dst = { type = "f32", shape = ["n"], role = "output" }
nodes = [{ kernel = "k.wgsl:scale", threads = ["n"] }]
"#;

struct Folder(TempDir);

impl Folder {
    /// Holds `g.toml` and `k.wgsl`.
    fn with_graph(graph: &str) -> Folder {
        let folder = Folder(tempfile::tempdir().unwrap());
        folder.write("g.toml", graph);
        folder.write("k.wgsl", KERNELS);
        folder
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// Of all that is in one of its folders, in order.
    fn names(&self, folder: &str) -> Vec<String> {
        let entries = self.path(folder).read_dir().unwrap();
        let mut names: Vec<_> = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
        names.sort();
        names
    }

    fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::write(self.path(name), contents).unwrap();
    }

    fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    /// Writes a `.npy` file by hand, so that its header can say anything.
    fn write_npy(&self, name: &str, dtype: &str, rest: &str, data: &[u8]) {
        let header = format!("{{'descr': '{dtype}', 'fortran_order': False, {rest}, }}\n");
        self.write(
            name,
            [b"\x93NUMPY\x01\x00", &(header.len() as u16).to_le_bytes()[..], header.as_bytes(), data].concat(),
        );
    }

    fn array<T: npyz::Deserialize>(&self, name: &str) -> Vec<T> {
        npyz::NpyFile::new(&self.read(name)[..]).unwrap().into_vec().unwrap()
    }

    fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_kernweld"));
        command.args(arguments.split_whitespace()).current_dir(self.0.path()).env("KERNWELD_DEVICE", "reference");
        command
    }

    /// Gives standard output and standard error.
    #[track_caller]
    fn exits(&self, status: i32, arguments: &str) -> (String, String) {
        let Output { status: found, stdout, stderr } = self.command(arguments).output().unwrap();
        let [stdout, stderr] = [stdout, stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        assert_eq!(found.code(), Some(status), "kernweld {arguments}\n{stdout}\n{stderr}");
        (stdout, stderr)
    }

    #[track_caller]
    fn succeeds(&self, arguments: &str) -> String {
        self.exits(0, arguments).0
    }

    /// Expects exit status 2, nothing on standard output, and a message with this in it.
    #[track_caller]
    fn refuses(&self, arguments: &str, message: &str) -> String {
        let (stdout, stderr) = self.exits(2, arguments);
        assert!(stdout.is_empty() && stderr.contains(message), "kernweld {arguments}\nwanted: {message}\n{stderr}");
        stderr
    }
}
