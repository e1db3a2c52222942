//! What can be proved about a kernel. Nothing here changes one.

mod columns;
mod coverage;
mod estimates;
mod facts;
mod footprint;
mod form;
mod induction;
mod interval;
mod range_set;
mod ranges;
mod region;
mod sites;
#[cfg(test)]
mod tests;
mod uniformity;
mod visits;
mod walker;

pub use columns::Columns;
pub use estimates::{ACCESS_OPERATIONS, LANES_PER_CORE, operations};
pub use facts::{Facts, is_index};
pub use footprint::{Footprint, Numbering, Owner, Use, UseList};
pub use form::{Form, Monomial, gcd};
pub use induction::{Induction, LoopShape};
pub use interval::Interval;
pub use range_set::{RangeSet, overlap};
pub use ranges::Domain;
pub use region::{AccessMap, Bounds, Layout, Region, access_maps, spaced_access_maps};
pub use sites::{Site, Sites, bytes_of, is_group_barrier};
pub use uniformity::{varying_given, varying_values};
pub use visits::Elements;
