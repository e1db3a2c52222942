//! The compiled C against the interpreter, for each instruction set and compiler that this host has.

mod accuracy;
mod long;
mod operations;
mod pairs;
mod random;
mod records;
mod running;
mod runs;

use std::sync::Arc;

use kernweld_compiler::ir::{self, Access, Builder, Builtin, Emit, Kernel, Memory, MemoryId, Type, Value};
use kernweld_compiler::plan::{Allocation, Count, Launch, Plan, Step, Touch, Traffic};
use kernweld_compiler::{Arena, Id};

use super::{Compiler, Cpu, Workers, available_isas, setting};
use crate::run::backend::reference::Reference;
use crate::run::cache::Cache;
use crate::run::driver::memory::{self, Account, Condition, Pool};
use crate::run::driver::{Driver, Memories, Order, Purpose, Stop};
use crate::{DeviceOptions, Result};

fn no_cache() -> Cache {
    Cache::new(&DeviceOptions { cache_directory: None, ..DeviceOptions::default() })
}

/// Each device, with a name for messages. `KERNWELD_CC` narrows the compilers to one.
fn devices() -> Vec<(String, Cpu)> {
    let commands = setting("KERNWELD_CC").map_or(vec!["gcc".into(), "clang".into()], |command| vec![command]);
    let workers = Arc::new(Workers::new(3));
    let mut devices = Vec::new();
    for (command, isa) in commands.iter().flat_map(|command| available_isas().map(move |isa| (command, isa))) {
        match Compiler::probe(command.clone(), isa, &no_cache()) {
            Ok(compiler) => {
                devices.push((format!("{command} {}", isa.name()), Cpu { compiler, workers: Arc::clone(&workers) }))
            }
            Err(cause) => eprintln!("skipped: {cause}"),
        }
    }
    devices
}

/// One launch, with buffers of its own.
struct Case {
    kernel: Kernel,
    grid: [u32; 3],
    params: Vec<u32>,
    buffers: Vec<Vec<u8>>,
}

fn plan(cases: &[Case]) -> Arc<Plan> {
    let mut plan = Plan::default();
    for case in cases {
        ir::verify(&case.kernel).unwrap();
        let allocation = |buffer: &Vec<u8>| Allocation { name: String::new(), bytes: buffer.len() as u64 };
        let bindings: Vec<_> = case.buffers.iter().map(|buffer| plan.allocations.push(allocation(buffer))).collect();
        let written =
            |&allocation| Touch { buffer: kernweld_compiler::Id::new(0), allocation, bytes: 0..u64::MAX, writes: true };
        let launch = Launch {
            touches: bindings.iter().map(written).collect(),
            kernel: plan.kernels.push(case.kernel.clone()),
            grid: case.grid.map(Count::Fixed),
            bindings,
            params: case.params.iter().map(|&param| plan.params.constant(Type::U32, param.into())).collect(),
            seconds: 0.0,
            // So that a launch of many threads streams its outputs.
            traffic: Traffic { most: f64::INFINITY, by_grid: None },
            subject: None,
            product: None,
            origins: Vec::new(),
        };
        plan.steps.push(Step::Launch(launch));
    }
    Arc::new(plan)
}

/// What each case's buffers hold after its launch.
fn run(driver: &dyn Driver, cases: &[Case]) -> Vec<Vec<Vec<u8>>> {
    run_until(driver, cases, &Stop::default()).unwrap()
}

fn run_until(driver: &dyn Driver, cases: &[Case], stop: &Stop) -> Result<Vec<Vec<Vec<u8>>>> {
    let (plan, pool) = (plan(cases), Pool::new(Arc::new(Reference), u64::MAX));
    let account = Account { pool, usage: Arc::default() };
    let mut executable = driver.compile(&plan, &mut plan.kernels.table(None), &no_cache())?.load(&account)?;
    let mut buffers: Vec<_> = cases.iter().map(|case| case.buffers.clone()).collect();
    let upload = |bytes: &Vec<u8>| {
        let len = bytes.len() as u64;
        let memory = memory::Memory::new(account.take(Purpose::Storage, len)?, len, Condition::Good);
        memory.write(0, bytes).map(|()| memory)
    };
    let memories: Memories = buffers.iter().flatten().map(upload).collect::<Result<_>>()?;
    let params = Arc::new(plan.params.evaluate(&Default::default(), &Arena::default(), false).unwrap());
    executable.finish(&Order { params: &params, memories: &memories, stop })?;
    buffers.iter_mut().flatten().zip(memories.items()).try_for_each(|(bytes, memory)| memory.read("", 0, bytes))?;
    Ok(buffers)
}

fn bindings<const N: usize>(builder: &mut Builder) -> [MemoryId; N] {
    std::array::from_fn(|slot| builder.kernel().memories.push(Memory::Binding(slot as u32)))
}

fn cell(memory: MemoryId, ty: Type, index: Value) -> Access {
    Access { memory, ty, index, guard: None }
}

fn thread_x(builder: &mut Builder) -> Value {
    builder.builtin(Builtin::GlobalId(0))
}

fn encode(ty: Type, values: impl IntoIterator<Item = u64>) -> Vec<u8> {
    values.into_iter().flat_map(|bits| bits.to_le_bytes().into_iter().take(ty.size() as usize)).collect()
}

fn decode(ty: Type, bytes: &[u8]) -> Vec<u64> {
    let value = |bytes: &[u8]| bytes.iter().rev().fold(0, |bits, &byte| bits << 8 | u64::from(byte));
    bytes.chunks(ty.size() as usize).map(value).collect()
}
