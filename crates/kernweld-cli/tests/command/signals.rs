//! Ctrl-C, `SIGTERM` and `kill -9`. No test times anything: a command that does not stop would never end.

use std::io::Read;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use kernweld::Checkpoint;

use crate::Folder;
use crate::checkpoints::life;
use system::{SIGINT, SIGKILL, SIGTERM};

#[cfg(unix)]
mod system {
    use std::os::unix::process::ExitStatusExt;
    use std::process::{Child, Command, ExitStatus};

    pub use libc::{SIGINT, SIGKILL, SIGTERM};

    pub fn prepare(_: &mut Command) {}

    pub fn send(child: &mut Child, signal: i32) {
        // SAFETY: the process is a child that has not been waited for, so its id is still its own.
        unsafe { libc::kill(child.id() as i32, signal) };
    }

    pub fn ended_by(status: ExitStatus) -> Option<i32> {
        status.signal()
    }
}

/// Ctrl-Break stands for both gentle signals, since only it can be sent to one process. A signal is its exit status.
#[cfg(windows)]
mod system {
    use std::os::windows::process::CommandExt;
    use std::process::{Child, Command, ExitStatus};

    pub use windows_sys::Win32::Foundation::{STATUS_CONTROL_C_EXIT as SIGINT, STATUS_CONTROL_C_EXIT as SIGTERM};
    use windows_sys::Win32::System::Console::{CTRL_BREAK_EVENT, GenerateConsoleCtrlEvent};

    pub const SIGKILL: i32 = 1;

    pub fn prepare(command: &mut Command) {
        command.creation_flags(windows_sys::Win32::System::Threading::CREATE_NEW_PROCESS_GROUP);
    }

    pub fn send(child: &mut Child, signal: i32) {
        if signal == SIGKILL {
            return child.kill().unwrap();
        }
        // SAFETY: it takes no pointer, and the group is the child's alone.
        assert_ne!(unsafe { GenerateConsoleCtrlEvent(CTRL_BREAK_EVENT, child.id()) }, 0, "there is no console");
    }

    pub fn ended_by(status: ExitStatus) -> Option<i32> {
        status.code()
    }
}

/// Kills its command if a test fails.
struct Running(Child);

impl Running {
    fn start(command: &mut Command) -> Running {
        system::prepare(command);
        Running(command.stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap())
    }

    fn wait_until(&mut self, mut is_ready: impl FnMut(&mut Child) -> bool) {
        let began = Instant::now();
        while !is_ready(&mut self.0) {
            assert!(began.elapsed() < Duration::from_secs(120), "the command hangs");
            std::thread::sleep(Duration::from_millis(1));
        }
    }

    /// Signals it once a file has appeared, and gives what it said.
    fn stop_after(mut self, folder: &Folder, file: &str, signal: i32) -> String {
        self.wait_until(|child| folder.path(file).exists() || child.try_wait().unwrap().is_some());
        if self.0.try_wait().unwrap().is_none() {
            system::send(&mut self.0, signal);
        }
        self.wait_until(|child| child.try_wait().unwrap().is_some());
        let mut said = String::new();
        self.0.stderr.take().unwrap().read_to_string(&mut said).unwrap();
        assert_eq!(system::ended_by(self.0.wait().unwrap()), Some(signal), "{said}");
        said
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

fn next_run(folder: &Folder) -> u64 {
    Checkpoint::open(folder.path("ck")).unwrap().next_run()
}

/// `a` counts the runs. The third never ends, once it has added to `a`.
const ENDLESS: &str = r#"
counter = "run"
params.last = 2
buffers.a = { type = "f32", shape = [1], role = "state" }
buffers.b = { type = "f32", shape = [2], role = "output" }
nodes = [
    { kernel = "k.wgsl:scale", groups = [1], args = { src = "a", dst = "a", gain = 1, BIAS = 1 } },
    { fill = "b", value = "last - run" },
    { kernel = "k.wgsl:spin", groups = [1], args.dst = "b" },
]"#;

#[test]
fn a_signal_leaves_each_finished_frame_and_nothing_else() {
    for signal in [SIGINT, SIGTERM] {
        let folder = Folder::with_graph(ENDLESS);
        let command = &mut folder.command("run g.toml --runs 5000 --out a=frames/{run}.npy --out a=last.npy");
        Running::start(command).stop_after(&folder, "frames/1.npy", signal);
        assert_eq!(
            [folder.names("."), folder.names("frames")].concat(),
            ["frames", "g.toml", "k.wgsl", "0.npy", "1.npy"]
        );
        assert_eq!(folder.array::<f32>("frames/1.npy"), [2.0]);
    }
}

#[test]
fn a_signal_within_a_run_keeps_the_whole_runs_before_it() {
    let folder = Folder::with_graph(ENDLESS);
    let command = &mut folder.command("run g.toml --runs 9 --checkpoint ck --out a={run}.npy");
    let said = Running::start(command).stop_after(&folder, "1.npy", SIGINT);
    // On a slow machine, the last checkpoint that was staged may be an earlier one.
    let kept = next_run(&folder);
    assert!(kept <= 2 && said.contains(&format!("`--resume ck` goes on with run {kept}")), "{said}");
    assert_eq!(folder.names("ck").len(), 2);
    folder.succeeds("run g.toml --resume ck --set last=100 --out a=out.npy");
    assert_eq!(folder.array::<f32>("out.npy"), [kept as f32 + 1.0]);
}

#[test]
fn outputs_are_in_place_before_timing_starts() {
    let folder = Folder::with_graph(ENDLESS);
    Running::start(&mut folder.command("run g.toml --time 1000 --out a=a.npy")).stop_after(&folder, "a.npy", SIGINT);
    assert_eq!(folder.array::<f32>("a.npy"), [1.0]);
}

#[test]
fn life_survives_being_stopped_and_killed() {
    let folder = life();
    let mut resume = "";
    for (signal, more) in [(SIGKILL, 2), (SIGTERM, 1), (SIGKILL, 3), (SIGINT, 2), (SIGKILL, 1), (SIGKILL, 2)] {
        let awaited = format!("parts/{}.npy", more + if resume.is_empty() { 0 } else { next_run(&folder) });
        let every = if signal == SIGKILL { "--every 1" } else { "" };
        let options = format!("--runs 1000000 --checkpoint ck {every} {resume} --out cells=parts/{{run}}.npy");
        Running::start(&mut folder.command(&format!("run g.toml {options}"))).stop_after(&folder, &awaited, signal);
        resume = "--resume ck";
    }
    let runs = next_run(&folder) + 8;
    folder.succeeds(
        "run g.toml --runs 8 --resume ck --checkpoint ck --out cells=parts/{run}.npy --out picture=parts.npy",
    );
    folder.succeeds(&format!("run g.toml --runs {runs} --out cells=whole/{{run}}.npy --out picture=whole.npy"));
    for name in (0..runs).map(|run| format!("/{run}.npy")).chain([".npy".into()]) {
        assert!(folder.read(&format!("whole{name}")) == folder.read(&format!("parts{name}")), "{name}");
    }
    assert_eq!(folder.names("ck").len(), 2);
}

#[cfg(all(unix, feature = "cpu"))]
#[test]
fn a_signal_stops_the_compiler_and_its_children() {
    let folder = Folder::with_graph(ENDLESS);
    std::fs::create_dir(folder.path("tmp")).unwrap();
    assert!(Command::new("mkfifo").arg(folder.path("alive")).status().unwrap().success());
    // Its child holds the pipe open for as long as it lives.
    folder.write("cc", ": > \"$TMPDIR/object\"\n(: > started; sleep 100; echo outlived) > alive &\nwait\n");
    let mut command = folder.command("run g.toml --device cpu");
    command.env("KERNWELD_CC", "sh cc").env("TMPDIR", folder.path("tmp")).env("KERNWELD_CACHE_DIR", "off");
    let running = Running::start(&mut command);
    let mut pipe = std::fs::File::open(folder.path("alive")).unwrap();
    running.stop_after(&folder, "started", SIGTERM);
    assert_eq!(pipe.read(&mut [0; 16]).unwrap(), 0);
    assert_eq!(folder.names("tmp"), [""; 0]);
}
