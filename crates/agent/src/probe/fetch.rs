//! One exchange with a cloud or its metadata service, from where the cloud's add-ons will run.

use super::{proxy, registry};
use crate::files::text;
use crate::http::{certificates, read_reply};
use upshift_host::TRUST_STORES;
use upshift_protocol::HttpReply;
use upshift_protocol::probe::{Fetch, Unanswered};
use ureq::http::{Request, Uri};
use ureq::{Error, Proxy};

pub fn run(fetch: &Fetch) -> Result<HttpReply, Unanswered> {
    exchange(fetch).map_err(|error| {
        let cause = error.to_string();
        // The resolver's error arrives as text inside an I/O error.
        let unresolved = matches!(error, Error::HostNotFound) || cause.contains("lookup address");
        Unanswered { unresolved, cause }
    })
}

fn exchange(fetch: &Fetch) -> Result<HttpReply, Error> {
    let uri: Uri = fetch.url.parse().map_err(|_| Error::BadUri(fetch.url.clone()))?;
    let stores = TRUST_STORES.into_iter().filter(|_| uri.scheme_str() == Some("https"));
    let roots: Vec<_> = stores.flat_map(|store| certificates(text(store).as_bytes())).collect();
    let (client, proxy) = (registry::client(Some(&roots)), proxy::for_url(&fetch.environment, &uri));
    let request = Request::builder().method(fetch.method.as_str()).uri(uri);
    let request =
        fetch.headers.iter().fold(request, |request, (name, value)| request.header(name, value.expose()));
    let request = client.configure_request(request.body(&fetch.body)?);
    read_reply(client.run(request.proxy(proxy.map(Proxy::new).transpose()?).build())?)
}
