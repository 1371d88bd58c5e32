use std::fmt;

use serde::{Deserialize, Deserializer, Serialize, de};

use crate::{ElementType, Invalid, Layout, Number, number::NumberVisitor};

/// Numbers in a flat list, or in nested lists that give the shape.
#[derive(Clone, Debug, Serialize, utoipa::ToSchema)]
#[serde(untagged)]
#[schema(no_recursion)]
pub enum Values {
    Number(Number),
    List(Vec<Values>),
}

impl Values {
    /// The array that the numbers make. A refusal names a place in `field`, such as `values[2][0]`.
    pub fn encode(&self, field: &str, element: ElementType) -> Result<(Layout, Vec<u8>), Invalid> {
        let shape = self.shape();
        let mut bytes = Vec::new();
        let encoded =
            self.visit(&shape, &mut |value| element.encode(value, &mut bytes).map_err(|error| error.to_string()));
        encoded.map_err(|(place, message)| Invalid::new(format!("{field}{place}"), message))?;
        let layout = Layout::of_parts(element, shape).map_err(|message| Invalid::new(field, message))?;
        Ok((layout, bytes))
    }

    /// The shape that the first element at each depth suggests.
    fn shape(&self) -> Vec<u64> {
        let lists = std::iter::successors(self.list(), |list| list.first()?.list());
        lists.map(|list| list.len() as u64).collect()
    }

    /// Visits the numbers in order. An error comes with its place, such as `[2][0]`.
    fn visit(
        &self,
        shape: &[u64],
        each: &mut impl FnMut(Number) -> Result<(), String>,
    ) -> Result<(), (String, String)> {
        let fault = match (self, shape) {
            (Self::Number(number), []) => return each(*number).map_err(|message| (String::new(), message)),
            (Self::List(list), [length, inner @ ..]) if list.len() as u64 == *length => {
                return list.iter().enumerate().try_for_each(|(index, item)| {
                    item.visit(inner, each).map_err(|(place, message)| (format!("[{index}]{place}"), message))
                });
            }
            (Self::List(_), []) => "expected a number, like the first of its neighbours".to_owned(),
            (_, [length, ..]) => format!("expected a list of {length}, like the first of its neighbours"),
        };
        Err((String::new(), fault))
    }

    fn list(&self) -> Option<&[Self]> {
        match self {
            Self::Number(_) => None,
            Self::List(list) => Some(list),
        }
    }
}

// By hand, because an untagged enum would copy every list once for each level above it.
impl<'de> Deserialize<'de> for Values {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(ValuesVisitor)
    }
}

struct ValuesVisitor;

macro_rules! as_number {
    ($($visit:ident($input:ty)),*) => {$(
        fn $visit<E: de::Error>(self, input: $input) -> Result<Values, E> {
            NumberVisitor.$visit(input).map(Values::Number)
        }
    )*};
}

impl<'de> de::Visitor<'de> for ValuesVisitor {
    type Value = Values;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a number or a list")
    }

    fn visit_seq<A: de::SeqAccess<'de>>(self, items: A) -> Result<Values, A::Error> {
        Vec::deserialize(de::value::SeqAccessDeserializer::new(items)).map(Values::List)
    }

    as_number!(visit_bool(bool), visit_i64(i64), visit_u64(u64), visit_f64(f64), visit_str(&str));
}
