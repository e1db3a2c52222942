// Total-variation denoising of a gray image, by the accelerated primal-dual algorithm (Chambolle and Pock, 2011).

override w: u32;
override h: u32;

@group(0) @binding(0) var<storage, read> noisy: array<f32>;
@group(0) @binding(1) var<storage, read_write> u: array<f32>;
@group(0) @binding(2) var<storage, read> u_old: array<f32>;
@group(0) @binding(3) var<storage, read_write> u_bar: array<f32>;
@group(0) @binding(4) var<storage, read_write> gradient: array<vec2f>;
@group(0) @binding(5) var<storage, read_write> p: array<vec2f>;
@group(0) @binding(6) var<storage, read_write> divergence: array<f32>;
@group(0) @binding(7) var<storage, read_write> tau: f32;
@group(0) @binding(8) var<storage, read_write> sigma: f32;
@group(0) @binding(9) var<storage, read_write> theta: f32;
@group(0) @binding(10) var<uniform> fidelity: f32;
@group(0) @binding(11) var<uniform> convexity: f32;

// ---- The dual step

// The differences are forward, and zero across the image's edge.
@compute @workgroup_size(16, 16)
fn take_gradient(@builtin(global_invocation_id) id: vec3u) {
    if (id.x >= w || id.y >= h) { return; }
    let i = id.y * w + id.x;
    var slope = vec2f(0.0);
    if (id.x < w - 1u) { slope.x = u_bar[i + 1u] - u_bar[i]; }
    if (id.y < h - 1u) { slope.y = u_bar[i + w] - u_bar[i]; }
    gradient[i] = slope;
}

@compute @workgroup_size(256)
fn ascend(@builtin(global_invocation_id) id: vec3u) {
    if (id.x >= w * h) { return; }
    p[id.x] += sigma * gradient[id.x];
}

@compute @workgroup_size(256)
fn project(@builtin(global_invocation_id) id: vec3u) {
    if (id.x >= w * h) { return; }
    p[id.x] /= max(1.0, length(p[id.x]));
}

// ---- The primal step

// The differences are backward, which makes this the negative of the gradient's adjoint.
@compute @workgroup_size(16, 16)
fn take_divergence(@builtin(global_invocation_id) id: vec3u) {
    if (id.x >= w || id.y >= h) { return; }
    let i = id.y * w + id.x;
    var total = 0.0;
    if (id.x < w - 1u) { total += p[i].x; }
    if (id.x > 0u) { total -= p[i - 1u].x; }
    if (id.y < h - 1u) { total += p[i].y; }
    if (id.y > 0u) { total -= p[i - w].y; }
    divergence[i] = total;
}

@compute @workgroup_size(256)
fn descend(@builtin(global_invocation_id) id: vec3u) {
    if (id.x >= w * h) { return; }
    u[id.x] = (u[id.x] + tau * (divergence[id.x] + fidelity * noisy[id.x])) / (1.0 + tau * fidelity);
}

// ---- Acceleration

@compute @workgroup_size(1)
fn adapt_steps() {
    theta = 1.0 / sqrt(1.0 + 2.0 * convexity * tau);
    tau *= theta;
    sigma /= theta;
}

@compute @workgroup_size(256)
fn extrapolate(@builtin(global_invocation_id) id: vec3u) {
    if (id.x >= w * h) { return; }
    u_bar[id.x] = u[id.x] + theta * (u[id.x] - u_old[id.x]);
}
