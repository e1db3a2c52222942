// PageRank by power iteration. The links are in ELL form: `sources[k * n + page]` has the k-th link into `page`.

override n: u32;

@group(0) @binding(0) var<uniform> damping: f32;
@group(0) @binding(1) var<storage, read> sources: array<u32>;
@group(0) @binding(2) var<storage, read> links_in: array<u32>;
@group(0) @binding(3) var<storage, read> links_out: array<f32>;
@group(0) @binding(4) var<storage, read_write> rank: array<f32>;
@group(0) @binding(5) var<storage, read_write> share: array<f32>;
@group(0) @binding(6) var<storage, read_write> received: array<f32>;

@compute @workgroup_size(256)
fn share_out(@builtin(global_invocation_id) id: vec3u) {
    if (id.x < n) {
        share[id.x] = rank[id.x] / max(links_out[id.x], 1.0);
    }
}

@compute @workgroup_size(256)
fn gather(@builtin(global_invocation_id) id: vec3u) {
    let page = id.x;
    if (page >= n) {
        return;
    }
    var sum = 0.0;
    for (var k = 0u; k < links_in[page]; k++) {
        sum += share[sources[k * n + page]];
    }
    received[page] = sum;
}

@compute @workgroup_size(256)
fn damp(@builtin(global_invocation_id) id: vec3u) {
    if (id.x < n) {
        rank[id.x] = (1.0 - damping) / f32(n) + damping * received[id.x];
    }
}
