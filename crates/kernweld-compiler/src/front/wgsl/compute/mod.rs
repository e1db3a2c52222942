//! What WGSL's operators, constructors and numeric functions compute.
//!
//! Lanes with known values are computed on the spot, so this one definition serves both constant expressions and
//! kernels, and the two cannot disagree.

mod bits;
mod linear;
mod math;

use super::tree::Constant;
use super::types::Type;
use crate::front::common::code::Code;
use crate::front::common::convert::bitcast;
use crate::front::common::item::Item;
use crate::front::common::scalar::Scalar;
use crate::front::common::scalar_value::ScalarValue;
use crate::ir::Compare;

#[derive(Clone, Copy, PartialEq)]
pub enum Operation {
    Negate,
    /// `!` or `~`.
    Not,
    Operator(Operator),
    Convert(Scalar),
    Bitcast(Scalar),
    /// A vector of so many lanes, from one scalar or from the lanes of its arguments.
    Vector(u32),
    /// A matrix of so many rows, from its scalars or its columns.
    Matrix(u32),
    /// An array or a struct, from its parts.
    Compose,
    Function(Function),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Operator {
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
    ShiftLeft,
    ShiftRight,
    And,
    Or,
    Xor,
    LogicalAnd,
    LogicalOr,
    Equal,
    NotEqual,
    Less,
    LessEqual,
    Greater,
    GreaterEqual,
}

const MARKS: [(&str, Operator); 18] = {
    use Operator::*;
    [
        ("+", Add),
        ("-", Subtract),
        ("*", Multiply),
        ("/", Divide),
        ("%", Remainder),
        ("<<", ShiftLeft),
        (">>", ShiftRight),
        ("&", And),
        ("|", Or),
        ("^", Xor),
        ("&&", LogicalAnd),
        ("||", LogicalOr),
        ("==", Equal),
        ("!=", NotEqual),
        ("<", Less),
        ("<=", LessEqual),
        (">", Greater),
        (">=", GreaterEqual),
    ]
};

/// A built-in function that only computes.
#[derive(Clone, Copy, PartialEq)]
pub enum Function {
    Math(math::Math),
    Linear(linear::Linear),
    Bits(bits::Bits),
}

pub use bits::Bits;
pub use linear::Linear;
pub use math::Math;

impl Operator {
    pub fn of(mark: &str) -> Option<Operator> {
        MARKS.iter().find(|(each, _)| *each == mark).map(|(_, operator)| *operator)
    }

    pub fn mark(self) -> &'static str {
        MARKS.iter().find(|(_, each)| *each == self).map_or("", |(mark, _)| mark)
    }

    fn apply<'k>(self, a: ScalarValue<'k>, b: ScalarValue<'k>) -> ScalarValue<'k> {
        match self {
            Operator::Add => a + b,
            Operator::Subtract => a - b,
            Operator::Multiply => a * b,
            Operator::Divide => a / b,
            Operator::Remainder => a.remainder(b),
            Operator::ShiftLeft => a << b,
            Operator::ShiftRight => a >> b,
            Operator::And | Operator::LogicalAnd => a & b,
            Operator::Or | Operator::LogicalOr => a | b,
            Operator::Xor => a ^ b,
            Operator::Equal => a.eq(b),
            Operator::NotEqual => a.compare(Compare::Ne, b),
            Operator::Less => a.lt(b),
            Operator::LessEqual => a.compare(Compare::Le, b),
            Operator::Greater => a.gt(b),
            Operator::GreaterEqual => b.compare(Compare::Le, a),
        }
    }
}

impl Operation {
    pub fn apply<'k>(self, arguments: &[Item<'k>]) -> Item<'k> {
        let lanes = || arguments.iter().flat_map(Item::lanes).collect::<Vec<_>>();
        match self {
            Operation::Negate => arguments[0].map(&|x| -x),
            Operation::Not => arguments[0].map(&|x| !x),
            Operation::Operator(Operator::Multiply)
                if let Some(product) = linear::matrix_product(&arguments[0], &arguments[1]) =>
            {
                product
            }
            Operation::Operator(operator) => Item::zip(arguments, &|x| operator.apply(x[0], x[1])),
            Operation::Convert(to) => arguments[0].map(&|x| x.convert(to)),
            Operation::Bitcast(to) => Item::from_lanes(bitcast(&lanes(), to)),
            Operation::Vector(count) => lanes().into_iter().cycle().take(count as usize).collect(),
            Operation::Matrix(rows) => {
                lanes().chunks(rows as usize).map(|column| Item::from_lanes(column.into())).collect()
            }
            Operation::Compose => arguments.iter().cloned().collect(),
            Operation::Function(function) => function.apply(arguments),
        }
    }
}

impl Function {
    fn apply<'k>(self, arguments: &[Item<'k>]) -> Item<'k> {
        if arguments[0].lanes()[0].scalar == Scalar::F16 {
            // One rounding at the end is cheaper than one for each step of a formula, and `length` does not overflow.
            let widened: Vec<_> =
                arguments.iter().map(|argument| argument.map(&|x| x.retag(x.scalar.wide()))).collect();
            return self.apply(&widened).map(&|x| if x.scalar.is_float() { x.convert(Scalar::F16) } else { x });
        }
        match self {
            Function::Math(function) => function.apply(arguments),
            Function::Linear(function) => function.apply(arguments),
            Function::Bits(function) => function.apply(arguments),
        }
    }
}

/// A constant scalar, vector or matrix, as known lanes.
pub fn known<'k>(code: &'k Code, constant: &Constant, ty: &Type) -> Item<'k> {
    match (ty, ty.items()) {
        (Type::Scalar(component), _) => ScalarValue::known(code, component.held(), constant.bits()).into(),
        (_, Some((item, Some(count)))) => (0..count as usize).map(|n| known(code, &constant.part(n), &item)).collect(),
        _ => unreachable!("`{ty}` has no lanes"),
    }
}
