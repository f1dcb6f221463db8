//! A Service's fixed address. The API server reserves it before it stores the Service, and keeps it for
//! minutes if it is cut off in between.

use super::Object;
use crate::plan::{Goal, Next};
use k8s_openapi::api::core::v1;
use serde_json::json;
use upshift_protocol::{HttpCall, HttpReply, Service, contains};

/// Frees the address, if it is reserved for this Service and the Service does not exist.
#[derive(Debug, Clone)]
pub struct Reclaim {
    api: Service,
    service: Object,
    address: String,
    is_absent: bool,
}

impl Reclaim {
    pub fn of(api: &Service, object: &Object) -> Option<Self> {
        let address =
            object.body["spec"]["clusterIP"].as_str().filter(|_| object.is::<v1::Service>())?.to_owned();
        Some(Self { api: api.clone(), service: object.clone(), address, is_absent: false })
    }
}

impl Goal for Reclaim {
    fn read(&self) -> HttpCall {
        match self.is_absent {
            false => self.api.get(&self.service.path),
            true => self.api.get(format!("/apis/networking.k8s.io/v1/ipaddresses/{}", self.address)),
        }
    }

    fn next(&self, read: &HttpReply) -> Next {
        let namespace = self.service.path.split('/').nth(4);
        let own = json!({"spec": {"parentRef": {"namespace": namespace, "name": self.service.name}}});
        match (self.is_absent, read.status) {
            (false, 404) => Next::TurnTo(Box::new(Self { is_absent: true, ..self.clone() })),
            (true, 200) if contains(&read.json(), &own) => Next::Send(self.api.delete(self.read().path)),
            (_, 200 | 404) => Next::Done,
            _ => Next::NotYet(read.complaint()),
        }
    }
}
