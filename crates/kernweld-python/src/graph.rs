//! Graphs from traces, and what a graph file declares.

use std::path::PathBuf;

use kernweld::__binding::TracedGraph;
use kernweld::NameKind;
use pyo3::prelude::*;
use serde_json::{Value, json};

use crate::released;

#[pyclass(frozen, module = "kernweld._native")]
pub struct Graph(pub TracedGraph);

#[pyclass(frozen, module = "kernweld._native")]
pub struct GraphFile(kernweld::GraphFile);

#[derive(FromPyObject)]
enum Size {
    Int(i64),
    Float(f64),
}

#[pymethods]
impl Graph {
    #[new]
    fn new(py: Python<'_>, trace: &str) -> PyResult<Graph> {
        released(py, || TracedGraph::new(trace)).map(Graph)
    }

    #[getter]
    fn writers(&self) -> Vec<Option<String>> {
        self.0.writers.clone()
    }
}

#[pymethods]
impl GraphFile {
    #[new]
    fn open(py: Python<'_>, path: PathBuf) -> PyResult<GraphFile> {
        released(py, || kernweld::GraphFile::open(path)).map(GraphFile)
    }

    fn is_size(&self, name: &str) -> bool {
        self.0.kind_of(name) == Some(NameKind::Size)
    }

    fn is_buffer(&self, name: &str) -> bool {
        self.0.kind_of(name) == Some(NameKind::Buffer)
    }

    fn data_files(&self) -> Vec<(&str, PathBuf)> {
        self.0.data_files().collect()
    }

    /// Its buffers as JSON, once it has these sizes and has arrays of these shapes.
    fn buffers(&self, py: Python<'_>, sizes: Vec<(String, Size)>, shapes: Vec<(String, Vec<u64>)>) -> PyResult<String> {
        let graph = released(py, || {
            let mut file = self.0.clone();
            sizes.iter().try_for_each(|(name, size)| match *size {
                Size::Int(size) => file.set(name, size),
                Size::Float(size) => file.set(name, size),
            })?;
            shapes.iter().try_for_each(|(name, shape)| file.expect_data(name, shape, "the array"))?;
            file.build()
        })?;
        let describe = |buffer: kernweld::BufferInfo<'_>| {
            let (element, role) = (buffer.element.to_string(), buffer.role.to_string());
            json!({ "name": buffer.name, "element": element, "shape": buffer.shape, "role": role })
        };
        Ok(graph.buffers().map(describe).collect::<Value>().to_string())
    }
}
