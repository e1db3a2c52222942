// PageRank by power iteration. The links are in compressed rows: those into `page` go from `starts[page]` up to
// `starts[page + 1]`. Each has the page that it comes from, and its share of that page's rank.

override n: u32;

@group(0) @binding(0) var<uniform> damping: f32;
@group(0) @binding(1) var<storage, read> starts: array<u32>;
@group(0) @binding(2) var<storage, read> sources: array<u32>;
@group(0) @binding(3) var<storage, read> weights: array<f32>;
@group(0) @binding(4) var<storage, read_write> rank: array<f32>;
@group(0) @binding(5) var<storage, read_write> received: array<f32>;

@compute @workgroup_size(256)
fn gather(@builtin(global_invocation_id) id: vec3u) {
    let page = id.x;
    if (page >= n) {
        return;
    }
    var sum = 0.0;
    for (var link = starts[page]; link < starts[page + 1u]; link++) {
        sum += weights[link] * rank[sources[link]];
    }
    received[page] = sum;
}

@compute @workgroup_size(256)
fn damp(@builtin(global_invocation_id) id: vec3u) {
    if (id.x < n) {
        rank[id.x] = (1.0 - damping) / f32(n) + damping * received[id.x];
    }
}
