use half::f16;
use serde::{Deserialize, Serialize};

use crate::Number;

/// The type of an array's elements, by NumPy's name. Stored bytes are always little-endian.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Hash,
    Serialize,
    Deserialize,
    utoipa::ToSchema,
    strum::Display,
    strum::EnumString,
    strum::VariantArray,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum ElementType {
    Bool,
    Int8,
    Int16,
    Int32,
    Int64,
    Uint8,
    Uint16,
    Uint32,
    Uint64,
    Float16,
    Float32,
    Float64,
    Complex64,
    Complex128,
}

/// Evaluates `$body` with `$scalar` naming the Rust type of `$element`'s parts.
macro_rules! with_scalar {
    ($element:expr, $scalar:ident => $body:expr) => {
        with_scalar!(@match $element, $scalar, $body,
            Bool => bool, Int8 => i8, Int16 => i16, Int32 => i32, Int64 => i64,
            Uint8 => u8, Uint16 => u16, Uint32 => u32, Uint64 => u64,
            Float16 => f16, Float32 | Complex64 => f32, Float64 | Complex128 => f64)
    };
    (@match $element:expr, $scalar:ident, $body:expr, $($($variant:ident)|+ => $rust:ty),*) => {
        match $element {
            $($(ElementType::$variant)|+ => {
                type $scalar = $rust;
                $body
            })*
        }
    };
}

impl ElementType {
    /// Bytes in one element.
    pub fn size(self) -> usize {
        self.parts() * with_scalar!(self, T => size_of::<T>())
    }

    /// Numbers in one element: a complex one is its real part, then its imaginary part.
    pub fn parts(self) -> usize {
        if self.part() == self { 1 } else { 2 }
    }

    /// The type of each of those numbers.
    pub fn part(self) -> Self {
        match self {
            Self::Complex64 => Self::Float32,
            Self::Complex128 => Self::Float64,
            real => real,
        }
    }

    /// Appends one part. Floats round; nothing is ever truncated, wrapped or made infinite.
    #[inline]
    pub fn encode(self, value: Number, bytes: &mut Vec<u8>) -> Result<(), DoesNotFit> {
        with_scalar!(self, T => T::fit(value).map(|scalar| scalar.append(bytes)))
            .ok_or(DoesNotFit { value, element: self })
    }

    /// The parts that `bytes` hold.
    pub fn decode(self, bytes: &[u8]) -> impl ExactSizeIterator<Item = Number> {
        bytes.chunks_exact(self.part().size()).map(with_scalar!(self, T => T::read as fn(&[u8]) -> Number))
    }

    /// Appends the elements in `bytes` to `converted` as elements of type `to`, by [`Self::encode`]'s rules.
    pub fn convert(self, bytes: &[u8], to: Self, converted: &mut Vec<u8>) -> Result<(), ConversionError> {
        if self.parts() > to.parts() {
            return Err(ConversionError::ComplexToReal { from: self, to });
        }
        converted.reserve(bytes.len() / self.size() * to.size());
        let imaginary = self.parts() < to.parts();
        with_scalar!(self, From => with_scalar!(to, To => convert::<From, To>(bytes, imaginary, converted))).map_err(
            |(part, value)| ConversionError::Element {
                index: (part / self.parts()) as u64,
                cause: DoesNotFit { value, element: to },
            },
        )
    }
}

fn convert<From: Scalar, To: Scalar>(bytes: &[u8], imaginary: bool, out: &mut Vec<u8>) -> Result<(), (usize, Number)> {
    for (index, value) in bytes.chunks_exact(size_of::<From>()).map(From::read).enumerate() {
        To::fit(value).ok_or((index, value))?.append(out);
        if imaginary {
            To::default().append(out);
        }
    }
    Ok(())
}

#[derive(Clone, Copy, Debug, thiserror::Error)]
#[error("{value} does not fit {element}")]
pub struct DoesNotFit {
    pub value: Number,
    pub element: ElementType,
}

#[derive(Clone, Copy, Debug, thiserror::Error)]
pub enum ConversionError {
    #[error("{from} cannot become {to}: the imaginary parts would be lost")]
    ComplexToReal { from: ElementType, to: ElementType },
    #[error("element {index}: {cause}")]
    Element { index: u64, cause: DoesNotFit },
}

impl ConversionError {
    /// For an array converted in pieces: counts the elements of the earlier pieces.
    pub fn after(self, elements: u64) -> Self {
        match self {
            Self::Element { index, cause } => Self::Element { index: elements + index, cause },
            whole => whole,
        }
    }
}

trait Scalar: Default {
    fn fit(value: Number) -> Option<Self>;
    fn read(bytes: &[u8]) -> Number;
    fn append(self, bytes: &mut Vec<u8>);
}

macro_rules! scalars {
    ($($($rust:ty),+ => $variant:ident, $fit:expr;)*) => {$($(
        impl Scalar for $rust {
            #[inline]
            fn fit(value: Number) -> Option<Self> {
                $fit(value)
            }

            #[inline]
            fn read(bytes: &[u8]) -> Number {
                Number::$variant(Self::from_le_bytes(bytes.try_into().expect("one scalar's bytes")).into())
            }

            #[inline]
            fn append(self, bytes: &mut Vec<u8>) {
                bytes.extend_from_slice(&self.to_le_bytes());
            }
        }
    )+)*};
}

scalars! {
    i8, i16, i32, i64 => Signed, integer;
    u8, u16, u32, u64 => Unsigned, integer;
    f16 => Single, |value| rounded(value, f16::from_f64);
    f32 => Single, |value| rounded(value, |real| real as f32);
    f64 => Double, |value: Number| Some(value.real());
}

#[inline]
fn integer<T: TryFrom<i128>>(value: Number) -> Option<T> {
    value.whole()?.try_into().ok()
}

#[inline]
fn rounded<T: Copy + Into<f64>>(value: Number, round: impl Fn(f64) -> T) -> Option<T> {
    Some(round(value.real())).filter(|&near| near.into().is_finite() == value.real().is_finite())
}

impl Scalar for bool {
    fn fit(value: Number) -> Option<Self> {
        integer::<u8>(value)?.try_into().ok()
    }

    fn read(bytes: &[u8]) -> Number {
        Number::Unsigned((bytes[0] != 0).into())
    }

    fn append(self, bytes: &mut Vec<u8>) {
        bytes.push(self.into());
    }
}
