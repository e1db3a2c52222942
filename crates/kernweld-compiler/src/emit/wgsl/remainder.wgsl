// C's `fmod`, by long division of the significands. WGSL's own `%` rounds a quotient and a product.
fn remainder_FLOAT(x: FLOAT, y: FLOAT) -> FLOAT {
    const fraction = DIGITSu;
    const spare = WIDTHu - 1u - fraction;
    let one = WORD(1) << fraction;
    let sign = WORD(1) << (WIDTHu - 1u);
    let a = bitcast<WORD>(x) & ~sign;
    let b = bitcast<WORD>(y) & ~sign;
    let infinity = sign - one;
    if (b == WORD(0) || a >= infinity || b > infinity) { return bitcast<FLOAT>(a | infinity | (one >> 1u)); }
    if (a < b) { return x; }

    // A denormal has the exponent of the least normal number, and no hidden bit.
    let high = max(u32(a >> fraction), 1u) - 1u;
    let exponent = max(u32(b >> fraction), 1u) - 1u;
    let divisor = b - (WORD(exponent) << fraction);
    var rest = (a - (WORD(high) << fraction)) % divisor;
    for (var gap = high - exponent; gap > 0u; gap -= min(gap, spare)) {
        rest = (rest << min(gap, spare)) % divisor;
    }

    // An integer this small converts exactly, and the float's exponent says how far it is from being normalized.
    let top = u32(bitcast<WORD>(FLOAT(rest)) >> fraction) - u32(infinity >> (fraction + 1u));
    let shift = min(fraction - top, exponent);
    let size = (rest << shift) + (WORD(exponent - shift) << fraction);
    return bitcast<FLOAT>(select(size, WORD(0), rest == WORD(0)) | (bitcast<WORD>(x) & sign));
}
