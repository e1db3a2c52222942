// Copies rows of bytes between two pitches. Each thread makes whole words, and keeps the bytes in them that no row has.

struct Rows {
    count: u32,
    bytes: u32,
    source_start: u32,
    source_pitch: u32,
    target_start: u32,
    target_pitch: u32,
}

@group(0) @binding(0) var<uniform> rows: Rows;
@group(0) @binding(1) var<storage> source: array<u32>;
@group(0) @binding(2) var<storage, read_write> words: array<u32>;

@compute @workgroup_size(256)
fn repack(@builtin(global_invocation_id) id: vec3u, @builtin(num_workgroups) groups: vec3u) {
    let end = rows.target_start + (rows.count - 1) * rows.target_pitch + rows.bytes;
    for (var index = rows.target_start / 4 + id.x; index < (end + 3) / 4; index += 256 * groups.x) {
        var word = words[index];
        for (var byte = 0u; byte < 4; byte++) {
            let at = 4 * index + byte;
            let row = (at - rows.target_start) / rows.target_pitch;
            let column = (at - rows.target_start) % rows.target_pitch;
            if at >= rows.target_start && at < end && column < rows.bytes {
                let own = rows.source_start + row * rows.source_pitch + column;
                word = insertBits(word, source[own / 4] >> (8 * (own % 4)), 8 * byte, 8);
            }
        }
        words[index] = word;
    }
}
