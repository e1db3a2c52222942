//! The steps that are not library operations. Weights and caches are `T`s, and all arithmetic is in `f32`.

use kernweld::math::Rng;
use kernweld::prelude::*;

#[kernel]
pub fn embed<T: Float>(word: &[T], place: &[T], x: &mut [f32]) {
    let i = thread::x();
    x[i] = word[i].cast::<f32>() + place[i].cast::<f32>();
}

#[kernel]
pub fn normalize<T: Float>(centered: &[f32], squares: f32, weight: &[T], bias: &[T], y: &mut [f32], epsilon: f32) {
    let (i, variance) = (thread::x(), squares / y.len() as f32);
    y[i] = centered[i] / (variance + epsilon).sqrt() * weight[i].cast::<f32>() + bias[i].cast::<f32>();
}

#[kernel]
pub fn add<T: Float>(y: &mut [f32], x: &[T]) {
    y[thread::x()] += x[thread::x()].cast::<f32>();
}

#[helper]
pub fn gelu(x: f32) -> f32 {
    0.5 * x * (1.0 + ((2.0 / std::f32::consts::PI).sqrt() * (x + 0.044715 * x * x * x)).tanh())
}

/// Puts this token's keys or values into a cache of `[heads, positions, head size]`.
#[kernel]
pub fn remember<T: Float>(new: &[f32], cache: &mut Shaped<T, 3>, position: u32) {
    let ([head, i], [_, _, size]) = (thread::index(), cache.shape());
    cache[(head, position, i)] = new[(head * size + i) as usize].cast::<T>();
}

/// Scales the scores, and hides those of the tokens that are yet to come.
#[kernel]
pub fn mask(scores: &mut Shaped<f32, 3>, scale: f32, position: u32) {
    let at @ [_, _, other] = thread::index();
    scores[at] = if other as u32 <= position { scale * scores[at] } else { f32::MIN };
}

#[kernel]
pub fn exponentiate(scores: &mut Shaped<f32, 3>, greatest: &[f32]) {
    let at @ [head, _, _] = thread::index();
    scores[at] = (scores[at] - greatest[head as usize]).exp();
}

#[kernel]
pub fn divide(scores: &mut Shaped<f32, 3>, totals: &[f32]) {
    let at @ [head, _, _] = thread::index();
    scores[at] /= totals[head as usize];
}

/// Draws from the softmax of `logits / temperature`: the greatest wins once each has Gumbel noise added.
#[kernel]
pub fn draw(logits: &[f32], tokens: &[u32], next: &mut u32, temperature: f32, seed: u64, position: u32) {
    let (mut rng, mut best) = (Rng::new(seed, position as usize), f32::MIN);
    for (&logit, &token) in logits.iter().zip(tokens) {
        let noisy = logit - temperature * (-rng.uniform().max(f32::MIN_POSITIVE).ln()).ln();
        if noisy > best {
            (best, *next) = (noisy, token);
        }
    }
}
