// A product through tiles in workgroup memory, with 2 by 2 results a thread, and then a bias and an activation.
struct Dimensions { M: u32, K: u32, N: u32 }

@group(0) @binding(0) var<uniform> dims: Dimensions;
@group(0) @binding(1) var<storage, read> a: array<f32>;
@group(0) @binding(2) var<storage, read> b: array<f32>;
@group(0) @binding(3) var<storage, read_write> c: array<f32>;
@group(0) @binding(4) var<storage, read> bias: array<f32>;
@group(0) @binding(5) var<storage, read_write> activated: array<f32>;

const TILE = 16u;

var<workgroup> tileA: array<array<f32, TILE>, TILE>;
var<workgroup> tileB: array<array<f32, TILE>, TILE>;

fn readA(row: u32, col: u32) -> f32 {
    if (row < dims.M && col < dims.K) { return a[row * dims.K + col]; }
    return 0.0;
}

fn readB(row: u32, col: u32) -> f32 {
    if (row < dims.K && col < dims.N) { return b[row * dims.N + col]; }
    return 0.0;
}

@compute @workgroup_size(8, 8)
fn matmul(@builtin(local_invocation_id) lid: vec3u, @builtin(global_invocation_id) gid: vec3u) {
    let inner = lid.xy * 2u;
    let outer = gid.xy * 2u;
    var acc: array<vec2f, 2>;
    for (var start = 0u; start < dims.K; start += TILE) {
        for (var r = 0u; r < 2u; r++) {
            for (var s = 0u; s < 2u; s++) {
                tileA[inner.y + r][inner.x + s] = readA(outer.y + r, start + inner.x + s);
                tileB[inner.y + r][inner.x + s] = readB(start + inner.y + r, outer.x + s);
            }
        }
        workgroupBarrier();
        for (var k = 0u; k < TILE; k++) {
            let cached = vec2f(tileB[k][inner.x], tileB[k][inner.x + 1u]);
            for (var r = 0u; r < 2u; r++) {
                acc[r] = fma(vec2f(tileA[inner.y + r][k]), cached, acc[r]);
            }
        }
        workgroupBarrier();
    }
    for (var r = 0u; r < 2u; r++) {
        for (var s = 0u; s < 2u; s++) {
            if (all(outer + vec2(s, r) < vec2(dims.N, dims.M))) {
                c[(outer.y + r) * dims.N + outer.x + s] = acc[r][s];
            }
        }
    }
}

@compute @workgroup_size(64)
fn activate(@builtin(global_invocation_id) gid: vec3u) {
    activated[gid.x] = abs(c[gid.x] + bias[gid.x % dims.N]);
}
