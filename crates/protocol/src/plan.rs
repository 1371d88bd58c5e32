//! A job that has been checked, in the form that a worker runs: names are resolved, shapes are known.

mod buffers;
mod rules;
mod steps;

use std::{collections::BTreeMap, time::Duration};

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::{ArrayId, ElementType, Expr, Invalid, Layout, Size, limits, spec::JobSpec};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Plan {
    pub source: String,
    pub source_name: String,
    pub headers: BTreeMap<String, String>,
    pub options: String,
    pub buffers: Vec<Buffer>,
    pub steps: Vec<Step>,
    pub timeout: Duration,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Buffer {
    pub name: String,
    pub layout: Layout,
    pub contents: Contents,
    pub keep: Keep,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Contents {
    Zeros,
    Bytes(Bytes),
    /// `element` is the stored array's own type, which may differ from the buffer's.
    Array {
        id: ArrayId,
        element: ElementType,
    },
}

/// What of a buffer becomes an output.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Keep {
    Nothing,
    Final,
    /// What `save` steps add, stacked along a new first axis.
    Frames,
}

/// Buffers are named by their index in [`Plan::buffers`].
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Step {
    /// Its place in the description, such as `steps[0].steps[1]`.
    pub field: String,
    pub action: Action,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Action {
    Launch(Launch),
    Loop {
        repeat: Expr,
        condition: Option<usize>,
        steps: Vec<Step>,
    },
    Swap(usize, usize),
    /// `value` has one expression for each part of an element.
    Fill {
        buffer: usize,
        value: Vec<Expr>,
    },
    Save(usize),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Launch {
    pub kernel: String,
    pub global: Vec<Expr>,
    pub local: Option<Vec<Expr>>,
    pub offset: Option<Vec<Expr>>,
    pub args: Vec<Argument>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Argument {
    Buffer(usize),
    /// One number for a scalar, several for a vector.
    Numbers(Vec<Expr>),
    /// So many bytes of local memory.
    Local(Expr),
}

impl JobSpec {
    /// The stored arrays that the job reads, whose layouts [`Self::plan`] needs.
    pub fn arrays(&self) -> impl Iterator<Item = ArrayId> {
        self.buffers.values().filter_map(|buffer| buffer.array)
    }

    /// Checks all that can be checked without a compiler. `stored` knows the arrays that the user may read.
    pub fn plan(&self, stored: &dyn Fn(ArrayId) -> Option<Layout>) -> Result<Plan, Invalid> {
        rules::check(self)?;
        let mut buffers = buffers::plan(self, stored)?;
        let steps = steps::plan(self, &mut buffers)?;
        let plan = Plan {
            source: self.source.clone(),
            source_name: self.source_name.as_deref().unwrap_or("source.cl").to_owned(),
            headers: self.headers.clone(),
            options: self.options.clone(),
            buffers,
            steps,
            timeout: self.timeout.map_or(limits::DEFAULT_TIMEOUT, |span| span.0),
        };
        match self.devices.memory {
            Some(cap) if plan.memory() > cap.0 => {
                let (needed, cap) = (Size(plan.memory()).rounded(), cap.rounded());
                Err(Invalid::new("devices.memory", format!("the buffers need {needed}, which is more than {cap}")))
            }
            _ => Ok(plan),
        }
    }
}

impl Plan {
    /// The bytes of device memory that the buffers take.
    pub fn memory(&self) -> u64 {
        self.buffers.iter().map(|buffer| buffer.layout.bytes()).sum()
    }

    /// Every step as written, each loop before the steps inside it.
    pub fn all_steps(&self) -> impl Iterator<Item = &Step> {
        let mut pending: Vec<_> = self.steps.iter().rev().collect();
        std::iter::from_fn(move || {
            let step = pending.pop()?;
            if let Action::Loop { steps, .. } = &step.action {
                pending.extend(steps.iter().rev());
            }
            Some(step)
        })
    }

    pub fn launches(&self) -> impl Iterator<Item = &Launch> {
        self.all_steps().filter_map(|step| if let Action::Launch(launch) = &step.action { Some(launch) } else { None })
    }
}
