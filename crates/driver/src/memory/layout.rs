use std::ops::Range;

use opencl_sys as cl;

use crate::{Result, require};

/// Rows of bytes in linear memory, in rising order and apart. Its extent is known not to overflow.
#[derive(Clone, Copy, Debug)]
pub struct Layout {
    /// Bytes, rows and slices.
    size: [usize; 3],
    /// A row's, then a slice's.
    pitch: [usize; 2],
}

impl Layout {
    pub fn flat(bytes: usize) -> Self {
        Self { size: [bytes, 1, 1], pitch: [bytes; 2] }
    }

    /// A pitch of 0 leaves no gap.
    pub fn new(size: [usize; 3], [row, slice]: [usize; 2]) -> Result<Self> {
        let at_least = |least: Option<usize>, given| {
            least.filter(|&least| given == 0 || given >= least).map(|least| least.max(given))
        };
        let row = at_least(Some(size[0]), row).ok_or(cl::CL_INVALID_VALUE)?;
        let slice = at_least(row.checked_mul(size[1]), slice).ok_or(cl::CL_INVALID_VALUE)?;
        require(!size.contains(&0) && slice.checked_mul(size[2]).is_some(), cl::CL_INVALID_VALUE)?;
        Ok(Self { size, pitch: [row, slice] })
    }

    pub fn pitch(&self) -> [usize; 2] {
        self.pitch
    }

    /// Without the gaps.
    pub fn bytes(&self) -> usize {
        self.size.iter().product()
    }

    /// With every gap, even the last.
    pub fn padded_bytes(&self) -> usize {
        self.pitch[1] * self.size[2]
    }

    /// From the first byte to the last.
    pub fn extent(&self) -> usize {
        self.size[0] + (self.size[1] - 1) * self.pitch[0] + (self.size[2] - 1) * self.pitch[1]
    }

    /// Where the byte, row and slice `origin` is.
    pub fn offset(&self, [x, y, z]: [usize; 3]) -> Result<usize> {
        let offset = || x.checked_add(y.checked_mul(self.pitch[0])?)?.checked_add(z.checked_mul(self.pitch[1])?);
        offset().ok_or(cl::CL_INVALID_VALUE)
    }

    /// Where some of the packed bytes are, in as few runs as is easy.
    pub fn runs(&self, mut packed: Range<usize>) -> impl Iterator<Item = Range<usize>> + use<> {
        let Self { size: [width, rows, _], pitch } =
            if self.extent() == self.bytes() { Self::flat(self.bytes()) } else { *self };
        std::iter::from_fn(move || {
            let (row, x) = (!packed.is_empty()).then(|| (packed.start / width, packed.start % width))?;
            let (start, length) = (x + row % rows * pitch[0] + row / rows * pitch[1], packed.len().min(width - x));
            packed.start += length;
            Some(start..start + length)
        })
    }

    /// Whether it shares a byte with `other`, when they start at these offsets.
    pub fn overlaps(&self, start: usize, other: &Self, other_start: usize) -> bool {
        if start + self.extent() <= other_start || other_start + other.extent() <= start {
            return false;
        }
        let mut others = other.runs(0..other.bytes()).peekable();
        self.runs(0..self.bytes()).any(|run| {
            while others.next_if(|other| other_start + other.end <= start + run.start).is_some() {}
            others.peek().is_some_and(|other| other_start + other.start < start + run.end)
        })
    }
}

#[cfg(test)]
mod tests {
    use proptest::{
        prelude::Strategy,
        prop_assert_eq, proptest,
        test_runner::{Config, RngSeed},
    };

    use super::Layout;

    /// A layout, and the offset of each of its bytes.
    fn layouts() -> impl Strategy<Value = (Layout, Vec<usize>)> {
        ([1..5_usize, 1..4, 1..4], 0..4_usize, 0..9_usize).prop_map(|([width, rows, slices], row_gap, slice_gap)| {
            let (row, slice) = (width + row_gap, (width + row_gap) * rows + slice_gap);
            let offsets =
                (0..slices).flat_map(|z| (0..rows).flat_map(move |y| (0..width).map(move |x| x + y * row + z * slice)));
            (Layout::new([width, rows, slices], [row, slice]).unwrap(), offsets.collect())
        })
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn runs_visit_each_byte_in_order_wherever_they_are_cut((layout, offsets) in layouts(), cut in 0..40_usize) {
            let cut = cut.min(layout.bytes());
            let visited: Vec<_> = layout.runs(0..cut).chain(layout.runs(cut..layout.bytes())).flatten().collect();
            prop_assert_eq!(visited, offsets);
        }

        #[test]
        fn overlap_is_sharing_a_byte((one, ones) in layouts(), (other, others) in layouts(), start in 0..40_usize) {
            let shared = ones.iter().any(|one| others.iter().any(|other| one + 20 == other + start));
            prop_assert_eq!(one.overlaps(20, &other, start), shared);
        }
    }

    #[test]
    fn pitches_that_are_short_or_overflow_are_refused() {
        for (size, pitch) in
            [([4, 2, 1], [3, 0]), ([4, 2, 2], [4, 7]), ([4, 2, 1], [usize::MAX, 0]), ([4, 0, 1], [0, 0])]
        {
            assert!(Layout::new(size, pitch).is_err(), "{size:?} {pitch:?}");
        }
    }
}
