//! The one error type.

use std::fmt;

use kernweld_compiler::diagnostic::{Blame, Diagnostic, Sources, Span};

/// What went wrong. It prints as a message that names the cause and, where there is one, shows the source line.
///
/// Messages may be reworded in any release. Programs should go by the [`kind`](Error::kind).
#[derive(Clone)]
pub struct Error(Box<Details>);

#[derive(Clone)]
struct Details {
    kind: ErrorKind,
    message: String,
    graph: Option<String>,
    node: Option<String>,
    /// The line to show, once the sources are at hand.
    span: Option<Span>,
    /// Whether the message already says where, as one with a source line does.
    is_placed: bool,
    loses_device: bool,
}

/// The kinds of [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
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
    /// The device or its driver refused one call.
    Device,
    /// The device is of no more use, and what its buffers held is gone.
    DeviceLost,
    /// The run took longer than it was allowed.
    Timeout,
    /// The run was cancelled.
    Cancelled,
    /// A buffer holds nothing that can be used: no run has computed it, or a failed one left it unfinished.
    NoResult,
    /// kernweld is wrong.
    Bug,
    /// A checkpoint could not be written, as when the disk is full.
    Io,
}

/// A result with kernweld's [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    /// Which kind of error it is.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// The graph that was being compiled or run.
    pub fn graph(&self) -> Option<&str> {
        self.0.graph.as_deref()
    }

    /// The node that failed, or the nodes that were fused into it. A GPU does not say which launch of a run failed, so
    /// there it is all that could have.
    pub fn node(&self) -> Option<&str> {
        self.0.node.as_deref()
    }

    /// Whether the same call on the same device may succeed later: with more memory free, more time, or no
    /// cancellation. State that the failed run spoiled has to be written first.
    pub fn is_retryable(&self) -> bool {
        matches!(self.0.kind, ErrorKind::OutOfMemory | ErrorKind::Timeout | ErrorKind::Cancelled)
            && !self.0.loses_device
    }

    pub(crate) fn new(kind: ErrorKind, message: impl Into<String>) -> Error {
        let message = message.into();
        Error(Box::new(Details {
            kind,
            message,
            graph: None,
            node: None,
            span: None,
            is_placed: false,
            loses_device: false,
        }))
    }

    pub(crate) fn input(message: impl Into<String>) -> Error {
        Error::new(ErrorKind::Input, message)
    }

    pub(crate) fn from_diagnostic(diagnostic: &Diagnostic, sources: &Sources) -> Error {
        let kind = match diagnostic.blame {
            Blame::Input => ErrorKind::Input,
            Blame::Unsupported => ErrorKind::Unsupported,
            Blame::Bug => ErrorKind::Bug,
        };
        let mut error = Error::new(kind, sources.render(diagnostic));
        error.0.is_placed = true;
        error
    }

    pub(crate) fn in_graph(mut self, graph: &str) -> Error {
        self.0.graph = Some(graph.to_owned());
        self
    }

    /// The first node that is named stays, since it is the most exact.
    pub(crate) fn at_node(mut self, node: impl FnOnce() -> String) -> Error {
        self.0.node = self.0.node.or_else(|| Some(node()).filter(|name| !name.is_empty()));
        self
    }

    #[cfg(any(test, feature = "cuda", feature = "wgpu"))]
    pub(crate) fn at_span(mut self, span: Option<Span>) -> Error {
        self.0.span = span;
        self
    }

    pub(crate) fn showing_line(mut self, sources: &Sources) -> Error {
        if let Some(span) = self.0.span.take() {
            self.0.message = sources.render(&Diagnostic::bug(span, std::mem::take(&mut self.0.message)));
        }
        self
    }

    pub(crate) fn losing_device(mut self) -> Error {
        self.0.loses_device = true;
        self
    }

    /// The first line of the message, without the graph and the node.
    pub(crate) fn headline(&self) -> &str {
        self.0.message.lines().next().unwrap_or_default()
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.graph().filter(|_| !self.0.is_placed), self.node()) {
            (Some(graph), Some(node)) => write!(f, "in `{graph}`, at `{node}`: ")?,
            (Some(graph), None) => write!(f, "in `{graph}`: ")?,
            (None, _) => {}
        }
        f.write_str(&self.0.message)
    }
}

// `unwrap` and `main` print this form, and source lines are unreadable once escaped.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}: {self}", self.0.kind)
    }
}

impl std::error::Error for Error {}
