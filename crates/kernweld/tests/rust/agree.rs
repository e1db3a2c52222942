//! Runs one function both as rustc compiles it and as kernweld does.

use std::fmt::Debug;

use kernweld::Expr;
use kernweld::prelude::*;

use crate::Outcome;

/// `agree!(device, values, |a: T, b| -> R { body })`, on every pair of the values. By default results must be equal.
macro_rules! agree {
    ($device:expr, $values:expr, |$a:ident: $ty:ty, $b:ident| -> $result:ty $body:block) => {
        agree!($device, $values, |$a: $ty, $b| -> $result $body, |host, kernel| host == kernel)
    };
    ($device:expr, $values:expr, |$a:ident: $ty:ty, $b:ident| -> $result:ty $body:block, $alike:expr) => {{
        #[helper]
        fn function($a: $ty, $b: $ty) -> $result $body
        crate::agree::on_pairs($device, &$values, function, expr!(|a, b| function(a, b)), $alike)
    }};
}
pub(crate) use agree;

pub fn on_pairs<T: Data + Value + Debug, R: Data + Value + Debug>(
    device: &Device,
    values: &[T],
    host: fn(T, T) -> R,
    step: Expr<fn(T, T) -> R>,
    alike: impl Fn(R, R) -> bool,
) -> Outcome {
    let (left, right): (Vec<T>, Vec<T>) = values.iter().flat_map(|&a| values.iter().map(move |&b| (a, b))).unzip();
    let mut graph = Graph::new("agree");
    let (a, b, y) = (graph.input("a", left.len()), graph.input("b", left.len()), graph.output("y", left.len()));
    graph.zip(a, b, y, step);
    let mut program = device.compile(&graph)?;
    program.write(a, &left)?;
    program.write(b, &right)?;
    program.run()?;
    for ((a, b), kernel) in left.into_iter().zip(right).zip(program.read(y)?) {
        assert!(alike(host(a, b), kernel), "for {a:?} and {b:?}\n  rustc: {:?}\n kernel: {kernel:?}", host(a, b));
    }
    Ok(())
}

/// Runs a graph that has no inputs, and reads one buffer.
pub fn result<T: Data>(device: &Device, graph: &Graph, buffer: BufferRef<T>) -> kernweld::Result<Vec<T>> {
    let mut program = device.compile(graph)?;
    program.run()?;
    program.read(buffer)
}

pub fn filled<T: Data>(graph: &mut Graph, name: &str, data: &[T]) -> BufferRef<T> {
    let buffer = graph.state(name, data.len());
    graph.set_contents(buffer, data);
    buffer
}
