//! Gives each buffer its type, shape and contents.

use std::collections::BTreeMap;

use super::{
    Buffer, Contents, Keep,
    rules::{at_most, require, unknown},
};
use crate::{
    ArrayId, ElementType, Expr, ExprError, Invalid, Layout, Number,
    expr::{Meaning, Reference},
    limits,
    spec::{BufferSpec, Formula, JobSpec, ShapeSpec, Values},
};

/// The result is sorted by name, as the description's own map is.
pub(super) fn plan(spec: &JobSpec, stored: &dyn Fn(ArrayId) -> Option<Layout>) -> Result<Vec<Buffer>, Invalid> {
    let mut sources = BTreeMap::new();
    for (name, buffer) in &spec.buffers {
        sources.insert(name.as_str(), source(&format!("buffers.{name}"), buffer, stored)?);
    }
    let shapes = shapes(spec, &sources)?;
    let planned = spec.buffers.iter().zip(sources.into_values()).map(|((name, buffer), source)| {
        let layout = Layout { element: source.element, shape: shapes[name.as_str()].clone() };
        let keep = if buffer.output { Keep::Final } else { Keep::Nothing };
        Buffer { name: name.clone(), layout, contents: source.contents, keep }
    });
    Ok(planned.collect())
}

/// What a buffer starts with.
struct Source {
    element: ElementType,
    /// The contents' own shape.
    shape: Option<Vec<u64>>,
    contents: Contents,
}

fn source(field: &str, spec: &BufferSpec, stored: &dyn Fn(ArrayId) -> Option<Layout>) -> Result<Source, Invalid> {
    let element = || spec.element.ok_or_else(|| Invalid::new(field, "it needs a type, such as \"float32\""));
    match (&spec.values, spec.array) {
        (Some(_), Some(_)) => Err(Invalid::new(field, "it has both values and an array; keep one")),
        (Some(values), None) => inline(&format!("{field}.values"), values, element()?),
        (None, Some(id)) => {
            let missing = || Invalid::new(format!("{field}.array"), format!("you have no array {id}"));
            let array = stored(id).ok_or_else(missing)?;
            let element = spec.element.unwrap_or(array.element);
            let convertible = array.element.convert(&[], element, &mut Vec::new());
            convertible.map_err(|error| Invalid::new(format!("{field}.type"), error))?;
            Ok(Source { element, shape: Some(array.shape), contents: Contents::Array { id, element: array.element } })
        }
        (None, None) => {
            require(spec.shape.is_some(), field, "it needs a shape, values or an array")?;
            Ok(Source { element: element()?, shape: None, contents: Contents::Zeros })
        }
    }
}

fn inline(field: &str, values: &Values, element: ElementType) -> Result<Source, Invalid> {
    let (Layout { shape, .. }, bytes) = values.encode(field, element)?;
    require(!bytes.is_empty(), field, "it is empty, and a buffer needs an element")?;
    Ok(Source { element, shape: Some(shape), contents: Contents::Bytes(bytes.into()) })
}

/// Shapes may use each other in any order, so each waits on a stack for those that it uses.
fn shapes<'a>(spec: &'a JobSpec, sources: &BTreeMap<&str, Source>) -> Result<BTreeMap<&'a str, Vec<u64>>, Invalid> {
    let mut shapes = BTreeMap::new();
    for name in spec.buffers.keys() {
        let mut waiting = vec![name.as_str()];
        while let Some(&name) = waiting.last() {
            let mut needed = None;
            let shape = match &spec.buffers[name].shape {
                None => Ok(sources[name].shape.clone().unwrap_or_default()),
                Some(written) => shape(spec, name, written, &mut |other| match shapes.get(other) {
                    // Its own shape is that of its contents, which lets a buffer reshape them.
                    _ if other == name => sources[name].shape.clone(),
                    Some(shape) => Some(Vec::clone(shape)),
                    None => {
                        needed = spec.buffers.get_key_value(other).map(|(other, _)| other.as_str());
                        None
                    }
                }),
            };
            match needed.filter(|needed| !waiting.contains(needed)) {
                Some(needed) => waiting.push(needed),
                None => {
                    shapes.insert(name, checked(name, &sources[name], shape?)?);
                    waiting.pop();
                }
            }
        }
    }
    Ok(shapes)
}

/// A shape is checked before another uses it, so that a refusal names the buffer at fault.
fn checked(name: &str, source: &Source, shape: Vec<u64>) -> Result<Vec<u64>, Invalid> {
    let field = format!("buffers.{name}.shape");
    let layout = Layout { element: source.element, shape };
    layout.check().map_err(|message| Invalid::new(&field, message))?;
    let wanted = layout.elements();
    require(wanted > 0, &field, format_args!("{:?} has no elements, and a buffer needs one", layout.shape))?;
    let given = source.shape.as_ref().map_or(wanted, |shape| shape.iter().product());
    let mismatch = format_args!("{:?} has {wanted} elements, but the contents have {given}", layout.shape);
    require(wanted == given, &field, mismatch)?;
    Ok(layout.shape)
}

type ShapeOf<'a> = &'a mut dyn FnMut(&str) -> Option<Vec<u64>>;

fn shape(spec: &JobSpec, name: &str, written: &ShapeSpec, shape_of: ShapeOf) -> Result<Vec<u64>, Invalid> {
    let field = format!("buffers.{name}.shape");
    let formulas = match written {
        ShapeSpec::Lengths(formulas) => formulas,
        ShapeSpec::Whole(text) => {
            let expected = || Invalid::new(&field, "expected a list of lengths, such as [\"n\"], or \"BUFFER.shape\"");
            let other = text.trim().strip_suffix(".shape").ok_or_else(expected)?;
            return known_shape(spec, other, shape_of).map_err(|error| Invalid::new(field, error));
        }
    };
    at_most(&field, formulas.len(), limits::AXES, "axes")?;
    let lengths = formulas.iter().enumerate().map(|(axis, formula)| {
        let length = expression(spec, formula, &[], shape_of).and_then(|length| length.count(&[]));
        length.map_err(|error| Invalid::new(format!("{field}[{axis}]"), error))
    });
    lengths.collect()
}

/// Resolves a formula among the job's params, its buffers' shapes and the `indices` of the loops around it.
pub(super) fn expression(
    spec: &JobSpec,
    formula: &Formula,
    indices: &[Option<&str>],
    shape_of: ShapeOf,
) -> Result<Expr, ExprError> {
    let text = match formula {
        Formula::Number(number) => return Ok(Expr::from(*number)),
        Formula::Text(text) => text,
    };
    let mut shape = |name: &str| known_shape(spec, name, shape_of);
    let length = |length| Ok(Meaning::Constant(Number::Unsigned(length)));
    Expr::parse(text, &mut |reference| match reference {
        Reference::Name(name) => variable(spec, indices, name),
        Reference::Size(name) => length(shape(name)?.into_iter().fold(1, u64::saturating_mul)),
        Reference::Shape(name, axis) => {
            let shape = shape(name)?;
            let index = if axis < 0 { axis + shape.len() as i64 } else { axis };
            let found = usize::try_from(index).ok().and_then(|index| shape.get(index));
            length(*found.ok_or_else(|| ExprError(format!("\"{name}\" has the shape {shape:?}, with no axis {axis}")))?)
        }
    })
}

fn known_shape(spec: &JobSpec, name: &str, shape_of: ShapeOf) -> Result<Vec<u64>, ExprError> {
    if !spec.buffers.contains_key(name) {
        return Err(ExprError(unknown("buffer", name, spec.buffers.keys().map(String::as_str))));
    }
    shape_of(name).ok_or_else(|| ExprError(format!("the shape of \"{name}\" depends on itself")))
}

fn variable(spec: &JobSpec, indices: &[Option<&str>], name: &str) -> Result<Meaning, ExprError> {
    if let Some(depth) = indices.iter().position(|&index| index == Some(name)) {
        Ok(Meaning::Index(depth))
    } else if let Some(&value) = spec.params.get(name) {
        Ok(Meaning::Constant(value))
    } else if spec.buffers.contains_key(name) {
        Err(ExprError(format!("\"{name}\" is a buffer, not a number; use {name}.size or {name}.shape[AXIS]")))
    } else {
        let declared = spec.buffers.keys().chain(spec.params.keys()).map(String::as_str);
        Err(ExprError(unknown("buffer, param or loop index", name, declared.chain(indices.iter().flatten().copied()))))
    }
}
