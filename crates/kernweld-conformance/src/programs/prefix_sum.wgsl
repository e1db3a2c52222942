// An exclusive scan by up-sweep and down-sweep. Each thread takes two items.
@group(0) @binding(0) var<storage, read_write> items: array<u32>;
@group(0) @binding(1) var<storage, read_write> blockSums: array<u32>;

override THREADS: u32 = 64;
override BLOCK: u32 = 2 * THREADS;

var<workgroup> tree: array<u32, BLOCK>;

@compute @workgroup_size(THREADS)
fn scanBlocks(
    @builtin(workgroup_id) wid: vec3<u32>,
    @builtin(num_workgroups) dims: vec3<u32>,
    @builtin(local_invocation_index) tid: u32,
) {
    let block = wid.x + wid.y * dims.x;
    let first = block * BLOCK + 2 * tid;
    let count = arrayLength(&items);
    tree[2 * tid] = select(0u, items[first], first < count);
    tree[2 * tid + 1] = select(0u, items[first + 1], first + 1 < count);

    var offset = 1u;
    for (var d = THREADS; d > 0; d >>= 1) {
        workgroupBarrier();
        if (tid < d) {
            tree[offset * (2 * tid + 2) - 1] += tree[offset * (2 * tid + 1) - 1];
        }
        offset *= 2;
    }
    if (tid == 0) {
        blockSums[block] = tree[BLOCK - 1];
        tree[BLOCK - 1] = 0;
    }
    for (var d = 1u; d < BLOCK; d *= 2) {
        offset >>= 1;
        workgroupBarrier();
        if (tid < d) {
            let left = offset * (2 * tid + 1) - 1;
            let right = left + offset;
            let carried = tree[left];
            tree[left] = tree[right];
            tree[right] += carried;
        }
    }
    workgroupBarrier();

    if (first >= count) { return; }
    items[first] = tree[2 * tid];
    if (first + 1 >= count) { return; }
    items[first + 1] = tree[2 * tid + 1];
}

@compute @workgroup_size(THREADS)
fn addBlockSums(
    @builtin(workgroup_id) wid: vec3<u32>,
    @builtin(num_workgroups) dims: vec3<u32>,
    @builtin(local_invocation_index) tid: u32,
) {
    let block = wid.x + wid.y * dims.x;
    for (var i = 0u; i < 2; i++) {
        items[block * BLOCK + 2 * tid + i] += blockSums[block];
    }
}
