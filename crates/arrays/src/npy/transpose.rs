//! Turns Fortran order into C order as an external sort would. Each block that arrives is put in
//! C order and set aside in a file. A block of the result then takes one unbroken run from each of them.

use std::{
    fs::File,
    io::{self, Write},
    ops::Range,
    os::unix::fs::FileExt,
    path::Path,
};

use oclave_protocol::Layout;

use crate::Error;

/// A box within the array: a range of indices on each axis.
type Block = Vec<Range<usize>>;

pub struct Transposer {
    shape: Vec<usize>,
    element_bytes: usize,
    block_elements: usize,
    /// The blocks of the input, in the order of their arrival.
    blocks: Vec<Block>,
    arrived: usize,
    source: Vec<u8>,
    target: Vec<u8>,
    aside: File,
}

impl Transposer {
    /// The array must have an element.
    pub fn new(layout: &Layout, block_bytes: usize, scratch: &Path) -> io::Result<Self> {
        let shape: Vec<_> = layout.shape.iter().map(|&length| length as usize).collect();
        let element_bytes = layout.element.size();
        let block_elements = block_bytes / element_bytes;
        let blocks = cut(&shape, 0..shape.len(), block_elements);
        let aside = tempfile::tempfile_in(scratch)?;
        Ok(Self { shape, element_bytes, block_elements, blocks, arrived: 0, source: vec![], target: vec![], aside })
    }

    /// Takes the next bytes of the array.
    pub fn push(&mut self, mut bytes: &[u8]) -> io::Result<()> {
        while !bytes.is_empty() {
            let block = &self.blocks[self.arrived];
            let block_bytes = volume(block) * self.element_bytes;
            let (now, later) = bytes.split_at(bytes.len().min(block_bytes - self.source.len()));
            self.source.extend_from_slice(now);
            bytes = later;
            if self.source.len() == block_bytes {
                self.target.resize(block_bytes, 0);
                let fortran = strides(block, 0..block.len());
                copy(block, self.element_bytes, (&self.source, &fortran), (&mut self.target, &c_strides(block)));
                self.aside.write_all(&self.target)?;
                self.source.clear();
                self.arrived += 1;
            }
        }
        Ok(())
    }

    /// Hands `each` the whole array in C order.
    pub fn finish(mut self, mut each: impl FnMut(&[u8]) -> Result<(), Error>) -> Result<(), Error> {
        let size = self.element_bytes;
        let start = |end: &mut usize, block| Some(std::mem::replace(end, *end + volume(block) * size));
        let mut positions: Vec<_> = self.blocks.iter().scan(0, start).collect();
        for wanted in cut(&self.shape, (0..self.shape.len()).rev(), self.block_elements) {
            let strides = c_strides(&wanted);
            self.target.resize(volume(&wanted) * size, 0);
            for (block, position) in self.blocks.iter().zip(&mut positions) {
                let common: Block =
                    block.iter().zip(&wanted).map(|(a, b)| a.start.max(b.start)..a.end.min(b.end)).collect();
                if volume(&common) == 0 {
                    continue;
                }
                self.source.resize(volume(&common) * size, 0);
                self.aside.read_exact_at(&mut self.source, *position as u64)?;
                *position += self.source.len();
                let corner = (0..strides.len()).map(|axis| (common[axis].start - wanted[axis].start) * strides[axis]);
                let target = &mut self.target[corner.sum::<usize>() * size..];
                copy(&common, size, (&self.source, &c_strides(&common)), (target, &strides));
            }
            each(&self.target)?;
        }
        Ok(())
    }
}

/// Cuts an array into consecutive blocks of at most `room` elements. `axes` starts with the one that varies fastest.
fn cut(shape: &[usize], axes: impl Iterator<Item = usize>, mut room: usize) -> Vec<Block> {
    let mut blocks = vec![vec![0..0; shape.len()]];
    for axis in axes {
        let length = shape[axis];
        let step = room.clamp(1, length);
        room /= length;
        let with = |start: usize, block: &Block| {
            let mut block = block.clone();
            block[axis] = start..length.min(start + step);
            block
        };
        blocks =
            (0..length).step_by(step).flat_map(|start| blocks.iter().map(move |block| with(start, block))).collect();
    }
    blocks
}

fn volume(block: &Block) -> usize {
    block.iter().map(Range::len).product()
}

fn strides(block: &Block, axes: impl Iterator<Item = usize>) -> Vec<usize> {
    let mut strides = vec![0; block.len()];
    axes.fold(1, |stride, axis| {
        strides[axis] = stride;
        stride * block[axis].len()
    });
    strides
}

fn c_strides(block: &Block) -> Vec<usize> {
    strides(block, (0..block.len()).rev())
}

#[derive(Clone, Copy)]
struct Axis {
    length: usize,
    from: usize,
    to: usize,
}

/// Copies a block between two arrangements, each given by its bytes and strides.
fn copy(block: &Block, size: usize, (source, from): (&[u8], &[usize]), (target, to): (&mut [u8], &[usize])) {
    let axis = |axis: usize| Axis { length: block[axis].len(), from: from[axis], to: to[axis] };
    let axes = &mut (0..block.len()).map(axis).collect::<Vec<_>>();
    match size {
        1 => copy_tiles(axes, source, target),
        2 => copy_tiles::<[u8; 2]>(axes, source.as_chunks().0, target.as_chunks_mut().0),
        4 => copy_tiles::<[u8; 4]>(axes, source.as_chunks().0, target.as_chunks_mut().0),
        8 => copy_tiles::<[u8; 8]>(axes, source.as_chunks().0, target.as_chunks_mut().0),
        _ => copy_tiles::<[u8; 16]>(axes, source.as_chunks().0, target.as_chunks_mut().0),
    }
}

/// Halves the longest axis until both ends of a copy fit the processor's cache.
fn copy_tiles<T: Copy>(axes: &mut [Axis], source: &[T], target: &mut [T]) {
    const TILE: usize = 1024;
    if axes.iter().map(|axis| axis.length).product::<usize>() <= TILE {
        let mut sorted = axes.to_vec();
        sorted.sort_by_key(|axis| axis.length);
        return copy_tile(&sorted, source, target);
    }
    let longest = (0..axes.len()).max_by_key(|&axis| axes[axis].length).unwrap_or_default();
    let Axis { length, from, to } = axes[longest];
    for half in [0..length / 2, length / 2..length] {
        axes[longest].length = half.len();
        copy_tiles(axes, &source[half.start * from..], &mut target[half.start * to..]);
    }
    axes[longest].length = length;
}

fn copy_tile<T: Copy>(axes: &[Axis], source: &[T], target: &mut [T]) {
    match *axes {
        [] => target[0] = source[0],
        [Axis { length, from, to }] => (0..length).for_each(|index| target[index * to] = source[index * from]),
        [Axis { length, from, to }, ref inner @ ..] => {
            (0..length).for_each(|index| copy_tile(inner, &source[index * from..], &mut target[index * to..]));
        }
    }
}

#[cfg(test)]
mod tests {
    use oclave_protocol::ElementType;
    use proptest::{collection::vec, prelude::*, test_runner::RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 128, ..Default::default() })]

        #[test]
        fn any_block_size_gives_c_order(shape in vec(1..9u64, 2..5), room in 1..3000usize, piece in 1..99usize) {
            let layout = Layout { element: ElementType::Uint16, shape };
            let place = |mut fortran: u64| layout.shape.iter().fold(0, |c, length| {
                let index = fortran % length;
                fortran /= length;
                c * length + index
            });
            let bytes = |places: Vec<u64>| places.into_iter().flat_map(|c| (c as u16).to_le_bytes()).collect::<Vec<_>>();
            let mut transposer = Transposer::new(&layout, room * room / 3000 * 2 + 2, &std::env::temp_dir())?;
            for piece in bytes((0..layout.elements()).map(place).collect()).chunks(piece) {
                transposer.push(piece)?;
            }
            let mut result = Vec::new();
            transposer.finish(|block| Ok(result.write_all(block)?))?;
            prop_assert_eq!(result, bytes((0..layout.elements()).collect()));
        }
    }
}
