//! Bounds tightening: cuts a free kernel's grid to the threads that have an effect, which folds its guard away.
//!
//! ```text
//! if i < 100: y[i] = x[i]      128 threads    =>    y[i] = x[i]      100 threads
//! ```

use super::stores;
use crate::analysis::Site;
use crate::flow::{Count, Extents, HostValues, ParamTable, Sketch};
use crate::ir::{Binary, Builtin, Compare, Op, Value};
use crate::passes::simplify::simplify;

/// Drops the threads at the end of each axis that store nothing.
pub fn trim(sketch: &mut Sketch, requested: Extents, params: &mut ParamTable) {
    let sites = sketch.sites();
    let mut grid = sketch.grid;
    for (axis, extent) in (0..).zip(&mut grid) {
        let id = Builtin::GlobalId(axis);
        let Some(last) = stores(sketch, &sites).map(|site| sites.id_range(site, id).hi).max() else { return };
        let bounds = |site: &Site| -> Vec<Value> {
            let bound = |&condition: &Value| match sites.facts.op(condition) {
                Some(Op::Compare(Compare::Lt, lesser, bound))
                    if Some(lesser) == sites.id(id) && sites.facts.constant(bound).is_none() =>
                {
                    Some(bound)
                }
                _ => None,
            };
            site.conditions.iter().filter_map(bound).collect()
        };
        let mut by_param = None;
        if extent.fixed().is_none() {
            let common = stores(sketch, &sites)
                .map(bounds)
                .reduce(|all, own| all.into_iter().filter(|bound| own.contains(bound)).collect());
            let mut host = HostValues::new(&sketch.kernel, params);
            by_param = common.into_iter().flatten().find_map(|bound| host.slot(bound, params)).map(Count::Param);
        }
        *extent = match (by_param, u32::try_from((last + 1).max(0))) {
            (Some(bound), _) if bound == requested[usize::from(axis)] => bound,
            (Some(bound), _) => params.combine(Binary::Min, *extent, bound),
            // Under a param the guard stays, since it is all that tells the analysis that an index cannot wrap.
            (None, Ok(count)) if let Count::Fixed(threads) = *extent => Count::Fixed(threads.min(count)),
            (None, _) => *extent,
        };
    }
    if std::mem::replace(&mut sketch.grid, grid) != grid {
        simplify(sketch, params);
    }
}
