//! Ctrl-C, `SIGTERM` and `SIGHUP`; on Windows, Ctrl-C, Ctrl-Break and the closing of the console.
//!
//! The main thread may be anywhere when one comes: in the optimizer, in a driver, or in a kernel that never ends. So
//! nothing waits for it. Another thread keeps what is finished, removes what is not, and ends the process.

use std::io::{IsTerminal, Write};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, LazyLock};
use std::thread;
use std::time::Duration;

use kernweld::Interrupter;

use crate::{data, running};

/// A handler may do little more than set a flag.
const POLL: Duration = Duration::from_millis(25);

/// The last signal, or 0. A second one hurries nothing, since `timeout` and some shells send each twice.
static SIGNAL: LazyLock<Arc<AtomicUsize>> = LazyLock::new(Arc::default);

/// If no thread can be started, signals end the process as they do by default.
pub fn watch() {
    let interrupter = Interrupter::new();
    let watcher = move || {
        while !has_come() {
            thread::sleep(POLL);
        }
        if std::io::stderr().is_terminal() {
            // The terminal has echoed `^C`, perhaps after a progress bar.
            _ = writeln!(std::io::stderr());
        }
        interrupter.interrupt();
        running::rescue();
        data::abandon_temporaries();
        system::end()
    };
    if thread::Builder::new().name("kernweld-signals".into()).spawn::<_, ()>(watcher).is_ok() {
        system::listen();
    }
}

pub fn has_come() -> bool {
    SIGNAL.load(Ordering::SeqCst) != 0
}

/// Once a signal has come, this leaves it to the other thread to end the process.
pub fn give_way() {
    while has_come() {
        thread::park();
    }
}

#[cfg(unix)]
mod system {
    use libc::{SIGHUP, SIGINT, SIGTERM};
    use signal_hook::low_level;

    use super::{Arc, Ordering, SIGNAL};

    pub fn listen() {
        for signal in [SIGINT, SIGTERM].into_iter().chain(hangup()) {
            _ = signal_hook::flag::register_usize(signal, Arc::clone(&SIGNAL), signal as usize);
        }
    }

    pub fn end() -> ! {
        let signal = SIGNAL.load(Ordering::SeqCst) as i32;
        // A shell stops its script only if the signal is what ended the command. A container's first process is immune.
        if std::process::id() != 1 {
            _ = low_level::emulate_default_handler(signal);
        }
        low_level::exit(128 + signal)
    }

    /// `SIGHUP`, unless `nohup` has had it ignored.
    fn hangup() -> Option<i32> {
        // SAFETY: zeros are a valid `sigaction`, and with no new action the call only reads the present one.
        let present = unsafe {
            let mut present: libc::sigaction = std::mem::zeroed();
            libc::sigaction(SIGHUP, std::ptr::null(), &mut present);
            present
        };
        (present.sa_sigaction != libc::SIG_IGN).then_some(SIGHUP)
    }
}

/// The C library's signals would not do. They give no time once the console is closed, and end a process with status 3.
#[cfg(windows)]
mod system {
    use windows_sys::Win32::Foundation::STATUS_CONTROL_C_EXIT;
    use windows_sys::Win32::System::Console::SetConsoleCtrlHandler;
    use windows_sys::Win32::System::Threading::{GetCurrentProcess, TerminateProcess};

    use super::{Ordering, SIGNAL};

    /// It has a thread of its own. If it returned from the closing of the console, Windows would end the process at once.
    extern "system" fn handle(_event: u32) -> windows_sys::core::BOOL {
        SIGNAL.store(1, Ordering::SeqCst);
        loop {
            std::thread::park();
        }
    }

    pub fn listen() {
        // SAFETY: the handler may run at any time.
        unsafe { SetConsoleCtrlHandler(Some(handle), 1) };
    }

    pub fn end() -> ! {
        // SAFETY: the handle is this process's own. An ordinary exit would wait for drivers, which may be busy for ever.
        unsafe { TerminateProcess(GetCurrentProcess(), STATUS_CONTROL_C_EXIT as u32) };
        std::process::exit(STATUS_CONTROL_C_EXIT)
    }
}
