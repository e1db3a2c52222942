// A histogram of brightness, counted in workgroup memory by a grid-stride loop and then scaled for drawing.
@group(0) @binding(0) var<storage, read> pixels: array<u32>;
@group(0) @binding(1) var<storage, read_write> bins: array<atomic<u32>, 256>;
@group(0) @binding(2) var<storage, read_write> tallest: atomic<u32>;
@group(0) @binding(3) var<storage, read_write> heights: array<f32, 256>;

var<workgroup> localBins: array<atomic<u32>, 256>;

@compute @workgroup_size(256)
fn count(
    @builtin(global_invocation_id) gid: vec3u,
    @builtin(local_invocation_id) lid: vec3u,
    @builtin(num_workgroups) groups: vec3u,
) {
    for (var i = gid.x; i < arrayLength(&pixels); i += groups.x * 256u) {
        let brightness = dot(unpack4xU8(pixels[i]).rgb, vec3u(54, 183, 19)) >> 8;
        atomicAdd(&localBins[brightness], 1u);
    }
    workgroupBarrier();
    atomicAdd(&bins[lid.x], atomicLoad(&localBins[lid.x]));
}

@compute @workgroup_size(64)
fn findTallest(@builtin(global_invocation_id) gid: vec3u) {
    atomicMax(&tallest, atomicLoad(&bins[gid.x]));
}

@compute @workgroup_size(64)
fn scale(@builtin(global_invocation_id) gid: vec3u) {
    heights[gid.x] = f32(atomicLoad(&bins[gid.x])) / f32(atomicLoad(&tallest));
}
