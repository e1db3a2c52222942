// One round of a bitonic network. The lower thread of each pair does the exchange.
struct Step {
    stage: u32,
    round: u32,
};

@group(0) @binding(0) var<storage, read_write> keys: array<i32>;
@group(1) @binding(0) var<uniform> current: Step;

@compute @workgroup_size(128, 1, 1)
fn exchange(@builtin(global_invocation_id) gid: vec3<u32>) {
    let i = gid.x;
    let partner = i ^ (1u << (current.stage - 1u - current.round));
    if (partner <= i) {
        return;
    }
    let ascending = (i & (1u << current.stage)) == 0u;
    let own = keys[i];
    if ((own > keys[partner]) == ascending) {
        keys[i] = keys[partner];
        keys[partner] = own;
    }
}
