//! The interpreter behind a driver that fails on demand, and what users then see.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

use parking_lot::Mutex;

use kernweld_compiler::plan::Plan;

use super::*;
use crate::run::backend::host::Bytes;
use crate::run::driver::memory::Account;
use crate::run::driver::*;
use crate::{Backend, Device, DeviceOptions, Graph, Program};

#[derive(Clone, Copy, PartialEq)]
enum Fault {
    Compile,
    CompilerPanic,
    Start,
    Lose,
    Hang,
    Panic,
}

#[derive(Default)]
struct Faults {
    /// It happens once.
    next: Mutex<Option<Fault>>,
    /// The device's memory: what is free, and how many allocations it has refused.
    free_bytes: AtomicU64,
    refusals: AtomicU64,
    /// Keeps runs from starting.
    is_held: AtomicBool,
    health: Health,
}

impl Faults {
    fn strikes(&self, fault: Fault) -> bool {
        self.next.lock().take_if(|next| *next == fault).is_some()
    }
}

struct Faulty(Arc<Faults>);

impl Driver for Faulty {
    fn allocate(&self, _: Purpose, bytes: u64) -> Result<Box<dyn Block>> {
        let Faults { free_bytes, refusals, .. } = &*self.0;
        if free_bytes.fetch_update(Relaxed, Relaxed, |free| free.checked_sub(bytes)).is_ok() {
            return Bytes::allocate(bytes);
        }
        // The first refusal stands for a device that is full of idle blocks, which a trim then frees.
        if refusals.fetch_add(1, Relaxed) == 0 {
            free_bytes.store(2 * 4096, Relaxed);
        }
        Err(Error::new(ErrorKind::OutOfMemory, "the device is full"))
    }

    fn compile(&self, plan: &Arc<Plan>, loaded: &mut Loaded, cache: &Cache) -> Result<Arc<dyn Code>> {
        compile_groups(plan, &plan.kernels.ids().collect::<Vec<_>>(), usize::MAX, |_| {
            assert!(!self.0.strikes(Fault::CompilerPanic), "no such handle");
            let failed = || Error::new(ErrorKind::Compile, "the compiler failed");
            cache.compile(|| if self.0.strikes(Fault::Compile) { Err(failed()) } else { Ok(()) })
        })?;
        Ok(Arc::new((Reference.compile(plan, loaded, cache)?, Arc::clone(&self.0))))
    }

    fn check(&self) -> Result<()> {
        self.0.health.check()
    }
}

impl Code for (Arc<dyn Code>, Arc<Faults>) {
    fn load(self: Arc<Self>, account: &Account) -> Result<Box<dyn Executable>> {
        Ok(Box::new((Arc::clone(&self.0).load(account)?, Arc::clone(&self.1))))
    }
}

impl Executable for (Box<dyn Executable>, Arc<Faults>) {
    fn depth(&self) -> usize {
        3
    }

    fn start(&mut self, _: &Order<'_>) -> Result<()> {
        while self.1.is_held.load(Relaxed) {
            std::thread::yield_now();
        }
        if self.1.strikes(Fault::Start) { Err(Error::new(ErrorKind::Device, "no command buffer")) } else { Ok(()) }
    }

    fn finish(&mut self, order: &Order<'_>) -> Result<Receipt> {
        let fault = self.1.next.lock().take_if(|next| *next != Fault::Start);
        match fault {
            Some(Fault::Lose) => Err(self.1.health.lose("it fell off the bus")),
            Some(Fault::Hang) => Err(self.1.health.abandon()),
            Some(Fault::Panic) => panic!("a planted crash"),
            _ => self.0.finish(order),
        }
    }

    /// Its clock never works.
    fn time(&mut self, order: &Order<'_>, visits: &[Visit<'_>], cache: &Cache) -> Result<Option<Vec<Lap>>> {
        self.0.time(order, visits, cache).map(|_| None)
    }
}

fn open() -> (Device, Arc<Faults>) {
    let faults = Arc::new(Faults { free_bytes: u64::MAX.into(), ..Faults::default() });
    let (driver, cache) = (Arc::new(Faulty(Arc::clone(&faults))), Cache::new(&DeviceOptions::default()));
    (Device::new(driver, Backend::Reference.typical(), cache, None), faults)
}

/// `count` is a state of 4096 bytes that each run adds one to, and `shown` is an output that copies it.
fn counting() -> Graph {
    let folder = tempfile::tempdir().unwrap();
    let wgsl = "var<storage, read_write> count: array<u32>;
        var<storage, read_write> shown: array<u32>;
        @compute @workgroup_size(64) fn step(@builtin(global_invocation_id) id: vec3u) {
            count[id.x] += 1u;
            shown[id.x] = count[id.x];
        }";
    let toml = r#"nodes = [{ kernel = "k.wgsl:step", threads = [1024] }]
        buffers.count = { type = "u32", shape = [1024], role = "state" }
        buffers.shown = { type = "u32", shape = [1024], role = "output" }"#;
    std::fs::write(folder.path().join("k.wgsl"), wgsl).unwrap();
    std::fs::write(folder.path().join("counting.toml"), toml).unwrap();
    Graph::load(folder.path().join("counting.toml")).unwrap()
}

#[track_caller]
fn assert_is(error: &Error, kind: ErrorKind, is_retryable: bool) {
    assert_eq!((error.kind(), error.is_retryable()), (kind, is_retryable), "{error}");
    assert_eq!((error.graph(), error.node()), (Some("counting"), Some("step")), "{error}");
    assert!(error.to_string().starts_with("in `counting`, at `step`: "), "{error}");
}

fn first(program: &Program, buffer: &str) -> std::result::Result<u32, ErrorKind> {
    program.read::<u32>(buffer).map(|words| words[0]).map_err(|error| error.kind())
}

#[test]
fn a_full_device_is_trimmed_before_it_is_an_error() {
    let (device, faults) = open();
    drop(device.buffer::<u8>(100_000).unwrap());
    faults.free_bytes.store(0, Relaxed);
    let mut program = device.compile(&counting()).unwrap();
    program.run().unwrap();
    assert_eq!((device.pool().statistics().total_bytes_in_pool, faults.refusals.load(Relaxed)), (0, 1));

    let mut second = program.compiled().program().unwrap();
    let error = second.run().unwrap_err();
    assert_is(&error, ErrorKind::OutOfMemory, true);
    assert!(error.to_string().contains("`count`: it needs 4096 bytes, and the graph 8192"), "{error}");
    assert_eq!((second.statistics().memory_allocation_failures, device.pool().statistics().failed_allocations), (1, 1));
    drop(program);
    second.run().unwrap();
    assert_eq!(first(&second, "shown"), Ok(1));
}

#[test]
fn a_failed_compile_is_counted_and_not_cached() {
    let (device, faults) = open();
    *faults.next.lock() = Some(Fault::Compile);
    assert_is(&device.compile(&counting()).unwrap_err(), ErrorKind::Compile, false);
    assert_eq!(device.cache_statistics().failed_compiles, 1);
    device.compile(&counting()).unwrap().run().unwrap();
}

#[test]
fn a_panic_in_a_devices_compiler_leads_to_the_users_line() {
    let (device, faults) = open();
    *faults.next.lock() = Some(Fault::CompilerPanic);
    let error = device.compile(&counting()).unwrap_err();
    assert_is(&error, ErrorKind::Bug, false);
    assert!(["no such handle", "counting.toml:1"].iter().all(|text| error.to_string().contains(text)), "{error}");
}

#[test]
fn a_failed_run_spoils_outputs_and_state_until_they_are_set() {
    for (fault, kind, counts) in [(Fault::Start, ErrorKind::Device, (1, 0)), (Fault::Panic, ErrorKind::Bug, (0, 1))] {
        let (device, faults) = open();
        let mut program = device.compile(&counting()).unwrap();
        program.run().unwrap();
        *faults.next.lock() = Some(fault);
        assert_is(&program.submit().unwrap().wait().unwrap_err(), kind, false);
        let statistics = program.statistics();
        assert_eq!((statistics.command_buffer_creation_failures, statistics.node_execution_failures), counts);
        assert_eq!([first(&program, "count"), first(&program, "shown")], [Err(ErrorKind::NoResult); 2]);
        assert_eq!(program.run().unwrap_err().kind(), ErrorKind::NoResult);
        program.write_range("count", 0, &[7_u32]).unwrap();
        assert_eq!(first(&program, "count"), Err(ErrorKind::NoResult));
        program.write("count", &[7_u32; 1024]).unwrap();
        program.run().unwrap();
        assert_eq!(first(&program, "shown"), Ok(8));
    }
}

#[test]
fn runs_behind_a_failed_one_fail_too() {
    let (device, faults) = open();
    let mut program = device.compile(&counting()).unwrap();
    *faults.next.lock() = Some(Fault::Panic);
    faults.is_held.store(true, Relaxed);
    let runs: Vec<_> = (0..6).map(|_| program.submit().unwrap()).collect();
    faults.is_held.store(false, Relaxed);
    assert!(runs.iter().all(|run| run.wait().is_err()));
    assert_eq!((program.statistics().failed_executions, first(&program, "shown")), (6, Err(ErrorKind::NoResult)));
}

#[test]
fn a_lost_device_fails_everything_and_reuses_nothing() {
    for (fault, kind, counts) in
        [(Fault::Lose, ErrorKind::DeviceLost, (1, 0)), (Fault::Hang, ErrorKind::Timeout, (0, 1))]
    {
        let (device, faults) = open();
        let (mut program, other) = (device.compile(&counting()).unwrap(), device.buffer::<u32>(4).unwrap());
        *faults.next.lock() = Some(fault);
        assert_is(&program.run().unwrap_err(), kind, false);
        let statistics = program.statistics();
        assert_eq!((statistics.node_execution_failures, statistics.timeout_occurrences), counts);
        assert_eq!(first(&program, "shown"), Err(ErrorKind::DeviceLost));
        assert_is(&program.run().unwrap_err(), ErrorKind::DeviceLost, false);
        assert_eq!(other.read(..).unwrap_err().kind(), ErrorKind::DeviceLost);
        assert_eq!(device.buffer::<u32>(4).unwrap_err().kind(), ErrorKind::DeviceLost);
        drop(program);
        assert_eq!(device.pool().statistics().total_bytes_in_pool, 0);
    }
}

#[test]
fn queued_work_keeps_its_memory_from_the_pool() {
    let (device, faults) = open();
    let mut program = device.compile(&counting()).unwrap();
    program.bind("shown", &device.buffer::<u32>(1024).unwrap()).unwrap();
    faults.is_held.store(true, Relaxed);
    let run = program.submit().unwrap();
    drop(program);
    let _meanwhile = device.buffer::<u32>(1024).unwrap();
    assert_eq!((device.pool().statistics().pool_hits, run.is_finished()), (0, false));
    faults.is_held.store(false, Relaxed);
    run.wait().unwrap();
    assert_eq!(device.pool().statistics().total_bytes_in_pool, 2 * 4096);
}

#[test]
fn a_run_that_is_cancelled_in_the_queue_leaves_state_whole() {
    let (device, faults) = open();
    let mut program = device.compile(&counting()).unwrap();
    faults.is_held.store(true, Relaxed);
    let [kept, cancelled] = [(); 2].map(|()| program.submit().unwrap());
    cancelled.cancel();
    faults.is_held.store(false, Relaxed);
    assert_is(&cancelled.wait().unwrap_err(), ErrorKind::Cancelled, true);
    kept.wait().unwrap();
    assert_eq!([first(&program, "count"), first(&program, "shown")], [Ok(1), Err(ErrorKind::NoResult)]);
    assert_eq!(program.statistics().cancellations, 1);
}

#[test]
fn a_profile_falls_back_to_the_hosts_clock_and_says_so() {
    let profile = open().0.compile(&counting()).unwrap().profile().unwrap();
    assert_eq!((profile.timer, profile.notes.len()), (crate::Timer::Host, 1));
    assert!(profile.notes[0].contains("no timestamps") && profile.kernels[0].median_time_ms > Some(0.0));
}
