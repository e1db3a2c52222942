//! The processor's instruction sets. C is emitted for one even where the `cpu` device is left out of the build.

use kernweld_compiler::emit::c::Isa;

use super::{Missing, setting};

/// As [`chosen_isa`], but printing C needs no processor that could run it.
pub(crate) fn isa_to_print() -> Result<Isa, Missing> {
    let name = setting("KERNWELD_CPU_ISA");
    Isa::ALL.into_iter().find(|isa| name.as_deref() == Some(isa.name())).map_or_else(chosen_isa, Ok)
}

/// What `KERNWELD_CPU_ISA` names, or else the widest instruction set that this processor has.
pub(crate) fn chosen_isa() -> Result<Isa, Missing> {
    let name = setting("KERNWELD_CPU_ISA");
    available_isas().find(|isa| name.as_ref().is_none_or(|name| name == isa.name())).ok_or_else(|| {
        let names: Vec<_> = available_isas().map(Isa::name).collect();
        Missing::new(
            format!("KERNWELD_CPU_ISA is `{}`, which this processor does not have", name.unwrap_or_default()),
            format!("unset it, or set it to one of: {}", names.join(", ")),
        )
    })
}

pub(crate) fn available_isas() -> impl Iterator<Item = Isa> {
    #[cfg(target_arch = "x86_64")]
    macro_rules! has {
        ($($feature:tt)*) => { $(is_x86_feature_detected!($feature))&&* };
    }
    Isa::ALL.into_iter().filter(|isa| match isa {
        #[cfg(target_arch = "x86_64")]
        Isa::Avx512 => has!("avx512f" "avx512dq" "avx512bw" "avx512vl" "fma" "f16c"),
        #[cfg(target_arch = "x86_64")]
        Isa::Avx2 => has!("avx2" "fma" "f16c"),
        Isa::Neon => cfg!(target_arch = "aarch64"),
        _ => *isa == Isa::Portable,
    })
}
