use kernweld::prelude::*;

#[helper] pub fn twice(x: f32) -> f32 { 2.0 * x }
pub fn plain(x: f32) -> f32 { x }
#[derive(Clone, Copy)] pub struct Bare { pub a: f32 }
#[derive(Clone, Copy, Value)] pub struct Pair(pub f32, pub f32);
impl Pair { pub fn abs(self) -> f32 { self.0 } }

#[kernel] pub fn literal(y: &mut [f32]) { y[0] = 1; } //~ 1; | expected `f32`, found integer
#[kernel] pub fn mixed(y: &mut [f32], n: u32) { y[0] *= n; } //~ *= | cannot multiply-assign `f32` by `u32`
#[kernel] pub fn index(y: &mut [f32], n: u32) { y[n] = 0.0; } //~ n] | cannot be indexed by `u32`
#[kernel] pub fn shared(y: &[f32]) { y[0] = 0.0; } //~ y[0] | behind a `&` reference
#[kernel] pub fn argument(y: &mut [f32], n: u32) { y[0] = twice(n); } //~ n); | expected `f32`, found `u32`
#[kernel] pub fn returned(y: &mut [u32]) { y[0] = twice(1.0); } //~ twice | expected `u32`, found `f32`
#[kernel] pub fn unmarked(y: &mut [f32]) { y[0] = plain(1.0); } //~ plain | `plain`, which is not a helper
#[kernel] pub fn method(y: &mut [u32]) { y[0] = y[1].isqrt(); } //~ isqrt | cannot call this method of `u32`
#[kernel] pub fn own_method(y: &mut f32, p: Pair) { *y = p.abs(); } //~ abs | cannot call this method of `Pair`
#[kernel] pub fn misspelled(y: &mut f32) { *y = y.sqroot().abs(); } //~ sqroot | method
#[kernel] pub fn iterator(y: &mut f32, x: &[f32]) { let _items = x.iter(); *y = 1.0; } //~ iter() | a kernel cannot call
#[kernel] pub fn rank(y: &mut Shaped<f32, 2>) { y[[0, 0]] = y.clamped([1, 2, 3]); } //~ [1, 2 | is not a place in an array of 2 axes
#[helper] pub trait Marked { fn f(self) {} }
impl Marked for Pair {} //~ Pair | kernels cannot use this trait for `Pair`
#[kernel] pub fn underived(y: &mut f32) { *y = Bare { a: 1.0 }.a; } //~ Bare | cannot hold a `Bare`
#[kernel] pub fn pointers(_: &[usize]) {} //~ usize | a buffer cannot hold a `usize`
#[kernel] pub fn double(y: &mut f64) { atomic::add(y, 1.0); } //~ add | `f64` has no atomics
#[allow(non_upper_case_globals)] const zero: u32 = 0;
#[kernel] pub fn lower_case(y: &mut u32) { if let zero = *y { *y = 1; } } //~ zero | mismatched types
macro_rules! hygienic { ($x:ident) => {
    #[kernel] pub fn alike(y: &mut [u32]) { let i = 0; let $x = 1; y[i] = $x; } //~ i] | cannot find value `i`
} }
hygienic!(i);

#[kernel] pub fn scale(x: &[f32], y: &mut [f32], a: f32) { y[0] = a * x[0]; }

pub fn launches(graph: &mut Graph, x: BufferRef<f32>, k: BufferRef<u32>, n: Param<u32>, a: Param<f32>) {
    graph.launch(1, scale(x, k, a)); //~ k, | expected `BufferRef<f32>`, found `BufferRef<u32>`
    graph.launch(1, scale(x, x)); //~ scale | takes 3 arguments but 2
}

pub fn values(graph: &mut Graph, x: BufferRef<f32>, k: BufferRef<u32>, n: Param<u32>, a: Param<f32>) {
    graph.launch(1, scale(x, x, n)); //~ n)) | cannot be given a `kernweld::Param<u32>`
    graph.launch(1, scale(x, x, 1)); //~ 1)) | cannot be given a `{integer}`
    graph.launch(a, scale(x, x, a)); //~ a, scale | `Grid: From<
    graph.map(x, k, expr!(|v| v)); //~ v)) | expected `u32`, found `f32`
}

#[derive(Clone, Copy, Data)] #[repr(C)] pub struct Padded { pub a: u8, pub b: f32 } //~ Padded | `Padded` has padding
#[derive(Clone, Copy, Data)] #[repr(C)] pub struct Flag { pub a: bool } //~ bool | a buffer cannot hold a `bool`
