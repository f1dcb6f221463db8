//! Whether an object does its work, for the kinds that say.

use super::Object;
use crate::plan::{Goal, Next};
use k8s_openapi::api::apps::v1::{DaemonSet, Deployment};
use k8s_openapi::kube_aggregator::pkg::apis::apiregistration::v1::APIService;
use serde_json::Value;
use upshift_protocol::{HttpCall, HttpReply, Service};

impl Object {
    pub fn runs_pods(&self) -> bool {
        self.is::<Deployment>() || self.is::<DaemonSet>()
    }

    pub fn has_health(&self) -> bool {
        self.runs_pods() || self.is::<APIService>()
    }

    /// Why it does not serve. Pods that are down while others serve are left to their nodes' health.
    pub fn problem(&self, live: Option<&Value>) -> Option<String> {
        let Some(live) = live else { return self.has_health().then(|| "it does not exist".to_owned()) };
        let status = &live["status"];
        let none_of = |wanted: &Value, ready: &Value| {
            (*wanted != 0 && ready.as_u64().unwrap_or_default() == 0)
                .then(|| "none of its pods is ready".to_owned())
        };
        if self.is::<Deployment>() {
            none_of(&live["spec"]["replicas"], &status["readyReplicas"])
        } else if self.is::<DaemonSet>() {
            none_of(&status["desiredNumberScheduled"], &status["numberReady"])
        } else {
            let available =
                status["conditions"].as_array().into_iter().flatten().find(|own| own["type"] == "Available");
            let why = available
                .and_then(|condition| condition["message"].as_str())
                .unwrap_or("it is not available");
            (self.has_health() && available.is_none_or(|condition| condition["status"] != "True"))
                .then(|| why.to_owned())
        }
    }
}

#[derive(Debug)]
pub struct Ready {
    pub api: Service,
    pub object: Object,
}

impl Goal for Ready {
    fn read(&self) -> HttpCall {
        self.api.get(&self.object.path)
    }

    fn next(&self, read: &HttpReply) -> Next {
        let problem =
            if read.is_success() { self.object.problem(Some(&read.json())) } else { Some(read.complaint()) };
        problem.map_or(Next::Done, Next::NotYet)
    }
}
