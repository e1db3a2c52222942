//! Appending statements: the vocabulary that front ends and passes share.

use std::ops::Range;

use super::{Access, Binary, Builtin, Compare, Kernel, Memory, MemoryId, Op, StmtKind, Type, Unary, Value};

/// Something that statements can be appended to.
pub trait Emit {
    /// The kernel's tables. Its body is elsewhere while it is being written.
    fn kernel(&mut self) -> &mut Kernel;

    fn push(&mut self, kind: StmtKind);

    fn type_of(&mut self, value: Value) -> Type {
        self.kernel().types[value]
    }

    fn op(&mut self, ty: Type, op: Op) -> Value {
        let value = self.kernel().types.push(ty);
        self.push(StmtKind::Let(value, op));
        value
    }

    fn constant(&mut self, ty: Type, bits: u64) -> Value {
        self.op(ty, Op::Const(bits & ty.mask()))
    }

    fn u32(&mut self, number: u32) -> Value {
        self.constant(Type::U32, number.into())
    }

    fn bool(&mut self, truth: bool) -> Value {
        self.constant(Type::Bool, truth.into())
    }

    fn builtin(&mut self, builtin: Builtin) -> Value {
        self.op(Type::U32, Op::Builtin(builtin))
    }

    /// One kind of id, along each axis.
    fn ids(&mut self, id: fn(u8) -> Builtin) -> [Value; 3] {
        [0, 1, 2].map(|axis| self.builtin(id(axis)))
    }

    /// The number of a position in a grid, counting along x first.
    fn number(&mut self, [x, y, z]: [Value; 3], [width, height]: [Value; 2]) -> Value {
        let row = self.multiply_add(z, height, y);
        self.multiply_add(row, width, x)
    }

    /// [`Emit::number`], in a grid of this size.
    fn number_in(&mut self, position: [Value; 3], [width, height, _]: [u32; 3]) -> Value {
        let extents = [width, height].map(|extent| self.u32(extent));
        self.number(position, extents)
    }

    /// The thread's number within a workgroup of this size.
    fn local_index(&mut self, size: [u32; 3]) -> Value {
        let ids = self.ids(Builtin::LocalId);
        self.number_in(ids, size)
    }

    /// Whether one kind of id is zero along each axis.
    fn is_first(&mut self, id: fn(u8) -> Builtin) -> Value {
        let (zero, [x, y, z]) = (self.u32(0), self.ids(id));
        let any = [y, z].into_iter().fold(x, |any, id| self.binary(Binary::Or, any, id));
        self.compare(Compare::Eq, any, zero)
    }

    fn unary(&mut self, op: Unary, a: Value) -> Value {
        let ty = match op {
            Unary::ToHalf | Unary::ToBfloat => Type::U32,
            Unary::FromHalf | Unary::FromBfloat => Type::F32,
            _ => self.type_of(a),
        };
        self.op(ty, Op::Unary(op, a))
    }

    fn binary(&mut self, op: Binary, a: Value, b: Value) -> Value {
        let ty = self.type_of(a);
        self.op(ty, Op::Binary(op, a, b))
    }

    /// `a op number`, for a `U32`.
    fn binary_u32(&mut self, op: Binary, a: Value, number: u32) -> Value {
        let b = self.u32(number);
        self.binary(op, a, b)
    }

    /// `a * b + c`, as two operations.
    fn multiply_add(&mut self, a: Value, b: Value, c: Value) -> Value {
        let product = self.binary(Binary::Mul, a, b);
        self.binary(Binary::Add, product, c)
    }

    /// `a / b` for `U32`s, rounded up without overflow.
    fn div_ceil(&mut self, a: Value, b: Value) -> Value {
        let (whole, rest) = (self.binary(Binary::Div, a, b), self.binary(Binary::Rem, a, b));
        let partial = self.binary_u32(Binary::Min, rest, 1);
        self.binary(Binary::Add, whole, partial)
    }

    fn compare(&mut self, op: Compare, a: Value, b: Value) -> Value {
        self.op(Type::Bool, Op::Compare(op, a, b))
    }

    fn select(&mut self, condition: Value, then: Value, otherwise: Value) -> Value {
        let ty = self.type_of(then);
        self.op(ty, Op::Select(condition, then, otherwise))
    }

    /// `condition`, narrowed by an optional guard.
    fn and(&mut self, guard: Option<Value>, condition: Value) -> Value {
        guard.map_or(condition, |guard| self.binary(Binary::And, guard, condition))
    }

    /// `condition`, and that a value is in a range.
    fn and_within(&mut self, condition: Value, value: Value, Range { start, end }: Range<Value>) -> Value {
        let sides = [self.compare(Compare::Le, start, value), self.compare(Compare::Lt, value, end)];
        sides.into_iter().fold(condition, |all, side| self.binary(Binary::And, all, side))
    }

    /// Whether each `U32` is in its range.
    fn all_within(&mut self, ranges: impl IntoIterator<Item = (Value, Range<u32>)>) -> Value {
        ranges.into_iter().fold(self.bool(true), |all, (value, Range { start, end })| {
            let range = self.u32(start)..self.u32(end);
            self.and_within(all, value, range)
        })
    }

    /// `value` where the guard holds and zero elsewhere, as a guarded load gives.
    fn zero_unless(&mut self, guard: Option<Value>, value: Value) -> Value {
        let Some(guard) = guard else { return value };
        let ty = self.type_of(value);
        let zero = self.constant(ty, 0);
        self.select(guard, value, zero)
    }

    /// What a load would give after a store of `value` to a cell of this type.
    fn as_stored(&mut self, value: Value, cell: Type) -> Value {
        if cell == cell.register() { value } else { self.binary_u32(Binary::And, value, cell.mask() as u32) }
    }

    /// Defines `result`, which already has uses, as a copy of `value`.
    fn define(&mut self, result: Value, value: Value) {
        self.push(StmtKind::Let(result, Op::Bitcast(value)));
    }

    fn load(&mut self, access: Access) -> Value {
        self.op(access.ty.register(), Op::Load(access))
    }

    fn store(&mut self, access: Access, value: Value) {
        self.push(StmtKind::Store(access, value));
    }

    /// A cell that is known to be inside its memory.
    fn cell(&mut self, memory: MemoryId, ty: Type, index: u32) -> Access {
        Access { memory, ty, index: self.u32(index), guard: None }
    }

    /// A mutable scalar, to `load` and `store`. [`super::promote_private_memory`] turns it into SSA values.
    fn variable(&mut self, initial: Value) -> Access {
        let ty = self.type_of(initial);
        let memory = self.kernel().memories.push(Memory::Private { ty, len: 1 });
        let access = self.cell(memory, ty, 0);
        self.store(access, initial);
        access
    }
}
