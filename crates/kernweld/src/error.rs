//! The one error type.

use kernweld_compiler::diagnostic::{Blame, Diagnostic, Sources};

/// What went wrong. It prints as a message that names the cause and, where there is one, shows the source line.
#[derive(Clone, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    kind: ErrorKind,
    message: String,
}

/// The kinds of [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A graph, kernel, file or argument is wrong.
    Input,
    /// The graph needs something that the device lacks, or is past one of kernweld's limits.
    Unsupported,
    /// The device that was asked for is not there.
    Unavailable,
    /// The device's own compiler failed.
    Compile,
    /// The device or the host has too little memory.
    OutOfMemory,
    /// The device or its driver failed.
    Device,
    /// The run took longer than it was allowed.
    Timeout,
    /// kernweld is wrong.
    Bug,
}

/// A result with kernweld's [`Error`].
pub type Result<T> = std::result::Result<T, Error>;

impl Error {
    /// Which kind of error it is.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    pub(crate) fn new(kind: ErrorKind, message: impl Into<String>) -> Error {
        Error { kind, message: message.into() }
    }

    pub(crate) fn from_diagnostic(diagnostic: &Diagnostic, sources: &Sources) -> Error {
        let kind = match diagnostic.blame {
            Blame::Input => ErrorKind::Input,
            Blame::Unsupported => ErrorKind::Unsupported,
            Blame::Bug => ErrorKind::Bug,
        };
        Error::new(kind, sources.render(diagnostic))
    }
}

// `unwrap` and `main` print this form, and source lines are unreadable once escaped.
impl std::fmt::Debug for Error {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{:?}: {}", self.kind, self.message)
    }
}
