//! The targets that need no device, and take a case's emitted code.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::path::Path;
use std::sync::Mutex;

use cudarc::nvrtc;
use kernweld::{Backend, CompileOptions, Language};
use kernweld_conformance::{Case, Outcome, Verdict, plan};

use crate::dawn::Dawn;

fn emit(case: &Case, backend: Backend, language: Language, optimize: bool) -> Outcome<Option<String>> {
    let mut options = CompileOptions::default();
    options.optimize = optimize;
    Ok(plan(case, &backend.typical(), &options)?.map(|plan| plan.emit(language)).transpose()?)
}

pub fn translate_to_msl(case: &Case) -> Outcome<Verdict> {
    for module in emit(case, Backend::Metal, Language::Msl, true)?.unwrap_or_default().split("kernel void").skip(1) {
        let arguments = module.split_once('{').map_or(0, |(head, _)| head.matches("threadgroup ").count());
        if arguments > 31 {
            return Err(format!("a kernel has {arguments} threadgroup arguments, and Metal allows 31").into());
        }
    }
    Ok(Verdict::Passed)
}

/// Optimized and as written, within the limits that WebGPU and DX12 share with Apple's GPUs. Neither has subgroup barriers.
fn portable_wgsl(case: &Case) -> Outcome<Vec<String>> {
    let mut device = Backend::Metal.typical();
    device.limits.subgroup_barriers = false;
    let source = |optimize| -> Outcome<_> {
        let mut options = CompileOptions::default();
        (options.optimize, options.limits) = (optimize, Some(device.limits));
        Ok(plan(case, &device, &options)?.map(|plan| plan.emit(Language::Wgsl)).transpose()?)
    };
    Ok([source(true)?, source(false)?].into_iter().flatten().collect())
}

pub fn start_dawn() -> Result<Mutex<Dawn>, String> {
    let folder = std::env::var_os("KERNWELD_DAWN").ok_or("KERNWELD_DAWN is not set")?;
    Dawn::start(folder.as_ref()).map(Mutex::new).map_err(|error| error.message().unwrap_or_default().to_owned())
}

pub fn check_with_tint(case: &Case, dawn: &Mutex<Dawn>) -> Outcome<Verdict> {
    for source in portable_wgsl(case)? {
        let outcome = dawn.lock().unwrap().check_emitted(&source);
        match outcome.as_ref().map_err(|error| error.message().unwrap_or_default()) {
            Ok(()) => {}
            Err(error) if error.contains("statement nesting depth") => {
                return Ok(Verdict::Skipped("it is nested past the 127 statements that WGSL promises"));
            }
            Err(error) => return Err(error.into()),
        }
    }
    Ok(Verdict::Passed)
}

/// For `.ci/fxc`.
pub fn write_wgsl(case: &Case, folder: &Path) -> Outcome<Verdict> {
    portable_wgsl(case)?.iter().try_for_each(|source| write(source, folder, "wgsl")).map(|()| Verdict::Passed)
}

/// Like sources share a file.
fn write(source: &str, folder: &Path, extension: &str) -> Outcome<()> {
    let name = BuildHasherDefault::<DefaultHasher>::new().hash_one(source);
    Ok(std::fs::write(folder.join(format!("{name:016x}.{extension}")), source)?)
}

pub fn find_nvrtc() -> Result<(), String> {
    // SAFETY: this only tries to load the library.
    unsafe { nvrtc::sys::is_culib_present() }.then_some(()).ok_or("the NVRTC library is not installed".to_owned())
}

pub fn compile_with_nvrtc(case: &Case) -> Outcome<Verdict> {
    if let Some(source) = emit(case, Backend::Cuda, Language::Cuda, true)? {
        // A real architecture, so that the assembler runs too.
        let options = ["--gpu-architecture=sm_80", "--fmad=false", "--std=c++17", "-w"].map(str::to_owned).into();
        nvrtc::compile_ptx_with_opts(source, nvrtc::CompileOptions { options, ..Default::default() })?;
    }
    Ok(Verdict::Passed)
}

/// Writes its C, optimized and as written, for `.ci/c-compilers`.
pub fn write_c(case: &Case, folder: &Path) -> Outcome<Verdict> {
    for optimize in [true, false] {
        if let Some(source) = emit(case, Backend::Cpu, Language::C, optimize)? {
            write(&source, folder, "c")?;
        }
    }
    Ok(Verdict::Passed)
}
