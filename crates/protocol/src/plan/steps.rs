//! Checks the steps and resolves the names in them.

use std::fmt::Display;

use super::{
    Action, Argument, Buffer, Keep, Launch, Step,
    buffers::expression,
    rules::{at_most, identifier, one_line, require, unknown},
};
use crate::{
    Expr, Invalid, Number, limits,
    spec::{ArgumentSpec, Formula, JobSpec, StepSpec},
};

/// Also marks the buffers that a step saves. They must be sorted by name.
pub(super) fn plan(spec: &JobSpec, buffers: &mut [Buffer]) -> Result<Vec<Step>, Invalid> {
    Planner { spec, buffers, indices: Vec::new(), planned: 0 }.steps("steps", &spec.steps)
}

struct Planner<'a> {
    spec: &'a JobSpec,
    buffers: &'a mut [Buffer],
    /// The index of each loop around the current step, outermost first.
    indices: Vec<Option<&'a str>>,
    planned: usize,
}

impl<'a> Planner<'a> {
    fn steps(&mut self, field: &str, steps: &'a [StepSpec]) -> Result<Vec<Step>, Invalid> {
        require(!steps.is_empty(), field, "it needs at least one step")?;
        self.planned += steps.len();
        at_most("steps", self.planned, limits::STEPS, "steps")?;
        let planned = steps.iter().enumerate().map(|(index, step)| {
            let field = format!("{field}[{index}]");
            Ok(Step { action: self.action(&field, step)?, field })
        });
        planned.collect()
    }

    fn action(&mut self, field: &str, step: &'a StepSpec) -> Result<Action, Invalid> {
        if let Some(kernel) = &step.kernel {
            only(field, step, &["kernel", "global", "local", "offset", "args"])?;
            self.launch(field, kernel, step).map(Action::Launch)
        } else if let Some(repeat) = &step.repeat {
            only(field, step, &["repeat", "index", "while", "steps"])?;
            self.repeat(field, repeat, step)
        } else if let Some(names) = &step.swap {
            only(field, step, &["swap"])?;
            self.swap(&format!("{field}.swap"), names)
        } else if let Some(name) = &step.fill {
            only(field, step, &["fill", "value"])?;
            self.fill(field, name, needs(field, "value", &step.value)?)
        } else if let Some(name) = &step.save {
            only(field, step, &["save"])?;
            self.save(&format!("{field}.save"), name)
        } else {
            Err(Invalid::new(field, "a step needs one of kernel, repeat, swap, fill and save"))
        }
    }

    fn launch(&self, field: &str, kernel: &str, step: &StepSpec) -> Result<Launch, Invalid> {
        one_line(format_args!("{field}.kernel"), kernel)?;
        let global = needs(field, "global", &step.global)?;
        let dimensions = global.len();
        require((1..=3).contains(&dimensions), format_args!("{field}.global"), "expected one to three sizes")?;
        let sizes = |name: &str, sizes: &Vec<Formula>| {
            let field = format!("{field}.{name}");
            require(sizes.len() == dimensions, &field, format_args!("expected {dimensions}, as many as global has"))?;
            each(&field, sizes, |field, size| self.count(field, size))
        };
        let args = step.args.as_deref().unwrap_or_default();
        at_most(format_args!("{field}.args"), args.len(), limits::ARGUMENTS, "arguments")?;
        Ok(Launch {
            kernel: kernel.to_owned(),
            global: sizes("global", global)?,
            local: step.local.as_ref().map(|local| sizes("local", local)).transpose()?,
            offset: step.offset.as_ref().map(|offset| sizes("offset", offset)).transpose()?,
            args: each(&format!("{field}.args"), args, |field, argument| self.argument(field, argument))?,
        })
    }

    fn argument(&self, field: &str, argument: &ArgumentSpec) -> Result<Argument, Invalid> {
        Ok(match argument {
            ArgumentSpec::One(Formula::Text(name)) if self.spec.buffers.contains_key(name) => {
                Argument::Buffer(self.buffer(field, name)?)
            }
            ArgumentSpec::One(formula) => Argument::Numbers(vec![self.number(field, formula)?]),
            ArgumentSpec::List(formulas) => {
                require((1..=16).contains(&formulas.len()), field, "a vector has 1 to 16 numbers")?;
                Argument::Numbers(each(field, formulas, |field, formula| self.number(field, formula))?)
            }
            ArgumentSpec::Local { local } => Argument::Local(self.count(&format!("{field}.local"), local)?),
        })
    }

    fn repeat(&mut self, field: &str, repeat: &Formula, step: &'a StepSpec) -> Result<Action, Invalid> {
        at_most(field, self.indices.len() + 1, limits::LOOP_DEPTH, "nested loops")?;
        let repeat = self.count(&format!("{field}.repeat"), repeat)?;
        let condition = step.condition.as_ref().map(|name| self.buffer(&format!("{field}.while"), name)).transpose()?;
        if let Some(index) = &step.index {
            let field = format!("{field}.index");
            identifier(&field, index)?;
            let declared = self.spec.params.contains_key(index) || self.spec.buffers.contains_key(index);
            let taken = declared || self.indices.contains(&Some(index));
            require(!taken, field, format_args!("\"{index}\" already names a buffer, param or outer loop's index"))?;
        }
        self.indices.push(step.index.as_deref());
        let steps = self.steps(&format!("{field}.steps"), needs(field, "steps", &step.steps)?)?;
        self.indices.pop();
        Ok(Action::Loop { repeat, condition, steps })
    }

    fn swap(&self, field: &str, names: &[String]) -> Result<Action, Invalid> {
        let [first, second] = names else { return Err(Invalid::new(field, "expected the names of two buffers")) };
        let (a, b) = (self.buffer(field, first)?, self.buffer(field, second)?);
        let (one, other) = (&self.buffers[a].layout, &self.buffers[b].layout);
        let unlike = format_args!("\"{first}\" is {one} but \"{second}\" is {other}; they must be alike");
        require(one == other, field, unlike)?;
        Ok(Action::Swap(a, b))
    }

    fn fill(&self, field: &str, name: &str, value: &ArgumentSpec) -> Result<Action, Invalid> {
        let buffer = self.buffer(&format!("{field}.fill"), name)?;
        let element = self.buffers[buffer].layout.element;
        let field = format!("{field}.value");
        let mut value = match self.argument(&field, value)? {
            Argument::Numbers(parts) if parts.len() <= element.parts() => parts,
            _ => return Err(Invalid::new(field, format!("expected one {element} number"))),
        };
        value.resize(element.parts(), Number::Signed(0).into());
        for part in value.iter().filter_map(Expr::constant) {
            element.encode(part, &mut Vec::new()).map_err(|error| Invalid::new(&field, error))?;
        }
        Ok(Action::Fill { buffer, value })
    }

    fn save(&mut self, field: &str, name: &str) -> Result<Action, Invalid> {
        let buffer = self.buffer(field, name)?;
        self.buffers[buffer].layout.stacked(1).check().map_err(|message| Invalid::new(field, message))?;
        let both = "has output = true, but its output can be only its frames or its final contents; \
                    remove output = true, and save it in the last step to keep those too";
        require(self.buffers[buffer].keep != Keep::Final, field, format_args!("\"{name}\" {both}"))?;
        self.buffers[buffer].keep = Keep::Frames;
        Ok(Action::Save(buffer))
    }

    fn buffer(&self, field: &str, name: &str) -> Result<usize, Invalid> {
        let names = || self.buffers.iter().map(|buffer| buffer.name.as_str());
        self.find(name).ok_or_else(|| Invalid::new(field, unknown("buffer", name, names())))
    }

    fn find(&self, name: &str) -> Option<usize> {
        self.buffers.binary_search_by_key(&name, |buffer| &buffer.name).ok()
    }

    fn number(&self, field: &str, formula: &Formula) -> Result<Expr, Invalid> {
        let mut shape_of = |name: &str| Some(self.buffers[self.find(name)?].layout.shape.clone());
        expression(self.spec, formula, &self.indices, &mut shape_of).map_err(|error| Invalid::new(field, error))
    }

    fn count(&self, field: &str, formula: &Formula) -> Result<Expr, Invalid> {
        let count = self.number(field, formula)?;
        if count.constant().is_some() {
            count.count(&[]).map_err(|error| Invalid::new(field, error))?;
        }
        Ok(count)
    }
}

/// Refuses fields of other kinds of step. The first of `allowed` names this kind.
fn only(field: &str, step: &StepSpec, allowed: &[&str]) -> Result<(), Invalid> {
    let StepSpec { kernel, global, local, offset, args, repeat, index, condition, steps, swap, fill, value, save } =
        step;
    let fields = [
        ("kernel", kernel.is_some()),
        ("global", global.is_some()),
        ("local", local.is_some()),
        ("offset", offset.is_some()),
        ("args", args.is_some()),
        ("repeat", repeat.is_some()),
        ("index", index.is_some()),
        ("while", condition.is_some()),
        ("steps", steps.is_some()),
        ("swap", swap.is_some()),
        ("fill", fill.is_some()),
        ("value", value.is_some()),
        ("save", save.is_some()),
    ];
    match fields.into_iter().find(|&(name, present)| present && !allowed.contains(&name)) {
        Some((name, _)) => Err(Invalid::new(format!("{field}.{name}"), format!("a {} step has no {name}", allowed[0]))),
        None => Ok(()),
    }
}

fn needs<'a, T>(field: impl Display, name: &str, value: &'a Option<T>) -> Result<&'a T, Invalid> {
    value.as_ref().ok_or_else(|| Invalid::new(field, format!("it needs {name}")))
}

fn each<T, U>(field: &str, items: &[T], plan: impl Fn(&str, &T) -> Result<U, Invalid>) -> Result<Vec<U>, Invalid> {
    items.iter().enumerate().map(|(index, item)| plan(&format!("{field}[{index}]"), item)).collect()
}
