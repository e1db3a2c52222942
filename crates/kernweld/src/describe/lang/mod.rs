//! The Rust side of the kernel language: its types and traits, and the functions that only kernels can call.

pub mod atomic;
mod data;
pub mod expansion;
mod gradient;
mod lookup;
pub mod math;
mod number;
mod shaped;
pub mod subgroup;
pub mod texture;
pub mod thread;
mod value;
mod vector;
pub mod workgroup;

pub use data::Data;
pub(crate) use data::HostType;
pub use gradient::{stop_gradient, with_gradient};
pub use number::{Cast, Float, Int, Scalar};
pub use shaped::{Coordinate, Coordinates, Shaped};
pub use value::Value;
pub use vector::{Vec2, Vec3, Vec4};

/// Declares functions that mean nothing on the host, each with the `Intrinsic` that it is in a kernel.
macro_rules! intrinsics {
    ($(
        $(#[$doc:meta])*
        fn $name:ident $(<$generic:ident: $bound:path>)? ($($input:ident: $ty:ty),*) $(-> $result:ty)? = $intrinsic:expr;
    )*) => {$(
        $(#[$doc])*
        #[kernweld_macros::intrinsic($intrinsic)]
        #[track_caller]
        pub fn $name $(<$generic: $bound>)? ($($input: $ty),*) $(-> $result)? {
            $(let _ = $input;)*
            panic!(concat!("`", module_path!(), "::", stringify!($name), "` can only be called in a kernel"))
        }
    )*};
}
use intrinsics;
