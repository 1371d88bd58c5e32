//! Checks a launch's arguments against its kernel's parameters, and gives them their bytes.

use std::fmt::Display;

use anyhow::Result;
use itertools::Itertools;
use oclave_compiler::{Scalar, Type};
use oclave_link::{self as link, KernelInfo, Parameter, ParameterKind};
use oclave_protocol::{
    ElementType, Expr, Size,
    api::{ErrorCode, JobError},
    plan::{Argument, Buffer, Launch, Plan},
};
use oclave_runtime::Memory;

use super::{bad_value, buffers::Buffers, programs::Built};
use crate::worker::server::Limits;

/// A launch that suits its kernel.
pub struct Binding<'a> {
    pub kernel: u32,
    pub info: &'a KernelInfo,
    field: &'a str,
    arguments: Vec<Bound<'a>>,
}

enum Bound<'a> {
    Buffer(usize),
    /// The buffer's bytes, by value.
    Struct(usize),
    Numbers {
        values: &'a [Expr],
        element: ElementType,
        size: usize,
    },
    Local(&'a Expr),
}

impl<'a> Binding<'a> {
    pub fn new(field: &'a str, launch: &'a Launch, plan: &Plan, built: &'a Built) -> Result<Self, JobError> {
        let refuse =
            |part: &dyn Display, message| JobError::new(ErrorCode::BadArgument, format!("{field}.{part}: {message}"));
        let (name, kernels) = (&launch.kernel, &built.program.info().kernels);
        let Some((kernel, info)) = kernels.iter().find_position(|kernel| kernel.name == *name) else {
            let known = kernels.iter().map(|kernel| &kernel.name).take(20).join(", ");
            let known = if known.is_empty() { "none" } else { &known };
            return Err(refuse(&"kernel", format!("the source has no kernel \"{name}\"; it has {known}")));
        };
        let (wanted, given) = (info.parameters.len(), launch.args.len());
        if wanted != given {
            let signature = info.parameters.iter().map(declared).join(", ");
            return Err(refuse(&"args", format!("{name}({signature}) takes {wanted}, not {given}")));
        }
        let arguments = launch.args.iter().zip(&info.parameters).enumerate().map(|(index, (argument, parameter))| {
            bind(argument, parameter, built.type_of(parameter), plan).map_err(|complaint| {
                refuse(
                    &format_args!("args[{index}]"),
                    format!("{name}'s parameter `{}` {complaint}", declared(parameter)),
                )
            })
        });
        Ok(Self { kernel: kernel as u32, info, field, arguments: arguments.try_collect()? })
    }

    pub fn arguments(
        &self,
        buffers: &Buffers,
        limits: &Limits,
        rounds: &[u64],
    ) -> Result<Vec<link::Argument<Memory>>, JobError> {
        let mut local = self.info.local_memory;
        let arguments = self.arguments.iter().enumerate().map(|(index, bound)| {
            let bad = |error: &dyn Display| {
                let parameter = declared(&self.info.parameters[index]);
                bad_value(&format!("{}.args[{index}]", self.field), format_args!("{error}, for `{parameter}`"))
            };
            Ok(match *bound {
                Bound::Buffer(buffer) => link::Argument::Memory { memory: buffers.memory(buffer), written: true },
                Bound::Struct(buffer) => link::Argument::Value(buffers.read_whole(buffer)?),
                Bound::Numbers { values, element, size } => {
                    let mut bytes = encode(values, element, rounds).map_err(|error| bad(&error))?;
                    bytes.resize(size, 0);
                    link::Argument::Value(bytes)
                }
                Bound::Local(bytes) => {
                    let bytes = bytes.count(rounds).map_err(|error| bad(&error))?;
                    local = local.saturating_add(bytes);
                    link::Argument::Local(
                        Some(bytes as usize).filter(|&bytes| bytes > 0).ok_or_else(|| bad(&"0 bytes"))?,
                    )
                }
            })
        });
        let arguments = arguments.collect::<Result<_, JobError>>()?;
        if local > limits.local_memory {
            let (field, name, has) = (self.field, &self.info.name, Size(limits.local_memory).rounded());
            let message = format!("{field}: {name} needs {local} bytes of local memory, but the device has {has}");
            return Err(JobError::new(ErrorCode::OutOfMemory, message));
        }
        Ok(arguments)
    }
}

pub fn encode(values: &[Expr], element: ElementType, rounds: &[u64]) -> Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(values.len() * element.size());
    for value in values {
        element.encode(value.value(rounds)?, &mut bytes)?;
    }
    Ok(bytes)
}

/// A complaint continues "the parameter …".
fn bind<'a>(argument: &'a Argument, parameter: &Parameter, of: Option<Type>, plan: &Plan) -> Result<Bound<'a>, String> {
    let wanted = match (parameter.kind, of, argument) {
        (ParameterKind::Local, _, Argument::Local(bytes)) => return Ok(Bound::Local(bytes)),
        (ParameterKind::Local, ..) => "{ local = BYTES }".to_owned(),

        (ParameterKind::Buffer, Some(held), Argument::Buffer(buffer)) => {
            return holds(&plan.buffers[*buffer], held).map(|()| Bound::Buffer(*buffer));
        }
        (ParameterKind::Buffer, ..) => "a buffer's name".to_owned(),

        (ParameterKind::Value { .. }, Some(of @ Type::Numbers { scalar, lanes }), _) => match (argument, of.size()) {
            (Argument::Numbers(values), Some(size)) if values.len() == lanes => {
                return Ok(Bound::Numbers { values, element: element_type(scalar), size });
            }
            _ if lanes == 1 => "a number".to_owned(),
            _ => format!("a list of {lanes} numbers"),
        },
        (ParameterKind::Value { .. }, Some(Type::Opaque { size: Some(size) }), _) => match argument {
            Argument::Buffer(buffer) if plan.buffers[*buffer].layout.bytes() == size as u64 => {
                return Ok(Bound::Struct(*buffer));
            }
            _ => format!("a buffer of exactly {size} bytes"),
        },

        (ParameterKind::Image | ParameterKind::Sampler, ..) => {
            return Err("is an image or a sampler, which a job cannot pass; use a buffer, or `oclave run`".to_owned());
        }
        _ => return Err("has a type that this device's compiler does not tell".to_owned()),
    };
    let given = match argument {
        Argument::Buffer(buffer) => described(&plan.buffers[*buffer]),
        Argument::Numbers(values) if values.len() == 1 => "a number".to_owned(),
        Argument::Numbers(values) => format!("a list of {}", values.len()),
        Argument::Local(_) => "local memory".to_owned(),
    };
    Err(format!("takes {wanted}, not {given}"))
}

fn holds(buffer: &Buffer, held: Type) -> Result<(), String> {
    let element = buffer.layout.element;
    if let Type::Numbers { scalar, lanes } = held {
        let wanted = element_type(scalar);
        let complex = lanes == 2 && element.part() == wanted;
        if element != wanted && !complex && !(element == ElementType::Bool && scalar.size() == 1) {
            return Err(format!("takes a buffer of {wanted}, not {}; give it type = \"{wanted}\"", described(buffer)));
        }
        if lanes == 3 && buffer.layout.shape.last() == Some(&3) {
            return Err(format!(
                "has room for four numbers in each {held}, but {} has rows of three",
                described(buffer)
            ));
        }
    }
    match held.size() {
        Some(size @ 1..) if !buffer.layout.bytes().is_multiple_of(size as u64) => {
            Err(format!("has elements of {size} bytes, and {} is not a whole number of them", described(buffer)))
        }
        _ => Ok(()),
    }
}

fn element_type(scalar: Scalar) -> ElementType {
    match scalar {
        Scalar::Char => ElementType::Int8,
        Scalar::Uchar => ElementType::Uint8,
        Scalar::Short => ElementType::Int16,
        Scalar::Ushort => ElementType::Uint16,
        Scalar::Int => ElementType::Int32,
        Scalar::Uint => ElementType::Uint32,
        Scalar::Long => ElementType::Int64,
        Scalar::Ulong => ElementType::Uint64,
        Scalar::Half => ElementType::Float16,
        Scalar::Float => ElementType::Float32,
        Scalar::Double => ElementType::Float64,
    }
}

fn declared(parameter: &Parameter) -> String {
    parameter
        .declaration
        .as_ref()
        .map_or("?".to_owned(), |declared| format!("{} {}", declared.type_name, declared.name))
}

fn described(buffer: &Buffer) -> String {
    format!("buffer \"{}\" ({}, {} bytes)", buffer.name, buffer.layout, buffer.layout.bytes())
}
