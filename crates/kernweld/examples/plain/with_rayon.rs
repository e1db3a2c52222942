//! On the CPU, with `rayon`.

use rayon::prelude::*;

use crate::{Contestant, Problem, REACTION, Result};

pub struct BlackScholes {
    rate: f32,
    volatility: f32,
    spot: Vec<f32>,
    strike: Vec<f32>,
    years: Vec<f32>,
    prices: [Vec<f32>; 2],
}

impl BlackScholes {
    pub fn new(problem: &Problem) -> Result<BlackScholes> {
        let (n, [rate, volatility]) = (problem.size("n")?, problem.params(["rate", "volatility"])?);
        Ok(BlackScholes {
            rate,
            volatility,
            spot: problem.input("spot")?,
            strike: problem.input("strike")?,
            years: problem.input("years")?,
            prices: [vec![0.0; n], vec![0.0; n]],
        })
    }
}

fn normal_cdf(x: f32) -> f32 {
    let t = 1.0 / (1.0 + 0.2316419 * x.abs());
    let poly = t * (0.31938154 + t * (-0.35656378 + t * (1.7814779 + t * (-1.8212559 + t * 1.3302745))));
    let tail = 0.3989423 * (-0.5 * x * x).exp() * poly;
    if x > 0.0 { 1.0 - tail } else { tail }
}

impl Contestant for BlackScholes {
    fn run(&mut self) -> Result<()> {
        let (rate, volatility, [calls, puts]) = (self.rate, self.volatility, &mut self.prices);
        let options = (&self.spot, &self.strike, &self.years, calls, puts).into_par_iter();
        options.for_each(|(&spot, &strike, &years, call, put)| {
            let spread = volatility * years.sqrt();
            let d1 = ((spot / strike).ln() + (rate + 0.5 * volatility * volatility) * years) / spread;
            let (cdf_d1, cdf_d2) = (normal_cdf(d1), normal_cdf(d1 - spread));
            let present = strike * (-rate * years).exp();
            *call = spot * cdf_d1 - present * cdf_d2;
            *put = present * (1.0 - cdf_d2) - spot * (1.0 - cdf_d1);
        });
        Ok(())
    }

    fn results(&self) -> Result<[Vec<f32>; 2]> {
        Ok(self.prices.clone())
    }
}

pub struct GrayScott {
    width: usize,
    steps: usize,
    reaction: [f32; 5],
    fields: [Vec<f32>; 2],
    next: [Vec<f32>; 2],
}

impl GrayScott {
    pub fn new(problem: &Problem) -> Result<GrayScott> {
        let fields = [problem.input("u")?, problem.input("v")?];
        let (width, steps, reaction) = (problem.size("w")?, problem.size("steps")?, problem.params(REACTION)?);
        Ok(GrayScott { width, steps, reaction, next: fields.clone(), fields })
    }
}

/// Row `y` and those around it.
fn rows(field: &[f32], width: usize, y: usize) -> [&[f32]; 3] {
    let height = field.len() / width;
    [y + height - 1, y, y + 1].map(|y| &field[y % height * width..][..width])
}

/// The rows have one length and the wrapping ends are taken apart, so that rustc vectorizes the loop.
fn step_row(reaction: [f32; 5], u: [&[f32]; 3], v: [&[f32]; 3], next_u: &mut [f32], next_v: &mut [f32]) {
    let ([diffusion_u, diffusion_v, feed, kill, dt], width) = (reaction, next_u.len());
    let cell = |[up, row, down]: [&[f32]; 3], left: usize, x: usize, right: usize| {
        (row[x], row[left] + row[right] + up[x] + down[x] - 4.0 * row[x])
    };
    let react = |(u, lap_u): (f32, f32), (v, lap_v): (f32, f32)| {
        let uvv = u * v * v;
        (
            u + dt * (diffusion_u * lap_u - uvv + feed * (1.0 - u)),
            v + dt * (diffusion_v * lap_v + uvv - (feed + kill) * v),
        )
    };
    let (u, v, next_v) = (u.map(|row| &row[..width]), v.map(|row| &row[..width]), &mut next_v[..width]);
    for x in 1..width - 1 {
        (next_u[x], next_v[x]) = react(cell(u, x - 1, x, x + 1), cell(v, x - 1, x, x + 1));
    }
    for x in [0, width - 1] {
        let (left, right) = ((x + width - 1) % width, (x + 1) % width);
        (next_u[x], next_v[x]) = react(cell(u, left, x, right), cell(v, left, x, right));
    }
}

impl Contestant for GrayScott {
    fn run(&mut self) -> Result<()> {
        let (width, reaction) = (self.width, self.reaction);
        for _ in 0..self.steps {
            let ([u, v], [next_u, next_v]) = (&self.fields, &mut self.next);
            let next_rows = next_u.par_chunks_mut(width).zip(next_v.par_chunks_mut(width));
            next_rows.enumerate().for_each(|(y, (next_u, next_v))| {
                step_row(reaction, rows(u, width, y), rows(v, width, y), next_u, next_v);
            });
            std::mem::swap(&mut self.fields, &mut self.next);
        }
        Ok(())
    }

    fn results(&self) -> Result<[Vec<f32>; 2]> {
        Ok(self.fields.clone())
    }
}
