use oclave_protocol::{ElementType, api::Format};
use serde::{Deserialize, Serialize};
use strum::{Display, EnumString, VariantArray};
use utoipa::ToSchema;

/// How to read a file. Messages call the fields by their serialized names.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ReadOptions {
    pub format: Format,
    /// Converts the elements to this type; for raw bytes, says which type they are.
    #[serde(rename = "type")]
    pub element: Option<ElementType>,
    /// Gives the elements this shape.
    pub shape: Option<Vec<u64>>,
    /// CSV: what stands between columns.
    pub separator: Option<Separator>,
    /// CSV: what stands before a number's fraction.
    pub decimal: Option<Decimal>,
    /// CSV: how many lines to ignore at the top.
    pub skip_rows: Option<u64>,
    /// CSV: how many columns to ignore at the left.
    pub skip_columns: Option<usize>,
}

/// What stands between the columns of a CSV file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema, Display, EnumString, VariantArray)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
pub enum Separator {
    /// The file is one column.
    None,
    Tab,
    Semicolon,
    Pipe,
    Comma,
    /// Any run of spaces and tabs.
    Space,
}

/// What stands before a number's fraction. The other mark may group thousands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema, Display, EnumString, VariantArray)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
pub enum Decimal {
    Point,
    Comma,
}
