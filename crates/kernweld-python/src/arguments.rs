//! The arguments of a call: the key of the graph that suits them, and the memory that they share.
//!
//! Arrays whose bytes overlap form a *group*, which is one buffer of the graph. So the optimizer sees every alias.

use std::ffi::{c_char, c_int, c_void};
use std::ops::Range;

use pyo3::prelude::*;
use pyo3::types::{PyBool, PyBytes, PyCapsule, PyFloat, PyInt, PyTuple, PyType};
use pyo3::{ffi, intern};
use smallvec::SmallVec;

/// An integer of at most this magnitude is held in 32 bits, with room to add an index to it.
const SMALL_INTEGER: i64 = 1 << 30;

/// `PyArrayInterface`, which NumPy's `__array_struct__` holds.
#[repr(C)]
struct ArrayInterface {
    two: c_int,
    axes: c_int,
    kind: c_char,
    item_size: c_int,
    flags: c_int,
    shape: *const isize,
    strides: *const isize,
    data: *mut c_void,
}

const IS_WRITABLE: c_int = 0x400;

type Axes = SmallVec<[i64; 4]>;

struct Array {
    leaf: usize,
    address: u64,
    /// The bytes that it may touch, from where a buffer can start.
    span: Range<u64>,
}

#[pyclass(frozen, module = "kernweld._native")]
pub struct Arguments {
    #[pyo3(get)]
    key: Py<PyBytes>,
    /// The bytes of each group, in the order of their first arrays.
    pub groups: SmallVec<[Range<u64>; 8]>,
    /// For each array: its leaf, its group and its offset in that.
    members: SmallVec<[(usize, usize, u64); 8]>,
}

#[derive(Default)]
struct Reader {
    key: SmallVec<[i64; 64]>,
    arrays: SmallVec<[Array; 8]>,
}

#[pymethods]
impl Arguments {
    /// `describe` is asked about each leaf that is neither a number of Python's nor an `ndarray`. If it gives `None`, so
    /// does this.
    #[staticmethod]
    fn of(
        leaves: &Bound<'_, PyTuple>,
        ndarray: &Bound<'_, PyType>,
        describe: &Bound<'_, PyAny>,
    ) -> PyResult<Option<Arguments>> {
        let mut reader = Reader::default();
        for (position, leaf) in leaves.iter_borrowed().enumerate() {
            if leaf.is_exact_instance_of::<PyFloat>() {
                reader.key.push(-1);
            } else if leaf.is_exact_instance_of::<PyBool>() {
                reader.key.push(-2);
            } else if leaf.is_exact_instance_of::<PyInt>() {
                reader.key.push(
                    leaf.extract::<i64>()
                        .map_or(-5, |it| if it.unsigned_abs() <= SMALL_INTEGER as u64 { -3 } else { -4 }),
                );
            } else if leaf.get_type_ptr() == ndarray.as_type_ptr() {
                reader.add_numpy(position, &leaf)?;
            } else if !reader.add_described(position, &describe.call1((leaf,))?)? {
                return Ok(None);
            }
        }
        Ok(Some(reader.finish(leaves.py())))
    }

    #[getter]
    fn spans(&self) -> Vec<(u64, u64)> {
        self.groups.iter().map(|group| (group.start, group.end)).collect()
    }

    #[getter]
    fn members(&self) -> Vec<(usize, usize, u64)> {
        self.members.to_vec()
    }
}

fn interface<'a>(capsule: &'a Bound<'_, PyCapsule>) -> &'a ArrayInterface {
    // SAFETY: NumPy's capsule has no name, and holds this struct.
    unsafe { &*ffi::PyCapsule_GetPointer(capsule.as_ptr(), std::ptr::null()).cast() }
}

/// That of a NumPy array's first element.
#[pyfunction]
pub fn address(array: &Bound<'_, PyAny>) -> PyResult<usize> {
    let capsule = array.getattr(intern!(array.py(), "__array_struct__"))?.cast_into()?;
    Ok(interface(&capsule).data.expose_provenance())
}

impl Reader {
    fn add_numpy(&mut self, position: usize, array: &Bound<'_, PyAny>) -> PyResult<()> {
        let py = array.py();
        let capsule = array.getattr(intern!(py, "__array_struct__"))?.cast_into::<PyCapsule>()?;
        let interface = interface(&capsule);
        // SAFETY: it has an extent and a stride for each axis.
        let [shape, strides] = unsafe {
            let list = |first: *const isize| {
                (0..interface.axes as usize).map(|axis| *first.add(axis) as i64).collect::<Axes>()
            };
            [interface.shape, interface.strides].map(list)
        };
        let dtype = array.getattr(intern!(py, "dtype"))?;
        self.key.extend([
            dtype.get_type_ptr().addr() as i64,
            dtype.hash()? as i64,
            (interface.flags & IS_WRITABLE).into(),
        ]);
        let (address, item_size) = (interface.data.expose_provenance() as u64, interface.item_size as u64);
        let alignment = 1 << item_size.trailing_zeros().min(3);
        self.add(position, address, reach(address, item_size, &shape, &strides, alignment), &shape, &strides);
        Ok(())
    }

    /// A description is `None`, the kind of a number, or an array's kind, address, item size, shape, strides in items and
    /// alignment. An alignment of 0 is followed by the bytes of a whole buffer, which cannot be cut.
    fn add_described(&mut self, position: usize, description: &Bound<'_, PyAny>) -> PyResult<bool> {
        let Ok(parts) = description.cast::<PyTuple>() else {
            return Ok(description.extract().map(|kind: i64| self.key.extend([-6, kind])).is_ok());
        };
        let part = |position| parts.get_borrowed_item(position);
        let axes = |position| -> PyResult<Axes> {
            part(position)?.cast::<PyTuple>()?.iter_borrowed().map(|it| it.extract()).collect()
        };
        let (address, item_size, alignment): (u64, u64, u64) =
            (part(1)?.extract()?, part(2)?.extract()?, part(5)?.extract()?);
        let (shape, mut strides) = (axes(3)?, axes(4)?);
        strides.iter_mut().for_each(|stride| *stride *= item_size as i64);
        let span = match alignment {
            0 => part(6)?.extract()?..part(7)?.extract()?,
            _ => reach(address, item_size, &shape, &strides, alignment),
        };
        self.key.extend([-7, part(0)?.extract()?]);
        self.add(position, address, span, &shape, &strides);
        Ok(true)
    }

    fn add(&mut self, leaf: usize, address: u64, span: Range<u64>, shape: &[i64], strides: &[i64]) {
        self.key.push(shape.len() as i64);
        self.key.extend(
            shape.iter().zip(strides).flat_map(|(&extent, &stride)| [extent, if extent > 1 { stride } else { 0 }]),
        );
        self.arrays.push(Array { leaf, address, span });
    }

    fn finish(mut self, py: Python<'_>) -> Arguments {
        let mut order: SmallVec<[usize; 8]> = (0..self.arrays.len()).collect();
        order.sort_unstable_by_key(|&array| self.arrays[array].span.start);
        // Each run of spans that overlap, with its arrays. An empty span overlaps nothing.
        type Run = (Range<u64>, SmallVec<[usize; 2]>);
        let mut runs: SmallVec<[Run; 8]> = SmallVec::new();
        for array in order {
            let span = self.arrays[array].span.clone();
            match runs.iter_mut().rfind(|(run, _)| !run.is_empty()) {
                Some((run, arrays)) if span.start < run.end && !span.is_empty() => {
                    run.end = run.end.max(span.end);
                    arrays.push(array);
                }
                _ => runs.push((span, smallvec::smallvec![array])),
            }
        }
        runs.sort_unstable_by_key(|(_, arrays)| arrays.iter().copied().min());
        let mut members = SmallVec::<[_; 8]>::new();
        for (group, (run, arrays)) in runs.iter().enumerate() {
            members.extend(
                arrays.iter().map(|&array| (self.arrays[array].leaf, group, self.arrays[array].address - run.start)),
            );
            self.key.push((run.end - run.start) as i64);
        }
        members.sort_unstable();
        self.key.extend(members.iter().flat_map(|&(_, group, offset)| [group as i64, offset as i64]));
        let bytes: SmallVec<[u8; 512]> = self.key.iter().flat_map(|word| word.to_ne_bytes()).collect();
        Arguments {
            key: PyBytes::new(py, &bytes).unbind(),
            groups: runs.into_iter().map(|(run, _)| run).collect(),
            members,
        }
    }
}

fn reach(address: u64, item_size: u64, shape: &[i64], strides: &[i64], alignment: u64) -> Range<u64> {
    if shape.contains(&0) {
        return address..address;
    }
    let spans = || shape.iter().zip(strides).map(|(&extent, &stride)| (extent - 1).wrapping_mul(stride));
    let [first, last] =
        [i64::min, i64::max].map(|side| spans().fold(address, |at, span| at.wrapping_add_signed(side(span, 0))));
    first - first % alignment..last.saturating_add(item_size)
}
