//! Devices, and buffers on them.

use std::path::PathBuf;

use pyo3::prelude::*;

use crate::{Report, on_all_cores, released, report};

#[pyclass(frozen, module = "kernweld._native")]
pub struct Device(pub kernweld::Device);

#[pyclass(frozen, module = "kernweld._native")]
pub struct Buffer(pub kernweld::Buffer<u8>);

#[pyfunction]
pub fn search_packages(folders: Vec<PathBuf>) {
    kernweld::__binding::search_packages(folders);
}

/// The devices of each back end, as JSON.
#[pyfunction]
pub fn survey(py: Python<'_>) -> String {
    serde_json::to_string(&py.detach(kernweld::Device::survey)).unwrap_or_default()
}

#[pymethods]
impl Device {
    #[new]
    fn open(py: Python<'_>, selector: &str) -> PyResult<Device> {
        on_all_cores(py, || kernweld::Device::open(selector)).map(Device)
    }

    fn info(&self) -> String {
        serde_json::to_string(self.0.info()).unwrap_or_default()
    }

    fn buffer(&self, py: Python<'_>, bytes: usize) -> PyResult<Buffer> {
        released(py, || self.0.buffer(bytes)).map(Buffer)
    }

    fn pool_statistics(&self) -> Report {
        report(&self.0.pool().statistics())
    }

    fn cache_statistics(&self) -> Report {
        report(&self.0.cache_statistics())
    }

    fn set_cap(&self, bytes: u64) {
        self.0.pool().set_cap(bytes);
    }

    fn prewarm(&self, py: Python<'_>, bytes: u64, count: usize) -> PyResult<()> {
        released(py, || self.0.pool().prewarm(bytes, count))
    }

    fn trim(&self, py: Python<'_>) {
        py.detach(|| self.0.pool().trim());
    }
}

// The package gives each of these the address of an array of its own, which has the buffer's length.
#[pymethods]
impl Buffer {
    fn write_from(&self, py: Python<'_>, address: usize) -> PyResult<()> {
        // SAFETY: see above.
        let bytes = unsafe { std::slice::from_raw_parts(std::ptr::with_exposed_provenance(address), self.0.len()) };
        on_all_cores(py, || self.0.write(0, bytes))
    }

    fn read_into(&self, py: Python<'_>, address: usize) -> PyResult<()> {
        // SAFETY: see above.
        let bytes =
            unsafe { std::slice::from_raw_parts_mut(std::ptr::with_exposed_provenance_mut(address), self.0.len()) };
        on_all_cores(py, || self.0.read_into(0, bytes))
    }

    fn cuda_address(&self, py: Python<'_>) -> PyResult<u64> {
        released(py, || kernweld::interop::cuda::device_pointer(&self.0))
    }
}
