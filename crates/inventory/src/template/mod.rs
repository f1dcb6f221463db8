//! Jinja in values, rendered only when asked for and within limits.

mod collection_filters;
mod lookups;
mod prepare;
mod scope;
mod session;
mod text_filters;
mod value_filters;

use crate::graph::HostId;
use crate::variable::Variable;
use crate::{Inventory, Rendered};
use minijinja::{Environment, Error, ErrorKind, State, UndefinedBehavior, Value};
use session::Session;
use upshift_findings::{Finding, id};

/// What `omit` stands for.
const OMIT: &str = "__omit_place_holder__";

pub fn render(
    inventory: &Inventory,
    host: HostId,
    name: &str,
    variable: &Variable,
) -> Result<Option<Rendered>, Finding> {
    let value = &variable.value;
    if !variable.is_template() && !value.is_array() && !value.is_object() {
        return Ok(Some(Rendered { value: value.clone(), secret: variable.is_secret() }));
    }
    let attempt = |connected| Session::new(inventory.clone(), connected).render(host, name, variable);
    // In a task `ansible_host` is always defined, but in `hostvars` it is not, and templates test for that.
    let result = attempt(None).or_else(|finding| match finding.id == id::TEMPLATE_UNDEFINED {
        true => attempt(Some(host)).map_err(|_| finding),
        false => Err(finding),
    });
    result.map_err(|finding| {
        let message = format!("{name} cannot be rendered: {}", finding.message);
        Finding { message, ..finding }.on(inventory.0.graph.hosts[host].name()).at(variable.source.clone())
    })
}

fn environment(fuel: u64) -> Environment<'static> {
    let mut environment = Environment::new();
    let syntax = minijinja::syntax::SyntaxConfig::builder().trim_blocks(true).build();
    environment.set_syntax(syntax.expect("the default delimiters are valid"));
    environment.set_undefined_behavior(UndefinedBehavior::Strict);
    environment.set_fuel(Some(fuel));
    environment.set_recursion_limit(30);
    environment.set_formatter(session::emit);
    environment.set_unknown_method_callback(python_method);
    environment.add_global("omit", OMIT);
    // It would print every variable, secrets included.
    environment.remove_global("debug");
    collection_filters::register(&mut environment);
    lookups::register(&mut environment);
    text_filters::register(&mut environment);
    value_filters::register(&mut environment);
    environment
}

/// Methods such as `split` and `format`, which would take an undefined argument for empty text.
fn python_method(
    state: &mut State,
    owner: &Value,
    method: &str,
    arguments: &[Value],
) -> Result<Value, Error> {
    if method != "get" {
        arguments.iter().try_for_each(|argument| value_filters::json(state, argument).map(drop))?;
    }
    minijinja_contrib::pycompat::unknown_method_callback(state, owner, method, arguments)
}

fn invalid(detail: impl Into<String>) -> Error {
    Error::new(ErrorKind::InvalidOperation, detail.into())
}
