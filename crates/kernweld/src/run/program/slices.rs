//! Running on the caller's own slices.

use std::marker::PhantomData;
use std::ptr::NonNull;
use std::sync::Arc;

use super::buffers::{READ, WRITE};
use super::{Backing, Program};
use crate::describe::builder::{Key, Window};
use crate::describe::lang::HostType;
use crate::run::backend::host;
use crate::run::compiled::Visible;
use crate::run::driver::Purpose;
use crate::run::driver::memory::{Condition, Memory};
use crate::{Backend, BufferKey, Data, Result, Role};

/// Host memory that stands for some of a graph's buffers in one run. See [`Program::run_on`].
#[derive(Debug, Default)]
pub struct Slices<'a> {
    lent: Vec<Lent<'a>>,
}

#[derive(Debug)]
struct Lent<'a> {
    buffer: Key<'a, Window>,
    ty: HostType,
    is_mutable: bool,
    bytes: NonNull<[u8]>,
    borrow: PhantomData<&'a mut [u8]>,
}

// SAFETY: it stands for a `&[T]` or a `&mut [T]`, and `Data` is `Send` and `Sync`.
unsafe impl Send for Lent<'_> {}
// SAFETY: as for `Send`.
unsafe impl Sync for Lent<'_> {}

impl<'a> Slices<'a> {
    /// None yet.
    pub fn new() -> Slices<'a> {
        Slices::default()
    }

    /// Adds an input.
    #[must_use]
    pub fn input<T: Data>(self, buffer: impl BufferKey<T> + 'a, data: &'a [T]) -> Slices<'a> {
        self.with::<T>(buffer.key(), bytemuck::cast_slice::<T, u8>(data).into(), false)
    }

    /// Adds an output, or a state, which starts as what the slice holds.
    #[must_use]
    pub fn output<T: Data>(self, buffer: impl BufferKey<T> + 'a, data: &'a mut [T]) -> Slices<'a> {
        self.with::<T>(buffer.key(), bytemuck::cast_slice_mut::<T, u8>(data).into(), true)
    }

    fn with<T: Data>(mut self, buffer: Key<'a, Window>, bytes: NonNull<[u8]>, is_mutable: bool) -> Slices<'a> {
        self.lent.push(Lent { buffer, ty: HostType::of::<T>(), is_mutable, bytes, borrow: PhantomData });
        self
    }
}

/// Puts a program's own buffers back, however the run ends.
struct Loan<'a> {
    program: &'a mut Program,
    replaced: Vec<(Visible, Option<Backing>)>,
}

impl Drop for Loan<'_> {
    fn drop(&mut self) {
        for (lent, backing) in self.replaced.drain(..) {
            // The run may have taken another plan, in which the buffer has another home.
            let now = self.program.compiled.visible().iter().find(|it| it.buffer == lent.buffer).unwrap_or(&lent);
            self.program.replace(now.home, backing);
        }
    }
}

impl Program {
    /// Runs the graph once with slices in place of some of its buffers, which stay as they are.
    ///
    /// On the CPU, kernels work on each slice that starts at a multiple of 8 bytes where it lies. Other slices, and
    /// all on a GPU, are copied. If the run fails, those that it writes hold nothing of use.
    pub fn run_on(&mut self, slices: Slices<'_>) -> Result<()> {
        let mut loan = Loan { program: self, replaced: Vec::new() };
        let mut to_copy_back = Vec::new();
        for lent in &slices.lent {
            let program = &mut *loan.program;
            let access = if lent.is_mutable { READ } else { WRITE };
            let visible = program.whole(program.find_holding(lent.buffer, access, lent.ty)?)?;
            program.require_size(visible, lent.bytes.len() as u64, lent.ty.size)?;
            if visible.role == Role::State && !lent.is_mutable {
                return Err(program.refusal(visible, "is a state, so its slice has to be given as an output"));
            }
            if loan.replaced.iter().any(|(other, _)| other.home == visible.home) {
                return Err(program.refusal(visible, "was given two slices"));
            }
            let (memory, is_copy) = program.borrow(visible, lent).map_err(|error| program.compiled.failed(error))?;
            to_copy_back.extend((is_copy && lent.is_mutable).then(|| (Arc::clone(&memory), visible, lent)));
            loan.replaced.push((visible, program.replace(visible.home, Some(Backing { memory, is_shared: false }))));
        }
        loan.program.run()?;
        to_copy_back.into_iter().try_for_each(|(memory, visible, lent)| {
            // SAFETY: the slice was lent mutably, and no kernel was given it.
            let bytes = unsafe { &mut *lent.bytes.as_ptr() };
            memory
                .read(&loan.program.declared(visible).name, 0, bytes)
                .map_err(|error| loan.program.compiled.failed(error))
        })
    }

    /// Memory for a slice, and whether that is a copy.
    fn borrow(&self, visible: Visible, lent: &Lent<'_>) -> Result<(Arc<Memory>, bool)> {
        let (device, len) = (self.compiled.device(), lent.bytes.len() as u64);
        if matches!(device.info().backend, Backend::Cpu | Backend::Reference) && lent.bytes.cast::<u64>().is_aligned() {
            // SAFETY: the loan ends within `run_on`, after its one run, and no kernel stores to an input.
            let block = unsafe { host::Bytes::lent(lent.bytes) };
            let memory = Memory::new(device.pool().adopt(Box::new(block)), len, Condition::Good);
            return self.compiled.zero_unwritten(visible, &memory).map(|()| (memory, false));
        }
        let memory = Memory::new(self.compiled.account().take(Purpose::Storage, len)?, len, Condition::Good);
        if visible.role != Role::Output {
            // SAFETY: the slice is borrowed for as long as `lent` is.
            memory.write(0, unsafe { lent.bytes.as_ref() })?;
        }
        Ok((memory, true))
    }
}
