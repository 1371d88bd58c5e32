//! The arithmetic that may stand wherever a job has a size, a count or an argument.

mod operators;
mod parser;

use serde::{Deserialize, Serialize};

use self::operators::{Binary, Unary};
pub(crate) use self::parser::{Meaning, Reference};
use crate::Number;

/// An expression in postfix order. Params and shapes are already numbers; only loop indices remain.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Expr(Vec<Op>);

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
enum Op {
    Constant(Number),
    /// The round of the loop at this depth, the outermost being 0.
    Index(usize),
    Unary(Unary),
    Binary(Binary),
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct ExprError(pub(crate) String);

impl Expr {
    /// `lookup` gives the meaning of each name. What depends on no loop is computed at once.
    pub(crate) fn parse(
        text: &str,
        lookup: &mut dyn FnMut(Reference) -> Result<Meaning, ExprError>,
    ) -> Result<Self, ExprError> {
        let expr = Self(parser::parse(text, lookup)?);
        if expr.0.iter().any(|op| matches!(op, Op::Index(_))) { Ok(expr) } else { expr.value(&[]).map(Self::from) }
    }

    pub fn constant(&self) -> Option<Number> {
        if let [Op::Constant(number)] = *self.0 { Some(number) } else { None }
    }

    /// The value in the given rounds of the enclosing loops.
    pub fn value(&self, rounds: &[u64]) -> Result<Number, ExprError> {
        if let Some(number) = self.constant() {
            return Ok(number);
        }
        let malformed = || ExprError("the expression is malformed".to_owned());
        let mut stack = Vec::with_capacity(self.0.len());
        for op in &self.0 {
            let mut pop = || stack.pop().ok_or_else(malformed);
            let value = match *op {
                Op::Constant(number) => number,
                Op::Index(depth) => Number::Unsigned(*rounds.get(depth).ok_or_else(malformed)?),
                Op::Unary(operator) => operator.apply(pop()?)?,
                Op::Binary(operator) => {
                    let right = pop()?;
                    operator.apply(pop()?, right)?
                }
            };
            stack.push(value);
        }
        stack.pop().ok_or_else(malformed)
    }

    /// The value as a size or a count.
    pub fn count(&self, rounds: &[u64]) -> Result<u64, ExprError> {
        let value = self.value(rounds)?;
        value.whole().and_then(|whole| whole.try_into().ok()).ok_or_else(|| {
            let hint = if value.real().fract() > 0.0 { "; round it with ceil() or floor()" } else { "" };
            ExprError(format!("expected a whole number, 0 or more, not {value}{hint}"))
        })
    }
}

impl From<Number> for Expr {
    fn from(number: Number) -> Self {
        Self(vec![Op::Constant(number)])
    }
}
