//! Gradients.

use kernweld_compiler::diagnostic::Result;
use kernweld_compiler::graph::{self, NodeKind, Variable};

use super::handles::{Stamp, Window};
use crate::{BufferRef, Data, Float, Graph, NodeRef, Param};

/// What [`Graph::gradient`] differentiates, and by what.
#[derive(Clone, Debug)]
#[must_use]
pub struct Gradient {
    of: Vec<(Window, Option<Window>)>,
    by_buffers: Vec<[Window; 2]>,
    by_params: Vec<(Stamp, Window)>,
    memory: Option<u64>,
}

impl Gradient {
    /// Of a buffer of one float.
    pub fn of<T: Float>(loss: BufferRef<T>) -> Gradient {
        Gradient { of: vec![(loss.window, None)], by_buffers: Vec::new(), by_params: Vec::new(), memory: None }
    }

    /// Of the sum of `weights[i] * result[i]`, with the weights held constant. That is a vector-Jacobian product.
    pub fn weighted<T: Data>(result: BufferRef<T>, weights: BufferRef<T>) -> Gradient {
        Gradient { of: Vec::new(), by_buffers: Vec::new(), by_params: Vec::new(), memory: None }.plus(result, weights)
    }

    /// Adds another weighted result.
    pub fn plus<T: Data>(mut self, result: BufferRef<T>, weights: BufferRef<T>) -> Gradient {
        self.of.push((result.window, Some(weights.window)));
        self
    }

    /// Stores the derivative by each float of `variable`, as that was before the first node, in `derivative`.
    pub fn by<T: Data>(mut self, variable: BufferRef<T>, derivative: BufferRef<T>) -> Gradient {
        self.by_buffers.push([variable.window, derivative.window]);
        self
    }

    /// Stores the derivative by a param in a buffer of one float.
    pub fn by_param<T: Float>(mut self, variable: Param<T>, derivative: BufferRef<T>) -> Gradient {
        self.by_params.push((variable.stamp, derivative.window));
        self
    }

    /// Limits the bytes that each loop keeps of its iterations. With fewer, it runs more of them again.
    pub fn memory(self, bytes: u64) -> Gradient {
        Gradient { memory: Some(bytes), ..self }
    }
}

impl Graph {
    /// Differentiates the nodes so far, or within a body, that body's. They keep their results, and later nodes may use the
    /// derivatives. The manual's `docs/gradients.md` has the rules.
    ///
    /// ```
    /// # use kernweld::prelude::*;
    /// # use kernweld::Gradient;
    /// let mut graph = Graph::new("squares");
    /// let (x, squares) = (graph.input::<f32>("x", 3), graph.temp::<f32>(3));
    /// let (loss, dx) = (graph.output::<f32>("loss", 1), graph.output::<f32>("dx", 3));
    /// graph.map(x, squares, expr!(|x| x * x));
    /// graph.sum(squares, loss);
    /// graph.gradient(Gradient::of(loss).by(x, dx));
    ///
    /// let mut program = Device::auto()?.compile(&graph)?;
    /// program.write(x, &[1.0, 2.0, 3.0])?;
    /// program.run()?;
    /// assert_eq!(program.read(dx)?, [2.0, 4.0, 6.0]);
    /// # Ok::<(), kernweld::Error>(())
    /// ```
    #[track_caller]
    pub fn gradient(&mut self, Gradient { of, by_buffers, by_params, memory }: Gradient) -> NodeRef<'_> {
        self.node(|graph, span| {
            let result = |(result, weights): (Window, Option<Window>)| {
                Ok((graph.resolve(result, span)?, weights.map(|weights| graph.resolve(weights, span)).transpose()?))
            };
            let (of, mut by) = (of.into_iter().map(result).collect::<Result<_>>()?, Vec::new());
            for [variable, derivative] in by_buffers {
                by.push((Variable::Buffer(graph.resolve(variable, span)?), graph.resolve(derivative, span)?));
            }
            for (variable, derivative) in by_params {
                by.push((Variable::Param(graph.param_id(variable, span)?), graph.resolve(derivative, span)?));
            }
            Ok(NodeKind::Gradient(Box::new(graph::Gradient { of, by, memory })))
        })
    }
}
