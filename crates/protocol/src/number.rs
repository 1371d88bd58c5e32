use std::fmt;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use utoipa::openapi::{ObjectBuilder, OneOfBuilder, RefOr, Schema, Type};

/// A number that loses nothing of any element type. In JSON, what is not finite is spelt
/// `"NaN"`, `"Infinity"` or `"-Infinity"`.
#[derive(Clone, Copy, Debug)]
pub enum Number {
    Signed(i64),
    Unsigned(u64),
    /// Apart from `Double` so that it prints as `0.1`, not `0.10000000149011612`.
    Single(f32),
    Double(f64),
}

impl Number {
    #[inline]
    pub fn from_integer(integer: i128) -> Option<Self> {
        integer.try_into().map(Self::Signed).or_else(|_| integer.try_into().map(Self::Unsigned)).ok()
    }

    /// The value if it is whole and within 64 bits, however it was written.
    #[inline]
    pub fn whole(self) -> Option<i128> {
        match self {
            Self::Signed(integer) => Some(integer.into()),
            Self::Unsigned(integer) => Some(integer.into()),
            Self::Single(_) | Self::Double(_) => {
                // Both ends are open: an integer just outside the range is read as the float at its edge.
                let real = self.real();
                let whole = if real < 0.0 { i128::from(real as i64) } else { i128::from(real as u64) };
                (real > i64::MIN as f64 && real < u64::MAX as f64 && real.trunc() == real).then_some(whole)
            }
        }
    }

    #[inline]
    pub fn real(self) -> f64 {
        match self {
            Self::Signed(integer) => integer as f64,
            Self::Unsigned(integer) => integer as f64,
            Self::Single(real) => real.into(),
            Self::Double(real) => real,
        }
    }

    fn spelling(self) -> Option<&'static str> {
        match self.real() {
            f64::INFINITY => Some("Infinity"),
            f64::NEG_INFINITY => Some("-Infinity"),
            real => real.is_nan().then_some("NaN"),
        }
    }

    /// The integer that stands for this number in text. Large floats would show digits that they
    /// do not have, and `-0.0` would lose its sign.
    fn plain(self) -> Option<i128> {
        let exact = match self {
            Self::Signed(_) | Self::Unsigned(_) => return self.whole(),
            Self::Single(_) => 2f64.powi(24),
            Self::Double(_) => 2f64.powi(53),
        };
        self.whole().filter(|&whole| self.real().abs() <= exact && (whole != 0 || self.real().is_sign_positive()))
    }
}

/// By value: `2` equals `2.0`.
impl PartialEq for Number {
    fn eq(&self, other: &Self) -> bool {
        self.whole() == other.whole() && self.real() == other.real()
    }
}

impl From<i64> for Number {
    fn from(integer: i64) -> Self {
        Self::Signed(integer)
    }
}

impl From<f64> for Number {
    fn from(real: f64) -> Self {
        Self::Double(real)
    }
}

/// The shortest text that reads back as the same number.
impl fmt::Display for Number {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match (self.spelling(), self.plain(), self) {
            (Some(spelling), ..) => f.write_str(spelling),
            (_, Some(integer), _) => integer.fmt(f),
            (.., Self::Single(real)) => write!(f, "{real:?}"),
            _ => write!(f, "{:?}", self.real()),
        }
    }
}

impl std::str::FromStr for Number {
    type Err = std::num::ParseFloatError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.parse().ok().and_then(Self::from_integer) {
            Some(integer) => Ok(integer),
            None => text.parse().map(Self::Double),
        }
    }
}

impl Serialize for Number {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if let Some(spelling) = self.spelling() {
            return serializer.serialize_str(spelling);
        }
        match self.plain().and_then(Self::from_integer).unwrap_or(*self) {
            Self::Signed(integer) => serializer.serialize_i64(integer),
            Self::Unsigned(integer) => serializer.serialize_u64(integer),
            Self::Single(real) => serializer.serialize_f32(real),
            Self::Double(real) => serializer.serialize_f64(real),
        }
    }
}

impl<'de> Deserialize<'de> for Number {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(NumberVisitor)
    }
}

pub(crate) struct NumberVisitor;

impl de::Visitor<'_> for NumberVisitor {
    type Value = Number;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a number")
    }

    fn visit_bool<E>(self, truth: bool) -> Result<Number, E> {
        Ok(Number::Signed(truth.into()))
    }

    fn visit_i64<E>(self, integer: i64) -> Result<Number, E> {
        Ok(Number::Signed(integer))
    }

    fn visit_u64<E>(self, integer: u64) -> Result<Number, E> {
        Ok(Number::Unsigned(integer))
    }

    fn visit_f64<E>(self, real: f64) -> Result<Number, E> {
        Ok(Number::Double(real))
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Number, E> {
        let spelt = [f64::NAN, f64::INFINITY, f64::NEG_INFINITY].map(Number::Double);
        let found = spelt.into_iter().find(|number| number.spelling() == Some(text));
        found.ok_or_else(|| E::custom(format_args!("expected a number, not the text {}", crate::text::quoted(text))))
    }
}

impl utoipa::PartialSchema for Number {
    fn schema() -> RefOr<Schema> {
        let spelt = ObjectBuilder::new().schema_type(Type::String).enum_values(Some(["NaN", "Infinity", "-Infinity"]));
        let of = |kind| ObjectBuilder::new().schema_type(kind);
        OneOfBuilder::new().item(of(Type::Number)).item(of(Type::Boolean)).item(spelt).into()
    }
}

impl utoipa::ToSchema for Number {}
