use kernweld::prelude::*;

#[kernel] pub fn closure(y: &mut [f32]) { let f = |v| v; } //~ |v| | write a `for` loop, or a `#[helper]`
#[kernel] pub fn printing(y: &mut [f32]) { dbg!(y[0]); } //~ dbg | use `println!`
#[kernel] pub fn asserting(y: &mut [f32]) { assert!(y[0] > 0.0); } //~ assert! | test with `if`
#[kernel] pub fn growing() { let v = vec![1]; } //~ vec | use an array
#[kernel] pub fn text() { let s = "a"; } //~ "a" | no strings
#[kernel] pub fn option() { let o = Some(1); } //~ Some | no `Option`
#[kernel] pub fn getting(y: &[f32]) { if let Some(v) = y.first() {} } //~ Some | no `Option`
#[kernel] pub fn counting(y: &mut [u32]) { y[0] = y.iter().count() as u32; } //~ count( | write a `for` loop
#[kernel] pub fn filtering(y: &[u32]) { for _ in y.iter().filter(|v| **v > 0) {} } //~ filter( | have only `sum`
#[kernel] pub fn range() { let r = 0..4; } //~ 0..4 | keep its two ends
#[kernel] pub fn endless() { for i in 0.. {} } //~ 0.. | give it an end
#[kernel] pub fn unchecked() { unsafe {} } //~ unsafe | needs no `unsafe`
#[kernel] pub fn chain(a: u32) { if a > 0 && let 1 = a {} } //~ let | nest the `if`s
#[kernel] pub fn inferred(a: u32) { let b: f32 = a as _; } //~ _; | name their type
#[kernel] pub fn either(a: (u32, u32)) { let ((0, b) | (b, _)) = a; } //~ (0, b) | an arm for each case
#[kernel] pub fn conditional(y: &mut f32) { #[cfg(test)] { *y = 1.0; } } //~ #[cfg | test a `const bool`
#[kernel] pub fn global() { static A: u32 = 0; } //~ static | use a `const`
#[kernel] pub fn shadow(y: &mut u32) { { const A: u32 = 0; } *y = A; } //~ A: | rename it
#[kernel] pub fn result() -> f32 { 1.0 } //~ f32 | a kernel returns nothing
#[kernel(threads = 4)] pub fn option_name() {} //~ threads | the only option is `workgroup_size(x)`
#[kernel] pub fn ungrouped() { workgroup::barrier(); } //~ workgroup | `#[kernel(workgroup_size(256))]`

#[helper] pub fn again(n: u32) -> u32 { if n == 0 { 0 } else { again(n - 1) } } //~ again(n - | write a loop
#[helper] pub fn borrowed(x: &[f32]) -> &f32 { &x[0] } //~ &f32 | return the value
#[helper] pub fn opaque(_: impl Float) {} //~ impl | name a type parameter

#[derive(Clone, Copy, Value)] pub struct Pair(pub f32, pub f32);
impl Pair { #[helper] pub fn first(self) -> f32 { self.0 } } //~ first | the whole `impl` block
#[helper] impl PartialEq for Pair { fn eq(&self, _: &Self) -> bool { true } } //~ PartialEq | a method with a name
#[helper] pub trait Generic<T> {} //~ <T> | an associated type

#[derive(Clone, Copy, Data)] pub struct Loose { pub a: f32 } //~ Loose | put `#[repr(C)]` on it
#[derive(Clone, Copy, Value)] pub enum Shape { Circle(f32) } //~ Circle | a struct with a tag
