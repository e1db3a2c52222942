//! Compiles CUDA C++ to machine code.

use std::ffi::CString;
use std::sync::Arc;

use cudarc::driver::{CudaContext, CudaFunction, CudaModule};
use cudarc::nvrtc::{Ptx, result, sys};
use kernweld_compiler::plan::{KernelId, Plan};
use kernweld_compiler::{Arena, emit};

use crate::backend::Missing;
use crate::stack::map_with_deep_stacks;
use crate::{Error, ErrorKind, Result};

/// Checks that NVRTC is there, and makes code that a driver for this major version of CUDA can load.
pub(super) fn check(driver_major: i32) -> std::result::Result<(), Missing> {
    let cure = format!(
        "install the CUDA {driver_major} toolkit or NVIDIA's NVRTC wheel for it, and put NVRTC's folder on the library path"
    );
    // SAFETY: this only tries to load the library. cudarc panics on any other call if that is missing.
    if !unsafe { sys::is_culib_present() } {
        return Err(Missing::new("the CUDA driver is installed, but the NVRTC library is not", cure));
    }
    let (mut major, mut minor) = (0, 0);
    // SAFETY: both pointers are to live integers.
    unsafe { sys::nvrtcVersion(&raw mut major, &raw mut minor) };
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

/// Compiles and loads a plan's kernels, on all cores.
pub(super) fn load_kernels(plan: &Plan, context: &Arc<CudaContext>) -> Result<Arena<KernelId, CudaFunction>> {
    let ids: Vec<KernelId> = plan.kernels.ids().collect();
    let load_unit = |ids: &&[KernelId]| -> Result<Vec<CudaFunction>> {
        let module = load(&emit::cuda::source(plan, ids), context)?;
        ids.iter().map(|id| Ok(module.load_function(&id.to_string())?)).collect()
    };
    let units: Vec<_> = ids.chunks(ids.len().div_ceil(rayon::current_num_threads()).max(1)).collect();
    Ok(map_with_deep_stacks(&units, load_unit)?.into_iter().flatten().collect())
}

pub(super) fn load(source: &str, context: &Arc<CudaContext>) -> Result<Arc<CudaModule>> {
    let (major, minor) = context.compute_capability()?;
    Ok(context.load_module(Ptx::from_binary(compile(source, &format!("sm_{major}{minor}"))?))?)
}

fn compile(source: &str, architecture: &str) -> Result<Vec<u8>> {
    let failed = |detail: String| Error::new(ErrorKind::Compile, format!("NVRTC failed: {detail}"));
    let source = CString::new(source).map_err(|error| failed(error.to_string()))?;
    let program = result::create_program(&source, None).map_err(|error| failed(error.to_string()))?;
    let options = [
        format!("--gpu-architecture={architecture}"),
        "--fmad=false".to_owned(),
        "--std=c++17".to_owned(),
        "-w".to_owned(),
    ];
    // SAFETY: the program lives until it is destroyed below, and the buffer has the size that NVRTC asks for.
    unsafe {
        let cubin = result::compile_program(program, &options).and_then(|()| {
            let mut size = 0;
            sys::nvrtcGetCUBINSize(program, &raw mut size).result()?;
            let mut cubin = vec![0_u8; size];
            sys::nvrtcGetCUBIN(program, cubin.as_mut_ptr().cast()).result().map(|()| cubin)
        });
        let cubin = cubin.map_err(|error| {
            let log = result::get_program_log(program).unwrap_or_default();
            failed(format!("{error}\n{}", String::from_utf8_lossy(bytemuck::cast_slice(&log)).trim_end_matches('\0')))
        });
        _ = result::destroy_program(program);
        cubin
    }
}
