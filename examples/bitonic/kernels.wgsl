@group(0) @binding(0) var<storage, read_write> keys: array<f32>;
// Runs of this many keys are being sorted, upwards and downwards in turn.
@group(0) @binding(1) var<uniform> run: u32;
@group(0) @binding(2) var<uniform> gap: u32;

// Each thread puts one pair of keys in order.
@compute @workgroup_size(256)
fn exchange(@builtin(global_invocation_id) id: vec3u) {
    let low = id.x + (id.x & ~(gap - 1));
    let high = low + gap;
    if (high >= arrayLength(&keys)) { return; }
    let a = keys[low];
    let b = keys[high];
    if ((a > b) == ((low & run) == 0)) {
        keys[low] = b;
        keys[high] = a;
    }
}
