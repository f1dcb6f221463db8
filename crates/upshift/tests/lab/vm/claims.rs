//! Claims, and pods that use them.

use super::eventually;
use crate::harness::TestLab;
use serde_json::json;

impl TestLab {
    /// Returns the name of its volume.
    pub fn claim(&self, name: &str, class: Option<&str>) -> String {
        self.claim_of("1Gi", name, class)
    }

    pub fn claim_of(&self, size: &str, name: &str, class: Option<&str>) -> String {
        let spec = json!({"accessModes": ["ReadWriteMany"], "storageClassName": class, "resources": {"requests": {"storage": size}}});
        self.create(&json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": name}, "spec": spec}));
        let claim = || self.get(&format!("pvc {name}"));
        eventually("the claim is bound", || claim()["status"]["phase"] == "Bound");
        claim()["spec"]["volumeName"].as_str().unwrap().to_owned()
    }

    pub fn start_with_claim(&self, pod: &str, node: &str, claim: &str, script: &str) {
        let container = json!({"volumeMounts": [{"name": "data", "mountPath": "/data"}], "securityContext": {"runAsUser": 1234}});
        let spec = json!({"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": claim}}]});
        self.start_pod(pod, node, script, container, spec);
    }

    /// What the pod printed. It is then deleted.
    #[track_caller]
    pub fn outcome(&self, pod: &str) -> String {
        let phase = || self.pod_status(pod)["phase"].take();
        eventually("the pod ends", || phase() == "Succeeded" || phase() == "Failed");
        let (phase, said) = (phase(), self.kubectl(&["logs", pod]).ok());
        assert_eq!(phase, "Succeeded", "{said}");
        self.kubectl(&["delete", "pod", pod]).ok();
        said
    }

    #[track_caller]
    pub fn with_claim(&self, node: &str, claim: &str, script: &str) -> String {
        self.start_with_claim("visit", node, claim, script);
        self.outcome("visit")
    }

    /// Of SSH's, NFS's and GlusterFS's.
    pub fn open_ports_from_pod(&self, node: &str, server: &str) -> String {
        let script = format!(
            "for port in 22 2049 24007; do if nc -w 3 {server} $port -e true 2>/dev/null; then echo $port; fi; done"
        );
        self.start_pod("caller", node, &script, json!({}), json!({}));
        self.outcome("caller")
    }
}
