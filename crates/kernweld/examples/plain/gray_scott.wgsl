override W: u32;
override H: u32;

struct Reaction {
    diffusion_u: f32,
    diffusion_v: f32,
    feed: f32,
    kill: f32,
    dt: f32,
}

@group(0) @binding(0) var<uniform> reaction: Reaction;
@group(0) @binding(1) var<storage, read> us: array<f32>;
@group(0) @binding(2) var<storage, read> vs: array<f32>;
@group(0) @binding(3) var<storage, read_write> next_u: array<f32>;
@group(0) @binding(4) var<storage, read_write> next_v: array<f32>;

fn cell(x: u32, y: u32) -> vec2f {
    return vec2f(us[y * W + x], vs[y * W + x]);
}

@compute @workgroup_size(32, 8)
fn advance(@builtin(global_invocation_id) id: vec3u) {
    let x = id.x;
    let y = id.y;
    if (x >= W || y >= H) {
        return;
    }
    let here = cell(x, y);
    let around = cell((x + W - 1u) % W, y) + cell((x + 1u) % W, y) + cell(x, (y + H - 1u) % H) + cell(x, (y + 1u) % H);
    let lap = around - 4.0 * here;
    let u = here.x;
    let v = here.y;
    let uvv = u * v * v;
    next_u[y * W + x] = u + reaction.dt * (reaction.diffusion_u * lap.x - uvv + reaction.feed * (1.0 - u));
    next_v[y * W + x] = v + reaction.dt * (reaction.diffusion_v * lap.y + uvv - (reaction.feed + reaction.kill) * v);
}
