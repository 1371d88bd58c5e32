use oclave_protocol::{ElementType, Invalid, api::Format};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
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

impl ReadOptions {
    /// Takes from a buffer's entry in a job file the fields that only say how to read its file.
    /// The shape stays with the buffer, where it may be an expression, and reshapes the array there.
    pub fn take_from(buffer: &mut Map<String, Value>, file_name: &str) -> Result<Self, Invalid> {
        let fields = ["format", "separator", "decimal", "skip_rows", "skip_columns"];
        let mut options: Map<_, _> = fields.into_iter().filter_map(|key| buffer.remove_entry(key)).collect();
        options.extend(buffer.get("type").map(|element| ("type".into(), element.clone())));
        if !options.contains_key("format") {
            let fix = "set it to npy, csv, png, json or raw";
            let unknown = || Invalid::new("format", format!("the name {file_name:?} does not tell the format; {fix}"));
            options.insert("format".into(), crate::format_of(file_name).ok_or_else(unknown)?.to_string().into());
        }
        oclave_protocol::deserialize(Value::from(options))
    }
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
