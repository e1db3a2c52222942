//! Prices a European call by Monte Carlo. The draws and payoffs fuse into the sum, so no array of paths is in memory.

use kernweld::prelude::*;

#[derive(Clone, Copy, Value)]
pub struct Market {
    pub spot: f32,
    pub rate: f32,
    pub volatility: f32,
    pub years: f32,
}

/// What the call pays, in today's money, on the path that a standard normal `draw` picks.
#[helper]
fn payoff(Market { spot, rate, volatility, years }: Market, strike: f32, draw: f32) -> f32 {
    let drift = (rate - 0.5 * volatility * volatility) * years;
    let at_expiry = spot * (drift + volatility * years.sqrt() * draw).exp();
    (at_expiry - strike).max(0.0) * (-rate * years).exp()
}

pub fn european_call(market: Market, paths: usize) -> Graph {
    let mut graph = Graph::new("monte carlo");
    let (strike, seed) = (graph.param("strike", market.spot), graph.param("seed", 0_u32));
    let (draws, payoffs) = (graph.temp::<f32>(paths), graph.temp::<f32>(paths));
    let price = graph.output::<f32>("price", 1);

    graph.random_normal(draws, seed);
    graph.map(draws, payoffs, expr!(|draw| payoff(market, strike, draw)));
    graph.sum(payoffs, price);
    graph.map(price, price, expr!(|total| total / paths as f32));
    graph
}

fn main() -> kernweld::Result<()> {
    let market = Market { spot: 100.0, rate: 0.05, volatility: 0.2, years: 1.0 };
    let mut program = Device::auto()?.compile(&european_call(market, 1 << 26))?;
    for strike in [90.0, 100.0, 110.0] {
        program.set("strike", strike)?;
        program.run()?;
        println!("at a strike of {strike}, the call is worth {:.3}", program.read::<f32>("price")?[0]);
    }
    println!("{} bytes of buffers", program.plan().report().final_memory_footprint);
    Ok(())
}
