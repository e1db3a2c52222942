//! `kernweld._native`, which joins the Python package to the runtime. `python/kernweld/_native.pyi` describes it for Python.
//!
//! | module | holds |
//! | --- | --- |
//! | `arguments` | what tells one call from another, and where its arrays lie |
//! | `device` | devices, and buffers on them |
//! | `dlpack` | reading and writing DLPack's capsules |
//! | `graph` | graphs from traces, and what a graph file declares |
//! | `program` | compiling, running and reports |

mod arguments;
mod device;
mod dlpack;
mod graph;
mod program;

use std::fmt::Display;
use std::sync::Arc;

use kernweld::ErrorKind;
use parking_lot::Mutex;
use pyo3::prelude::*;

#[pymodule]
mod _native {
    #[pymodule_export]
    use crate::arguments::{Arguments, address};
    #[pymodule_export]
    use crate::device::{Buffer, Device, search_packages, survey};
    #[pymodule_export]
    use crate::dlpack::{read_capsule, write_capsule};
    #[pymodule_export]
    use crate::graph::{Graph, GraphFile};
    #[pymodule_export]
    use crate::program::{Family, Program, aggregate};

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
}

/// The exception of the package's `errors` for a kind of error.
fn exception(py: Python<'_>, error: &kernweld::Error) -> PyErr {
    let class = match error.kind() {
        ErrorKind::Input => "InputError",
        ErrorKind::Unsupported => "UnsupportedError",
        ErrorKind::Unavailable => "UnavailableError",
        ErrorKind::Compile => "CompileError",
        ErrorKind::OutOfMemory => "OutOfMemoryError",
        ErrorKind::Timeout => "TimedOutError",
        ErrorKind::Device => "DeviceError",
        ErrorKind::DeviceLost => "DeviceLostError",
        ErrorKind::NoResult => "NoResultError",
        _ => "Error",
    };
    let made = py.import("kernweld.errors").and_then(|errors| errors.getattr(class)?.call1((error.to_string(),)));
    made.map_or_else(|failure| failure, PyErr::from_value)
}

/// Does some work without the GIL. Ctrl-C also reaches the C compiler, so it comes before the error that it caused.
fn released<T: Send>(py: Python<'_>, work: impl FnOnce() -> kernweld::Result<T> + Send) -> PyResult<T> {
    py.detach(work).map_err(|error| py.check_signals().err().unwrap_or_else(|| exception(py, &error)))
}

/// The same, for work that may use rayon. Its global pool has no threads in a process that was forked.
fn on_all_cores<T: Send>(py: Python<'_>, work: impl FnOnce() -> kernweld::Result<T> + Send) -> PyResult<T> {
    static POOL: Mutex<Option<(u32, Arc<rayon::ThreadPool>)>> = Mutex::new(None);
    let mut known = POOL.lock();
    std::mem::forget(known.take_if(|(process, _)| *process != std::process::id()));
    if known.is_none() {
        *known = rayon::ThreadPoolBuilder::new().build().ok().map(|pool| (std::process::id(), Arc::new(pool)));
    }
    let pool = known.as_ref().map(|(_, pool)| Arc::clone(pool));
    drop(known);
    released(py, || match pool {
        Some(pool) => pool.install(work),
        None => work(),
    })
}

/// A report's text, and its JSON.
type Report = (String, String);

fn report(report: &(impl Display + serde::Serialize)) -> Report {
    (report.to_string(), serde_json::to_string(report).unwrap_or_default())
}
