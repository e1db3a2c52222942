// A damped wave in a tank whose walls reflect it.

override W: i32;
override H: i32;

struct Medium {
    courant: f32,
    damping: f32,
}

@group(0) @binding(0) var<uniform> medium: Medium;
@group(0) @binding(1) var<storage, read> previous: array<f32>;
@group(0) @binding(2) var<storage, read> current: array<f32>;
@group(0) @binding(3) var<storage, read_write> curvature: array<f32>;
@group(0) @binding(4) var<storage, read_write> next: array<f32>;

fn mirror(i: i32, length: i32) -> i32 {
    if (i < 0) {
        return -i;
    }
    if (i >= length) {
        return 2 * length - 2 - i;
    }
    return i;
}

fn height(x: i32, y: i32) -> f32 {
    return current[mirror(y, H) * W + mirror(x, W)];
}

@compute @workgroup_size(16, 16)
fn laplacian(@builtin(global_invocation_id) id: vec3u) {
    let x = i32(id.x);
    let y = i32(id.y);
    if (x >= W || y >= H) {
        return;
    }
    let sides = height(x - 1, y) + height(x + 1, y) + height(x, y - 1) + height(x, y + 1);
    let corners = height(x - 1, y - 1) + height(x + 1, y - 1) + height(x - 1, y + 1) + height(x + 1, y + 1);
    curvature[y * W + x] = (4.0 * sides + corners - 20.0 * height(x, y)) * (1.0 / 6.0);
}

@compute @workgroup_size(256)
fn leapfrog(@builtin(global_invocation_id) id: vec3u) {
    let i = id.x;
    if (i < arrayLength(&next)) {
        let velocity = (1.0 - medium.damping) * (current[i] - previous[i]);
        next[i] = current[i] + velocity + medium.courant * medium.courant * curvature[i];
    }
}
