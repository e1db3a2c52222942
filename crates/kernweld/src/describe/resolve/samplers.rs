//! A sampler as a table, with WebGPU's names and defaults.

use kernweld_compiler::diagnostic::{Result, Span};

use super::Names;
use super::document::{Entry, Kind, Value};
use crate::describe::lang::texture::{Address, Compare, Filter, Sampler};

const FILTERS: [(&str, Filter); 2] = [("nearest", Filter::Nearest), ("linear", Filter::Linear)];
const ADDRESSES: [(&str, Address); 3] =
    [("clamp-to-edge", Address::ClampToEdge), ("repeat", Address::Repeat), ("mirror-repeat", Address::MirrorRepeat)];
const COMPARES: [(&str, Compare); 8] = [
    ("never", Compare::Never),
    ("less", Compare::Less),
    ("equal", Compare::Equal),
    ("less-equal", Compare::LessEqual),
    ("greater", Compare::Greater),
    ("not-equal", Compare::NotEqual),
    ("greater-equal", Compare::GreaterEqual),
    ("always", Compare::Always),
];

const FILTER_KEYS: [&str; 3] = ["mag_filter", "min_filter", "mipmap_filter"];
const ADDRESS_KEYS: [&str; 3] = ["address_u", "address_v", "address_w"];
const LOD_KEYS: [&str; 2] = ["lod_min", "lod_max"];

/// `filter` and `address` each stand for three keys, where those are left out.
pub(super) fn read(value: &Value, name: &str, compares: bool, names: &mut Names<'_>) -> Result<Sampler> {
    let (what, usual) = (format!("the sampler `{name}`"), Sampler::default());
    let table = value.table(&what)?;
    table.allow("key", &[&["filter", "address", "compare"][..], &FILTER_KEYS, &ADDRESS_KEYS, &LOD_KEYS].concat())?;
    let [mag_filter, min_filter, mipmap_filter] = FILTER_KEYS.map(|key| {
        table.get(key).or(table.get("filter")).map_or(Ok(usual.mag_filter), |it| it.choice("filter", &FILTERS))
    });
    let [address_u, address_v, address_w] = ADDRESS_KEYS.map(|key| {
        table.get(key).or(table.get("address")).map_or(Ok(usual.address_u), |it| it.choice("address mode", &ADDRESSES))
    });
    let mut lod = |key, usual| {
        table.get(key).map_or(Ok(usual), |it| names.number(it, &format!("`{key}`")).map(|it| it.to_f64() as f32))
    };
    let (lod_min, lod_max) = (lod(LOD_KEYS[0], usual.lod_min)?, lod(LOD_KEYS[1], usual.lod_max)?);
    if !(0.0 <= lod_min && lod_min <= lod_max) {
        return Err(value.error(format!("{what} needs 0 <= `lod_min` <= `lod_max`, and has {lod_min} and {lod_max}")));
    }
    let compare = if compares { Some(table.require("compare", &what)?) } else { table.get("compare") };
    Ok(Sampler {
        address_u: address_u?,
        address_v: address_v?,
        address_w: address_w?,
        mag_filter: mag_filter?,
        min_filter: min_filter?,
        mipmap_filter: mipmap_filter?,
        compare: compare.map_or(Ok(usual.compare), |it| it.choice("comparison", &COMPARES))?,
        lod_min,
        lod_max,
    })
}

/// The table that [`read`] makes this sampler of.
pub(crate) fn written(sampler: Sampler, span: Span) -> Kind {
    let text = |word: &str| Kind::Text(word.into());
    let filters =
        [sampler.mag_filter, sampler.min_filter, sampler.mipmap_filter].map(|it| text(FILTERS[it as usize].0));
    let addresses = [sampler.address_u, sampler.address_v, sampler.address_w].map(|it| text(ADDRESSES[it as usize].0));
    let lods = [sampler.lod_min, sampler.lod_max].map(|lod| Kind::Number(lod.into()));
    let keys = FILTER_KEYS.into_iter().chain(ADDRESS_KEYS).chain(LOD_KEYS).chain(["compare"]);
    let kinds = filters.into_iter().chain(addresses).chain(lods).chain([text(COMPARES[sampler.compare as usize].0)]);
    Kind::Table(
        keys.zip(kinds)
            .map(|(key, kind)| Entry { key: key.into(), key_span: span, value: Value { kind, span } })
            .collect(),
    )
}
