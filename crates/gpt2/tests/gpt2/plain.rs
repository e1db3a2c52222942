//! GPT-2's forward pass in `f64`, over a whole text at once and with no cache.

use crate::folder::{Sizes, Tensors};

type Row = Vec<f64>;

/// The logits that follow each of the tokens.
pub fn logits(tensors: &Tensors, sizes: Sizes, tokens: &[u32]) -> Vec<Row> {
    let width = sizes.width;
    let get = |name: &str| -> Row { tensors[name].1.iter().map(|&x| x.into()).collect() };
    let module = |name: &str| (get(&format!("{name}.weight")), get(&format!("{name}.bias")));
    let linear = |name: &str, x: &[f64]| -> Row {
        let (weight, bias) = module(name);
        let column = |j| weight[j..].iter().step_by(bias.len());
        (0..bias.len()).map(|j| dot(x, column(j)) + bias[j]).collect()
    };
    let norm = |name: &str, x: &[f64]| -> Row {
        let ((weight, bias), mean) = (module(name), x.iter().sum::<f64>() / width as f64);
        let variance = x.iter().map(|x| (x - mean).powi(2)).sum::<f64>() / width as f64;
        (0..width).map(|i| (x[i] - mean) / (variance + 1e-5).sqrt() * weight[i] + bias[i]).collect()
    };

    let (words, places) = (get("wte.weight"), get("wpe.weight"));
    let embed = |(&token, place)| add(&words[token as usize * width..][..width], place);
    let mut rows: Vec<Row> = tokens.iter().zip(places.chunks(width)).map(embed).collect();
    for layer in 0..sizes.layers {
        let name = |module| format!("h.{layer}.{module}");
        let qkv: Vec<Row> = rows.iter().map(|x| linear(&name("attn.c_attn"), &norm(&name("ln_1"), x))).collect();
        for (position, x) in rows.iter_mut().enumerate() {
            *x = add(x, &linear(&name("attn.c_proj"), &attend(&qkv[..=position], sizes)));
            let hidden: Row = linear(&name("mlp.c_fc"), &norm(&name("ln_2"), x)).into_iter().map(gelu).collect();
            *x = add(x, &linear(&name("mlp.c_proj"), &hidden));
        }
    }
    rows.iter().map(|x| norm("ln_f", x)).map(|x| words.chunks(width).map(|word| dot(&x, word)).collect()).collect()
}

/// What the last of the rows takes from all of them.
fn attend(qkv: &[Row], Sizes { width, heads, .. }: Sizes) -> Row {
    let (size, mut mixed) = (width / heads, Row::new());
    for start in (0..width).step_by(size) {
        let query = &qkv[qkv.len() - 1][start..][..size];
        let scores: Row = qkv.iter().map(|row| dot(query, &row[width + start..]) / (size as f64).sqrt()).collect();
        let shares = softmax(&scores);
        mixed.extend((start..start + size).map(|i| dot(&shares, qkv.iter().map(|row| &row[2 * width + i]))));
    }
    mixed
}

pub fn softmax(scores: &[f64]) -> Row {
    let total: f64 = scores.iter().map(|score| score.exp()).sum();
    scores.iter().map(|score| score.exp() / total).collect()
}

/// The tokens, with the likeliest first.
pub fn ranked(logits: &[f64]) -> Vec<u32> {
    let mut tokens: Vec<u32> = (0..logits.len() as u32).collect();
    tokens.sort_by(|&a, &b| logits[b as usize].total_cmp(&logits[a as usize]));
    tokens
}

fn gelu(x: f64) -> f64 {
    0.5 * x * (1.0 + ((2.0 / std::f64::consts::PI).sqrt() * (x + 0.044715 * x.powi(3))).tanh())
}

fn dot<'a>(a: &[f64], b: impl IntoIterator<Item = &'a f64>) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

fn add(a: &[f64], b: &[f64]) -> Row {
    a.iter().zip(b).map(|(a, b)| a + b).collect()
}
