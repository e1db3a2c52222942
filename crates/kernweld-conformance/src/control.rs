//! Control flow, variables and pointers, with threads that take different paths.

use crate::case::{Case, cases};
use crate::value::{tabulate, words};

cases![
    branches,
    kernel_loops,
    loads_in_and_after_a_loop,
    searches_in_small_workgroups,
    variables_and_pointers,
    long_kernel_loop,
    many_kernel_loops,
    deep_nesting,
    deepest_nesting
];

const THREADS: usize = 100;

fn source() -> Vec<u32> {
    (0..20).chain(words(THREADS - 20).into_iter().map(|word| word % 1000)).collect()
}

/// Each thread passes a word to `compute`, which gives `N` words.
fn for_each_word<const N: usize>(wgsl: &str, model: fn(u32) -> [u32; N]) -> Case {
    let source = source();
    Case::new(format!(
        "{wgsl}
        var<storage> source: array<u32>;
        var<storage, read_write> out: array<array<u32, {N}>>;
        @compute @workgroup_size(64) fn main(@builtin(global_invocation_id) id: vec3u) {{
            if id.x >= arrayLength(&source) {{ return; }}
            out[id.x] = compute(source[id.x]);
        }}"
    ))
    .input("source", &source)
    .output("out", &source.iter().flat_map(|&x| model(x)).collect::<Vec<_>>())
    .threads(THREADS)
}

fn branches() -> Case {
    let wgsl = "
        var<private> calls = 100u;
        fn noted(answer: bool) -> bool { calls += 1u; return answer; }
        fn chain(x: u32) -> u32 {
            if x < 3u { return 1u; } else if x < 10u { if x == 5u { return 2u; } } else if x % 2u == 0u { return 3u; }
            return 4u;
        }
        fn choose(x: i32) -> u32 {
            var result = 0u;
            switch x {
                case -2, 3: { result = 10u; }
                case 0: { return 20u; }
                case 1, default: { if x > 500 { break; } result = 30u; }
                case 4: { switch x + 1 { case 5: { result = 40u; break; } default: {} } result += 2u; }
            }
            return result + 1u;
        }
        fn compute(x: u32) -> array<u32, 5> {
            let both = noted(x % 2u == 0u) && noted(x % 3u == 0u);
            let either = noted(x < 7u) || noted(x > 600u);
            let eager = noted(x < 7u) | noted(false);
            var shadowed = x;
            { let x = 7u; var shadowed = x; shadowed++; }
            shadowed--;
            _ = noted(true);
            return array(chain(x), choose(i32(x) - 2), u32(both) + 2u * u32(either) + 4u * u32(eager), calls, shadowed);
        }";
    for_each_word(wgsl, |x| {
        let chain = match x {
            0..3 => 1,
            5 => 2,
            10.. if x % 2 == 0 => 3,
            _ => 4,
        };
        let choice = match x as i32 - 2 {
            -2 | 3 => 11,
            0 => 20,
            4 => 43,
            501.. => 1,
            _ => 31,
        };
        let truths = u32::from(x % 6 == 0) + 2 * u32::from(!(7..=600).contains(&x)) + 4 * u32::from(x < 7);
        [chain, choice, truths, 105 + u32::from(x % 2 == 0) + u32::from(x >= 7), x.wrapping_sub(1)]
    })
}

fn kernel_loops() -> Case {
    let wgsl = "
        fn collatz(start: u32) -> u32 {
            var x = start; var steps = 0u;
            while x > 1u { x = select(3u * x + 1u, x / 2u, x % 2u == 0u); steps++; }
            return steps;
        }
        fn factors(x: u32) -> u32 {
            for (var a = 2u; a < 20u; a++) {
                for (var b = a; ; b++) {
                    if a * b > x { break; }
                    if a * b == x { return 100u * a + b; }
                }
            }
            return 0u;
        }
        fn skipping(x: u32) -> u32 {
            var i = 0u; var sum = 0u;
            loop {
                let stride = 1u + i % 2u;
                switch i % 5u { case 0u: { continue; } case 1u: { break; } default: { sum += i; } }
                sum += 100u;
                continuing { i += stride; break if i > x % 23u; }
            }
            return sum;
        }
        fn compute(x: u32) -> array<u32, 7> {
            var a = 0u; var b = 1u;
            for (var i = 0u; i < x % 40u; i++) { let old = a; a = b; b += old; }
            var fresh = 0u;
            for (var i = 0u; i < x % 5u; i++) {
                var scalar: u32; var list: array<u32, 3>;
                scalar += 1u; list[(x + i) % 3u] += 1u;
                fresh += scalar + list[0] + list[1] + list[2];
            }
            var down = 0u;
            for (var i = x % 9u; i < 100u; i--) { down += i + 1u; }
            var wrapped = 0u;
            for (var i = 0x7ffffffe - i32(x % 3u); i > 0; i++) { wrapped++; }
            return array(collatz(x), factors(x), skipping(x), a, fresh, down, wrapped);
        }";
    for_each_word(wgsl, |x| {
        let next = |&x: &u32| (x > 1).then(|| if x % 2 == 0 { x / 2 } else { 3 * x + 1 });
        let collatz = std::iter::successors(Some(x), next).count() as u32 - 1;
        let factors = (2..20).find(|a| x % a == 0 && a * a <= x).map_or(0, |a| 100 * a + x / a);
        let visited = std::iter::successors(Some(0), |i| Some(i + 1 + i % 2)).take_while(|&i| i <= x % 23);
        let skipping = visited.map(|i| [0, 100, 100 + i][(i % 5).min(2) as usize]).sum();
        let fibonacci = (0..x % 40).fold((0, 1), |(a, b), _| (b, a + b)).0;
        [collatz, factors, skipping, fibonacci, 2 * (x % 5), (1..=x % 9 + 1).sum(), 2 + x % 3]
    })
}

fn variables_and_pointers() -> Case {
    let wgsl = "
        struct Stack { top: u32, items: array<vec2u, 6>, full: bool }
        const PRIMES = array(2u, 3u, 5u, 7u, 11u);
        var<private> stack: Stack;
        var<private> grid = array(array(1u, 2u, 3u), array(4u, 5u, 6u));
        fn push(onto: ptr<private, Stack>, item: vec2u) {
            (*onto).items[(*onto).top] = item;
            onto.top++;
            onto.full = onto.top >= 6u;
        }
        fn exchange(a: ptr<function, u32>, b: ptr<function, u32>) { let old = *a; *a = *b; *b = old; }
        fn sorted(given: array<u32, 5>) -> array<u32, 5> {
            var list = given;
            for (var i = 1; i < 5; i++) {
                for (var j = i; j > 0 && list[j - 1] > list[j]; j--) { exchange(&list[j - 1], &list[j]); }
            }
            return list;
        }
        fn compute(x: u32) -> array<u32, 8> {
            for (var i = 0u; i < x % 9u; i++) { push(&stack, vec2(i, x)); }
            var digits: array<u32, 5>;
            for (var i = 0u; i < 5u; i++) { digits[i] = x * PRIMES[i] % 13u; }
            let before = digits;
            var at = x % 5u;
            let pointer = &digits[at];
            at = 0u;
            *pointer = 99u;
            var lanes = vec4(1u, 2u, 3u, 4u);
            lanes[x % 6u] *= 10u;
            grid[x % 3u][x % 4u] = 0u;
            var big: array<u32, 300>;
            big[x % 300u] = x;
            return array(stack.items[x % 7u].y + u32(stack.full), sorted(before)[x % 5u], digits[0], dot(lanes, vec4(1u)),
                grid[0][0] + grid[0][1] + grid[0][2] + grid[1][0] + grid[1][1] + grid[1][2], PRIMES[i32(x % 8u) - 1],
                big[x / 2u], vec3(7u, 8u, 9u)[x % 4u]);
        }";
    for_each_word(wgsl, |x| {
        let (primes, at) = ([2, 3, 5, 7, 11], |modulus: u32| (x % modulus) as usize);
        let pushed = if x % 7 < (x % 9).min(6) { x } else { 0 };
        let mut digits = primes.map(|prime| x * prime % 13);
        let first = if at(5) == 0 { 99 } else { digits[0] };
        digits.sort_unstable();
        let cleared = if at(3) < 2 && at(4) < 3 { 3 * (x % 3) + x % 4 + 1 } else { 0 };
        [
            pushed + u32::from(x % 9 >= 6),
            digits[at(5)],
            first,
            10 + [9, 18, 27, 36, 0, 0][at(6)],
            21 - cleared,
            [0, 2, 3, 5, 7, 11, 0, 0][at(8)],
            if x / 2 == x % 300 { x } else { 0 },
            [7, 8, 9, 0][at(4)],
        ]
    })
}

fn deep_nesting() -> Case {
    nested_after_returns::<55>()
}

fn deepest_nesting() -> Case {
    Case { software_error: Some("deep, and the limit of Mesa's"), ..nested_after_returns::<98>() }
}

/// Early returns deepen the nesting of what follows them.
fn nested_after_returns<const DEPTH: usize>() -> Case {
    let exits: String = (0..20).map(|n| format!("if x == {}u {{ return array(1000u); }}\n", 500 + n)).collect();
    let opened: String =
        (0..DEPTH).map(|n| format!("if x % {}u != 0u {{ depth += source[{n}] % 2u + 1u;\n", 30 + n)).collect();
    let wgsl = format!(
        "fn compute(x: u32) -> array<u32, 1> {{ var depth = 0u; {exits} {opened} {} return array(depth); }}",
        "}".repeat(DEPTH)
    );
    for_each_word(&wgsl, |x| {
        let levels = (30..).zip(source()).take(DEPTH).take_while(|(divisor, _)| !x.is_multiple_of(*divisor));
        [if (500..520).contains(&x) { 1000 } else { levels.map(|(_, word)| word % 2 + 1).sum() }]
    })
}

/// Threads leave each loop at different times, and then load what its last test did.
fn loads_in_and_after_a_loop() -> Case {
    let counts = [1_u32, 2, 3, 4, 9, 0, 5, 2];
    let next_odd = |i: usize| counts[i..].iter().copied().find(|count| count % 2 == 1).unwrap_or(counts[0]);
    Case::new(
        "var<storage> counts: array<u32>;
        var<storage, read_write> out: array<u32>;
        @compute @workgroup_size(4) fn invariant(@builtin(global_invocation_id) id: vec3u) {
            var j = 0u;
            while j < counts[id.x] { j++; }
            out[id.x] = 100u * j + counts[id.x];
        }
        @compute @workgroup_size(4) fn moving(@builtin(global_invocation_id) id: vec3u) {
            var j = id.x;
            while counts[j & 7u] % 2u == 0u { j++; }
            out[8u + id.x] = counts[j & 7u];
        }
        @compute @workgroup_size(4) fn kept(@builtin(global_invocation_id) id: vec3u) {
            var j = id.x;
            var count: u32;
            loop { count = counts[j & 7u]; if count % 2u == 1u { break; } j++; }
            out[16u + id.x] = count;
        }",
    )
    .input("counts", &counts)
    .output("out", &tabulate(24, |i| if i < 8 { 101 * counts[i] } else { next_odd(i % 8) }))
    .nodes(
        &["invariant", "moving", "kept"]
            .map(|name| format!(r#"{{ kernel = "k.wgsl:{name}", threads = [8] }}"#))
            .join(","),
    )
}

/// The search would not end for a thread that loaded only zeros, as the idle lanes of a driver's vector may.
fn searches_in_small_workgroups() -> Case {
    let starts = [0_u32, 3, 4, 10, 17, 99];
    let rows = tabulate(24, |i| starts.partition_point(|&start| start <= i as u32) as u32);
    let (mut case, mut nodes) = (Case::new("var<storage> starts: array<u32>;").input("starts", &starts), Vec::new());
    for (number, (size, groups)) in [("1", 24), ("4", 6), ("12", 2), ("3, 4", 2)].into_iter().enumerate() {
        case.wgsl += &format!(
            "var<storage, read_write> rows{number}: array<u32>;
            var<workgroup> found{number}: array<u32, 12>;
            @compute @workgroup_size({size})
            fn search{number}(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) own: u32) {{
                let i = group.x * {}u + own;
                var j = 0u;
                while starts[j] <= i {{ j++; }}
                found{number}[own] = j;
                workgroupBarrier();
                rows{number}[i] = found{number}[own];
            }}",
            24 / groups
        );
        case = case.output(&format!("rows{number}"), &rows);
        nodes.push(format!(r#"{{ kernel = "k.wgsl:search{number}", groups = [{groups}] }}"#));
    }
    case.nodes(&nodes.join(","))
}

fn long_kernel_loop() -> Case {
    let passes = tabulate(4, |i| 70_000 + i as u32);
    let end = |&passes: &u32| (0..passes).fold(1_u32, |x, i| x.wrapping_mul(31) ^ i);
    let case = Case::new(
        "var<storage, read_write> data: array<u32>;
        @compute @workgroup_size(4) fn main(@builtin(local_invocation_index) id: u32) {
            var x = 1u;
            for (var i = 0u; i != data[id]; i++) { x = (x * 31u) ^ i; }
            data[id] = x;
        }",
    );
    let case = case.state("data", &passes, &passes.iter().map(end).collect::<Vec<_>>()).threads(4);
    Case { software_error: Some("loops short"), ..case }
}

/// No one loop is long.
fn many_kernel_loops() -> Case {
    let case = Case::new(
        "var<storage, read_write> data: array<u32>;
        @compute @workgroup_size(1) fn main() {
            var x = 1u;
            for (var i = 0u; i < data[0]; i++) { for (var j = 0u; j < data[0]; j++) { x = (x * 31u) ^ j; } }
            for (var j = 0u; j < data[1]; j++) { x = (x * 31u) ^ j; }
            data[2] = x;
        }",
    );
    let end = |last| (0..200).flat_map(|_| 0..200).chain(0..last).fold(1_u32, |x, j| x.wrapping_mul(31) ^ j);
    let case = case.state("data", &[200, 30_000, 0], &[200, 30_000, end(30_000)]).threads(1);
    Case { software_error: Some("loops short"), ..case }
}
