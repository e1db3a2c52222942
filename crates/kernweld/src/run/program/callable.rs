//! A program as another language calls it: with all its params and memory in each call.

use std::ptr::NonNull;
use std::sync::Arc;

use kernweld_compiler::Id;
use kernweld_compiler::ir::{StmtKind, any_stmt};
use kernweld_compiler::plan::Count;

use super::shifted::Shifted;
use super::{Backing, Program};
use crate::run::backend::host;
use crate::run::compiled::Visible;
use crate::run::driver::Stream;
use crate::run::driver::memory::{Condition, Memory};
use crate::{Backend, Buffer, CompiledGraph, Error, Number, Result, Role};

/// The memory for one of a graph's first buffers.
#[derive(Clone, Copy, Debug)]
pub enum Given<'a> {
    /// A GPU gets a copy.
    Host(usize),
    /// The same, for an input whose contents are the same in every call.
    Constant(usize),
    /// An address on the program's own CUDA device.
    Cuda(usize),
    /// One of the program's own device.
    Buffer(&'a Buffer<u8>),
}

/// A program whose memory is mostly the caller's.
#[derive(Debug)]
pub struct Callable {
    /// It runs on what was last [given](Callable::give).
    pub program: Program,
    /// For each buffer, the address that its backing borrows or has a lasting copy of. Calls often repeat those.
    addresses: Vec<Option<usize>>,
    /// It comes after the program, which borrows from it.
    shifted: Shifted,
}

impl Callable {
    /// A new program, with no memory yet.
    pub fn new(compiled: &CompiledGraph) -> Result<Callable> {
        let program = Program { prints: false, ..compiled.program()? };
        Ok(Callable { program, addresses: vec![None; compiled.visible().len()], shifted: Shifted::default() })
    }

    /// Whether the memory for an output has to be zero when it is given, since the plan does not write all of it.
    pub fn needs_zeros(&self) -> bool {
        let plan = &self.program.plan().inner;
        !plan.unwritten.is_empty() || plan.params.live_outputs().next().is_some()
    }

    /// Whether the time of a run may follow its data without bound.
    pub fn may_not_end(&self) -> bool {
        let plan = &self.program.plan().inner;
        let is_open = |kind: &StmtKind| matches!(kind, StmtKind::Loop(repeat) if !repeat.finite);
        plan.kernels.items().iter().any(|kernel| any_stmt(&kernel.body, &is_open))
            || plan.all_loops().iter().any(|repeat| repeat.until.is_some() || matches!(repeat.count, Count::Stored(_)))
    }

    /// Whether a call leaves something for the next, beside the first `given` buffers.
    pub fn has_own_state(&self, given: usize) -> bool {
        let compiled = &self.program.compiled;
        compiled.graph().has_setup() || compiled.visible()[given..].iter().any(|it| it.role == Role::State)
    }

    /// Sets the first params and buffers for what the program does next. Work goes into a CUDA `stream`, if one is given.
    ///
    /// # Safety
    /// Each address has its buffer's bytes, which stay there until that work has ended. They are writable unless the buffer
    /// is an input, and overlap no other buffer's.
    pub unsafe fn give(&mut self, params: &[Number], memory: &[Given<'_>], stream: Option<usize>) -> Result<()> {
        let program = &mut self.program;
        let values = &mut program.values.items_mut()[..params.len()];
        let is_same = |(a, b): (&Number, &Number)| match (a, b) {
            (Number::Float(a), Number::Float(b)) => a.to_bits() == b.to_bits(),
            _ => a == b,
        };
        if !values.iter().zip(params).all(is_same) {
            values.copy_from_slice(params);
            program.slots = None;
        }
        program.stream = stream.map(|handle| Stream { handle, is_detached: false });
        if program.compiled.device().info().backend == Backend::Cpu {
            let arrays = memory.iter().zip(program.compiled.visible()).filter_map(|(given, &visible)| match *given {
                Given::Host(address) => Some((program.declared(visible).bytes(), address)),
                _ => None,
            });
            arrays.max().map_or(Ok(()), |largest| self.shifted.follow(largest, program))?;
        }
        // SAFETY: the caller has promised the same.
        memory.iter().enumerate().try_for_each(|(position, &given)| unsafe { self.give_one(position, given) })
    }

    unsafe fn give_one(&mut self, position: usize, given: Given<'_>) -> Result<()> {
        let (program, known) = (&mut self.program, &mut self.addresses[position]);
        let visible = program.compiled.visible()[position];
        debug_assert_eq!(visible.buffer.index(), position);
        let bytes = program.declared(visible).bytes();
        if program.is_first_run && visible.role == Role::State {
            let name = program.declared(visible).name.clone();
            program.given.iter_mut().for_each(|given| _ = given.insert(name.clone()));
        }
        let (address, is_host) = match given {
            Given::Buffer(buffer) => return program.bind_bytes(visible, buffer),
            _ if bytes == 0 => return Ok(()),
            Given::Host(address) | Given::Constant(address) => (address, true),
            Given::Cuda(address) => (address, false),
        };
        if let Some(backing) = program.backings[visible.home].as_ref().filter(|_| *known == Some(address)) {
            // What a failed run spoiled is the caller's to judge.
            backing.memory.set_condition(Condition::Good);
            return Ok(());
        }
        let device = program.compiled.device().clone();
        let block = match (is_host, device.info().backend) {
            (true, Backend::Cpu | Backend::Reference) => {
                // SAFETY: the memory outlives each run that uses the block.
                Some(Box::new(unsafe { host::Bytes::lent(at(address, bytes)) }) as _)
            }
            (true, _) => {
                if visible.role != Role::Output {
                    // SAFETY: the address has so many bytes.
                    program.write_at(visible, 0, unsafe { at(address, bytes).as_ref() })?;
                }
                *known = matches!(given, Given::Constant(_)).then_some(address);
                return Ok(());
            }
            // SAFETY: as above.
            (false, _) => unsafe { device.pool().driver().borrow(address) },
        };
        let block = block.ok_or_else(|| Error::input(format!("{} cannot use CUDA's memory", device.info().name)))?;
        let memory = Memory::new(device.pool().adopt(block), bytes, Condition::Good);
        program.replace(visible.home, Some(Backing { memory, is_shared: false }));
        *known = Some(address);
        Ok(())
    }

    /// Puts a run in the stream that was given, and returns at once.
    pub fn detach(&mut self) -> Result<()> {
        self.program.stream.iter_mut().for_each(|stream| stream.is_detached = true);
        let (run_queue, job) = self.program.next_job()?;
        run_queue.detach(job).map(|()| self.program.count_run())
    }

    /// Waits for the runs that were detached.
    pub fn wait(&self) {
        self.program.drain();
    }

    /// Whether a GPU works on copies of some of this memory.
    pub fn has_copies(&self, memory: &[Given<'_>]) -> bool {
        memory.iter().zip(&self.addresses).any(|pair| matches!(pair, (Given::Host(_), None)))
    }

    /// After a run, brings the host what a GPU wrote to its copies.
    ///
    /// # Safety
    /// It is the memory that the run was given.
    pub unsafe fn copy_back(&mut self, memory: &[Given<'_>]) -> Result<()> {
        for (position, &given) in memory.iter().enumerate() {
            let visible = self.program.compiled.visible()[position];
            if let (Given::Host(address), None, true) = (given, self.addresses[position], visible.role != Role::Input) {
                let bytes = self.program.declared(visible).bytes();
                // SAFETY: the address has so many bytes, which are writable.
                self.program.read_into(visible, 0, unsafe { at(address, bytes).as_mut() })?;
            }
        }
        Ok(())
    }

    /// Lets go of the `Buffer`s that it was given.
    pub fn release(&mut self, memory: &[Given<'_>]) {
        for (position, _) in memory.iter().enumerate().filter(|(_, given)| matches!(given, Given::Buffer(_))) {
            self.program.replace(self.program.compiled.visible()[position].home, None);
        }
    }

    /// What the kernels will print in the next run.
    pub fn printed(&mut self) -> Result<String> {
        let mut text = String::new();
        self.program.print(&mut |line| text.extend([line, "\n"])).map(|()| text)
    }
}

fn at(address: usize, bytes: u64) -> NonNull<[u8]> {
    let start = NonNull::new(std::ptr::with_exposed_provenance_mut(address)).unwrap_or(NonNull::dangling());
    NonNull::slice_from_raw_parts(start, bytes as usize)
}

impl Program {
    fn bind_bytes(&mut self, visible: Visible, buffer: &Buffer<u8>) -> Result<()> {
        self.require_size(visible, buffer.memory.bytes(), 1)?;
        if !buffer.memory.pool().is(self.compiled.device().pool()) {
            return Err(self.refusal(visible, "is on another device"));
        }
        self.replace(visible.home, Some(Backing { memory: Arc::clone(&buffer.memory), is_shared: true }));
        Ok(())
    }
}
