//! Boxes of positions in three dimensions, and unions of them.

use crate::analysis::Interval;

/// With more boxes than this, a region is [rounded](Region::rounded) up to one.
const MAX_BOXES: usize = 12;
/// Adding a box takes time in proportion to those that are there.
const MAX_SCATTERED: usize = 48;

/// A box, by its range along x, y and z.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Bounds(pub [Interval; 3]);

/// A set of positions, as boxes that do not overlap.
#[derive(Clone, Debug, Default)]
pub struct Region(Vec<Bounds>);

impl Bounds {
    pub fn by_axis(range: impl FnMut(usize) -> Interval) -> Bounds {
        Bounds(std::array::from_fn(range))
    }

    /// All the positions of a grid.
    pub fn of_size(size: [u32; 3]) -> Bounds {
        Bounds(size.map(|extent| Interval::new(0, i64::from(extent) - 1)))
    }

    pub fn is_empty(self) -> bool {
        self.0.iter().any(|range| range.is_empty())
    }

    pub fn volume(self) -> i128 {
        self.0.iter().fold(1, |volume, range| volume.saturating_mul(range.count()))
    }

    pub fn intersect(self, other: Bounds) -> Bounds {
        Bounds::by_axis(|axis| self.0[axis].intersect(other.0[axis]))
    }

    pub fn meets(self, other: Bounds) -> bool {
        !self.intersect(other).is_empty()
    }

    pub fn hull(self, other: Bounds) -> Bounds {
        Bounds::by_axis(|axis| self.0[axis].hull(other.0[axis]))
    }

    pub fn positions(self) -> impl Iterator<Item = [i128; 3]> {
        let [x, y, z] = self.0.map(|range| range.lo..=range.hi);
        z.flat_map(move |z| y.clone().map(move |y| (y, z))).flat_map(move |(y, z)| x.clone().map(move |x| [x, y, z]))
    }

    /// What is left without another box, as up to six slabs.
    fn without(mut self, hole: Bounds) -> Vec<Bounds> {
        if !self.meets(hole) {
            return vec![self];
        }
        let mut slabs = Vec::new();
        for axis in (0..3).rev() {
            let (range, gap) = (self.0[axis], hole.0[axis]);
            for side in [Interval::new(range.lo, gap.lo - 1), Interval::new(gap.hi + 1, range.hi)] {
                self.0[axis] = side;
                slabs.extend((!side.is_empty()).then_some(self));
            }
            self.0[axis] = range.intersect(gap);
        }
        slabs
    }
}

impl Region {
    pub fn boxes(&self) -> &[Bounds] {
        &self.0
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn volume(&self) -> i128 {
        self.0.iter().map(|bounds| bounds.volume()).sum()
    }

    pub fn meets(&self, bounds: Bounds) -> bool {
        self.0.iter().any(|own| own.meets(bounds))
    }

    pub fn covers(&self, other: &Region) -> bool {
        other.without(self).is_empty()
    }

    pub fn add(&mut self, mut new: Bounds) {
        if new.is_empty() || self.0.iter().any(|own| own.intersect(new) == new) {
            return;
        }
        self.0 = self.0.iter().flat_map(|own| own.without(new)).collect();
        // A neighbour that has a whole face in common with it becomes part of it.
        while let Some(at) = self.0.iter().position(|own| own.hull(new).volume() == own.volume() + new.volume()) {
            new = new.hull(self.0.swap_remove(at));
        }
        self.0.push(new);
    }

    /// Adds a box to a region that may have too much. Past a few dozen boxes it becomes the one around them all.
    pub fn add_at_least(&mut self, new: Bounds) {
        self.add(new);
        if self.0.len() > MAX_SCATTERED {
            self.0 = self.hull().into_iter().collect();
        }
    }

    /// Adds a box to a region that may have too little. Past a few dozen boxes it takes no more.
    pub fn add_at_most(&mut self, new: Bounds) {
        if self.0.len() <= MAX_SCATTERED {
            self.add(new);
        }
    }

    #[must_use]
    pub fn with(&self, other: &Region) -> Region {
        let mut both = self.clone();
        other.0.iter().for_each(|&bounds| both.add(bounds));
        both
    }

    #[must_use]
    pub fn without(&self, other: &Region) -> Region {
        let cut = |left: Vec<Bounds>, &hole: &Bounds| left.into_iter().flat_map(|own| own.without(hole)).collect();
        Region(other.0.iter().fold(self.0.clone(), cut))
    }

    #[must_use]
    pub fn intersect(&self, other: &Region) -> Region {
        self.0.iter().flat_map(|own| other.0.iter().map(|&theirs| own.intersect(theirs))).collect()
    }

    /// Whether it fills most of the box around it. A boundary does not.
    pub fn is_solid(&self) -> bool {
        self.hull().is_some_and(|hull| 2 * self.volume() > hull.volume())
    }

    /// The box around it if it is solid or ragged, since a test for that is shorter. Otherwise it stays as it is.
    #[must_use]
    pub fn rounded(self) -> Region {
        if self.is_solid() || self.0.len() > MAX_BOXES { self.hull().into_iter().collect() } else { self }
    }

    fn hull(&self) -> Option<Bounds> {
        self.0.iter().copied().reduce(Bounds::hull)
    }
}

impl From<Bounds> for Region {
    fn from(bounds: Bounds) -> Region {
        std::iter::once(bounds).collect()
    }
}

impl FromIterator<Bounds> for Region {
    fn from_iter<I: IntoIterator<Item = Bounds>>(boxes: I) -> Region {
        let mut region = Region::default();
        boxes.into_iter().for_each(|bounds| region.add(bounds));
        region
    }
}
