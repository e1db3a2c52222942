//! Paths with `{run}` in them.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use clap_lex::OsStrExt;

pub const RUN: &str = "{run";

/// Whether it stands for a file for each run.
pub fn is_series(path: &Path) -> bool {
    for_run(path, 0) != path
}

/// Puts the run's number in place of each `{run}`, and with four digits or more in place of each `{run:04}`.
pub fn for_run(path: &Path, run: u64) -> PathBuf {
    let replace = |text: &OsStr, mark: String, digits: usize| {
        text.split(&mark).collect::<Vec<_>>().join(OsStr::new(&format!("{run:0digits$}")))
    };
    let padded = |text: OsString, digits| replace(&text, format!("{RUN}:0{digits}}}"), digits);
    (1..=9).fold(replace(path.as_os_str(), format!("{RUN}}}"), 1), padded).into()
}
