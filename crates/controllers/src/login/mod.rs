//! Trades a password for a short-lived token, and tells the API server whose a token is.

mod htpasswd;
mod ldap;
mod server;
mod throttle;
mod token;
mod trust;

use anyhow::Result;
use serde_json::{Value, json};
use std::time::{Instant, SystemTime};
use throttle::Throttle;
use tokio::sync::Semaphore;
use upshift_host::{files, log};
use upshift_protocol::login::{self, Attempt, GROUP, Grant, LoginSettings, SETTINGS, is_user_name};
use upshift_protocol::services::SETTINGS_VERSION;

/// More would slow the answers about tokens, on which every request of a user waits.
const CHECKS_AT_ONCE: usize = 16;

struct Service {
    settings: LoginSettings,
    throttle: Throttle,
    checks: Semaphore,
}

#[derive(Debug)]
enum Refusal {
    Wrong,
    Throttled,
    Unavailable(anyhow::Error),
}

pub fn run() -> Result<()> {
    let settings = std::fs::read_to_string(crate::credential("settings")?)?;
    server::serve(Service::new(files::versioned(SETTINGS, &settings, SETTINGS_VERSION)?))
}

fn now() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs()
}

fn failure(code: u16, message: &str) -> (u16, Value) {
    (
        code,
        json!({"apiVersion": "v1", "kind": "Status", "status": "Failure", "code": code, "message": message}),
    )
}

impl Service {
    fn new(settings: LoginSettings) -> Self {
        Self { settings, throttle: Throttle::default(), checks: Semaphore::new(CHECKS_AT_ONCE) }
    }

    fn answer(&self, method: &str, path: &str, body: &[u8]) -> (u16, Value) {
        match (method, path) {
            ("POST", login::LOGINS) => match serde_json::from_slice(body) {
                Ok(attempt) => self.log_in(&attempt),
                Err(_) => failure(400, "a login is a user and a password"),
            },
            ("POST", login::REVIEWS) => {
                let review: Value = serde_json::from_slice(body).unwrap_or_default();
                let user = review["spec"]["token"]
                    .as_str()
                    .and_then(|text| token::user(&self.settings, text, now()));
                let status = json!({"authenticated": user.is_some(), "user": {"username": user}});
                (
                    200,
                    json!({"apiVersion": "authentication.k8s.io/v1", "kind": "TokenReview", "status": status}),
                )
            }
            ("GET", _) if Some(path) == login::LOGINS.strip_suffix("/logins") => {
                let logins = json!({"name": "logins", "singularName": "login", "kind": "Login", "namespaced": false, "verbs": ["create"]});
                (
                    200,
                    json!({"apiVersion": "v1", "kind": "APIResourceList", "groupVersion": format!("{GROUP}/v1"), "resources": [logins]}),
                )
            }
            _ => failure(404, "not found"),
        }
    }

    fn log_in(&self, attempt: &Attempt) -> (u16, Value) {
        match self.check(attempt) {
            Ok(user) => {
                log(format!("{user:?} logged in"));
                let expires = now() + self.settings.seconds;
                (201, json!(Grant { token: token::issue(&self.settings, &user, expires), user, expires }))
            }
            Err(Refusal::Wrong) => {
                // A name that is no account's may be a password typed in the wrong place.
                let known = self.settings.users.get_key_value(&attempt.user);
                log(known
                    .map_or("a login was refused".to_owned(), |(name, _)| format!("{name:?} was refused")));
                failure(401, "the name or the password is wrong")
            }
            Err(Refusal::Throttled) => failure(429, "too many attempts: wait a minute"),
            Err(Refusal::Unavailable(error)) => {
                log(format!("the directory cannot be asked: {error:#}"));
                failure(503, "the directory cannot be asked: the masters' journal for upshift-login says why")
            }
        }
    }

    /// The user's name in the cluster. A name in the htpasswd accounts is theirs alone.
    fn check(&self, Attempt { user, password }: &Attempt) -> Result<String, Refusal> {
        // To a directory, an empty password is an anonymous login that succeeds.
        if !is_user_name(user)
            || !(1..=1024).contains(&password.expose().len())
            || password.expose().contains('\0')
        {
            return Err(Refusal::Wrong);
        }
        let _permit = self.checks.try_acquire().map_err(|_| Refusal::Throttled)?;
        let tried = |key: &str, is_right: &dyn Fn() -> Result<bool, Refusal>| {
            self.throttle.admit(key, Instant::now()).then_some(()).ok_or(Refusal::Throttled)?;
            is_right()?.then(|| self.throttle.forget(key)).ok_or(Refusal::Wrong)
        };
        let users = &self.settings.users;
        let Some(directory) = self.settings.directory.as_ref().filter(|_| !users.contains_key(user)) else {
            // An unknown name takes as long as a known one.
            let hash = users.get(user).or(users.values().next()).ok_or(Refusal::Wrong)?;
            tried(user, &|| {
                Ok(htpasswd::verify(password.expose(), hash.expose()) && users.contains_key(user))
            })?;
            return Ok(user.clone());
        };
        // A directory takes many spellings of a name, so attempts count against the entry.
        let entry = ldap::find(directory, user).map_err(Refusal::Unavailable)?;
        let entry = entry.filter(|entry| is_user_name(&entry.name) && !users.contains_key(&entry.name));
        let key = entry.as_ref().map_or(user, |entry| &entry.dn);
        tried(&format!("ldap:{key}"), &|| match &entry {
            Some(entry) => ldap::binds(directory, &entry.dn, password).map_err(Refusal::Unavailable),
            None => Ok(false),
        })?;
        entry.map(|entry| entry.name).ok_or(Refusal::Wrong)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use upshift_findings::Secret;

    /// From `htpasswd -nbs alice wonder`.
    const ALICE: &str = "{SHA}w3QkzGJswDXW5OKZHAJw0FELjfM=";

    fn service(users: &[&str]) -> Service {
        let users = users.iter().map(|name| ((*name).to_owned(), Secret::new(ALICE))).collect();
        Service::new(LoginSettings { key: Secret::new("k"), seconds: 60, users, ..LoginSettings::default() })
    }

    fn log_in(service: &Service, user: &str, password: &str) -> (u16, Value) {
        service.answer(
            "POST",
            login::LOGINS,
            json!({"user": user, "password": password}).to_string().as_bytes(),
        )
    }

    #[test]
    fn a_token_names_its_user_until_it_expires_or_the_account_goes() {
        let before = service(&["alice", "bob"]);
        let (_, grant) = log_in(&before, "alice", "wonder");
        let text = grant["token"].as_str().unwrap();
        assert_eq!(token::user(&before.settings, text, now()).as_deref(), Some("alice"));
        assert_eq!(token::user(&before.settings, text, now() + 61), None);
        assert_eq!(token::user(&service(&["bob"]).settings, text, now()), None);

        let (_, other) = log_in(&before, "bob", "wonder");
        let claims = other["token"].as_str().unwrap().rsplit_once('.').unwrap().0;
        let spliced = format!("{claims}.{}", text.rsplit_once('.').unwrap().1);
        assert_eq!(token::user(&before.settings, &spliced, now()), None);
    }

    #[test]
    fn only_the_right_password_of_an_ordinary_name_gets_in() {
        let service = service(&["alice", "system:admin", "kube-apiserver-kubelet-client"]);
        let refused = [
            ("alice", ""),
            ("alice", "Wonder"),
            ("nobody", "wonder"),
            ("system:admin", "wonder"),
            ("kube-apiserver-kubelet-client", "wonder"),
        ];
        assert_eq!(refused.map(|(user, password)| log_in(&service, user, password).0), [401; 5]);
        assert_eq!(service.answer("POST", login::LOGINS, b"{").0, 400);
    }

    #[test]
    fn guessing_is_stopped_for_that_name_alone() {
        let service = service(&["alice", "bob"]);
        let codes = ["1", "2", "3", "4", "5", "wonder"].map(|guess| log_in(&service, "alice", guess).0);
        assert_eq!(codes, [401, 401, 401, 401, 401, 429]);
        assert_eq!(log_in(&service, "bob", "wonder").0, 201);
    }
}
