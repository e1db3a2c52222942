//! Compiles CUDA C++ to machine code.

use std::ffi::CString;
use std::sync::Arc;

use cudarc::driver::sys;
use cudarc::nvrtc::{result, sys as nvrtc};
use kernweld_compiler::plan::{KernelId, Plan};
use kernweld_compiler::{Arena, emit};

use super::context::{Context, Owned, refused};
use crate::backend::{Missing, compile_groups};
use crate::cache::{Cache, Key};
use crate::{Error, ErrorKind, Result};

/// Checks that NVRTC is there, and makes code that a driver for this major version of CUDA can load.
pub(super) fn check(driver_major: i32) -> std::result::Result<(), Missing> {
    let cure = format!(
        "install the CUDA {driver_major} toolkit or NVIDIA's NVRTC wheel for it, and put NVRTC's folder on the library path"
    );
    // SAFETY: this only tries to load the library. cudarc panics on any other call if that is missing.
    if !unsafe { nvrtc::is_culib_present() } {
        return Err(Missing::new("the CUDA driver is installed, but the NVRTC library is not", cure));
    }
    let (major, minor) = version();
    if (major, minor) < (12, 4) || major > driver_major {
        return Err(Missing::new(
            format!(
                "NVRTC is version {major}.{minor}: it must be 12.4 or later, and not past the driver's CUDA {driver_major}"
            ),
            cure,
        ));
    }
    Ok(())
}

/// A loaded group of kernels.
pub(super) struct Module(Owned<sys::CUmodule>);

/// A kernel, which keeps its module loaded.
#[derive(Clone)]
pub(super) struct Function {
    pub handle: sys::CUfunction,
    _module: Arc<Module>,
}

// SAFETY: the driver's handles may be used from any thread.
unsafe impl Send for Function {}
// SAFETY: as for `Send`.
unsafe impl Sync for Function {}

/// Compiles and loads a plan's kernels, on all cores.
pub(super) fn load_kernels(plan: &Plan, context: &Arc<Context>, cache: &Cache) -> Result<Arena<KernelId, Function>> {
    let load_unit = |ids: &[KernelId]| {
        let names: Vec<String> = ids.iter().map(KernelId::to_string).collect();
        load(&emit::cuda::source(plan, ids), &names, plan.floats.flushes_denormals, context, cache)
    };
    let unit_size = plan.kernels.len().div_ceil(rayon::current_num_threads()).max(1);
    Ok(compile_groups(plan, unit_size, load_unit)?.into_iter().flatten().collect())
}

/// The kernels of these names.
pub(super) fn load(
    source: &str,
    names: &[String],
    flushes_denormals: bool,
    context: &Arc<Context>,
    cache: &Cache,
) -> Result<Vec<Function>> {
    let (major, minor) = context.raw.compute_capability().map_err(refused)?;
    let architecture = format!("--gpu-architecture=sm_{major}{minor}");
    let denormals = if flushes_denormals { "--ftz=true" } else { "--ftz=false" };
    let options = [&architecture, "--fmad=false", denormals, "--std=c++17", "-w"];
    let key = Key::new(&["cuda", &format!("{:?}", version()), &options.join(" "), source]);
    let load_cubin = |cubin: &[u8]| {
        // SAFETY: the image is one that NVRTC made, and the driver copies it.
        unsafe { context.own(|module| sys::cuModuleLoadData(module, cubin.as_ptr().cast()), sys::cuModuleUnload) }
    };
    let module = cache
        .in_memory(key, names.len(), || cache.on_disk(key, || compile(source, &options), load_cubin).map(Module))?;
    context.enter()?;
    let find = |name: &String| {
        let (name, mut handle) = (c_string(name)?, std::ptr::null_mut());
        // SAFETY: the module is loaded. Without the second call the driver would load the kernel in its first run.
        unsafe {
            context.check(sys::cuModuleGetFunction(&raw mut handle, module.0.handle, name.as_ptr()))?;
            context.check(sys::cuFuncLoad(handle))?;
        }
        Ok(Function { handle, _module: Arc::clone(&module) })
    };
    names.iter().map(find).collect()
}

fn version() -> (i32, i32) {
    let (mut major, mut minor) = (0, 0);
    // SAFETY: both pointers are to live integers.
    unsafe { nvrtc::nvrtcVersion(&raw mut major, &raw mut minor) };
    (major, minor)
}

fn failed(detail: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Compile, format!("NVRTC failed: {detail}"))
}

fn c_string(text: &str) -> Result<CString> {
    CString::new(text).map_err(failed)
}

fn compile(source: &str, options: &[&str]) -> Result<Vec<u8>> {
    let source = c_string(source)?;
    let program = result::create_program(&source, None).map_err(failed)?;
    // SAFETY: the program lives until it is destroyed below, and the buffer has the size that NVRTC asks for.
    unsafe {
        let cubin = result::compile_program(program, options).and_then(|()| {
            let mut size = 0;
            nvrtc::nvrtcGetCUBINSize(program, &raw mut size).result()?;
            let mut cubin = vec![0_u8; size];
            nvrtc::nvrtcGetCUBIN(program, cubin.as_mut_ptr().cast()).result().map(|()| cubin)
        });
        let cubin = cubin.map_err(|error| {
            let log = result::get_program_log(program).unwrap_or_default();
            failed(format!("{error}\n{}", String::from_utf8_lossy(bytemuck::cast_slice(&log)).trim_end_matches('\0')))
        });
        _ = result::destroy_program(program);
        cubin
    }
}
