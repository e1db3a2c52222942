//! The kernel that is being written. Every [`ScalarValue`] refers to it, so that arithmetic can be spelled as arithmetic.

use std::cell::{Cell, RefCell, RefMut};

use super::item::Item;
use super::place::{Home, Place};
use super::scalar::Scalar;
use super::scalar_value::ScalarValue;
use super::table::Tables;
use super::types::Ty;
use crate::diagnostic::{Diagnostic, Result, Span};
use crate::graph::{Binding, BindingKind, Function};
use crate::ir::{Builder, Builtin, Emit, Label, MAX_STATEMENTS, Memory, Op};

pub struct Code {
    builder: RefCell<Builder>,
    bindings: RefCell<Vec<Binding>>,
    tables: RefCell<Tables>,
    /// The importer's own work. Calls of empty functions and folded constants take time but add no statement.
    steps: Cell<u64>,
}

impl Code {
    pub fn new(span: Span) -> Code {
        let mut builder = Builder::new(None);
        builder.span = span;
        Code {
            builder: RefCell::new(builder),
            bindings: RefCell::default(),
            tables: RefCell::default(),
            steps: Cell::new(0),
        }
    }

    pub fn builder(&self) -> RefMut<'_, Builder> {
        self.builder.borrow_mut()
    }

    /// Adds the next binding, which is declared at the present span.
    pub fn bind(&self, name: String, kind: BindingKind, ty: Ty) -> Result<Place<'_>> {
        let (layout, mut bindings) = (ty.layout(self)?, self.bindings.borrow_mut());
        let memory = self.builder().kernel().memories.push(Memory::Binding(bindings.len() as u32));
        bindings.push(Binding { name, span: self.span(), kind, layout });
        Ok(Place::new(self, Home::Binding(memory), ty))
    }

    pub fn finish(self, name: String, span: Span) -> Result<Function> {
        let mut kernel = self.builder.into_inner().finish()?;
        self.tables.into_inner().prepend_to(&mut kernel);
        Ok(Function { name, span, bindings: self.bindings.into_inner(), kernel })
    }

    /// `list[index]`, for a list that is a value. It is zero if the index is out of bounds.
    pub fn index<'k>(&'k self, list: &Item<'k>, ty: Ty, index: ScalarValue<'k>) -> Result<Item<'k>> {
        self.tables.borrow_mut().index(self, list, ty, index)
    }

    pub fn span(&self) -> Span {
        self.builder().span
    }

    /// Attributes what follows to `span`, if that points somewhere.
    pub fn locate(&self, span: Span) {
        self.builder().span = span.or(self.span());
    }

    /// Counts work, and refuses a kernel that has outgrown the limits.
    pub fn spend(&self, steps: u64) -> Result<()> {
        self.steps.set(self.steps.get() + steps);
        if self.steps.get() > MAX_STATEMENTS as u64 {
            let excess = format!("has more than {MAX_STATEMENTS} operations, which is the limit");
            return Err(Diagnostic::unsupported(
                self.span(),
                format!("with its helpers inlined, this kernel {excess}"),
            ));
        }
        self.builder().check_limits()
    }

    pub fn op(&self, scalar: Scalar, op: Op) -> ScalarValue<'_> {
        ScalarValue::computed(self, scalar, self.builder().op(scalar.register(), op))
    }

    pub fn builtin(&self, builtin: Builtin) -> ScalarValue<'_> {
        self.op(Scalar::U32, Op::Builtin(builtin))
    }

    pub fn local_index(&self, size: [u32; 3]) -> ScalarValue<'_> {
        ScalarValue::computed(self, Scalar::U32, self.builder().local_index(size))
    }

    pub fn u32(&self, number: u32) -> ScalarValue<'_> {
        ScalarValue::known(self, Scalar::U32, number.into())
    }

    pub fn f32(&self, number: f32) -> ScalarValue<'_> {
        ScalarValue::known(self, Scalar::F32, number.to_bits().into())
    }

    pub fn bool(&self, truth: bool) -> ScalarValue<'_> {
        ScalarValue::known(self, Scalar::Bool, truth.into())
    }

    pub fn begin_if(&self, condition: ScalarValue<'_>) {
        let condition = condition.value();
        self.builder().begin_if(condition);
    }

    pub fn exit_if(&self, condition: ScalarValue<'_>, label: Label) {
        self.begin_if(condition);
        self.builder().exit(label);
        self.builder().end();
    }

    /// `for index in 0..count { body }`
    pub fn repeat<'k>(
        &'k self,
        count: ScalarValue<'k>,
        body: impl FnOnce(ScalarValue<'k>) -> Result<()>,
    ) -> Result<()> {
        let zero = self.u32(0).value();
        let counter = self.builder().variable(zero);
        let label = self.builder().begin_loop();
        let index = self.op(Scalar::U32, Op::Load(counter));
        self.exit_if(!index.lt(count), label);
        body(index)?;
        let next = (index + 1).value();
        self.builder().store(counter, next);
        self.builder().end();
        Ok(())
    }
}
