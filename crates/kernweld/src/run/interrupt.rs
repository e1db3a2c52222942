//! Ending the process in the middle of compiling, with no C compiler left running and no temporary file left behind.

use std::io;
use std::process::{Command, Output, Stdio};
use std::time::Duration;

use parking_lot::{Condvar, Mutex};

use crate::{Error, ErrorKind, Result};

/// How long [`Interrupter::interrupt`] waits. Only a compiler that has left its process group takes so long.
const PATIENCE: Duration = Duration::from_secs(2);

struct State {
    interrupters: usize,
    is_interrupted: bool,
    /// The C compilers that lead process groups of their own.
    groups: Vec<u32>,
    /// How many [`Scratch`] guards there are.
    busy: usize,
}

static STATE: Mutex<State> = Mutex::new(State { interrupters: 0, is_interrupted: false, groups: Vec::new(), busy: 0 });
static IDLE: Condvar = Condvar::new();

/// Lets an application that handles Ctrl-C or `SIGTERM` end at once, while other threads are compiling.
///
/// While there is one, each C compiler runs in a process group of its own, so that its children can be stopped with it.
/// A terminal's Ctrl-C then no longer reaches it: call [`interrupt`](Interrupter::interrupt) before the process ends.
#[derive(Debug)]
pub struct Interrupter(());

impl Interrupter {
    /// It applies to the compilers that start from now on, for every device.
    #[expect(clippy::new_without_default, reason = "making one has an effect")]
    pub fn new() -> Interrupter {
        STATE.lock().interrupters += 1;
        Interrupter(())
    }

    /// Kills the C compilers, and waits until their temporary files and the cache's are gone. Whatever needs a C compiler
    /// then fails as [cancelled](ErrorKind::Cancelled), until every `Interrupter` is dropped.
    ///
    /// It takes locks, so call it from a thread, and not from within a signal handler. On Windows it kills nothing, since
    /// the console's Ctrl-C reaches every process.
    pub fn interrupt(&self) {
        let mut state = STATE.lock();
        state.is_interrupted = true;
        #[cfg(unix)]
        for group in state.groups.iter().filter_map(|&group| rustix::process::Pid::from_raw(group as i32)) {
            _ = rustix::process::kill_process_group(group, rustix::process::Signal::KILL);
        }
        IDLE.wait_while_for(&mut state, |state| state.busy > 0, PATIENCE);
    }
}

impl Drop for Interrupter {
    fn drop(&mut self) {
        let mut state = STATE.lock();
        state.interrupters -= 1;
        state.is_interrupted &= state.interrupters > 0;
    }
}

/// Held for as long as a temporary file exists.
pub(crate) struct Scratch(());

impl Scratch {
    pub fn begin() -> Result<Scratch> {
        let mut state = STATE.lock();
        state.go_on()?;
        state.busy += 1;
        Ok(Scratch(()))
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        STATE.lock().busy -= 1;
        IDLE.notify_all();
    }
}

impl State {
    fn go_on(&self) -> Result<()> {
        if self.is_interrupted { Err(Error::new(ErrorKind::Cancelled, "compiling was interrupted")) } else { Ok(()) }
    }
}

/// As [`Command::output`]. The outer error says that it was interrupted.
pub(crate) fn output_of(command: &mut Command) -> Result<io::Result<Output>> {
    let mut state = STATE.lock();
    state.go_on()?;
    let has_own_group = cfg!(unix) && state.interrupters > 0;
    #[cfg(unix)]
    if has_own_group {
        std::os::unix::process::CommandExt::process_group(command, 0);
    }
    let child = match command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn() {
        Ok(child) => child,
        Err(error) => return Ok(Err(error)),
    };
    let id = child.id();
    state.groups.extend(has_own_group.then_some(id));
    drop(state);
    // The pipes close only when the compiler's own children have ended too.
    let output = child.wait_with_output();
    let mut state = STATE.lock();
    state.groups.retain(|&group| group != id);
    state.go_on().map(|()| output)
}
