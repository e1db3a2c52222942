//! What a kernel can say of its own derivative. On the host these give their first argument.

use kernweld_compiler::front::rust::syntax::Intrinsic::WithGradient;

use super::Float;

/// `value`, which a [gradient](crate::Graph::gradient) takes for a constant.
#[kernweld_macros::intrinsic(WithGradient)]
pub fn stop_gradient<T: Float>(value: T) -> T {
    value
}

/// `value`, but a [gradient](crate::Graph::gradient) takes the derivative of `surrogate` in place of its own.
///
/// So a helper whose derivative by `x` is `slope` returns `with_gradient(value, stop_gradient(slope) * x)`.
#[kernweld_macros::intrinsic(WithGradient)]
pub fn with_gradient<T: Float>(value: T, surrogate: T) -> T {
    let _ = surrogate;
    value
}
