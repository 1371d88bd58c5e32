//! The text of a job file: its values, and the line of each field.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use anyhow::{Result, anyhow, bail};
use oclave_protocol::{Invalid, Number};
use serde_json::{Value, value::RawValue};
use toml::{
    Spanned,
    de::{DeTable, DeValue},
};

pub struct Document {
    path: PathBuf,
    text: String,
}

impl Document {
    pub fn read(path: &Path) -> Result<Self> {
        let (text, damaged) = super::read_text(path)?;
        let document = Self { path: path.into(), text };
        if damaged {
            let line = document.line_at(document.text.find(char::REPLACEMENT_CHARACTER));
            bail!("{line}: this is not UTF-8 text; save the file as UTF-8");
        }
        Ok(document)
    }

    pub fn parse(&self) -> Result<Value> {
        if self.is_json() {
            return serde_json::from_str(&self.text)
                .map_err(|error| anyhow!("{}:{}: {error}", self.path.display(), error.line()));
        }
        let root = self.toml().map_err(|error| {
            let offset = error.span().map(|span| span.start);
            anyhow!("{}: {}, in {:?}", self.line_at(offset), error.message(), self.around(offset.unwrap_or(0)))
        })?;
        self.json_of(&root)
    }

    /// `job.toml:12: steps[0].global: expected one to three sizes`
    pub fn blame(&self, invalid: Invalid) -> anyhow::Error {
        anyhow!("{}: {invalid}", self.line(&invalid.field))
    }

    /// The line of a field, or else of the nearest one around it that is written.
    pub fn line(&self, field: &str) -> String {
        let field = format!(".{field}");
        self.line_at(if self.is_json() {
            let found = serde_json::from_str(&self.text).ok().and_then(|root| find(root, &field, json_children));
            found.map(|value| value.get().as_ptr().addr() - self.text.as_ptr().addr())
        } else {
            self.toml().ok().and_then(|root| Some(find(&root, &field, toml_children)?.span().start))
        })
    }

    fn line_at(&self, offset: Option<usize>) -> String {
        let line = offset.map(|offset| self.text.bytes().take(offset).filter(|&byte| byte == b'\n').count() + 1);
        format!("{}{}", self.path.display(), line.map(|line| format!(":{line}")).unwrap_or_default())
    }

    /// The part of a line around a fault. Once escaped, it shows what an editor hides, such as a no-break space.
    fn around(&self, offset: usize) -> &str {
        let boundary = |offset| self.text.floor_char_boundary(offset);
        let start = self.text[..boundary(offset)].rfind('\n').map_or(0, |end| end + 1).max(offset.saturating_sub(40));
        self.text[boundary(start)..boundary(offset + 40)].lines().next().unwrap_or_default()
    }

    fn is_json(&self) -> bool {
        self.path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("json"))
    }

    fn toml(&self) -> Result<Spanned<DeValue<'_>>, toml::de::Error> {
        DeTable::parse(&self.text).map(|table| Spanned::new(table.span(), DeValue::Table(table.into_inner())))
    }

    /// Going through serde would turn `nan` and `inf` into null, and refuse the upper half of uint64.
    fn json_of(&self, value: &Spanned<DeValue>) -> Result<Value> {
        let number = match value.get_ref() {
            DeValue::String(text) => return Ok(text.as_ref().into()),
            DeValue::Boolean(truth) => return Ok((*truth).into()),
            DeValue::Array(items) => return items.iter().map(|item| self.json_of(item)).collect(),
            DeValue::Table(table) => {
                return table.iter().map(|(key, item)| Ok((key.get_ref().as_ref(), self.json_of(item)?))).collect();
            }
            DeValue::Datetime(date) => return Ok(date.to_string().into()),
            DeValue::Integer(it) => i128::from_str_radix(it.as_str(), it.radix()).ok().and_then(Number::from_integer),
            DeValue::Float(it) => {
                let real = it.as_str().parse::<f64>().ok();
                real.filter(|real| real.is_infinite() == it.as_str().ends_with("inf")).map(Number::Double)
            }
        };
        let too_large = || anyhow!("{}: this number does not fit 64 bits", self.line_at(Some(value.span().start)));
        Ok(serde_json::to_value(number.ok_or_else(too_large)?)?)
    }
}

/// Descends along a path such as `.steps[0].args`. Keys may hold dots, so the longest that fits is taken.
fn find<Node: Copy>(root: Node, mut path: &str, children: fn(Node) -> Vec<(String, Node)>) -> Option<Node> {
    let mut found = None;
    loop {
        let fitting = children(found.unwrap_or(root)).into_iter().filter_map(|(step, child)| {
            let rest = path.strip_prefix(&step)?;
            (rest.is_empty() || rest.starts_with(['.', '['])).then_some((rest, child))
        });
        let Some((rest, child)) = fitting.min_by_key(|(rest, _)| rest.len()) else { return found };
        (path, found) = (rest, Some(child));
    }
}

fn toml_children<'a, 'text>(node: &'a Spanned<DeValue<'text>>) -> Vec<(String, &'a Spanned<DeValue<'text>>)> {
    match node.get_ref() {
        DeValue::Table(table) => by_key(table.iter().map(|(key, value)| (key.get_ref(), value))),
        DeValue::Array(items) => by_index(items),
        _ => Vec::new(),
    }
}

fn json_children(node: &RawValue) -> Vec<(String, &RawValue)> {
    let object = serde_json::from_str::<BTreeMap<String, _>>(node.get()).map(by_key);
    object.or_else(|_| serde_json::from_str::<Vec<_>>(node.get()).map(by_index)).unwrap_or_default()
}

fn by_key<Node>(entries: impl IntoIterator<Item = (impl std::fmt::Display, Node)>) -> Vec<(String, Node)> {
    entries.into_iter().map(|(key, node)| (format!(".{key}"), node)).collect()
}

fn by_index<Node>(items: impl IntoIterator<Item = Node>) -> Vec<(String, Node)> {
    items.into_iter().enumerate().map(|(index, node)| (format!("[{index}]"), node)).collect()
}
