//! Whether someone has changed what upshift applied.
//!
//! The server adds defaults, so a live object may have more than was asked for. What a person adds to a list
//! that is replaced as a whole, such as a role's rules or a container's arguments, looks just the same. The
//! server tells them apart: it then takes that list out of the fields that it counts as upshift's.

use serde_json::Value;
use upshift_protocol::contains;

pub fn is_absent(live: &Value, wanted: &Value, manager: &str) -> bool {
    let is_own = |entry: &&Value| entry["manager"] == manager && entry["operation"] == "Apply";
    let is_still_own =
        |entries: &Vec<Value>| entries.iter().find(is_own).is_some_and(|own| owns(&own["fieldsV1"], wanted));
    // A listing leaves the managers out, and the type.
    let mut fields = wanted
        .as_object()
        .into_iter()
        .flatten()
        .filter(|(name, _)| !matches!(name.as_str(), "apiVersion" | "kind"));
    fields.all(|(name, field)| contains(&live[name], field))
        && live["metadata"]["managedFields"].as_array().is_none_or(is_still_own)
}

/// Whether a set of fields, in the server's notation, has each list and map of `wanted`.
fn owns(set: &Value, wanted: &Value) -> bool {
    let Some(children) = set.as_object() else { return false };
    let has_parts = |value: &Value| match value {
        Value::Object(fields) => !fields.is_empty(),
        Value::Array(items) => !items.is_empty(),
        _ => false,
    };
    match wanted {
        _ if children.is_empty() => true,
        Value::Object(fields) => fields
            .iter()
            .filter(|(_, field)| has_parts(field))
            .all(|(name, field)| owns(&set[format!("f:{name}")], field)),
        Value::Array(items) => children.iter().all(|(key, child)| {
            let key: Value =
                key.strip_prefix("k:").and_then(|key| serde_json::from_str(key).ok()).unwrap_or_default();
            let has_key = |item: &&Value| key.is_object() && contains(item, &key);
            items.iter().find(has_key).is_none_or(|item| owns(child, item))
        }),
        _ => true,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    #[test]
    fn an_argument_added_by_hand_is_drift_and_a_default_or_a_sidecar_is_not() {
        let wanted = json!({"kind": "Pod", "spec": {"containers": [{"name": "a", "args": ["-x"]}]}});
        let is_absent = |containers: serde_json::Value, own: &serde_json::Value| {
            let fields = json!({"f:spec": {"f:containers": {r#"k:{"name":"a"}"#: own}}});
            let managers = json!([{"manager": "upshift", "operation": "Apply", "fieldsV1": fields}]);
            let live = json!({"metadata": {"managedFields": managers}, "spec": {"containers": containers}});
            super::is_absent(&live, &wanted, "upshift")
        };
        let whole = json!({".": {}, "f:name": {}, "f:args": {}});
        assert!(is_absent(json!([{"name": "a", "args": ["-x"], "workingDir": "/"}, {"name": "b"}]), &whole));
        assert!(!is_absent(json!([{"name": "a", "args": ["-x", "-y"]}]), &json!({".": {}, "f:name": {}})));
        assert!(!is_absent(json!([{"name": "a", "args": ["-z"]}]), &whole));
    }
}
