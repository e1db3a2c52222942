struct Market {
    rate: f32,
    volatility: f32,
}

@group(0) @binding(0) var<uniform> market: Market;
@group(0) @binding(1) var<storage, read> spots: array<f32>;
@group(0) @binding(2) var<storage, read> strikes: array<f32>;
@group(0) @binding(3) var<storage, read> terms: array<f32>;
@group(0) @binding(4) var<storage, read_write> call: array<f32>;
@group(0) @binding(5) var<storage, read_write> put: array<f32>;

fn normal_cdf(x: f32) -> f32 {
    let t = 1.0 / (1.0 + 0.2316419 * abs(x));
    let poly = t * (0.31938153 + t * (-0.356563782 + t * (1.781477937 + t * (-1.821255978 + t * 1.330274429))));
    let tail = 0.3989422804 * exp(-0.5 * x * x) * poly;
    return select(tail, 1.0 - tail, x > 0.0);
}

@compute @workgroup_size(256)
fn price(@builtin(global_invocation_id) id: vec3u, @builtin(num_workgroups) groups: vec3u) {
    let i = id.y * groups.x * 256u + id.x;
    if (i >= arrayLength(&call)) {
        return;
    }
    let spot = spots[i];
    let strike = strikes[i];
    let years = terms[i];
    let spread = market.volatility * sqrt(years);
    let d1 = (log(spot / strike) + (market.rate + 0.5 * market.volatility * market.volatility) * years) / spread;
    let cdf_d1 = normal_cdf(d1);
    let cdf_d2 = normal_cdf(d1 - spread);
    let present = strike * exp(-market.rate * years);
    call[i] = spot * cdf_d1 - present * cdf_d2;
    put[i] = present * (1.0 - cdf_d2) - spot * (1.0 - cdf_d1);
}
