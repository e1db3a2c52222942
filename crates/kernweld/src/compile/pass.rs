//! The optimizer's passes, by name.

use std::fmt;
use std::str::FromStr;

use kernweld_compiler::compile;

use crate::{Error, Result};

/// One of the optimizer's passes, which [`CompileOptions::disabled`](crate::CompileOptions::disabled) can leave out. It
/// prints as its name, and parses from that.
///
/// That is for finding a fault, or for measuring what a pass gains. Any release may add, rename or remove passes.
///
/// ```
/// let mut options = kernweld::CompileOptions::default();
/// options.disabled.push("side-by-side".parse()?);
/// # Ok::<(), kernweld::Error>(())
/// ```
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Pass(pub(crate) compile::Pass);

impl Pass {
    /// Every pass of this release.
    pub fn all() -> impl Iterator<Item = Pass> {
        compile::Pass::ALL.iter().copied().map(Pass)
    }
}

impl FromStr for Pass {
    type Err = Error;

    fn from_str(name: &str) -> Result<Pass> {
        Pass::all().find(|pass| pass.to_string() == name).ok_or_else(|| {
            let names: Vec<_> = Pass::all().map(|pass| pass.to_string()).collect();
            Error::input(format!("there is no pass `{name}`: use one of {}", names.join(", ")))
        })
    }
}

impl fmt::Display for Pass {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl fmt::Debug for Pass {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Pass({self})")
    }
}
