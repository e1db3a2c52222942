//! DLPack's capsules, with the structs of `dlpack.h` 1.0.

use std::ffi::{CStr, c_void};

use pyo3::exceptions::PyBufferError;
use pyo3::ffi;
use pyo3::prelude::*;

const UNVERSIONED: &CStr = c"dltensor";
const VERSIONED: &CStr = c"dltensor_versioned";
const IS_READ_ONLY: u64 = 1;

#[repr(C)]
struct Tensor {
    data: *mut c_void,
    device: [i32; 2],
    axes: i32,
    code: u8,
    bits: u8,
    lanes: u16,
    shape: *const i64,
    /// In elements. It is null if they are row-major.
    strides: *const i64,
    byte_offset: u64,
}

#[repr(C)]
struct Managed {
    tensor: Tensor,
    context: *mut c_void,
    deleter: Option<unsafe extern "C" fn(*mut Managed)>,
}

#[repr(C)]
struct ManagedVersioned {
    version: [u32; 2],
    context: *mut c_void,
    deleter: Option<unsafe extern "C" fn(*mut ManagedVersioned)>,
    flags: u64,
    tensor: Tensor,
}

/// An address, a device, a type's code and bits, a shape, and strides unless they are row-major.
type Description = (u64, [i32; 2], (u8, u32), Vec<i64>, Option<Vec<i64>>);

/// What a capsule describes, and whether that is writable. The capsule is not consumed, so it keeps the memory.
#[pyfunction]
pub fn read_capsule(capsule: &Bound<'_, PyAny>) -> PyResult<(Description, bool)> {
    // SAFETY: a capsule of each name holds that struct, and its lists have a number for each axis.
    unsafe {
        let held = |name: &CStr| {
            (ffi::PyCapsule_IsValid(capsule.as_ptr(), name.as_ptr()) != 0)
                .then(|| ffi::PyCapsule_GetPointer(capsule.as_ptr(), name.as_ptr()))
        };
        let (tensor, flags) = match (held(VERSIONED).map(|it| &*it.cast::<ManagedVersioned>()), held(UNVERSIONED)) {
            (Some(managed), _) if managed.version[0] == 1 => (&managed.tensor, managed.flags),
            (_, Some(managed)) => (&(*managed.cast::<Managed>()).tensor, 0),
            _ => return Err(PyBufferError::new_err("`__dlpack__` did not give a capsule of DLPack 1 or earlier")),
        };
        let list = |first: *const i64| (0..tensor.axes as usize).map(|axis| *first.add(axis)).collect::<Vec<_>>();
        let address = tensor.data.expose_provenance() as u64 + tensor.byte_offset;
        let ty = (tensor.code, u32::from(tensor.bits) * u32::from(tensor.lanes));
        let strides = (!tensor.strides.is_null()).then(|| list(tensor.strides));
        Ok(((address, tensor.device, ty, list(tensor.shape), strides), flags & IS_READ_ONLY == 0))
    }
}

#[repr(C)]
struct Exported {
    managed: Managed,
    lists: (Vec<i64>, Option<Vec<i64>>),
    owner: Py<PyAny>,
}

unsafe extern "C" fn delete(managed: *mut Managed) {
    // SAFETY: it is the first member of an `Exported` that was boxed.
    let exported = unsafe { Box::from_raw(managed.cast::<Exported>()) };
    Python::try_attach(|_| drop(exported));
}

/// A consumer renames the capsule, and then calls the deleter itself.
unsafe extern "C" fn delete_unless_consumed(capsule: *mut ffi::PyObject) {
    // SAFETY: a capsule that still has this name holds what `write_capsule` gave it.
    unsafe {
        if ffi::PyCapsule_IsValid(capsule, UNVERSIONED.as_ptr()) != 0 {
            delete(ffi::PyCapsule_GetPointer(capsule, UNVERSIONED.as_ptr()).cast());
        }
    }
}

/// A capsule for memory that `owner` keeps.
#[pyfunction]
pub fn write_capsule<'py>(owner: Bound<'py, PyAny>, description: Description) -> PyResult<Bound<'py, PyAny>> {
    let (py, (address, device, (code, bits), shape, strides)) = (owner.py(), description);
    let tensor = Tensor {
        data: std::ptr::with_exposed_provenance_mut(address as usize),
        device,
        axes: shape.len() as i32,
        code,
        bits: bits as u8,
        lanes: 1,
        shape: shape.as_ptr(),
        strides: strides.as_ref().map_or(std::ptr::null(), Vec::as_ptr),
        byte_offset: 0,
    };
    let managed = Managed { tensor, context: std::ptr::null_mut(), deleter: Some(delete) };
    let exported = Box::into_raw(Box::new(Exported { managed, lists: (shape, strides), owner: owner.unbind() }));
    // SAFETY: the name is static, and the destructor knows the pointer's type.
    unsafe {
        Bound::from_owned_ptr_or_err(
            py,
            ffi::PyCapsule_New(exported.cast(), UNVERSIONED.as_ptr(), Some(delete_unless_consumed)),
        )
    }
}
