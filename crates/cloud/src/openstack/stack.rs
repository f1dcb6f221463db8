//! The cluster's Heat stack: finding it, knowing it for upshift's own, changing it and waiting.

use super::session::{Service::Heat, Session, items, text};
use crate::http::{encode, one_line, poll};
use crate::proposal::Progress;
use serde_json::{Value, json};
use std::collections::BTreeMap;
use std::time::Duration;
use upshift_cluster::provisioning::OpenStack;
use upshift_findings::{Finding, id};

/// The tag that marks a stack as upshift's, with the version of its layout.
const MARK: &str = "upshift-v1";
const TIMEOUT_MINUTES: u64 = 60;

pub struct Stack {
    name: String,
    path: String,
    pub status: String,
    reason: String,
    /// Moves on with each update, whose status may take a moment to show.
    updated: Value,
    pub template: Value,
    pub resources: BTreeMap<String, Resource>,
}

pub struct Resource {
    pub kind: String,
    /// Empty until it has been made.
    pub id: String,
    pub status: String,
    reason: String,
}

impl Resource {
    /// It was made, so something may depend on it.
    pub fn came_up(&self) -> bool {
        !self.id.is_empty()
            && !["CREATE_FAILED", "CREATE_IN_PROGRESS", "DELETE_COMPLETE"].contains(&&*self.status)
    }
}

fn request(template: &Value) -> Value {
    json!({"template": template, "tags": MARK, "timeout_mins": TIMEOUT_MINUTES, "disable_rollback": true})
}

impl Stack {
    /// A stack of that name that is not this cluster's is an error.
    pub fn find(session: &Session, settings: &OpenStack) -> Result<Option<Self>, Finding> {
        let name = &settings.stack;
        let listed = session.list(Heat, &format!("/stacks?name={}", encode(name)), "stacks")?;
        // An administrator is shown every project's stacks.
        let in_project =
            |stack: &Value| stack["project"].as_str().is_none_or(|project| project == session.project);
        let Some(found) = listed.iter().find(|stack| stack["stack_name"] == **name && in_project(stack))
        else {
            return Ok(None);
        };
        let foreign = |whose: String| {
            Finding::error(id::CLOUD_RESOURCE_FOREIGN, format!("the stack {name} {whose}, and is left alone"))
                .fix("give this cluster a stack of its own with openshift_openstack_stack_name")
        };
        if !items(&found["tags"]).iter().any(|tag| tag == MARK) {
            return Err(foreign(format!("lacks upshift's tag {MARK}")));
        }
        let path = format!("/stacks/{name}/{}", encode(text(&found["id"])));
        let template = session.get(Heat, &format!("{path}/template"))?.unwrap_or_default();
        let domain = text(&template["outputs"]["clusterid"]["value"]);
        if domain != settings.domain {
            return Err(foreign(format!("belongs to the cluster {domain}, not {}", settings.domain)));
        }
        let (status, reason, resources) = Default::default();
        let mut stack =
            Self { name: name.clone(), path, status, reason, updated: Value::Null, template, resources };
        stack.refresh(session)?;
        Ok(Some(stack).filter(|stack| stack.status != "DELETE_COMPLETE"))
    }

    fn refresh(&mut self, session: &Session) -> Result<(), Finding> {
        let Some(shown) = session.get(Heat, &format!("{}?resolve_outputs=false", self.path))? else {
            self.status = "DELETE_COMPLETE".to_owned();
            return Ok(());
        };
        self.status = text(&shown["stack"]["stack_status"]).to_owned();
        self.reason = one_line(text(&shown["stack"]["stack_status_reason"]));
        self.updated = shown["stack"]["updated_time"].clone();
        let listed = session.get(Heat, &format!("{}/resources", self.path))?.unwrap_or_default();
        let resource = |listed: &Value| Resource {
            kind: text(&listed["resource_type"]).to_owned(),
            id: text(&listed["physical_resource_id"]).to_owned(),
            status: text(&listed["resource_status"]).to_owned(),
            reason: one_line(text(&listed["resource_status_reason"])),
        };
        self.resources = items(&listed["resources"])
            .iter()
            .map(|r| (text(&r["resource_name"]).to_owned(), resource(r)))
            .collect();
        Ok(())
    }

    pub fn is_busy(&self) -> bool {
        self.status.ends_with("_IN_PROGRESS")
    }

    pub fn id_of(&self, resource: &str) -> Option<&str> {
        self.resources
            .get(resource)
            .filter(|resource| resource.came_up())
            .map(|resource| resource.id.as_str())
    }

    pub fn output(&self, session: &Session, key: &str) -> Result<Value, Finding> {
        Ok(session.get(Heat, &format!("{}/outputs/{key}", self.path))?.unwrap_or_default()["output"]["output_value"].clone())
    }

    pub fn create(
        session: &Session,
        settings: &OpenStack,
        template: &Value,
        progress: Progress,
    ) -> Result<(), Finding> {
        let mut body = request(template);
        body["stack_name"] = json!(settings.stack);
        // Heat keeps names unique, so a stack that is there after a lost answer is the one asked for.
        let sent = session.call(Heat, "POST", "/stacks", &body);
        match (Self::find(session, settings)?, sent) {
            (Some(mut stack), sent) if sent.is_ok() || stack.template == *template => {
                stack.succeed(session, progress)
            }
            (_, Err(finding)) => Err(finding),
            _ => Err(Finding::error(id::STACK_FAILED, "the new stack is gone").fix("run the command again")),
        }
    }

    pub fn update(&mut self, session: &Session, template: &Value, progress: Progress) -> Result<(), Finding> {
        let before = self.updated.clone();
        session.call(Heat, "PUT", &self.path, &request(template))?;
        poll("Heat to start the update", Duration::from_secs(300), || {
            self.refresh(session)?;
            Ok((self.is_busy() || self.updated != before).then_some(()))
        })?;
        self.succeed(session, progress)
    }

    pub fn delete(&mut self, session: &Session, progress: Progress) -> Result<(), Finding> {
        let before = (self.status.clone(), self.updated.clone());
        if self.status != "DELETE_IN_PROGRESS" {
            session.call(Heat, "DELETE", &self.path, &Value::Null)?;
            poll("Heat to start deleting", Duration::from_secs(300), || {
                self.refresh(session)?;
                let moved = (&self.status, &self.updated) != (&before.0, &before.1);
                Ok((moved && self.status.starts_with("DELETE_")).then_some(()))
            })?;
        }
        self.succeed(session, progress)
    }

    /// Waits for whatever Heat is doing, however that ends.
    pub fn settle(&mut self, session: &Session, progress: Progress) -> Result<(), Finding> {
        let mut told = String::new();
        poll(&format!("the stack {}", self.name), Duration::from_secs((TIMEOUT_MINUTES + 5) * 60), || {
            self.refresh(session)?;
            let busy = self.resources.values().filter(|r| r.status.ends_with("_IN_PROGRESS")).count();
            let line = format!("stack {}: {}, {busy} resources under way", self.name, self.status);
            if self.is_busy() && line != told {
                progress(&line);
                told = line;
            }
            Ok((!self.is_busy()).then_some(()))
        })
    }

    fn succeed(&mut self, session: &Session, progress: Progress) -> Result<(), Finding> {
        self.settle(session, progress)?;
        if self.status.ends_with("_COMPLETE") {
            return Ok(());
        }
        let failed = self.resources.iter().filter(|(_, resource)| resource.status.ends_with("_FAILED"));
        Err(Finding::error(
            id::STACK_FAILED,
            format!("the stack {} is {}: {}", self.name, self.status, self.reason),
        )
        .evidence(failed.map(|(name, resource)| format!("{name} ({}): {}", resource.kind, resource.reason)))
        .fix("put the cause right and run the command again: what was made is kept"))
    }
}
