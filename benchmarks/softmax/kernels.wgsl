// Softmax of each row. A workgroup reduces a row.

const GROUP = 256u;
override columns: u32;

@group(0) @binding(0) var<storage, read> src: array<f32>;
@group(0) @binding(1) var<storage, read> per_row: array<f32>;
@group(0) @binding(2) var<storage, read_write> dst: array<f32>;

var<workgroup> partial: array<f32, GROUP>;

@compute @workgroup_size(GROUP)
fn row_max(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) t: u32) {
    var peak = -3.4e38;
    for (var column = t; column < columns; column += GROUP) {
        peak = max(peak, src[group.x * columns + column]);
    }
    partial[t] = peak;
    workgroupBarrier();
    for (var half = GROUP / 2u; half > 0u; half /= 2u) {
        if (t < half) {
            partial[t] = max(partial[t], partial[t + half]);
        }
        workgroupBarrier();
    }
    if (t == 0u) {
        dst[group.x] = partial[0];
    }
}

@compute @workgroup_size(GROUP)
fn row_sum(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) t: u32) {
    var sum = 0.0;
    for (var column = t; column < columns; column += GROUP) {
        sum += src[group.x * columns + column];
    }
    partial[t] = sum;
    workgroupBarrier();
    for (var half = GROUP / 2u; half > 0u; half /= 2u) {
        if (t < half) {
            partial[t] += partial[t + half];
        }
        workgroupBarrier();
    }
    if (t == 0u) {
        dst[group.x] = partial[0];
    }
}

@compute @workgroup_size(GROUP)
fn exponentiate(@builtin(global_invocation_id) id: vec3u) {
    if (id.x < arrayLength(&dst)) {
        dst[id.x] = exp(src[id.x] - per_row[id.x / columns]);
    }
}

@compute @workgroup_size(GROUP)
fn divide(@builtin(global_invocation_id) id: vec3u) {
    if (id.x < arrayLength(&dst)) {
        dst[id.x] = src[id.x] / per_row[id.x / columns];
    }
}
