//! GPT-2 as a graph, of which each run takes one token and picks the next.
//!
//! Its inputs are the weights, and scopes give them the names that they have in a checkpoint. Those of the layers are
//! stacked: `h.ln_1.bias` has a row for each of `h.0.ln_1.bias`, `h.1.ln_1.bias` and so on.

use std::marker::PhantomData;

use kernweld::prelude::*;

use crate::kernels::{add, divide, draw, embed, exponentiate, gelu, mask, normalize, remember};
use crate::{Config, Sampling};

type Vector = BufferRef<f32>;

/// The caches have room for so many `positions`.
pub fn gpt2<T: Float>(config: &Config, positions: usize, sampling: Sampling) -> Graph {
    let mut graph = Graph::new("gpt2");
    let (token, position) = (graph.param("token", 0_u32), graph.param("position", 0_u32));
    let words = graph.scope("wte", |graph| graph.input::<T>("weight", [config.vocab_size, config.n_embd]));
    let places = graph.scope("wpe", |graph| graph.input::<T>("weight", [config.n_positions, config.n_embd]));
    let (logits, next) = (graph.output::<f32>("logits", config.vocab_size), graph.output::<u32>("next", 1));

    let x = graph.temp::<f32>(config.n_embd);
    graph.launch(x.len(), embed(graph.view(words, token), graph.view(places, position), x));
    graph.repeat(config.n_layer, |graph, number| {
        let layer = Layer::<T> { config, number, position, positions, precision: PhantomData };
        graph.scope("h", |graph| layer.update(graph, x));
    });
    let [weight, bias] = graph.scope("ln_f", |graph| ["weight", "bias"].map(|name| graph.input::<T>(name, x.len())));
    let x = layer_norm(&mut graph, x, weight, bias, config.layer_norm_epsilon);
    graph.matmul(x, words.transposed().widened(), logits);

    let k = sampling.top_k.get().min(config.vocab_size);
    let (best, tokens) = (graph.temp::<f32>(k), graph.temp::<u32>(k));
    let (temperature, seed) = (graph.param("temperature", sampling.temperature), graph.param("seed", sampling.seed));
    graph.top_k(logits, best, tokens);
    graph.launch(1, draw(best, tokens, next, temperature, seed, position));
    graph
}

/// The body of the loop over the layers.
struct Layer<'a, T> {
    config: &'a Config,
    number: Counter,
    position: Param<u32>,
    positions: usize,
    precision: PhantomData<T>,
}

impl<T: Float> Layer<'_, T> {
    fn update(&self, graph: &mut Graph, x: Vector) {
        let normed = graph.scope("ln_1", |graph| self.norm(graph, x));
        let change = graph.scope("attn", |graph| self.attention(graph, normed));
        graph.launch(x.len(), add(x, change));
        let normed = graph.scope("ln_2", |graph| self.norm(graph, x));
        let change = graph.scope("mlp", |graph| self.feed_forward(graph, normed));
        graph.launch(x.len(), add(x, change));
    }

    fn attention(&self, graph: &mut Graph, x: Vector) -> Vector {
        let (width, heads) = (x.len(), self.config.n_head);
        let size = width / heads;
        let qkv = graph.scope("c_attn", |graph| self.linear(graph, x, 3 * width));
        let query = graph.temp::<f32>([heads, 1, size]);
        graph.copy(qkv.slice(..width), query);
        let keys = self.cached(graph, "keys", qkv.slice(width..2 * width));
        let values = self.cached(graph, "values", qkv.slice(2 * width..));

        let (scores, mixed) = (graph.temp::<f32>([heads, 1, self.positions]), graph.temp::<f32>(width));
        graph.matmul(query, keys.transposed().widened(), scores);
        graph.launch_over(scores, mask(scores, (size as f32).sqrt().recip(), self.position));
        softmax(graph, scores);
        graph.matmul(scores, values.widened(), mixed);
        graph.scope("c_proj", |graph| self.linear(graph, mixed, width))
    }

    /// This layer's cache, with `new` at this token's position.
    fn cached(&self, graph: &mut Graph, name: &str, new: Vector) -> BufferRef<T> {
        let (heads, size) = (self.config.n_head, new.len() / self.config.n_head);
        let caches = graph.state::<T>(name, [self.config.n_layer, heads, self.positions, size]);
        let cache = graph.view(caches, self.number);
        graph.launch_over([heads, size], remember(new, cache, self.position));
        cache
    }

    fn feed_forward(&self, graph: &mut Graph, x: Vector) -> Vector {
        let hidden = graph.scope("c_fc", |graph| self.linear(graph, x, self.config.n_inner.unwrap_or(4 * x.len())));
        graph.map(hidden, hidden, expr!(|h| gelu(h)));
        graph.scope("c_proj", |graph| self.linear(graph, hidden, x.len()))
    }

    fn linear(&self, graph: &mut Graph, x: Vector, width: usize) -> Vector {
        let weights = graph.input::<T>("weight", [self.config.n_layer, x.len(), width]);
        let biases = graph.input::<T>("bias", [self.config.n_layer, width]);
        let y = graph.temp::<f32>(width);
        graph.matmul(x, graph.view(weights, self.number).widened(), y);
        graph.launch(width, add(y, graph.view(biases, self.number)));
        y
    }

    fn norm(&self, graph: &mut Graph, x: Vector) -> Vector {
        let stacks = ["weight", "bias"].map(|name| graph.input::<T>(name, [self.config.n_layer, x.len()]));
        let [weight, bias] = stacks.map(|stack| graph.view(stack, self.number));
        layer_norm(graph, x, weight, bias, self.config.layer_norm_epsilon)
    }
}

fn layer_norm<T: Float>(
    graph: &mut Graph,
    x: Vector,
    weight: BufferRef<T>,
    bias: BufferRef<T>,
    epsilon: f32,
) -> Vector {
    let ([centered, y], total) = ([x.len(); 2].map(|len| graph.temp::<f32>(len)), graph.temp::<f32>(1));
    let count = x.len() as f32;
    graph.sum(x, total);
    graph.map(x, centered, expr!(|x| x - total / count));
    graph.matmul(centered, centered, total);
    graph.launch(x.len(), normalize(centered, total, weight, bias, y, epsilon));
    y
}

/// In place, along the last of three axes.
fn softmax(graph: &mut Graph, scores: BufferRef<f32>) {
    let of_each_head = graph.temp::<f32>(graph.shape(scores)[0]);
    graph.max_axis(scores, 2, of_each_head);
    graph.launch_over(scores, exponentiate(scores, of_each_head));
    graph.sum_axis(scores, 2, of_each_head);
    graph.launch_over(scores, divide(scores, of_each_head));
}
