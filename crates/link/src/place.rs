use serde::{Deserialize, Serialize};

/// Transfers move in pieces of at most this size, so that the network and the device work at
/// once and neither end needs much memory.
pub const PIECE_BYTES: usize = 1 << 20;

/// Some bytes of a memory object. On a link they are packed: x first, with no gaps.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Place {
    Span {
        offset: usize,
        size: usize,
    },
    /// Of a buffer: bytes, rows and slices from `offset`. `pitch` is a row's, then a slice's.
    Rectangle {
        offset: usize,
        size: [usize; 3],
        pitch: [usize; 2],
    },
    /// Of an image whose pixels have so many `bytes`.
    Pixels {
        origin: [usize; 3],
        size: [usize; 3],
        bytes: usize,
    },
}

impl Place {
    /// Saturates, so that an absurd place is merely too large.
    pub fn bytes(&self) -> usize {
        let (size, unit) = self.extent();
        size.into_iter().fold(unit, usize::saturating_mul)
    }

    /// The same place of a sub-buffer, in the parent that has it at `start`.
    pub fn within(mut self, start: usize) -> Self {
        if let Self::Span { offset, .. } | Self::Rectangle { offset, .. } = &mut self {
            *offset += start;
        }
        self
    }

    /// Cuts it into places of at most `limit` bytes (or one pixel), in packed order.
    pub fn pieces(self, limit: usize) -> impl Iterator<Item = Self> {
        let (size, unit) = self.extent();
        // A piece grows along an axis only once it spans all those before it.
        let mut room = limit / unit;
        let step = size.map(|length| {
            let step = room.clamp(1, length.max(1));
            room /= length.max(1);
            step
        });
        let along = move |axis: usize| (0..size[axis]).step_by(step[axis]);
        let starts = along(2).flat_map(move |z| along(1).flat_map(move |y| along(0).map(move |x| [x, y, z])));
        starts.map(move |start| self.part(start, [0, 1, 2].map(|axis| step[axis].min(size[axis] - start[axis]))))
    }

    fn extent(&self) -> ([usize; 3], usize) {
        match *self {
            Self::Span { size, .. } => ([size, 1, 1], 1),
            Self::Rectangle { size, .. } => (size, 1),
            Self::Pixels { size, bytes, .. } => (size, bytes),
        }
    }

    fn part(self, start: [usize; 3], size: [usize; 3]) -> Self {
        let [x, y, z] = start;
        match self {
            Self::Span { offset, .. } => Self::Span { offset: offset + x, size: size[0] },
            Self::Rectangle { offset, pitch, .. } => {
                Self::Rectangle { offset: offset + x + y * pitch[0] + z * pitch[1], size, pitch }
            }
            Self::Pixels { origin, bytes, .. } => {
                Self::Pixels { origin: [0, 1, 2].map(|axis| origin[axis] + start[axis]), size, bytes }
            }
        }
    }
}
