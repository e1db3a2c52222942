//! What can be proved about a kernel. Nothing here changes one.

mod coverage;
mod facts;
mod footprint;
mod form;
mod induction;
mod interval;
mod range_set;
mod sites;
#[cfg(test)]
mod tests;
mod uniformity;
mod visits;

pub use facts::{Domain, Facts, is_index};
pub use footprint::{Footprint, Numbering, Owner, Use, UseList};
pub use form::{Form, Monomial};
pub use induction::{Induction, LoopShape};
pub use interval::Interval;
pub use range_set::{RangeSet, overlap};
pub use sites::{ACCESS_OPERATIONS, Site, Sites, bytes_of, is_group_barrier, operations};
pub use uniformity::varying_values;
pub use visits::Elements;
