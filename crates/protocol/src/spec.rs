//! A job as users write it. [`JobSpec::plan`] checks it.

mod values;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

pub use self::values::Values;
use crate::{ArrayId, ElementType, Number, Size, Span, api::DeviceType};

/// Kernel source, buffers, and the steps to run.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct JobSpec {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// OpenCL C text.
    pub source: String,
    /// What the compiler's messages call the source; `source.cl` by default.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source_name: Option<String>,
    /// The text of included files, by the name that includes them.
    #[serde(default, skip_serializing_if = "is_default")]
    pub headers: BTreeMap<String, String>,
    /// Build options, such as `-D TILE=16`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub options: String,
    /// Named numbers for expressions.
    #[serde(default, skip_serializing_if = "is_default")]
    pub params: BTreeMap<String, Number>,
    #[serde(default)]
    pub buffers: BTreeMap<String, BufferSpec>,
    pub steps: Vec<StepSpec>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub devices: Requirements,
    /// From -100 to 100; a higher one starts first.
    #[serde(default, skip_serializing_if = "is_default")]
    pub priority: i32,
    /// The limit on running time; one hour by default.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timeout: Option<Span>,
    /// How often the job runs again after it fails.
    #[serde(default, skip_serializing_if = "is_default")]
    pub retries: u32,
}

/// Device memory. Its contents come from `values` or `array`, or else are zeros.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct BufferSpec {
    /// Beside `array`, converts its elements.
    #[serde(rename = "type", skip_serializing_if = "Option::is_none")]
    pub element: Option<ElementType>,
    /// Beside `values` or `array`, reshapes them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub shape: Option<ShapeSpec>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub values: Option<Values>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub array: Option<ArrayId>,
    /// Keeps the final contents as an output.
    #[serde(default, skip_serializing_if = "is_default")]
    pub output: bool,
}

/// The lengths of the axes, or a buffer's whole shape, such as `"a.shape"`.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(untagged, expecting = "expected a list of numbers and expressions, or \"BUFFER.shape\"")]
pub enum ShapeSpec {
    Lengths(Vec<Formula>),
    Whole(String),
}

/// A launch (`kernel`), a loop (`repeat`), a `swap`, a `fill` or a `save`.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct StepSpec {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kernel: Option<String>,
    /// Work-items in each dimension, x first.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub global: Option<Vec<Formula>>,
    /// The work-group's size.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub local: Option<Vec<Formula>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub offset: Option<Vec<Formula>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub args: Option<Vec<ArgumentSpec>>,

    #[serde(skip_serializing_if = "Option::is_none")]
    pub repeat: Option<Formula>,
    /// A name for the round's number, from 0.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub index: Option<String>,
    /// A buffer: the loop ends after a round that leaves its first element 0.
    #[serde(rename = "while", skip_serializing_if = "Option::is_none")]
    pub condition: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(no_recursion)]
    pub steps: Option<Vec<StepSpec>>,

    /// Two buffers that exchange their contents.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub swap: Option<Vec<String>>,

    /// A buffer whose every element becomes `value`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fill: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub value: Option<ArgumentSpec>,

    /// A buffer whose contents are added to its output as one more frame.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub save: Option<String>,
}

/// A number, or an expression that gives one.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(untagged, expecting = "expected a number, or an expression in a string")]
pub enum Formula {
    Number(Number),
    Text(String),
}

/// A buffer's name, a number or expression, a list of them for a vector, or local memory.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(untagged, deny_unknown_fields)]
#[serde(expecting = "expected a buffer's name, a number, an expression, a list of numbers, or { local = BYTES }")]
pub enum ArgumentSpec {
    One(Formula),
    List(Vec<Formula>),
    Local { local: Formula },
}

/// Which devices may run a job or a program.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Requirements {
    /// For a job, only 1. A program may ask for a number, granted all at once, or for `"all"` that are free.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub count: Option<Formula>,
    #[serde(rename = "type", skip_serializing_if = "Option::is_none")]
    pub kind: Option<DeviceType>,
    /// Part of the device's name in any letter case, or its id, such as `gpu-03/0`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// Labels that the device's node must have.
    #[serde(skip_serializing_if = "is_default")]
    pub labels: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "is_default")]
    pub extensions: Vec<String>,
    /// The device must have this much memory, and the job may use no more.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub memory: Option<Size>,
    /// The job's weight among those on its device.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub share: Option<f64>,
    /// Nothing else may run on the device meanwhile.
    #[serde(skip_serializing_if = "is_default")]
    pub exclusive: bool,
}

/// How many devices [`Requirements`] ask for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Count {
    Exactly(usize),
    /// As many as are free, and at least one.
    All,
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
