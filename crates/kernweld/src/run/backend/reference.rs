//! The `reference` device: the interpreter, on one thread.

use std::sync::Arc;

use kernweld_compiler::diagnostic::Sources;
use kernweld_compiler::interpret::{self, Halt};
use kernweld_compiler::plan::{AllocationId, Plan};
use kernweld_compiler::target::{self, Machine, Target};

use super::host::{self, Bytes, Call, Kernels};
use crate::run::cache::Cache;
use crate::run::driver::memory::Account;
use crate::run::driver::{Block, Code, Driver, Executable, Loaded, Purpose};
use crate::{Error, Result};

pub(crate) struct Reference;

impl Reference {
    pub fn target(&self) -> Target {
        Target::new("reference interpreter", Machine::Host, target::HOST)
    }
}

impl Driver for Reference {
    fn allocate(&self, _: Purpose, bytes: u64) -> Result<Box<dyn Block>> {
        Bytes::allocate(bytes)
    }

    fn compile(&self, plan: &Arc<Plan>, _: &mut Loaded, _: &Cache) -> Result<Arc<dyn Code>> {
        Ok(Arc::new(Interpreted(Arc::clone(plan))))
    }
}

#[derive(Clone)]
struct Interpreted(Arc<Plan>);

impl Code for Interpreted {
    fn load(self: Arc<Self>, _: &Account) -> Result<Box<dyn Executable>> {
        Ok(host::executable(&self.0, Interpreted::clone(&self)))
    }
}

impl Kernels for Interpreted {
    fn launch(&mut self, Call { launch, grid, params, memories, halt }: Call<'_>) -> Result<()> {
        let view = |&id: &AllocationId| {
            // The block may be longer, and the interpreter checks each access against the allocation.
            let (mut all, len) = (memories[id].block().of_driver::<Bytes>().all(), memories[id].bytes() as usize);
            if launch.touches.iter().any(|touch| touch.allocation == id && touch.writes) {
                // SAFETY: nothing else uses what the launch writes, and no other binding is the same memory.
                interpret::Bytes::Exclusive(&mut unsafe { all.as_mut() }[..len])
            } else {
                // SAFETY: nothing writes what the launch only reads.
                interpret::Bytes::Shared(&unsafe { all.as_ref() }[..len])
            }
        };
        let mut bindings: Vec<_> = launch.bindings.iter().map(view).collect();
        match interpret::run_in(self.0.floats, &self.0.kernels[launch.kernel], grid, params, &mut bindings, halt) {
            Ok(()) | Err(Halt::Stopped) => Ok(()),
            Err(Halt::Fault(fault)) => {
                Err(Error::from_diagnostic(&fault.note(format!("in `{}`", launch.name())), &Sources::default()))
            }
        }
    }
}
