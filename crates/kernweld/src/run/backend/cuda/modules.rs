//! Kernels that are compiled, through the cache, and loaded.

use std::sync::Arc;

use cudarc::driver::sys;
use kernweld_compiler::plan::{KernelId, Plan};
use kernweld_compiler::{Arena, emit};

use super::context::{Context, Owned};
use super::nvrtc::c_string;
use crate::Result;
use crate::run::cache::{Cache, Key};
use crate::run::driver::{Loaded, compile_groups, load_missing};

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
pub(super) fn load_kernels(
    plan: &Plan,
    loaded: &mut Loaded,
    context: &Arc<Context>,
    cache: &Cache,
) -> Result<Arena<KernelId, Function>> {
    let load_unit = |ids: &[KernelId]| {
        let names: Vec<String> = ids.iter().map(KernelId::to_string).collect();
        load(&emit::cuda::source(plan, ids), &names, plan.floats.flushes_denormals, context, cache)
    };
    load_missing(loaded, |missing| {
        let unit_size = missing.len().div_ceil(rayon::current_num_threads());
        Ok(compile_groups(plan, missing, unit_size, load_unit)?.into_iter().flatten().collect())
    })
}

/// The kernels of these names.
pub(super) fn load(
    source: &str,
    names: &[String],
    flushes_denormals: bool,
    context: &Arc<Context>,
    cache: &Cache,
) -> Result<Vec<Function>> {
    let (nvrtc, options) = (&context.nvrtc, context.nvrtc.options(context.capability, flushes_denormals));
    let key = Key::new(&["cuda", &nvrtc.version.to_string(), &options, source]);
    let build = || cache.on_disk(key, || nvrtc.compile(source, &options), |cubin| load_cubin(cubin, context));
    let module = cache.in_memory(key, names.len(), build)?;
    let _entered = context.enter()?;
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

pub(super) fn load_cubin(cubin: &[u8], context: &Arc<Context>) -> Result<Module> {
    // SAFETY: the image is one that NVRTC made, and the driver copies it.
    unsafe { context.own(|module| sys::cuModuleLoadData(module, cubin.as_ptr().cast()), sys::cuModuleUnload) }
        .map(Module)
}
