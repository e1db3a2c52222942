//! The instruction sets that C can be written for.

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Isa {
    /// AVX-512 F, DQ, BW and VL.
    Avx512,
    /// AVX2 with FMA and F16C.
    Avx2,
    /// AArch64's Advanced SIMD.
    Neon,
    /// 128-bit vectors in plain C, for any processor.
    Portable,
}

impl Isa {
    /// The widest first.
    pub const ALL: [Isa; 4] = [Isa::Avx512, Isa::Avx2, Isa::Neon, Isa::Portable];

    pub fn name(self) -> &'static str {
        match self {
            Isa::Avx512 => "avx512",
            Isa::Avx2 => "avx2",
            Isa::Neon => "neon",
            Isa::Portable => "portable",
        }
    }

    /// The threads in one vector.
    pub fn lanes(self) -> u32 {
        match self {
            Isa::Avx512 => 16,
            Isa::Avx2 => 8,
            Isa::Neon | Isa::Portable => 4,
        }
    }

    pub fn has_fma(self) -> bool {
        self != Isa::Portable
    }

    /// What gcc or clang must be told for the source to mean what the IR means.
    pub fn flags(self) -> impl Iterator<Item = &'static str> {
        let language = "-std=gnu11 -ffp-contract=off -fwrapv -fno-strict-aliasing -fno-builtin -fno-math-errno";
        let instructions = match self {
            Isa::Avx512 => "-mavx512f -mavx512dq -mavx512bw -mavx512vl -mfma -mf16c",
            Isa::Avx2 => "-mavx2 -mfma -mf16c",
            Isa::Neon | Isa::Portable => "",
        };
        language.split_whitespace().chain(instructions.split_whitespace())
    }

    /// The types and functions that kernels are written with.
    pub(super) fn prelude(self) -> String {
        macro_rules! headers {
            ($($name:literal)*) => { concat!($(include_str!(concat!("prelude/", $name, ".h")), "\n"),*) };
        }
        let instructions = match self {
            Isa::Avx512 => headers!("bit_masks" "x86"),
            Isa::Avx2 => headers!("word_masks" "x86"),
            Isa::Neon => headers!("word_masks" "neon"),
            Isa::Portable => headers!("word_masks" "portable"),
        };
        [headers!("types"), instructions, headers!("arithmetic" "memory" "records" "math" "together" "launch")].concat()
    }
}
