use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{ElementType, Size, limits};

/// An array's type and shape. Its bytes are little-endian, with the last axis varying fastest.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct Layout {
    #[serde(rename = "type")]
    pub element: ElementType,
    pub shape: Vec<u64>,
}

impl Layout {
    /// The layout of numbers written in the given shape, where a complex element takes two along the last axis.
    pub fn of_parts(element: ElementType, mut shape: Vec<u64>) -> Result<Self, &'static str> {
        if element.parts() == 2 {
            match shape.as_mut_slice() {
                [_, .., 2] => drop(shape.pop()),
                [.., last] if last.is_multiple_of(2) => *last /= 2,
                _ => return Err("complex values come in pairs: the real part, then the imaginary"),
            }
        }
        Ok(Self { element, shape })
    }

    /// Saturates, so that an absurd shape is merely too large.
    pub fn elements(&self) -> u64 {
        self.shape.iter().copied().fold(1, u64::saturating_mul)
    }

    pub fn bytes(&self) -> u64 {
        self.elements().saturating_mul(self.element.size() as u64)
    }

    /// The layout of `frames` such arrays, one after another.
    pub fn stacked(&self, frames: u64) -> Self {
        Self { element: self.element, shape: [&[frames], self.shape.as_slice()].concat() }
    }

    /// Says which limit on arrays this one is past, if any.
    pub fn check(&self) -> Result<(), String> {
        if self.shape.len() > limits::AXES {
            return Err(format!("{} axes are more than the limit of {}", self.shape.len(), limits::AXES));
        }
        if self.shape.iter().copied().fold(self.bytes(), u64::max) > limits::ARRAY_BYTES {
            return Err(format!("{self} is larger than the limit of {}", Size(limits::ARRAY_BYTES).rounded()));
        }
        Ok(())
    }
}

impl fmt::Display for Layout {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} {:?}", self.element, self.shape)
    }
}
