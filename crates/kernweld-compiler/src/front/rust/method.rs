//! The methods of numbers, vectors, arrays and slices.

use super::value::{Operand, Value};
use super::{Scalar, float, integer, intrinsic, refuse};
use crate::diagnostic::{Diagnostic, Result};
use crate::front::common::code::Code;
use crate::front::common::geometry::{cross, distance, dot, length, normalize};
use crate::front::common::item::Item;
use crate::front::common::scalar_value::ScalarValue;
use crate::front::common::types::{Kind, Ty};

/// Calls a macro with the name of every [`Method`], in groups by the types that have them.
#[macro_export]
macro_rules! with_methods {
    ($then:ident) => {
        $then! {
            Builtin: clone into from;
            // Numbers and vectors: all of them, those with a sign, and those of floats.
            Numeric: cast min max clamp;
            Signed: abs signum;
            Fractional: floor ceil round fract sqrt exp;
            // Numbers: all of them, floats, and integers.
            Divisible: div_euclid rem_euclid;
            Real: from_f32 from_f64 to_f32 to_f64 from_bits to_bits
                round_ties_even trunc copysign recip mul_add cbrt hypot powi powf
                exp2 exp_m1 ln ln_1p log log2 log10 sin cos tan sin_cos asin acos atan atan2
                sinh cosh tanh asinh acosh atanh to_degrees to_radians
                is_nan is_infinite is_finite is_sign_negative is_sign_positive;
            Integer: pow abs_diff unsigned_abs is_positive is_negative div_ceil next_multiple_of is_multiple_of
                cast_signed cast_unsigned wrapping_add wrapping_sub wrapping_mul wrapping_div wrapping_rem wrapping_neg
                wrapping_abs wrapping_pow wrapping_shl wrapping_shr wrapping_add_signed
                saturating_add saturating_sub saturating_add_signed overflowing_add overflowing_sub
                count_ones count_zeros leading_zeros leading_ones trailing_zeros trailing_ones
                rotate_left rotate_right reverse_bits swap_bytes ilog2 is_power_of_two next_power_of_two;
            // Vectors: all of them, those of floats, and those of three lanes.
            Vector: new splat to_array extend dot length_squared;
            RealVector: length distance normalize;
            Spatial: cross;
            // Arrays, slices and shaped arrays.
            List: len is_empty swap fill;
            ShapedList: contains clamped wrapped mirrored reflected;
            // Shaped arrays and textures, and then textures alone: all of them, and those of floats.
            HasShape: shape;
            Texels: level levels load store gather;
            FloatTexels: sample sample_level sample_compare;
        }
    };
}

macro_rules! declare {
    ($($group:ident: $($name:ident)*;)*) => {
        /// Each is named as it is in Rust.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[allow(non_camel_case_types)]
        pub enum Method { $($($name,)*)* }
    };
}
with_methods!(declare);

impl Method {
    pub(super) fn is_of_lists(self) -> bool {
        matches!(self, Method::len | Method::is_empty) || self.stores()
    }

    pub(super) fn stores(self) -> bool {
        matches!(self, Method::swap | Method::fill)
    }

    /// `result` is given for conversions and constructors.
    pub(super) fn call<'k>(self, code: &'k Code, arguments: Vec<Value<'k>>, result: Option<Ty>) -> Result<Value<'k>> {
        let Some(first) = arguments.first().cloned() else { return Err(self.unknown(code)) };
        if let Value::Data(_, Item::Texture(texture)) = &first {
            return self.of_texture(code, texture, &arguments[1..]);
        }
        if self.is_of_lists() {
            return self.of_list(code, first.pointee(), &arguments[1..]);
        }
        if let (true, Value::Reference(array)) = (self.is_of_shaped(), &first) {
            return self.of_shaped(code, array, &arguments[1..]);
        }
        match (self, result) {
            (Method::clone, _) => first.pointee().read(),
            (Method::from_bits, Some(to)) if let Kind::Scalar(to) = to.kind => Ok(first.lane(code)?.bitcast(to).into()),
            (Method::new | Method::splat, Some(to)) if matches!(to.kind, Kind::List(_)) => {
                let lanes = arguments.into_iter().map(|lane| lane.lane(code)).collect::<Result<Vec<_>>>()?;
                let item = lanes.into_iter().cycle().take(to.parts() as usize).collect();
                Ok(Value::Data(to, item))
            }
            (_, Some(to)) => convert(code, first, to),
            (_, None) => {
                let operands = arguments.into_iter().map(|operand| operand.number(code)).collect::<Result<Vec<_>>>()?;
                self.of_numbers(&operands).ok_or_else(|| self.unknown(code))
            }
        }
    }

    pub(super) fn unknown(self, code: &Code) -> Diagnostic {
        refuse(code, &format!("call `{self:?}` on this type"), "write it as a `#[helper]`")
    }

    fn of_list<'k>(self, code: &'k Code, list: Operand<'k>, rest: &[Value<'k>]) -> Result<Value<'k>> {
        list.require_list(code)?;
        let count = list.length(code);
        match (self, rest) {
            (Method::len, []) => Ok(count.into()),
            (Method::is_empty, []) => Ok(count.eq(0).into()),
            (Method::swap, [a, b]) => {
                let list = list.in_memory(code)?;
                intrinsic::swap(&list.item(a.clone().lane(code)?), &list.item(b.clone().lane(code)?))
            }
            (Method::fill, [item]) => {
                let list = list.in_memory(code)?;
                code.repeat(count, |index| item.clone().store(code, &list.item(index))).map(|()| Value::unit())
            }
            _ => Err(self.unknown(code)),
        }
    }

    fn of_numbers<'k>(self, operands: &[Item<'k>]) -> Option<Value<'k>> {
        let v: Vec<Vec<ScalarValue<'k>>> = operands.iter().map(Item::lanes).collect();
        let vector = |lanes: Vec<ScalarValue<'k>>| Value::numeric(Item::from_lanes(lanes));
        let pair = |[a, b]: [ScalarValue<'k>; 2]| Value::tuple(vec![a.into(), b.into()]);
        Some(match (self, &v[..]) {
            (Method::dot, [a, b]) => dot(a, b).into(),
            (Method::cross, [a, b]) if a.len() == 3 => vector(cross(a, b)),
            (Method::extend, [a, last]) => vector([&a[..], last].concat()),
            (Method::length, [a]) => length(a).into(),
            (Method::length_squared, [a]) => dot(a, a).into(),
            (Method::distance, [a, b]) => distance(a, b).into(),
            (Method::normalize, [a]) => vector(normalize(a)),
            (Method::sin_cos, [x]) => pair([float::call(Method::sin, x)?, float::call(Method::cos, x)?]),
            (Method::overflowing_add, [a, b]) => pair([a[0] + b[0], integer::sum_overflows(a[0], b[0])]),
            (Method::overflowing_sub, [a, b]) => pair([a[0] - b[0], integer::difference_overflows(a[0], b[0])]),
            _ => {
                let each = |lane: usize| {
                    let x: Vec<_> = v.iter().map(|operand| operand[lane % operand.len()]).collect();
                    match x[0].scalar {
                        Scalar::Bool => None,
                        scalar if scalar.is_float() => float::call(self, &x),
                        _ => integer::call(self, &x),
                    }
                };
                vector((0..v[0].len()).map(each).collect::<Option<_>>()?)
            }
        })
    }
}

/// `as`, `from` and `into`: between numbers, and between vectors and arrays of one length.
pub(super) fn convert<'k>(code: &'k Code, value: Value<'k>, to: Ty) -> Result<Value<'k>> {
    let from = value.pointee();
    let item = match (&to.kind, from.parts()) {
        (&Kind::Scalar(scalar), _) => from.read()?.lane(code)?.cast(scalar).into(),
        (Kind::List(list), Some(parts)) if parts == to.parts() && from.require_list(code).is_ok() => {
            let part = |index| Ok(convert(code, from.part(code, index)?.read()?, list.item.clone())?.data(code)?.1);
            (0..parts).map(part).collect::<Result<_>>()?
        }
        _ => return Err(refuse(code, "convert between these types", "write the conversion as a `#[helper]`")),
    };
    Ok(Value::Data(to, item))
}
