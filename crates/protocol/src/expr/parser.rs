use super::{
    ExprError, Op,
    operators::{Binary, FUNCTIONS, Unary},
};
use crate::{Number, limits, text::quoted};

/// A name as an expression uses it.
#[derive(Clone, Copy)]
pub(crate) enum Reference<'a> {
    Name(&'a str),
    /// `buffer.size`
    Size(&'a str),
    /// `buffer.shape[axis]`, counted from the end if negative.
    Shape(&'a str, i64),
}

pub(crate) enum Meaning {
    Constant(Number),
    /// The index of the loop at this depth.
    Index(usize),
}

type Lookup<'a> = &'a mut dyn FnMut(Reference) -> Result<Meaning, ExprError>;

pub(super) fn parse(text: &str, lookup: Lookup) -> Result<Vec<Op>, ExprError> {
    if text.len() > limits::EXPRESSION_BYTES {
        return Err(ExprError(format!(
            "the expression is longer than the limit of {} bytes",
            limits::EXPRESSION_BYTES
        )));
    }
    let mut parser = Parser { rest: text.trim_start(), depth: 0, ops: Vec::new(), lookup };
    parser.expression(0)?;
    if parser.rest.is_empty() { Ok(parser.ops) } else { Err(parser.expected("an operator")) }
}

struct Parser<'a> {
    /// Never starts with white space.
    rest: &'a str,
    depth: usize,
    ops: Vec<Op>,
    lookup: Lookup<'a>,
}

impl<'a> Parser<'a> {
    /// Operands joined by operators that bind more tightly than `precedence`.
    fn expression(&mut self, precedence: u8) -> Result<(), ExprError> {
        self.operand()?;
        while let Some((operator, length, binds)) = self.infix().filter(|&(.., binds)| binds > precedence) {
            self.advance(length);
            self.expression(binds)?;
            self.ops.push(Op::Binary(operator));
        }
        Ok(())
    }

    fn infix(&self) -> Option<(Binary, usize, u8)> {
        [2, 1].into_iter().find_map(|length| {
            let operator: Binary = self.rest.get(..length)?.parse().ok()?;
            Some((operator, length, operator.precedence()?))
        })
    }

    fn operand(&mut self) -> Result<(), ExprError> {
        self.depth += 1;
        if self.depth > limits::EXPRESSION_DEPTH {
            return Err(ExprError(format!(
                "the expression nests deeper than the limit of {}",
                limits::EXPRESSION_DEPTH
            )));
        }
        if self.eat("(") {
            self.expression(0)?;
            self.expect(")")?;
        } else if self.eat("-") {
            self.operand()?;
            self.ops.push(Op::Unary(Unary::Negate));
        } else if self.rest.starts_with(|c: char| c.is_ascii_digit() || c == '.') {
            let number = self.number()?;
            self.ops.push(Op::Constant(number));
        } else {
            let op = match self.word() {
                "" => return Err(self.expected("a number or a name")),
                name if self.eat("(") => self.call(name)?,
                name => self.reference(name)?,
            };
            self.ops.push(op);
        }
        self.depth -= 1;
        Ok(())
    }

    fn number(&mut self) -> Result<Number, ExprError> {
        let hexadecimal = self.rest.starts_with("0x");
        let mut previous = ' ';
        let text = self.take_while(|c| {
            let in_exponent = matches!((std::mem::replace(&mut previous, c), c), ('e' | 'E', '+' | '-'));
            c.is_ascii_alphanumeric() || c == '.' || (in_exponent && !hexadecimal)
        });
        let number = match text.strip_prefix("0x") {
            Some(digits) => u64::from_str_radix(digits, 16).ok().map(Number::Unsigned),
            None => text.parse().ok().filter(|number: &Number| number.real().is_finite()),
        };
        number.ok_or_else(|| ExprError(format!("{} is not a number", quoted(text))))
    }

    fn call(&mut self, name: &str) -> Result<Op, ExprError> {
        let op = name.parse().map(Op::Unary).or_else(|_| name.parse().map(Op::Binary));
        let op = op.map_err(|_| ExprError(format!("there is no function {}; there are {FUNCTIONS}", quoted(name))))?;
        self.expression(0)?;
        if let Op::Binary(_) = op {
            self.expect(",")?;
            self.expression(0)?;
        }
        self.expect(")")?;
        Ok(op)
    }

    fn reference(&mut self, name: &str) -> Result<Op, ExprError> {
        let reference = match self.eat(".").then(|| self.word()) {
            None => Reference::Name(name),
            Some("size") => Reference::Size(name),
            Some("shape") => {
                self.expect("[")?;
                let axis = self.take_while(|c| c.is_ascii_digit() || c == '-').parse();
                let axis = axis.map_err(|_| self.expected("the number of an axis"))?;
                self.expect("]")?;
                Reference::Shape(name, axis)
            }
            Some(other) => return Err(ExprError(format!("a buffer has .size and .shape[AXIS], not .{other}"))),
        };
        Ok(match (self.lookup)(reference)? {
            Meaning::Constant(number) => Op::Constant(number),
            Meaning::Index(depth) => Op::Index(depth),
        })
    }

    fn word(&mut self) -> &'a str {
        self.take_while(|c| c.is_ascii_alphanumeric() || c == '_')
    }

    fn take_while(&mut self, mut belongs: impl FnMut(char) -> bool) -> &'a str {
        self.advance(self.rest.find(|c| !belongs(c)).unwrap_or(self.rest.len()))
    }

    fn advance(&mut self, length: usize) -> &'a str {
        let (taken, rest) = self.rest.split_at(length);
        self.rest = rest.trim_start();
        taken
    }

    fn eat(&mut self, token: &str) -> bool {
        self.rest.starts_with(token) && self.advance(token.len()) == token
    }

    fn expect(&mut self, token: &str) -> Result<(), ExprError> {
        if self.eat(token) { Ok(()) } else { Err(self.expected(&quoted(token))) }
    }

    fn expected(&self, what: &str) -> ExprError {
        ExprError(match self.rest {
            "" => format!("expected {what} at the end of the expression"),
            rest => format!("expected {what} at {}", quoted(rest)),
        })
    }
}
