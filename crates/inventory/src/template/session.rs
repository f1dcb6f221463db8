//! The rendering of one variable, with everything that it draws on.

use super::prepare::prepare;
use super::scope::Scope;
use super::{OMIT, environment};
use crate::graph::HostId;
use crate::limits::{self, MIB, NESTING, RENDERED_BYTES, TEMPLATE_DEPTH, VALUE_BYTES};
use crate::syntax::python;
use crate::variable::Variable;
use crate::{Inventory, Rendered, mask};
use minijinja::value::ValueKind;
use minijinja::{Environment, Error, ErrorKind, Output, State, Value};
use serde_json::Value as Json;
use std::collections::HashMap;
use std::sync::{Arc, LazyLock, Mutex, MutexGuard};
use std::time::Instant;
use upshift_findings::{Finding, id};

/// A unit of fuel buys one instruction or 64 bytes. Templates that are open at once each have their own
/// tank, so those far down a chain get a smaller one.
static NEAR: LazyLock<Environment> = LazyLock::new(|| environment(300_000));
static FAR: LazyLock<Environment> = LazyLock::new(|| environment(30_000));
const NEAR_DEPTH: usize = 4;
const FUEL_BYTES: usize = 64;
/// The name of a template that is one expression, whose value is kept and never printed.
const EXPRESSION: &str = "expression";
/// The name under which filters find the session. No template can spell it.
pub const SCOPE: &str = " scope";

pub struct Session {
    pub inventory: Inventory,
    /// The host whose task this stands for, if the variables that its connection defines are wanted.
    pub connected: Option<HostId>,
    progress: Mutex<Progress>,
    started: Instant,
}

#[derive(Default)]
pub struct Progress {
    pub values: HashMap<(HostId, String), Value>,
    pub secret: bool,
    /// The last name that was looked up in vain.
    pub missing: Option<String>,
    /// Failures that no `default` may hide: a limit or Vault, and the first broken template.
    fatal: Option<Finding>,
    broken: Option<Error>,
    depth: usize,
    spent: usize,
}

/// The last value that a template printed, and its text.
struct Emitted(Value, String);

impl Session {
    pub fn new(inventory: Inventory, connected: Option<HostId>) -> Arc<Self> {
        Arc::new(Self { inventory, connected, progress: Mutex::default(), started: Instant::now() })
    }

    pub fn of(state: &State) -> Arc<Self> {
        let scope = state.lookup(SCOPE).and_then(|scope| scope.downcast_object::<Scope>());
        scope.expect("every template is rendered in a scope").session.clone()
    }

    pub fn progress(&self) -> MutexGuard<'_, Progress> {
        self.progress.lock().unwrap_or_else(|poisoned| poisoned.into_inner())
    }

    pub fn render(
        self: Arc<Self>,
        host: HostId,
        name: &str,
        variable: &Variable,
    ) -> Result<Option<Rendered>, Finding> {
        let value = Scope { session: self.clone(), host }.variable(variable);
        let result = self.to_json(&value, 0);
        // Taking the cached values also breaks their cycle with the session.
        let Progress { secret, missing, fatal, broken, .. } = std::mem::take(&mut *self.progress());
        match (fatal, broken.map_or(result, Err)) {
            (Some(finding), _) => Err(finding),
            (None, Ok(value)) => Ok((value != OMIT).then_some(Rendered { value, secret })),
            (None, Err(error)) => {
                // A password that happens to hold `{{` is parsed as a template, but is hardly all of one.
                let is_expression = variable
                    .value
                    .as_str()
                    .is_some_and(|text| text.starts_with("{{") && text.ends_with("}}"));
                let is_password = variable.value.is_string() && mask::may_hold_secret(&format!("{name}="));
                Err(explain(&error, missing, secret || (is_password && !is_expression)))
            }
        }
    }

    pub fn abort(&self, finding: Finding) -> Error {
        self.progress().fatal.get_or_insert(finding);
        ErrorKind::InvalidOperation.into()
    }

    /// minijinja prints an error within a list as if it were text, so errors are also kept here.
    pub fn fail(&self, error: Error) -> Error {
        self.progress().broken.get_or_insert(error);
        ErrorKind::InvalidOperation.into()
    }

    pub fn spend(&self, bytes: usize) -> Result<(), Error> {
        let mut progress = self.progress();
        progress.spent = progress.spent.saturating_add(bytes);
        if progress.spent > RENDERED_BYTES || self.started.elapsed() > limits::RENDER_TIME {
            progress.fatal.get_or_insert_with(too_much);
        }
        let failed = progress.fatal.is_some() || progress.broken.is_some();
        if failed { Err(ErrorKind::InvalidOperation.into()) } else { Ok(()) }
    }

    /// A template that uses something undefined is itself undefined, so that `default` can replace it.
    pub fn evaluate(self: &Arc<Self>, host: HostId, template: &str) -> Value {
        let depth = self.progress().depth;
        if depth >= TEMPLATE_DEPTH {
            let message = format!("it refers to itself, or through over {TEMPLATE_DEPTH} other templates");
            return self.abort(limits::exceeded(message)).into();
        }
        self.progress().depth = depth + 1;
        let result = self.run(if depth < NEAR_DEPTH { &NEAR } else { &FAR }, host, template);
        self.progress().depth = depth;
        result.unwrap_or_else(|error| match root_cause(&error).kind() {
            _ if is_undefined(root_cause(&error)) => Value::UNDEFINED,
            ErrorKind::OutOfFuel => self.abort(too_much()).into(),
            _ => self.fail(error).into(),
        })
    }

    fn run(
        self: &Arc<Self>,
        environment: &Environment,
        host: HostId,
        template: &str,
    ) -> Result<Value, Error> {
        self.spend(VALUE_BYTES + template.len())?;
        let prepared = prepare(template).map_err(|finding| self.abort(finding))?;
        let name = if prepared.is_expression { EXPRESSION } else { "text" };
        let compiled = environment.template_from_named_str(name, &prepared.source)?;
        let rendered = compiled.render_captured(Value::from_object(Scope { session: self.clone(), host }))?;
        let (output, state) = (rendered.output(), rendered.state());
        self.spend(state.fuel_levels().map_or(0, |(used, _)| used as usize * FUEL_BYTES))?;
        // A template that prints one value and nothing else keeps that value's type.
        let value = match state.get_extension::<Emitted>() {
            Some(Emitted(value, text)) if text == output => value.clone(),
            None if output.is_empty() => Value::from(()),
            _ => Value::from(output),
        };
        let line_ends = |text: &str| text.len() - text.trim_end_matches('\n').len();
        Ok(match value.as_str() {
            Some(text) if line_ends(template) > line_ends(text) => {
                Value::from(text.to_owned() + &"\n".repeat(line_ends(template) - line_ends(text)))
            }
            _ => value,
        })
    }

    /// Renders whatever is still lazy within a value.
    pub fn to_json(&self, value: &Value, depth: usize) -> Result<Json, Error> {
        self.spend(VALUE_BYTES + value.as_str().map_or(0, str::len))?;
        if depth > NESTING {
            return Err(self.abort(limits::too_deep("values")));
        }
        let kept = |item: &Value| {
            self.to_json(item, depth + 1).map(|item| (item != OMIT).then_some(item)).transpose()
        };
        match value.kind() {
            ValueKind::Undefined => Err(ErrorKind::UndefinedError.into()),
            ValueKind::Invalid => Err(super::invalid("a value is invalid")),
            ValueKind::Seq | ValueKind::Iterable => {
                value.try_iter()?.filter_map(|item| kept(&item)).collect()
            }
            ValueKind::Map => {
                let entry = |key: Value| {
                    let item = kept(&value.get_item(&key).unwrap_or_else(Value::from))?;
                    Some(item.and_then(|item| Ok((python::key(self.to_json(&key, depth + 1)?), item))))
                };
                value.try_iter()?.filter_map(entry).collect()
            }
            _ => serde_json::to_value(value).map_err(|_| super::invalid("a value has no JSON form")),
        }
    }
}

/// Prints a value as Python would, and remembers it.
pub fn emit(out: &mut Output, state: &mut State, value: &Value) -> Result<(), Error> {
    // Strict mode has refused every other undefined value: this is `a if b` without `else`.
    let value = if value.is_undefined() { Value::from("") } else { value.clone() };
    let text = match state.name() {
        EXPRESSION => String::new(),
        _ if value.is_none() => String::new(),
        _ => python::text(&Session::of(state).to_json(&value, 0)?),
    };
    out.write_str(&text)?;
    *state.get_or_insert_extension(Emitted(Value::UNDEFINED, String::new())) = Emitted(value, text);
    Ok(())
}

fn too_much() -> Finding {
    limits::exceeded(format!("it takes too many steps, or makes over {} MiB of values", RENDERED_BYTES / MIB))
}

fn root_cause(error: &Error) -> &Error {
    std::error::Error::source(error).and_then(|cause| cause.downcast_ref()).map_or(error, root_cause)
}

/// minijinja calls arithmetic on something undefined an invalid operation.
fn is_undefined(error: &Error) -> bool {
    let of_operand = |detail: &str| {
        detail.starts_with("tried to use")
            && ["types undefined and", "and undefined"].iter().any(|words| detail.contains(words))
    };
    error.kind() == ErrorKind::UndefinedError || error.detail().is_some_and(of_operand)
}

fn explain(error: &Error, missing: Option<String>, secret: bool) -> Finding {
    let error = root_cause(error);
    if error.kind() == ErrorKind::UndefinedError {
        let name = missing
            .filter(|_| !secret)
            .map_or("something that it uses".to_owned(), |name| mask::quote(&name));
        let fix = match name.starts_with("ansible_") {
            true => {
                "upshift does not gather Ansible's facts. Set it in the inventory, or write the value out."
            }
            false => "Define it, or add `| default(...)`. Mark text that is not a template with !unsafe.",
        };
        return Finding::error(id::TEMPLATE_UNDEFINED, format!("{name} is undefined")).fix(fix);
    }
    let detail = error.detail().filter(|_| !secret).map(|detail| format!(": {}", mask::quote(detail)));
    Finding::error(id::TEMPLATE_ERROR, format!("{}{}", error.kind(), detail.unwrap_or_default()))
        .fix("Correct the template, or write the value out. docs/inventory.md lists the filters and lookups.")
}
