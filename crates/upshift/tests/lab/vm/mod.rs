//! What needs a real kernel, on virtual machines: `scripts/test vm`.

mod claims;
mod debian_kernel;
mod external;
mod metrics;
mod selinux;
mod sizes;
mod storage;

use crate::harness::TestLab;
use serde_json::{Value, json};

fn lab(inventory: &str, pattern: &str) -> TestLab {
    let lab = TestLab::not_yet_up();
    let path = lab.write("hosts", inventory);
    let lab = lab.up(&["-i", &path, "--vm", pattern]);
    // Their disks have just been copied, and etcd's would seem slow until those are written out.
    lab.run("sync").ok();
    lab
}

/// An emulated master takes three minutes to start its API server.
#[track_caller]
fn eventually(what: &str, holds: impl FnMut() -> bool) {
    crate::installed::within(420, what, holds);
}

impl TestLab {
    fn create(&self, object: &Value) {
        self.kubectl(&["apply", "-f", &self.write("object.json", &object.to_string())]).ok();
    }

    /// Runs `script` in a pod on `node`. `container` and `spec` hold further fields.
    fn start_pod(&self, name: &str, node: &str, script: &str, mut container: Value, mut spec: Value) {
        container["name"] = json!("main");
        container["image"] =
            json!(format!("registry.lab.test:5000/cluster/busybox:{}", self.image_tag("busybox")));
        container["command"] = json!(["sh", "-ec", script]);
        spec["containers"] = json!([container]);
        spec["restartPolicy"] = json!("Never");
        spec["terminationGracePeriodSeconds"] = json!(1);
        spec["nodeSelector"] = json!({"kubernetes.io/hostname": node});
        self.create(&json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec}));
    }

    fn pod_status(&self, name: &str) -> Value {
        self.get(&format!("pod {name}"))["status"].take()
    }
}
