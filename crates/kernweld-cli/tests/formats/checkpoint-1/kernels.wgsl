struct Item { count: u32, last: vec3f }

var<storage, read_write> sums: array<f32>;
var<storage, read_write> items: array<Item>;
var<uniform> step: f32;
var<uniform> run: u32;

@compute @workgroup_size(1)
fn add(@builtin(global_invocation_id) id: vec3u) {
    sums[id.x] += step * f32(run * id.x);
    if (id.x == 0) { items[0].count += 1; }
}
