//! Room for the compilers to recurse.

use crate::{Error, ErrorKind, Result};

/// Address space only: pages are touched as they are needed.
const STACK_BYTES: usize = 512 << 20;

/// Runs `work` on a stack that holds the deepest input that the limits allow, whatever the caller's own stack is.
pub(crate) fn with_deep_stack<T: Send>(work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
    std::thread::scope(|scope| {
        let running = deep_thread().spawn_scoped(scope, work).map_err(|error| {
            Error::new(ErrorKind::OutOfMemory, format!("cannot start the compiler's thread: {error}"))
        })?;
        running.join().unwrap_or_else(|panic| {
            let cause = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
            let cause = cause.map(|cause| format!(" ({cause})")).unwrap_or_default();
            Err(Error::new(ErrorKind::Bug, format!("the compiler crashed{cause}; this is a bug in kernweld")))
        })
    })
}

/// Calls `job` for each number below `count`, on threads with such stacks. The caller has one too, and takes the jobs
/// whose threads do not start.
pub(crate) fn together(count: usize, job: &(dyn Fn(usize) + Sync)) {
    std::thread::scope(|scope| {
        for number in 0..count {
            if number + 1 == count || deep_thread().spawn_scoped(scope, move || job(number)).is_err() {
                job(number);
            }
        }
    });
}

fn deep_thread() -> std::thread::Builder {
    std::thread::Builder::new().name("kernweld-compile".into()).stack_size(STACK_BYTES)
}
