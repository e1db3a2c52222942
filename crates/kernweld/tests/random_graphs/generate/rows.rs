//! Programs whose threads loop: recurrences along rows and columns, products, searches through a table, tallies by
//! atomics, and the small launches that come between such large ones.

use kernweld::{Backend, DeviceInfo};
use kernweld_compiler::compile::Pass;

use super::dice::Dice;
use crate::case::{Arithmetic, Buffer, Case, Launch, Loop, Node, Run};

/// Arrays of `h` rows of `w` floats. The first is an input.
const ARRAYS: [(&str, &str); 4] = [("given", "input"), ("kept", "state"), ("spare", "temp"), ("result", "output")];
/// The other buffers, with their types in a graph file and in WGSL.
const TABLES: [(&str, &str, &str, &str, &str); 6] = [
    ("counts", "u32", "atomic<u32>", "700", "state"),
    ("extremes", "i32", "atomic<i32>", "90", "output"),
    ("totals", "f32", "atomic<f32>", "40", "output"),
    ("partials", "f32", "f32", "5", "temp"),
    ("factors", "f32", "f32", "70", "temp"),
    ("history", "f32", "f32", "3", "state"),
];
/// Leaves the sum of each thread's `sum` in `tree[0]`.
const TREE: &str = "tree[ids.local.x] = sum; workgroupBarrier();
    for (var s = 32u; s > 0u; s /= 2u) {
        if (ids.local.x < s) { tree[ids.local.x] = wrap(tree[ids.local.x] + tree[ids.local.x + s]); }
        workgroupBarrier();
    }";

struct Rows<'a> {
    dice: &'a Dice,
    /// Whether a float sum over all elements might be rounded.
    is_large: bool,
    names: u32,
}

pub fn generate(seed: u64, dice: &Dice, device: &DeviceInfo) -> Case {
    let is_gpu = !matches!(device.backend, Backend::Reference | Backend::Cpu);
    // Only a GPU that is full jams loops, or has more workgroups than it wants for private sums.
    let is_large = is_gpu && dice.percent(if device.software { 4 } else { 25 });
    let (w, h) = match dice.roll(..3) {
        _ if is_large => (dice.pick(&[24, 32, 19]), dice.pick(&[36_000, 40_001])),
        0 => (dice.pick(&[32, 64, 128]), dice.pick(&[32, 40])),
        _ => (dice.roll(17..110), dice.roll(1..70)),
    };
    let mut rows = Rows { dice, is_large, names: 0 };
    let mut nodes: Vec<Node> = (0..dice.roll(1..3)).flat_map(|_| rows.step()).collect();
    if dice.percent(30) {
        let repeat = dice.pick(&["2", "3", "steps"]).into();
        nodes = vec![Node::Loop(Loop { repeat, until: None, counter: "turn".into(), body: nodes })];
    }
    let buffer = |name: &str, element, role, shape| Buffer { name: name.into(), element, len: "", role, shape };
    let arrays = ARRAYS.map(|(name, role)| buffer(name, "f32", role, "'h', 'w'".into()));
    let tables = TABLES.map(|(name, element, _, len, role)| buffer(name, element, role, len.into()));
    let is_off = |pass: &Pass| dice.percent(if *pass == Pass::CostModel { 50 } else { 4 });
    let run = || Run { unused: 0, steps: dice.roll(..8) };
    Case {
        seed,
        arithmetic: Arithmetic::Whole,
        w,
        h,
        param_length: false,
        spare: None,
        buffers: arrays.into_iter().chain(tables).collect(),
        nodes,
        runs: vec![run(), run()],
        disabled: Pass::ALL.iter().copied().filter(is_off).collect(),
        apple_limits: dice.percent(15),
    }
}

impl Rows<'_> {
    fn step(&mut self) -> Vec<Node> {
        match self.dice.roll(..15) {
            12 | 13 => vec![self.compressed_rows()],
            14 => vec![self.filter()],
            0..4 => self.sweeps(),
            4..7 => vec![self.product()],
            7 => vec![self.search()],
            8..10 => vec![self.tally()],
            _ => self.through_small_launch(),
        }
    }

    fn launch(&mut self, workgroup: &str, grid: &str, body: String) -> Node {
        let arrays = ARRAYS.map(|(name, _)| (name, "f32")).into_iter();
        let bound = arrays.chain(TABLES.map(|(name, _, ty, ..)| (name, ty))).filter(|(name, _)| body.contains(name));
        let mut declarations: Vec<_> =
            bound.map(|(name, ty)| format!("var<storage, read_write> {name}: array<{ty}>;")).collect();
        declarations.extend(["var<uniform> steps: u32;".into(), "var<workgroup> tree: array<f32, 64>;".into()]);
        self.names += 1;
        let (name, workgroup, grid) = (format!("k{}", self.names), workgroup.into(), grid.into());
        Node::Launch(Launch { name, workgroup, grid, args: Vec::new(), declarations, body })
    }

    /// An array to store to, and another to read.
    fn arrays(&self) -> [&'static str; 2] {
        let to = self.dice.roll(1..4) as usize;
        [to, (to + self.dice.roll(1..4) as usize) % 4].map(|array| ARRAYS[array].0)
    }

    /// A sum of gathers along a row whose end is loaded.
    fn compressed_rows(&mut self) -> Node {
        let ([to, from], longest) = (self.arrays(), self.dice.pick(&[1, 5, 9]));
        let body = format!(
            "if (id.x < w * h) {{ var sum = 0.0;
            for (var k = id.x; k < id.x + u32(abs({from}[id.x])) * {longest}u; k++) {{
                sum = wrap(2.0 * sum + {from}[k] * given[u32(abs({from}[k])) * 3u + id.x / 2u]);
            }}
            {to}[id.x] = sum; }}"
        );
        self.launch("64", "threads = ['w * h']", body)
    }

    /// Each load decides whether the next one happens, and a workgroup then exchanges what it kept.
    fn filter(&mut self) -> Node {
        let [to, from] = self.arrays();
        let body = format!(
            "var passed = 0.0;
            if (id.x < w * h && {from}[id.x] > -3.0 && given[id.x / 2u] < 4.0) {{ passed = wrap({from}[id.x + 1u]); }}
            if (ids.local.x % 4u == 1u) {{ tree[ids.local.x / 4u] = passed; }}
            workgroupBarrier();
            if (id.x < w * h) {{ {to}[id.x] = wrap(passed + tree[ids.local.x % 64u]); }}"
        );
        self.launch("256", "groups = ['(w * h + 255) / 256']", body)
    }

    /// One recurrence along each line, or two along the same lines.
    fn sweeps(&mut self) -> Vec<Node> {
        let dice = self.dice;
        let (lines, length, at) = match self.is_large || dice.percent(55) {
            true => ("h", "w", "id.x * w + k"),
            false => ("w", "h", "k * w + id.x"),
        };
        let mut sweep = |_| {
            let [to, from] = self.arrays();
            let end = dice.pick(&["#", "#", "#", "min(#, 13u * steps)", "# - id.x % #", "# / 2u"]);
            let head = dice.pick(&[
                "for (var k = 0u; k < END; k++) {",
                "for (var k = 0u; k < END; k++) {",
                "for (var k = 1u; k + 1u <= END; k++) {",
                "for (var k = steps; k < END; k += 2u) {",
                "for (var j = i32(END) - 1; j >= 0; j--) { let k = u32(j);",
                "for (var j = END; j > 0u; j--) { let k = j - 1u;",
                "var k = ~0u; for (var j = -3; j <= i32(END) - 4; j++) { k++;",
            ]);
            let cell = |k: &str| format!("[{}]", at.replace('k', &format!("({k})")));
            let operand = || match dice.roll(..9) {
                0 => format!("{to}{}", cell("k")),
                1 => format!("{to}{}", cell(&format!("max(k, {0}u) - {0}u", dice.pick(&[1, 5, 40])))),
                2 => format!("{to}{}", cell(&format!("min(k + 1u, {length} - 1u)"))),
                3 => format!("{from}[u32(abs({from}{})) * 3u]", cell("k")),
                4 => format!("{from}[k]"),
                5 => format!("{from}{}", cell("k + steps")),
                _ => format!("{from}{}", cell("k")),
            };
            let back = dice.pick(&[1, 3, 33, 70]);
            let extra = match dice.roll(..6) {
                0 => format!("if (k >= {back}u) {{ x += {to}{}; }}", cell(&format!("k - {back}u"))),
                1 => format!("if (k + {back}u < {length}) {{ x += {to}{}; }}", cell(&format!("k + {back}u"))),
                2 => format!("if (x > 0.0) {{ x -= {}; }}", operand()),
                _ => String::new(),
            };
            let (store, next) = (format!("{to}{} = x;", cell("k")), operand());
            let tail = match dice.roll(..4) {
                0 => format!("}} {to}{} = x;", cell("0u")),
                1 => format!("{store} x = wrap(x + {next}); }}"),
                _ => format!("{store} }}"),
            };
            let head = head.replace("END", &format!("({})", end.replace('#', length)));
            let work = format!("{extra} x = wrap(x * {} + {} + 1.0);", operand(), operand());
            let body = format!("if (id.x >= {lines}) {{ return; }} var x = 1.0;\n    {head} {work} {tail}");
            self.launch("32", &format!("threads = ['{lines}']"), body)
        };
        (0..dice.roll(1..3)).map(&mut sweep).collect()
    }

    /// Neighbours along each axis share some loads.
    fn product(&mut self) -> Node {
        let ([to, from], end) = (self.arrays(), self.dice.pick(&["36u", "steps * 5u", "40u - id.y % 2u"]));
        let body = format!(
            "if (id.x >= w || id.y >= h) {{ return; }} var sum = 0.0;
    for (var k = 0u; k < {end}; k++) {{ sum += {from}[id.y * w + k % w] * given[k % h * w + id.x]; }}
    {to}[id.y * w + id.x] = wrap(sum);"
        );
        self.launch("8, 8", "threads = ['w', 'h']", body)
    }

    /// Each thread finds the nearest of some rows to its own.
    fn search(&mut self) -> Node {
        let ([to, from], dice) = (self.arrays(), self.dice);
        let (rows, length) =
            (dice.pick(&["33u", "steps", "i % 3u"]), dice.pick(&[2, 4, if self.is_large { 8 } else { 36 }]));
        let body = format!(
            "let i = id.x; if (i >= n / {length}u) {{ return; }} var least = 1e9; var nearest = 0u;
    for (var c = 0u; c < {rows}; c++) {{
        var sum = 0.0;
        for (var j = 0u; j < {length}u; j++) {{ sum += abs({from}[i * {length}u + j] - given[c * {length}u + j]); }}
        if (sum < least) {{ least = sum; nearest = c; }}
    }}
    {to}[i] = wrap(f32(nearest)); {}",
            dice.pick(&["", "atomicAdd(&counts[nearest], 1u);"])
        );
        self.launch("64", &format!("threads = ['n / {length} + 1']"), body)
    }

    fn tally(&mut self) -> Node {
        let ([_, from], dice) = (self.arrays(), self.dice);
        let cell =
            || dice.pick(&["0", "key", "key % 3u", "key + 9u * steps", "key * 6u + i % 6u", "i % 50u", "key - 2u"]);
        let update = |table| match table {
            // Each table has one kind of update in a launch, since different kinds do not commute.
            0 => {
                let op = dice.pick(&["Add", "Add", "Sub", "Or", "And", "Xor", "Min", "Max"]);
                let two = [cell(), cell()].map(|cell| format!("atomic{op}(&counts[{cell}], i * 77u + key);"));
                two[..dice.roll(1..3) as usize].join(" ")
            }
            1 => format!("atomic{}(&extremes[{}], i32(v) - i32(i % 9u));", dice.pick(&["Add", "Min", "Max"]), cell()),
            _ => format!("if (v != 3.0) {{ atomicAdd(&totals[{}], v); }}", cell()),
        };
        let tables = (0..if self.is_large { 2 } else { 3 }).filter(|&table| table == 0 || dice.percent(50));
        let work = format!("let v = {from}[i]; let key = u32(v + 8.0); {}", tables.map(update).collect::<String>());
        let (workgroup, grid, body) = dice.pick(&[
            ("64", "threads = ['n']", "let i = id.x; if (i < n) { @ }"),
            ("8, 8", "threads = ['w', 'h']", "let i = id.y * w + id.x; if (id.x < w && id.y < h) { @ }"),
            ("48", "groups = [3]", "for (var i = id.x; i < n; i += 144u) { @ }"),
            ("32", "groups = ['(n + 31) / 32']", "workgroupBarrier(); let i = id.x; if (i < n) { @ }"),
            ("64", "threads = ['n - min(n, steps)']", "let i = id.x; if (i + steps < n) { @ }"),
        ]);
        self.launch(workgroup, grid, body.replace('@', &work))
    }

    /// Partial sums, a small launch that may keep a history, and a large one that uses its results.
    fn through_small_launch(&mut self) -> Vec<Node> {
        let ([to, from], dice) = (self.arrays(), self.dice);
        let partials = format!(
            "var sum = 0.0; for (var i = id.x; i < n; i += 320u) {{ sum = wrap(sum + {from}[i]); }}
    {TREE} if (ids.local.x == 0u) {{ partials[ids.group.x] = tree[0]; }}"
        );
        let other = dice.pick(&["1.0", "history[1]", "factors[id.x]", &format!("{to}[0]")]).to_owned();
        let keep = dice.pick(&["", "history[2] = wrap(history[2] + x);", "history[0] = x;"]);
        let (workgroup, grid, small) = match dice.roll(..3) {
            0 => {
                let first = "if (id.x == 0u) { factors[0] = x; @ }";
                let store = dice.pick(&[first, "factors[id.x] = wrap(x + f32(id.x)); if (id.x == 5u) { @ }"]);
                let x = format!("let x = wrap(tree[0] + {other});");
                ("64", "groups = [1]", format!("var sum = partials[id.x]; {TREE} {x} {store}"))
            }
            1 => ("1", "threads = [1]", format!("let x = wrap(partials[3] - {other}); factors[0] = x; @")),
            _ => {
                let x = format!("let x = wrap(partials[id.x % 5u] * {other});");
                ("35", "threads = [70]", format!("{x} factors[id.x] = x; if (id.x == 0u) {{ @ }}"))
            }
        };
        let factor = dice.pick(&["factors[0]", "factors[i % 64u]", "factors[i % 70u]", "factors[0] * history[2]"]);
        let work = format!("if (i < n) {{ {to}[i] = wrap({to}[i] + {from}[i] * {factor}); }}");
        let (reader_workgroup, reader_grid, start) = dice.pick(&[
            ("64", "threads = ['n']", "let i = id.x;"),
            ("64", "groups = ['(n + 63) / 64']", "let i = id.x ^ 1u; workgroupBarrier();"),
            ("8, 8", "threads = ['w', 'h']", "let i = select(n, id.y * w + id.x, id.x < w);"),
        ]);
        vec![
            self.launch("64", "groups = [5]", partials),
            self.launch(workgroup, grid, small.replace('@', keep)),
            self.launch(reader_workgroup, reader_grid, format!("{start} {work}")),
        ]
    }
}
