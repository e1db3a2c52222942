//! All that most programs need: `use kernweld::prelude::*;`.

pub use crate::{Buffer, BufferRef, Counter, Data, Device, Graph, Grid, Param, Program, Slices, Wgsl};
