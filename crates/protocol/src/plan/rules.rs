//! The rules for a job's plain fields: names, text and settings.

use std::fmt::Display;

use itertools::Itertools;

use crate::{
    Invalid, Span,
    api::NewSlices,
    limits,
    spec::{Count, Formula, JobSpec, Requirements},
    text::quoted,
};

pub(super) fn check(spec: &JobSpec) -> Result<(), Invalid> {
    spec.name.iter().try_for_each(|name| one_line("name", name))?;
    program(spec)?;
    at_most("params", spec.params.len(), limits::PARAMS, "params")?;
    at_most("buffers", spec.buffers.len(), limits::BUFFERS, "buffers")?;
    spec.params.keys().try_for_each(|name| identifier("params", name))?;
    for name in spec.buffers.keys() {
        identifier("buffers", name)?;
        require(!spec.params.contains_key(name), format_args!("buffers.{name}"), "a param has this name too")?;
    }
    let one = count(&spec.devices) == Some(Count::Exactly(1));
    require(one, "devices.count", "a job runs on one device, so this can only be 1")?;
    requirements(&spec.devices)?;

    let (priority, retries) = (limits::PRIORITY, limits::RETRIES);
    let in_range = (-priority..=priority).contains(&spec.priority);
    require(in_range, "priority", format_args!("expected a number from -{priority} to {priority}"))?;
    require(spec.retries <= retries, "retries", format_args!("the limit is {retries}"))?;
    timeout(spec.timeout)
}

impl NewSlices {
    /// Gives the number of slices, if the request is sound.
    pub fn check(&self) -> Result<Count, Invalid> {
        one_line("program", &self.program)?;
        self.device.iter().try_for_each(|device| one_line("device", device))?;
        timeout(self.timeout)?;
        self.devices.check()
    }
}

fn timeout(timeout: Option<Span>) -> Result<(), Invalid> {
    let in_range = timeout.is_none_or(|Span(timeout)| !timeout.is_zero() && timeout <= limits::TIMEOUT);
    require(in_range, "timeout", format_args!("expected more than 0s and at most {}", Span(limits::TIMEOUT)))
}

fn program(spec: &JobSpec) -> Result<(), Invalid> {
    require(!spec.source.trim().is_empty(), "source", "it is empty; give the text of an OpenCL C program")?;
    text("source", &spec.source)?;
    spec.source_name.iter().try_for_each(|name| one_line("source_name", name))?;
    text("options", &spec.options)?;
    at_most("options", spec.options.len(), limits::OPTIONS_BYTES, "bytes")?;
    at_most("headers", spec.headers.len(), limits::HEADERS, "headers")?;
    for (name, header) in &spec.headers {
        one_line("headers", name)?;
        let field = format!("headers.{name}");
        let relative = name.split('/').all(|part| !matches!(part, "" | "." | ".."));
        require(relative, &field, "a header's name is a relative path without \".\" or \"..\", such as lib/common.h")?;
        let mut folders = name.match_indices('/').map(|(end, _)| &name[..end]);
        require(!folders.any(|folder| spec.headers.contains_key(folder)), &field, "its folder is a header too")?;
        text(&field, header)?;
    }
    Ok(())
}

impl Requirements {
    /// Gives the number of devices, if the requirements are sound.
    pub fn check(&self) -> Result<Count, Invalid> {
        requirements(self)?;
        require(self.memory.is_none_or(|size| size.0 > 0), "devices.memory", "expected more than 0B")?;
        let expected = || format!("expected \"all\" or a number from 1 to {}", limits::DEVICES);
        count(self).ok_or_else(|| Invalid::new("devices.count", expected()))
    }
}

fn count(devices: &Requirements) -> Option<Count> {
    match &devices.count {
        None => Some(Count::Exactly(1)),
        Some(Formula::Text(text)) => text.eq_ignore_ascii_case("all").then_some(Count::All),
        Some(Formula::Number(count)) => usize::try_from(count.whole()?)
            .ok()
            .filter(|count| (1..=limits::DEVICES).contains(count))
            .map(Count::Exactly),
    }
}

fn requirements(devices: &Requirements) -> Result<(), Invalid> {
    let positive = devices.share.is_none_or(|share| share > 0.0 && share.is_finite());
    require(positive, "devices.share", "expected a number above 0")?;
    devices.name.iter().try_for_each(|name| one_line("devices.name", name))?;
    at_most("devices.labels", devices.labels.len(), limits::REQUIREMENTS, "labels")?;
    at_most("devices.extensions", devices.extensions.len(), limits::REQUIREMENTS, "extensions")?;
    let mut labels = devices.labels.iter().flat_map(|(key, value)| [key, value]);
    labels.try_for_each(|text| one_line("devices.labels", text))?;
    devices.extensions.iter().try_for_each(|name| one_line("devices.extensions", name))
}

pub(super) fn require(holds: bool, field: impl Display, message: impl Display) -> Result<(), Invalid> {
    if holds { Ok(()) } else { Err(Invalid::new(field, message)) }
}

pub(super) fn at_most(field: impl Display, count: usize, limit: usize, things: &str) -> Result<(), Invalid> {
    require(count <= limit, field, format_args!("{count} {things} are more than the limit of {limit}"))
}

pub(super) fn identifier(field: impl Display, name: &str) -> Result<(), Invalid> {
    let valid = name.starts_with(|c: char| !c.is_ascii_digit())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
        && name.len() <= limits::IDENTIFIER_BYTES;
    if !valid {
        let rule = format!("up to {} letters, digits and \"_\", and starts with no digit", limits::IDENTIFIER_BYTES);
        return Err(Invalid::new(field, format!("{} cannot be a name, which has {rule}", quoted(name))));
    }
    // As an argument, such a name would be read as the number.
    require(!matches!(name, "NaN" | "Infinity"), field, format_args!("{name} is a number, so it cannot be a name"))
}

pub(super) fn one_line(field: impl Display + Copy, text: &str) -> Result<(), Invalid> {
    require(!text.is_empty(), field, "it is empty")?;
    at_most(field, text.len(), limits::NAME_BYTES, "bytes")?;
    require(!text.contains(char::is_control), field, format_args!("{} has a control character", quoted(text)))
}

fn text(field: &str, text: &str) -> Result<(), Invalid> {
    require(!text.contains('\0'), field, "it has a NUL character; is it a binary file, or saved as UTF-16?")
}

/// Says that `name` is not among the `known` ones, and lists some of them.
pub(super) fn unknown<'a>(kind: &str, name: &str, known: impl Iterator<Item = &'a str>) -> String {
    match known.take(20).join(", ").as_str() {
        "" => format!("there is no {kind} {}", quoted(name)),
        known => format!("there is no {kind} {}; the job has {known}", quoted(name)),
    }
}
