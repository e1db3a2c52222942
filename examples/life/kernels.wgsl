override w: u32;
override h: u32;

@group(0) @binding(0) var<storage, read_write> cells: array<u32>;
@group(0) @binding(1) var<storage, read_write> next: array<u32>;
@group(0) @binding(2) var<storage, read_write> last_alive: array<u32>;
@group(0) @binding(3) var<storage, read_write> picture: array<f32>;
@group(0) @binding(4) var<storage, read> rule: array<array<u32, 9>, 2>;
@group(0) @binding(5) var<uniform> seed: u32;
@group(0) @binding(6) var<uniform> density: f32;
@group(0) @binding(7) var<uniform> now: u32;

@compute @workgroup_size(256)
fn sow(@builtin(global_invocation_id) id: vec3u) {
    if (id.x >= w * h) { return; }
    var bits = id.x + seed * 0x9e3779b9u;
    for (var round = 0; round < 2; round++) {
        bits = (bits ^ (bits >> 16)) * 0x45d9f3bu;
    }
    cells[id.x] = u32(f32(bits >> 16) < density * 65536);
}

@compute @workgroup_size(16, 16)
fn live(@builtin(global_invocation_id) id: vec3u) {
    if (id.x >= w || id.y >= h) { return; }
    var around = 0u;
    for (var k = 0u; k < 9; k++) {
        around += cells[(id.y + h - 1 + k / 3) % h * w + (id.x + w - 1 + k % 3) % w];
    }
    let own = cells[id.y * w + id.x];
    next[id.y * w + id.x] = rule[own][around - own];
}

// A cell that has died fades.
@compute @workgroup_size(256)
fn draw(@builtin(global_invocation_id) id: vec3u) {
    if (id.x >= w * h) { return; }
    if (cells[id.x] == 1) { last_alive[id.x] = now; }
    let last = last_alive[id.x];
    picture[id.x] = select(1 / f32(1 + 3 * (now - last)), 0, last == 0);
}
