//! Whole numbers are computed exactly, within 64 bits; anything else in double precision.

use serde::{Deserialize, Serialize};

use super::ExprError;
use crate::Number;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, strum::Display, strum::EnumString)]
#[strum(serialize_all = "snake_case")]
pub(super) enum Unary {
    #[strum(serialize = "-")]
    Negate,
    Abs,
    Ceil,
    Floor,
    Log2,
    Sqrt,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, strum::Display, strum::EnumString)]
#[strum(serialize_all = "snake_case")]
pub(super) enum Binary {
    #[strum(serialize = "+")]
    Add,
    #[strum(serialize = "-")]
    Subtract,
    #[strum(serialize = "*")]
    Multiply,
    #[strum(serialize = "/")]
    Divide,
    #[strum(serialize = "//")]
    FloorDivide,
    #[strum(serialize = "%")]
    Remainder,
    #[strum(serialize = "<<")]
    ShiftLeft,
    #[strum(serialize = ">>")]
    ShiftRight,
    Min,
    Max,
    Pow,
    RoundUp,
}

pub(super) const FUNCTIONS: &str = "abs, ceil, floor, log2, max, min, pow, round_up and sqrt";

impl Unary {
    pub(super) fn apply(self, operand: Number) -> Result<Number, ExprError> {
        let real = operand.real();
        let result = match (self, operand.whole()) {
            (Self::Negate, Some(whole)) => exact_or_real(Some(-whole), -real),
            (Self::Abs, Some(whole)) => Number::from_integer(whole.abs()),
            (Self::Ceil | Self::Floor, Some(_)) => Some(operand),
            (Self::Negate, None) => Some(Number::Double(-real)),
            (Self::Abs, None) => Some(Number::Double(real.abs())),
            (Self::Ceil, None) => finite(real.ceil()),
            (Self::Floor, None) => finite(real.floor()),
            (Self::Log2, _) => finite(real.log2()),
            (Self::Sqrt, _) => finite(real.sqrt()),
        };
        result.ok_or_else(|| ExprError(format!("{self}({operand}) has no value")))
    }
}

impl Binary {
    /// How tightly an infix operator binds; functions have none.
    pub(super) fn precedence(self) -> Option<u8> {
        match self {
            Self::ShiftLeft | Self::ShiftRight => Some(1),
            Self::Add | Self::Subtract => Some(2),
            Self::Multiply | Self::Divide | Self::FloorDivide | Self::Remainder => Some(3),
            Self::Min | Self::Max | Self::Pow | Self::RoundUp => None,
        }
    }

    pub(super) fn apply(self, left: Number, right: Number) -> Result<Number, ExprError> {
        let exact = left.whole().zip(right.whole()).and_then(|(left, right)| self.exact(left, right));
        exact_or_real(exact, self.real(left.real(), right.real())).ok_or_else(|| {
            ExprError(match self.precedence() {
                Some(_) => format!("{left} {self} {right} has no value"),
                None => format!("{self}({left}, {right}) has no value"),
            })
        })
    }

    fn exact(self, left: i128, right: i128) -> Option<i128> {
        let floor = |left: i128| (left * right.signum()).checked_div_euclid(right.abs());
        let bits = || u32::try_from(right).ok().filter(|&bits| bits < 64);
        match self {
            Self::Add => Some(left + right),
            Self::Subtract => Some(left - right),
            Self::Multiply => left.checked_mul(right),
            Self::Divide => floor(left).filter(|quotient| quotient * right == left),
            Self::FloorDivide => floor(left),
            Self::Remainder => Some(left - floor(left)? * right),
            Self::ShiftLeft => Some(left << bits()?),
            Self::ShiftRight => Some(left >> bits()?),
            Self::Min => Some(left.min(right)),
            Self::Max => Some(left.max(right)),
            Self::Pow => left.checked_pow(right.try_into().ok()?),
            Self::RoundUp => Some(-floor(-left)? * right),
        }
    }

    fn real(self, left: f64, right: f64) -> f64 {
        // Exact, where a rounded quotient multiplied back would not be.
        let remainder = || (left * right.signum()).rem_euclid(right.abs()).abs().copysign(right);
        match self {
            Self::Add => left + right,
            Self::Subtract => left - right,
            Self::Multiply => left * right,
            Self::Divide => left / right,
            Self::FloorDivide => ((left - remainder()) / right).round(),
            Self::Remainder => remainder(),
            Self::ShiftLeft | Self::ShiftRight => f64::NAN,
            Self::Min => left.min(right),
            Self::Max => left.max(right),
            Self::Pow => left.powf(right),
            Self::RoundUp => (left / right).ceil() * right,
        }
    }
}

fn exact_or_real(exact: Option<i128>, real: f64) -> Option<Number> {
    exact.and_then(Number::from_integer).or_else(|| finite(real))
}

fn finite(real: f64) -> Option<Number> {
    real.is_finite().then_some(Number::Double(real))
}
