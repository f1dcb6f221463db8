//! Brings the system's pods up to date with a new CA, or with restored data.

use crate::components::{dns, kube_proxy};
use crate::driver::View;
use crate::kube::Object;
use crate::part;
use crate::pki::{Signer, Stage};
use crate::plan::{Goal, Need, Next, Phase, Planner, Task, Wait};
use serde_json::{Value, json};
use upshift_protocol::{HttpCall, HttpReply, Method, Service};

const PUBLISHED_CA: &str = "/api/v1/namespaces/kube-system/configmaps/kube-root-ca.crt";
const ANNOTATION: &str = "upshift/restarted-for";

pub fn plan(planner: &mut Planner) {
    let (site, authority) = (planner.site, planner.authority);
    let cause = match authority.stage() {
        _ if planner.mode.restores => Some(format!("restore {}", site.survey.now.unix_timestamp())),
        None => return,
        Some(Stage::Trust) if authority.other(Signer::Cluster).is_some() => None,
        Some(_) => Some(format!("CA {:.16}", crate::sha256(&authority.cluster.certificate))),
    };
    let mut step =
        planner.desire_in_cluster(Phase::Network, part::SYSTEM_PODS, "Give pods the cluster's CAs");
    step.needs([dns::PART, part::CONTROLLER_MANAGER, part::SCHEDULER].map(Need::Everywhere));
    let api = site.api(step.machine);
    if !planner.is_empty() {
        step.must_verify("ca.crt may not be published yet");
    }
    let published =
        api.get(PUBLISHED_CA).shows(json!({"data": {"ca.crt": authority.trusted(Signer::Cluster)}}));
    step.until([published], Wait::new("the controller manager to publish ca.crt").watching(site.masters()));

    let sets = [kube_proxy::COMPONENT, dns::COMPONENT].into_iter().flat_map(|component| component.objects());
    for object in sets.flat_map(|set| (set.make)(View::of(site), authority)).filter(Object::runs_pods) {
        let Some(cause) = cause.clone() else { break };
        let name = &object.name;
        let restart = Restart { api: api.clone(), path: object.path.clone(), cause };
        if planner.live.objects.get(&object.path).is_some_and(|held| restart.is_asked_of(held)) {
            continue;
        }
        step.must_change(format!("restart {name}"));
        if object.body["spec"]["updateStrategy"]["type"] == "OnDelete" {
            // Such pods are the network's, whose rules stay in the kernel meanwhile. The note that follows marks it done.
            let pods = format!("/api/v1/namespaces/kube-system/pods?labelSelector=k8s-app%3D{name}");
            step.then(Task::Call(vec![api.delete(pods)], Wait::new("the API")));
        }
        // The first asks for it, and the second sees it through.
        for _ in 0..2 {
            step.then(Task::reach(
                restart.clone(),
                Wait::new(format!("{name} to restart")).watching(site.nodes().take(20)),
            ));
        }
    }
    planner.add(step);
}

/// A rolling restart of a Deployment or DaemonSet, once for each cause.
#[derive(Debug, Clone)]
pub struct Restart {
    api: Service,
    path: String,
    cause: String,
}

impl Restart {
    fn is_asked_of(&self, object: &Value) -> bool {
        object["spec"]["template"]["metadata"]["annotations"][ANNOTATION] == self.cause
    }
}

impl Goal for Restart {
    fn read(&self) -> HttpCall {
        self.api.get(&self.path)
    }

    fn next(&self, read: &HttpReply) -> Next {
        let object = read.json();
        let (wanted, status) = (&object["spec"]["replicas"], &object["status"]);
        let rolled = status["observedGeneration"] == object["metadata"]["generation"]
            && ["replicas", "updatedReplicas", "readyReplicas"].iter().all(|count| status[count] == *wanted);
        if !read.is_success() {
            Next::NotYet(read.complaint())
        } else if !self.is_asked_of(&object) {
            let patch =
                json!({"spec": {"template": {"metadata": {"annotations": {ANNOTATION: self.cause}}}}});
            Next::Send(self.api.send(Method::Patch, &self.path, &patch))
        } else if rolled || object["kind"] == "DaemonSet" {
            Next::Done
        } else {
            Next::NotYet("old pods are still being replaced".to_owned())
        }
    }
}
