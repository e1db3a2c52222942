//! Arbitrary integer expressions. Any index is safe to load and any condition safe to test, so these need no pattern.

use super::dice::Dice;

/// A `u32` expression over the thread's ids.
pub fn index(dice: &Dice) -> String {
    let variable = || dice.pick(&["i", "i", "i", "i", "x", "y", "id.x", "ids.local.x", "ids.group.x"]);
    (0..dice.roll(1..4)).fold(variable().to_owned(), |inner, _| {
        let unsigned = [
            "(# + ?)",
            "(# - ?)",
            "(? - #)",
            "(# * ?)",
            "(# / ?)",
            "(# % ?)",
            "(# & ?)",
            "(# | ?)",
            "(# ^ ?)",
            "(# >> 1u)",
            "(# << 2u)",
            "min(#, ?)",
            "max(#, ?)",
            "select(#, ?, i < n / 2u)",
        ];
        let signed = [
            "u32((i32(#) - 5) / 2)",
            "u32((i32(#) - 5) % 3 + 2)",
            "u32((i32(#) - 5) >> 1u)",
            "u32(abs(i32(#) - i32(?)))",
            "u32(max(i32(#) - i32(?), 0))",
            "u32(-i32(#))",
        ];
        // Every device computes these exactly, for any `#`.
        let in_floats = [
            "u32(f32(# % 4096u) * 3.0 - f32(? % 4096u))",
            "u32(floor((f32(# % 4096u) - 2.5) * 0.5) + 2.0)",
            "u32(i32(f32(# % 4096u) * 0.25 - 1.5))",
            "u32(min(abs(f32(# % 4096u) - 3.0) + 0.5, f32(? % 4096u)))",
            "u32(select(-f32(? % 4096u), ceil(f32(# % 4096u) * 0.5), f32(x) + 0.5 < f32(w)))",
        ];
        let operand = if dice.percent(20) { variable() } else { bound(dice) };
        let forms = match dice.roll(..10) {
            0 | 1 => &signed[..],
            2 => &in_floats,
            _ => &unsigned,
        };
        dice.pick(forms).replace('?', operand).replace('#', &inner)
    })
}

fn bound(dice: &Dice) -> &'static str {
    dice.pick(&["1u", "2u", "3u", "4u", "7u", "16u", "w", "h", "n", "(n - 1u)"])
}

pub fn comparison(dice: &Dice) -> String {
    let one = || {
        let left = if dice.percent(40) { dice.pick(&["i", "x", "y"]).into() } else { index(dice) };
        let (operator, right) = (dice.pick(&["<", "<", "<=", ">", ">=", "==", "!="]), bound(dice));
        if dice.percent(20) {
            format!("(i32({left}) - 3 {operator} i32({right}))")
        } else {
            format!("({left} {operator} {right})")
        }
    };
    match dice.roll(..8) {
        0 => format!("({} && {})", one(), one()),
        1 => format!("({} || {})", one(), one()),
        2 => format!("!({} && {})", one(), one()),
        _ => one(),
    }
}

/// The head of a short loop that gives each pass another `j`, below 32.
pub fn short_loop(dice: &Dice) -> &'static str {
    dice.pick(&[
        "for (var j = 0u; j < 3u; j++) {",
        "for (var j = 0u; j < 4u; j++) {",
        "for (var j = 1u; j <= 11u; j++) {",
        "for (var j = 0u; j < i % 3u; j++) {",
        "for (var j = i % 2u; j < 12u; j += 2u) {",
        "for (var j = 0u; j < min(w, 20u); j++) {",
        "for (var near = i32(i) - 2; near <= i32(i) + 2; near += 2) { let j = u32(near + 2) - i;",
        "for (var near = i - 1u; near < i + 2u; near++) { let j = near + 1u - i;",
        "for (var j = 12u; j > 0u; j--) {",
        "for (var j = 1u; j < 20u; j *= 2u) {",
        "for (var j = 0u; j != 12u; j += 3u) {",
        "for (var signed_j = -5; signed_j < 7; signed_j++) { let j = u32(signed_j + 5);",
    ])
}
