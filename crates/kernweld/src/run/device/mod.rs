//! An open device.

mod auto;
#[cfg(test)]
mod tests;

use std::fmt;
use std::sync::Arc;

use crate::compile::Missing;
use crate::run::backend::reference::Reference;
use crate::run::cache::Cache;
use crate::run::driver::memory::{Condition, Memory};
use crate::run::driver::{Code, Driver, Found, Loaded, Purpose};
use crate::run::lengths::HeldPlans;
use crate::run::resizer::Resizer;
use crate::stack::with_deep_stack;
use crate::{
    Availability, Backend, Buffer, CacheStatistics, CompileOptions, CompiledGraph, Data, DeviceInfo, DeviceOptions,
    Error, ErrorKind, Graph, Plan, Pool, Program, Result,
};

/// An open device, with its memory pool and its compile cache. Clones share it, also between threads.
///
/// ```
/// let device = kernweld::Device::auto()?;
/// println!("{}: {}", device.info().backend, device.info().name);
///
/// let buffer = device.buffer_from(&[1_u32, 2, 3])?;
/// assert_eq!(buffer.read(1..)?, [2, 3]);
/// # Ok::<(), kernweld::Error>(())
/// ```
#[derive(Clone)]
pub struct Device(Arc<Shared>);

struct Shared {
    info: DeviceInfo,
    pool: Pool,
    cache: Cache,
    /// If `auto` chose it, the devices that it passed over and why, which may be none.
    passed_over: Option<String>,
}

impl Device {
    /// The best device present: CUDA, else a hardware GPU through wgpu, else the CPU, else the interpreter. Its
    /// [warning](Device::warning) says why a GPU was passed over, or why it is the interpreter.
    pub fn auto() -> Result<Device> {
        Device::open("auto")
    }

    /// Opens `auto`, `cuda`, `metal`, `vulkan`, `dx12`, `cpu` or `reference`. `vulkan:1` picks among several.
    pub fn open(selector: &str) -> Result<Device> {
        Device::open_with(selector, &DeviceOptions::default())
    }

    /// [`Device::open`], with options.
    pub fn open_with(selector: &str, options: &DeviceOptions) -> Result<Device> {
        let cache = Cache::new(options);
        if selector == "auto" {
            return auto::choose(cache);
        }
        let (name, index) = selector.split_once(':').unwrap_or((selector, "0"));
        let (Ok(backend), Ok(index)) = (name.parse::<Backend>(), index.parse::<usize>()) else {
            let known = Backend::ALL.map(|backend| backend.to_string()).join(", ");
            let message = format!("there is no device `{selector}`: use auto, {known}, or one of those with `:N`");
            return Err(Error::input(message));
        };
        let unavailable = |why: String| {
            Error::new(ErrorKind::Unavailable, format!("the device `{selector}` is not available: {why}"))
        };
        let found = backend.find(&cache).map_err(|missing| unavailable(missing.to_string()))?;
        let count = found.len();
        let Found { hardware, open } = found
            .into_iter()
            .nth(index)
            .ok_or_else(|| unavailable(format!("{backend} has {count}, counted from 0")))?;
        Ok(Device::new(open()?, DeviceInfo::new(backend, index, hardware), cache, None))
    }

    /// Every back end, with its devices or the reason that it has none.
    pub fn survey() -> Vec<Availability> {
        let cache = Cache::new(&DeviceOptions::default());
        let availability = |backend: Backend| match backend.find(&cache) {
            Ok(found) => {
                let info = |(index, found): (usize, Found)| DeviceInfo::new(backend, index, found.hardware);
                let devices = found.into_iter().enumerate().map(info).collect();
                Availability { backend, devices, reason: None, cure: None }
            }
            Err(Missing { reason, cure, .. }) => {
                Availability { backend, devices: Vec::new(), reason: Some(reason), cure: Some(cure) }
            }
        };
        Backend::ALL.map(availability).into()
    }

    /// What it is and what it can do.
    pub fn info(&self) -> &DeviceInfo {
        &self.0.info
    }

    /// Why [`Device::auto`] had to settle for this device, if the user should know. It has a line for each reason.
    pub fn warning(&self) -> Option<&str> {
        self.0.passed_over.as_deref().filter(|text| !text.is_empty())
    }

    /// Optimizes a graph and compiles its kernels.
    pub fn compile(&self, graph: &Graph) -> Result<Program> {
        self.compile_with(graph, &CompileOptions::default())
    }

    /// [`Device::compile`], with options.
    pub fn compile_with(&self, graph: &Graph, options: &CompileOptions) -> Result<Program> {
        if !graph.is_resizable() {
            let general = self.compile_graph(graph, options)?;
            let held = HeldPlans::new(&general).map_err(|error| error.in_graph(graph.name()))?;
            return general.with_held_plans(held).program();
        }
        let _span = tracing::info_span!("compile", graph = graph.name(), device = self.info().name).entered();
        let resizer = Resizer::new(graph, options);
        let (plan, code) = resizer.compile(graph, self).map_err(|error| error.in_graph(graph.name()))?;
        CompiledGraph::new(self.clone(), plan, code).with_resizer(Some(Arc::new(resizer))).program()
    }

    /// For the sizes that it has now, even if they are resizable.
    pub(crate) fn compile_graph(&self, graph: &Graph, options: &CompileOptions) -> Result<CompiledGraph> {
        let _span = tracing::info_span!("compile", graph = graph.name(), device = self.info().name).entered();
        let named = |error: Error| error.in_graph(graph.name());
        let mut plan = Plan::exact(graph, self.info(), options).map_err(named)?;
        let mut loaded = plan.inner.kernels.table(None);
        let code = self.compile_plan(&mut plan, &mut loaded).map_err(named)?;
        Ok(CompiledGraph::new(self.clone(), plan, code))
    }

    pub(crate) fn compile_plan(&self, plan: &mut Plan, loaded: &mut Loaded) -> Result<Arc<dyn Code>> {
        let Shared { info, pool, cache, .. } = &*self.0;
        let code = match with_deep_stack(|| pool.driver().compile(&plan.inner, loaded, cache)) {
            // `auto` took the CPU for its cache alone. The interpreter runs the same plans, in the same memory.
            Err(error)
                if (info.backend, error.kind()) == (Backend::Cpu, ErrorKind::Unavailable)
                    && self.0.passed_over.is_some() =>
            {
                plan.warnings.push(format!("{}: {error}", auto::INTERPRETING));
                Reference.compile(&plan.inner, loaded, cache)
            }
            code => code,
        };
        code.map_err(|error| error.showing_line(&plan.graph.inner.sources))
    }

    /// A buffer of zeros.
    pub fn buffer<T: Data>(&self, len: usize) -> Result<Buffer<T>> {
        let bytes = (len as u64).saturating_mul(size_of::<T>() as u64);
        Ok(Buffer::new(Memory::new(self.pool().take(Purpose::Storage, bytes)?, bytes, Condition::Good)))
    }

    /// A buffer with a copy of `data`.
    pub fn buffer_from<T: Data>(&self, data: &[T]) -> Result<Buffer<T>> {
        let buffer = self.buffer(data.len())?;
        buffer.write(0, data).map(|()| buffer)
    }

    /// Where all its memory comes from.
    pub fn pool(&self) -> &Pool {
        &self.0.pool
    }

    /// What its compile cache has done.
    pub fn cache_statistics(&self) -> CacheStatistics {
        self.0.cache.statistics()
    }

    /// Frees the pool's idle memory, and unloads the kernels that no compiled graph uses.
    pub fn trim(&self) {
        self.0.pool.trim();
        self.0.cache.trim();
    }

    pub(crate) fn cache(&self) -> &Cache {
        &self.0.cache
    }

    pub(crate) fn new(driver: Arc<dyn Driver>, info: DeviceInfo, cache: Cache, passed_over: Option<String>) -> Device {
        Device(Arc::new(Shared { pool: Pool::new(driver, info.limits.max_buffer_bytes), info, cache, passed_over }))
    }
}

impl fmt::Debug for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.info().fmt(f)
    }
}
