//! The targets that need no device, and take a case's emitted code.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::path::Path;

use cudarc::nvrtc;
use kernweld::{Backend, CompileOptions, Language};
use kernweld_conformance::{Case, Outcome, Verdict, plan};

fn emit(case: &Case, backend: Backend, language: Language, optimize: bool) -> Outcome<Option<String>> {
    let mut options = CompileOptions::default();
    options.optimize = optimize;
    Ok(plan(case, &backend.typical(), &options)?.map(|plan| plan.emit(language)).transpose()?)
}

pub fn translate_to_msl(case: &Case) -> Outcome<Verdict> {
    emit(case, Backend::Metal, Language::Msl, true).map(|_| Verdict::Passed)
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

/// Writes its C, optimized and as written, for `.ci/c-compilers`. Like sources share a file.
pub fn write_c(case: &Case, folder: &Path) -> Outcome<Verdict> {
    for optimize in [true, false] {
        if let Some(source) = emit(case, Backend::Cpu, Language::C, optimize)? {
            let name = BuildHasherDefault::<DefaultHasher>::new().hash_one(&source);
            std::fs::write(folder.join(format!("{name:016x}.c")), source)?;
        }
    }
    Ok(Verdict::Passed)
}
