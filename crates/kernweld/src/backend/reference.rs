//! The `reference` device: the interpreter, on one thread.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use kernweld_compiler::Id;
use kernweld_compiler::diagnostic::Sources;
use kernweld_compiler::interpret::{self, Halt};
use kernweld_compiler::plan::{Launch, Plan};
use kernweld_compiler::target::{Limits, Machine, Target};

use super::host::{self, Kernels, Memory};
use super::{Driver, Executable};
use crate::{Error, Result};

pub(crate) struct Reference;

impl Reference {
    pub fn target(&self) -> Target {
        Target::new("reference interpreter", Machine::Host, Limits::HOST)
    }
}

impl Driver for Reference {
    fn load(&self, plan: &Arc<Plan>) -> Result<Box<dyn Executable>> {
        host::load(plan, Interpreted(Arc::clone(plan)))
    }
}

struct Interpreted(Arc<Plan>);

impl Kernels for Interpreted {
    fn launch(
        &mut self,
        launch: &Launch,
        grid: [u32; 3],
        params: &[u64],
        memory: &mut Memory,
        stop: &AtomicBool,
    ) -> Result<()> {
        let mut all: Vec<&mut [u8]> = memory.items_mut().iter_mut().map(|allocation| allocation.bytes_mut()).collect();
        let mut bindings: Vec<&mut [u8]> =
            launch.bindings.iter().map(|id| std::mem::take(&mut all[id.index()])).collect();
        match interpret::run(&self.0.kernels[launch.kernel], grid, params, &mut bindings, stop) {
            Ok(()) | Err(Halt::Stopped) => Ok(()),
            Err(Halt::Fault(fault)) => {
                Err(Error::from_diagnostic(&fault.note(format!("in `{}`", launch.name())), &Sources::default()))
            }
        }
    }
}
