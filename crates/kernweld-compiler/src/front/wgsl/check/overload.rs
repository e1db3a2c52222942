//! Chooses among the signatures of a built-in function.
//!
//! A signature has one scalar type `S` and one shape, both of which the arguments decide. For `mix(a, b, 0.5)` with
//! `a` and `b` of `vec3f`, the signature `(V, V, S) -> V` finds the shape `vec3`, joins `f32`, `f32` and
//! `AbstractFloat` to `S = f32`, and converts the `0.5`.

use super::Checker;
use super::construct::refused;
use crate::diagnostic::{Result, Span};
use crate::front::common::scalar::Scalar;
use crate::front::wgsl::compute::{Function, Operation};
use crate::front::wgsl::tree::{Expression, ExpressionKind, Intrinsic};
use crate::front::wgsl::types::{Component, Type};

#[derive(Clone, Copy)]
pub enum Callee {
    Pure(Function),
    Intrinsic(Intrinsic),
}

/// The scalar types that `S` may be, the parameters, and the result.
pub struct Signature(pub Class, pub &'static [Form], pub Form);

#[derive(Clone, Copy)]
pub enum Class {
    Any,
    Number,
    Signed,
    Float,
    /// Not abstract.
    Integer,
    Only(Scalar),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Form {
    S,
    /// `S`, or a vector of it.
    T,
    /// A vector of `S`.
    V,
    Vec3,
    Matrix,
    Square,
    Transposed,
    /// The shape of `T`, of `bool`s.
    Bools,
    /// The shape of `T`, of signed integers.
    Exponent,
    /// A scalar of any integer type.
    Lane,
    Fixed(u32, Scalar),
    Frexp,
    Modf,
    Nothing,
}

impl Class {
    /// The type that arguments with this common type convert to.
    fn admit(self, component: Component) -> Option<Component> {
        match self {
            Class::Any => Some(component),
            Class::Number => (!component.is_bool()).then_some(component),
            Class::Signed => component.is_signed().then_some(component),
            Class::Float => component.join(Component::AbstractFloat),
            Class::Integer => component.is_integer().then(|| component.concrete()),
            Class::Only(scalar) => component.join(scalar.into()),
        }
    }
}

impl Form {
    /// Whether an argument of this type can give the signature its shape.
    fn shapes(self, ty: &Type) -> bool {
        match (self, ty) {
            (Form::T, Type::Scalar(_)) | (Form::T | Form::V, Type::Vector(..)) | (Form::Vec3, Type::Vector(3, _)) => {
                true
            }
            (Form::Matrix | Form::Square, Type::Matrix(columns, rows, _)) => self == Form::Matrix || columns == rows,
            _ => false,
        }
    }

    fn has_s(self) -> bool {
        matches!(self, Form::S | Form::T | Form::V | Form::Vec3 | Form::Matrix | Form::Square)
    }

    /// `shape` already has `S` as its scalar. `given` is the scalar type of the argument, if this is a parameter.
    fn instance(self, shape: &Type, given: Option<Component>) -> Option<Type> {
        let s = || shape.component();
        Some(match (self, shape) {
            (Form::S, _) => Type::Scalar(s()?),
            (Form::Transposed, &Type::Matrix(columns, rows, component)) => Type::Matrix(rows, columns, component),
            (Form::Bools, _) => shape.map(&|_| Scalar::Bool.into()),
            (Form::Exponent, _) => {
                let given = given.filter(|given| given.is_integer() && given.is_signed())?;
                let exponent = if s()?.is_abstract() { given } else { given.concrete() };
                shape.map(&|_| exponent)
            }
            (Form::Lane, _) => Type::Scalar(given.filter(|given| given.is_integer())?.concrete()),
            (Form::Fixed(lanes, scalar), _) => Type::of_lanes(lanes, scalar.into()),
            (Form::Frexp, _) => {
                let exponent = match s()? {
                    Component::AbstractFloat => Component::AbstractInt,
                    Component::Concrete(Scalar::F64) => Scalar::I64.into(),
                    _ => Scalar::I32.into(),
                };
                Type::predeclared([("fract", shape.clone()), ("exp", shape.map(&|_| exponent))])
            }
            (Form::Modf, _) => Type::predeclared([("fract", shape.clone()), ("whole", shape.clone())]),
            (Form::Nothing, _) => Type::Void,
            _ => shape.clone(),
        })
    }
}

impl Signature {
    /// The types of the parameters and of the result, if it takes these arguments.
    fn resolve(&self, arguments: &[Expression], is_constant: bool) -> Option<(Vec<Type>, Type)> {
        let Signature(class, forms, result) = *self;
        if forms.len() != arguments.len() {
            return None;
        }
        let pairs = || forms.iter().zip(arguments.iter().map(|argument| &argument.ty));
        let mut shape = Type::Void;
        if let Some((form, first)) = pairs().find(|(form, _)| form.has_s()) {
            let mut generic = pairs().filter(|(form, _)| form.has_s());
            let common =
                class.admit(generic.try_fold(first.component()?, |all, (_, ty)| all.join(ty.component()?))?)?;
            // `ldexp` is abstract only if its exponent is too.
            let stays_abstract =
                is_constant && pairs().all(|(form, ty)| *form != Form::Exponent || ty.traits().is_abstract);
            shape =
                form.shapes(first).then(|| first.map(&|_| if stays_abstract { common } else { common.concrete() }))?;
        }
        let parameter =
            |(form, ty): (&Form, &Type)| form.instance(&shape, ty.component()).filter(|to| ty.converts_to(to));
        Some((pairs().map(parameter).collect::<Option<_>>()?, result.instance(&shape, None)?))
    }

    fn describe(&self) -> String {
        let Signature(class, forms, _) = self;
        let form = |form: &Form| match *form {
            Form::S => "T".to_owned(),
            Form::V => "vecN<T>".into(),
            Form::Vec3 => "vec3<T>".into(),
            Form::Matrix => "matCxR<T>".into(),
            Form::Square => "matNxN<T>".into(),
            Form::Bools => "vecN<bool>".into(),
            Form::Exponent => "i32 or vecN<i32>".into(),
            Form::Lane => "i32 or u32".into(),
            Form::Fixed(lanes, scalar) => Type::of_lanes(lanes, scalar.into()).to_string(),
            _ => "T".into(),
        };
        let class = match *class {
            Class::Any => "a scalar".to_owned(),
            Class::Number => "a number".into(),
            Class::Signed => "a signed number".into(),
            Class::Float => "a float".into(),
            Class::Integer => "an integer".into(),
            Class::Only(scalar) => format!("`{}`", Type::from(scalar)),
        };
        let vector = if forms.contains(&Form::T) { " or a vector of such" } else { "" };
        let condition = if forms.iter().any(|form| form.has_s()) {
            format!(", where `T` is {class}{vector}")
        } else {
            String::new()
        };
        format!("it takes `({})`{condition}", forms.iter().map(form).collect::<Vec<_>>().join(", "))
    }
}

impl Checker<'_> {
    pub fn overloaded(
        &mut self,
        name: &str,
        callee: Callee,
        signatures: &[Signature],
        arguments: Vec<Expression>,
        span: Span,
    ) -> Result<Expression> {
        let is_constant = matches!(callee, Callee::Pure(_)) && arguments.iter().all(|each| each.constant().is_some());
        let Some((parameters, ty)) = signatures.iter().find_map(|each| each.resolve(&arguments, is_constant)) else {
            return Err(signatures
                .iter()
                .fold(refused(name, &arguments, span), |error, each| error.note(each.describe())));
        };
        let arguments = arguments.into_iter().zip(&parameters).map(|(argument, ty)| self.convert(argument, ty));
        let arguments = arguments.collect::<Result<_>>()?;
        match callee {
            Callee::Pure(function) => self.apply(Operation::Function(function), arguments, ty, span),
            Callee::Intrinsic(intrinsic) => {
                Ok(Expression { kind: ExpressionKind::Intrinsic(intrinsic, arguments), ty, span })
            }
        }
    }
}
