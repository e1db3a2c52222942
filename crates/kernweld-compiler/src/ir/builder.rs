//! The builder that front ends write kernels with. It takes mutable variables and early exits, and gives SSA.

use super::structure::{Draft, Region, structure};
use super::{Emit, Kernel, MAX_NESTING, MAX_STATEMENTS, Stmt, StmtKind, Value, promote_private_memory};
use crate::diagnostic::{Diagnostic, Result, Span};

/// A scope or loop that can be left early.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Label(u32);

enum Opening {
    Then(Value),
    Else(Value, Region),
    Scope(Label),
    Loop(Label),
}

/// Builds one kernel, statement by statement.
///
/// `return`, `continue` and the `break` of a `switch` are each an [`exit`](Builder::exit) from a scope. A value is
/// visible until the `end` of the region that made it; an [`Emit::variable`] carries one out.
pub struct Builder {
    kernel: Kernel,
    current: Region,
    /// Each region that is open, with where it began and the region around it.
    open: Vec<(Opening, Span, Region)>,
    labels: u32,
    statements: usize,
    nesting: usize,
    /// Given to the statements that are pushed.
    pub span: Span,
}

impl Emit for Builder {
    fn kernel(&mut self) -> &mut Kernel {
        &mut self.kernel
    }

    fn push(&mut self, kind: StmtKind) {
        self.add(Draft::Stmt(Stmt { kind, span: self.span }));
    }
}

impl Builder {
    pub fn new(workgroup: Option<[u32; 3]>) -> Builder {
        Builder {
            kernel: Kernel::new(workgroup),
            current: Region::default(),
            open: Vec::new(),
            labels: 0,
            statements: 0,
            nesting: 0,
            span: Span::NONE,
        }
    }

    /// Refuses a kernel that has outgrown the limits. Front ends call it as they go, so that they give up early.
    pub fn check_limits(&self) -> Result<()> {
        let excess = if self.statements > MAX_STATEMENTS {
            format!("has more than {MAX_STATEMENTS} operations")
        } else if self.nesting > MAX_NESTING {
            format!("nests `if` and loops more than {MAX_NESTING} deep")
        } else {
            return Ok(());
        };
        Err(Diagnostic::unsupported(
            self.span,
            format!("with its helpers inlined, this kernel {excess}, which is the limit"),
        ))
    }

    pub fn begin_if(&mut self, condition: Value) {
        self.nesting += 1;
        self.begin(Opening::Then(condition));
    }

    pub fn begin_else(&mut self) {
        let Some((opening, ..)) = self.open.last_mut() else { unreachable!("`else` outside an `if`") };
        let Opening::Then(condition) = *opening else { unreachable!("`else` outside an `if`") };
        *opening = Opening::Else(condition, std::mem::take(&mut self.current));
    }

    /// Opens a region that runs once.
    pub fn begin_scope(&mut self) -> Label {
        self.labels += 1;
        self.begin(Opening::Scope(Label(self.labels)));
        Label(self.labels)
    }

    /// Opens a region that runs again and again, until an exit leaves it.
    pub fn begin_loop(&mut self) -> Label {
        self.labels += 1;
        self.nesting += 1;
        self.begin(Opening::Loop(Label(self.labels)));
        Label(self.labels)
    }

    /// Goes on after the `end` of an open scope or loop.
    pub fn exit(&mut self, label: Label) {
        self.add(Draft::Exit(label));
    }

    /// Closes the innermost open region.
    pub fn end(&mut self) {
        let Some((opening, span, outer)) = self.open.pop() else { unreachable!("`end` with nothing open") };
        let inner = std::mem::replace(&mut self.current, outer);
        self.nesting -= usize::from(!matches!(opening, Opening::Scope(_)));
        self.add(match opening {
            Opening::Then(condition) => Draft::If { condition, then: inner, otherwise: Region::default(), span },
            Opening::Else(condition, then) => Draft::If { condition, then, otherwise: inner, span },
            Opening::Scope(label) => Draft::Scope(label, inner),
            Opening::Loop(label) => Draft::Loop { label, body: inner, span },
        });
    }

    pub fn finish(self) -> Result<Kernel> {
        self.check_limits()?;
        let Builder { mut kernel, current, open, .. } = self;
        assert!(open.is_empty(), "a region was left open");
        kernel.rebuild(|cursor, _| structure(cursor, current));
        promote_private_memory(&mut kernel);
        Ok(kernel)
    }

    fn begin(&mut self, opening: Opening) {
        self.open.push((opening, self.span, std::mem::take(&mut self.current)));
    }

    fn add(&mut self, draft: Draft) {
        self.statements += 1;
        self.current.push(draft);
    }
}
