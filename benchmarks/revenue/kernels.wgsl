// What the discounts on one year's small orders have cost. Each thread tests one order, and its workgroup adds them up.

const GROUP = 256u;
override n: u32;

struct Query { first_day: u32, days: u32, least_discount: f32, most_discount: f32, most_quantity: f32 }

@group(0) @binding(0) var<uniform> query: Query;
@group(0) @binding(1) var<storage, read> day: array<u32>;
@group(0) @binding(2) var<storage, read> quantity: array<f32>;
@group(0) @binding(3) var<storage, read> price: array<f32>;
@group(0) @binding(4) var<storage, read> discount: array<f32>;
@group(0) @binding(5) var<storage, read_write> partials: array<f32>;

var<workgroup> sums: array<f32, GROUP>;

@compute @workgroup_size(GROUP)
fn filter_and_sum(
    @builtin(global_invocation_id) id: vec3u,
    @builtin(workgroup_id) group: vec3u,
    @builtin(local_invocation_index) t: u32,
) {
    let i = id.x;
    var amount = 0.0;
    if (i < n && day[i] >= query.first_day && day[i] < query.first_day + query.days) {
        if (discount[i] >= query.least_discount && discount[i] <= query.most_discount && quantity[i] < query.most_quantity) {
            amount = price[i] * discount[i];
        }
    }
    sums[t] = amount;
    workgroupBarrier();
    for (var half = GROUP / 2u; half > 0u; half /= 2u) {
        if (t < half) {
            sums[t] += sums[t + half];
        }
        workgroupBarrier();
    }
    if (t == 0u) {
        partials[group.x] = sums[0];
    }
}
