//! The ways that kernels share out their elements. None gives one `i` to two threads, unless it says so.

/// A workgroup size, a grid in which `#` is the count, and a body in which `@` is the work.
#[derive(Clone, Copy)]
pub struct Spelling(pub &'static str, pub &'static str, pub &'static str);

/// Each `i` below `n`, and perhaps more.
pub const FLAT: &[Spelling] = &[
    Spelling("64", "threads = ['#']", "let i = id.x; if (i < n) { @ }"),
    Spelling("16", "threads = ['#']", "let i = id.x; if (i >= n) { return; } @"),
    Spelling("256", "threads = ['#']", "let i = id.x; if (i >= arrayLength(&$)) { return; } @"),
    Spelling("32", "threads = ['#']", "let i = id.x; @"),
    Spelling("1", "threads = ['#']", "let i = ids.group.x; @"),
    Spelling("128", "threads = ['#']", "let s = i32(id.x); if (s > i32(n) - 1) { return; } let i = u32(s); @"),
    Spelling("64", "groups = ['(# + 63) / 64']", "let i = ids.group.x * 64u + ids.local.x; if (i < n) { @ }"),
    Spelling("16", "groups = ['(# + 15) / 16']", "let i = (ids.group.x << 4u) | ids.local.x; if (n > i) { @ }"),
    Spelling("16", "groups = [3, '(# + 47) / 48']", "let i = id.y * ids.groups.x * 16u + id.x; if (i < n) { @ }"),
    Spelling("32", "groups = [3]", "for (var i = id.x; i < n; i += ids.groups.x * 32u) { @ }"),
    Spelling(
        "16",
        "threads = ['(# + 3) / 4']",
        "for (var k = 0u; k < 4u; k++) { let i = id.x * 4u + k; if (i < n) { @ } }",
    ),
    Spelling(
        "4, 4",
        "groups = [2, '(# + 31) / 32']",
        "let i = (ids.group.y * 2u + ids.group.x) * 16u + ids.local.y * 4u + ids.local.x; if (i < n) { @ }",
    ),
    Spelling(
        "16",
        "threads = ['(# + 2) / 3']",
        "for (var k = 0u; k < 3u; k++) { let i = id.x * 3u + k; if (i >= n) { break; } @ }",
    ),
    Spelling("16", "groups = [2]", "for (var s = i32(id.x); s <= i32(n) - 1; s += 32) { let i = u32(s); @ }"),
    Spelling("16", "groups = [2]", "if (id.x >= n) { return; } for (var i = id.x; i < n; i += 32u) { @ }"),
    Spelling(
        "8",
        "groups = ['(# + 23) / 24']",
        "for (var k = 0u; k < 3u; k++) { let i = (ids.group.x * 3u + k) * 8u + ids.local.x; if (i < n) { @ } }",
    ),
    Spelling(
        "8",
        "threads = ['(# + 1) / 2']",
        "for (var k = 0; k < 2; k++) { let i = u32(k) * ids.groups.x * 8u + id.x; if (i < n) { @ } }",
    ),
];

/// Each `i` below `w * h`.
pub const PLANAR: &[Spelling] = &[
    Spelling(
        "8, 8",
        "threads = ['w', 'h']",
        "if (all(id.xy < vec2(w, h))) { let x = id.x; let y = id.y; let i = dot(id.xy, vec2(1u, w)); @ }",
    ),
    Spelling(
        "16, 4",
        "threads = ['w', 'h']",
        "let x = id.x; let y = id.y; if (x >= w || y >= h) { return; } let i = x + w * y; @",
    ),
    Spelling(
        "8, 8",
        "threads = ['h', 'w']",
        "let x = id.y; let y = id.x; if (y < h && x < w) { let i = y * w + x; @ }",
    ),
    Spelling(
        "4, 2, 2",
        "threads = ['w', 2, '(h + 1) / 2']",
        "let x = id.x; let y = id.z * 2u + id.y; if (x < w && y < h) { let i = y * w + x; @ }",
    ),
    Spelling("64", "threads = ['len']", "let y = id.x / w; let x = id.x % w; if (y < h) { let i = y * w + x; @ }"),
    Spelling("64", "threads = ['#']", "let y = id.x / w; let x = id.x - y * w; if (id.x < n) { let i = x + y * w; @ }"),
    Spelling(
        "16",
        "groups = ['h']",
        "let y = ids.group.x; for (var x = ids.local.x; x < w; x += 16u) { let i = y * w + x; @ }",
    ),
    Spelling(
        "8",
        "threads = ['h']",
        "let y = id.x; if (y < h) { for (var x = 0u; x < w; x++) { let i = y * w + x; @ } }",
    ),
    Spelling(
        "8",
        "groups = ['(w + 3) / 4', '(h + 1) / 2']",
        "let x = ids.group.x * 4u + ids.local.x % 4u; let y = ids.group.y * 2u + ids.local.x / 4u; if (x < w && y < h) { let i = y * w + x; @ }",
    ),
    Spelling(
        "8",
        "groups = ['(w + 1) / 2 * ((h + 3) / 4)']",
        "let across = (w + 1u) / 2u; let x = ids.group.x % across * 2u + ids.local.x % 2u; let y = ids.group.x / across * 4u + ids.local.x / 2u; if (x < w && y < h) { let i = y * w + x; @ }",
    ),
];

/// These look like the others, and cover a little less or more.
pub const NEAR_MISSES: &[Spelling] = &[
    Spelling("64", "threads = ['#']", "let i = id.x; if (i < n - 1u) { @ }"),
    Spelling("64", "threads = ['# + 1']", "let i = id.x; if (i <= n) { @ }"),
    Spelling("64", "threads = ['#']", "let i = id.x + 1u; if (i < n) { @ }"),
    Spelling("64", "threads = ['#']", "let i = id.x - 1u; if (i < n) { @ }"),
    Spelling("16", "groups = ['# / 16']", "let i = id.x; if (i < n) { @ }"),
    Spelling("16", "groups = ['(# + 15) / 16']", "let i = ids.group.x * 17u + ids.local.x; if (i < n) { @ }"),
    Spelling("16", "groups = [2]", "for (var i = id.x; i < n; i += 33u) { @ }"),
    Spelling("16", "groups = [2]", "for (var i = id.x; i <= n; i += 32u) { @ }"),
    Spelling("16", "groups = [2]", "if (id.x >= w) { return; } for (var i = id.x; i < n; i += 32u) { @ }"),
    Spelling(
        "8",
        "groups = ['(w + 3) / 4', '(h + 1) / 2']",
        "let x = ids.group.x * 5u + ids.local.x % 4u; let y = ids.group.y * 2u + ids.local.x / 4u; if (x < w && y < h) { let i = y * w + x; @ }",
    ),
    Spelling(
        "4, 4",
        "threads = ['w - 1', 'h']",
        "let x = id.x + 1u; let y = id.y + 2u; if (x < w && y < h + 1u) { let i = y * w + x; @ }",
    ),
    Spelling(
        "16",
        "threads = ['(# + 3) / 4']",
        "for (var k = 0u; k < 3u; k++) { let i = id.x * 4u + k; if (i < n) { @ } }",
    ),
    Spelling(
        "8, 8",
        "threads = ['w', 'h']",
        "let x = id.x; let y = id.y; if (x < w - 1u && y < h) { let i = y * w + x; @ }",
    ),
    Spelling(
        "8, 8",
        "threads = ['w', 'h']",
        "let x = id.x; let y = id.y; if (x < w && y < h) { let i = y * (w + 1u) + x; @ }",
    ),
    Spelling("8, 4", "threads = ['w', 'h']", "let x = id.x; let y = id.y; if (x < w) { let i = y * w + x; @ }"),
    Spelling(
        "4, 4",
        "threads = ['w', 'h']",
        "let x = id.x + 1u; let y = id.y + 1u; if (x < w - 1u && y < h - 1u) { let i = y * w + x; @ }",
    ),
];

/// The first stage of a reduction: a count of workgroups of `%%` threads, and a body.
pub type Visit = (&'static str, &'static str);

pub const VISITS: &[Visit] = &[
    ("4", "for (var i = id.x; i < n; i += ids.groups.x * %%u) { @ }"),
    ("3", "var i = ids.group.x * %%u + ids.local.x; while (i < n) { @ i += 3u * %%u; }"),
    ("1", "for (var i = ids.local.x; i < n; i += %%u) { @ }"),
    ("(# + %% - 1) / %%", "{ let i = id.x; if (i < n) { @ } }"),
    ("(# + %% - 1) / %%", "{ let i = id.x; @ }"),
    (
        "# / (2 * %%) + 1",
        "let first = ids.group.x * 2u * %%u + ids.local.x; if (first < n) { let i = first; @ } if (first + %%u < n) { let i = first + %%u; @ }",
    ),
    ("# / (4 * %%) + 1", "for (var k = 0u; k < 4u; k++) { let i = id.x * 4u + k; if (i < n) { @ } }"),
    (
        "# / (9 * %%) + 1",
        "for (var k = 0u; k < 9u; k++) { let i = (ids.group.x * 9u + k) * %%u + ids.local.x; if (i < n) { @ } }",
    ),
    ("# / (3 * %%) + 1", "for (var i = id.x * 3u; i < min(id.x * 3u + 3u, n); i++) { @ }"),
    (
        "# / 70 + 1",
        "for (var i = ids.group.x * 70u + ids.local.x; i < min(ids.group.x * 70u + 70u, n); i += %%u) { @ }",
    ),
];

pub const ROW_VISITS: &[Visit] = &[
    ("h", "let y = ids.group.x; for (var x = ids.local.x; x < w; x += %%u) { let i = y * w + x; @ }"),
    ("h", "for (var i = ids.group.x * w + ids.local.x; i < (ids.group.x + 1u) * w; i += %%u) { @ }"),
];

pub const SKIPPING_VISITS: &[Visit] = &[
    ("2", "for (var i = id.x; i < n; i += 3u * %%u) { @ }"),
    ("2", "for (var i = id.x; i + 1u < n; i += 2u * %%u) { @ }"),
    ("2", "for (var i = id.x + 1u; i < n; i += 2u * %%u) { @ }"),
    ("2", "for (var i = id.x; i < n; i += 2u * %%u) { if (sum < 1.0) { @ } }"),
    ("2", "for (var i = id.x; i < n; i += 2u * %%u) { @ if (sum > 1.0) { break; } }"),
    ("2", "for (var i = id.x; i < n; i += 2u * %%u) { if (i == 5u) { continue; } @ }"),
    ("# / (3 * %%) + 1", "for (var i = id.x * 3u; i < min(id.x * 3u + 2u, n); i++) { @ }"),
    (
        "# / 70 + 1",
        "for (var i = ids.group.x * 70u + ids.local.x; i < min(ids.group.x * 70u + 69u, n); i += %%u) { @ }",
    ),
    ("# / %%", "{ let i = id.x; @ }"),
    ("# / (4 * %%)", "for (var k = 0u; k < 4u; k++) { let i = id.x * 4u + k; if (i < n) { @ } }"),
    ("h - 1", "let y = ids.group.x; for (var x = ids.local.x; x < w; x += %%u) { let i = y * w + x; @ }"),
];

/// These give one `i` to several threads.
pub const REPEATING_VISITS: &[Visit] = &[
    ("2", "for (var i = id.x; i < n; i += %%u) { @ }"),
    (
        "# / 70 + 1",
        "for (var i = ids.group.x * 70u + ids.local.x; i < min(ids.group.x * 70u + 71u, n); i += %%u) { @ }",
    ),
    ("2", "for (var i = ids.local.x; i < n; i += %%u) { @ }"),
    ("2", "for (var i = id.x; i < n; i += 2u * %%u - 1u) { @ }"),
    ("h", "let y = ids.group.x; for (var x = ids.local.x; x <= w; x += %%u) { let i = y * w + x; @ }"),
    ("# / (4 * %%) + 1", "for (var k = 0u; k < 5u; k++) { let i = id.x * 4u + k; if (i < n) { @ } }"),
];

/// Puts `work` in a body, with the `x` and `y` that the body does not declare.
pub fn fill_in(body: &str, work: &str) -> String {
    let coordinates = if body.contains("let y") { "" } else { "let x = i % w; let y = i / w;" };
    body.replace('@', &format!("{coordinates}\n        {work}\n   "))
}
