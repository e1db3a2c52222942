//! Room for the compilers to recurse.

use rayon::prelude::*;

use crate::{Error, ErrorKind, Result};

/// Address space only: pages are touched as they are needed.
const STACK_BYTES: usize = 512 << 20;

/// Runs `work` on a stack that holds the deepest input that the limits allow, whatever the caller's own stack is.
pub(crate) fn with_deep_stack<T: Send>(work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().name("kernweld-compile".into()).stack_size(STACK_BYTES);
        let running = thread.spawn_scoped(scope, work).map_err(|error| {
            Error::new(ErrorKind::OutOfMemory, format!("cannot start the compiler's thread: {error}"))
        })?;
        running
            .join()
            .unwrap_or_else(|_| Err(Error::new(ErrorKind::Bug, "the compiler crashed; this is a bug in kernweld")))
    })
}

/// As [`with_deep_stack`] for each item, on all cores.
pub(crate) fn map_with_deep_stacks<I: Sync, T: Send>(
    items: &[I],
    work: impl Fn(&I) -> Result<T> + Sync,
) -> Result<Vec<T>> {
    items.par_iter().map(|item| with_deep_stack(|| work(item))).collect()
}
