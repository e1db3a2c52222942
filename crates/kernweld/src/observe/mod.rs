//! Observing a program: where its time goes, whether it is right, and which of its plans is fastest.

pub(crate) mod check;
pub(crate) mod profile;
pub(crate) mod tune;
