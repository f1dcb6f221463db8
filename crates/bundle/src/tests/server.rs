//! A loopback web server that answers with a function. Asked to be a proxy, it answers for the far end itself.

use std::io::{self, BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

#[derive(Clone, Debug)]
pub struct Request {
    pub method: String,
    pub path: String,
    pub authorization: Option<String>,
    pub range: Option<String>,
}

#[derive(Clone)]
pub struct Reply {
    pub status: u16,
    pub header: Option<(&'static str, String)>,
    pub body: Vec<u8>,
    /// The connection breaks after this much of the body.
    pub cut_at: Option<usize>,
}

impl Reply {
    pub fn ok(body: impl Into<Vec<u8>>) -> Self {
        Self { status: 200, header: None, body: body.into(), cut_at: None }
    }

    pub fn status(status: u16) -> Self {
        Self { status, ..Self::ok("") }
    }

    pub fn header(self, name: &'static str, value: impl Into<String>) -> Self {
        Self { header: Some((name, value.into())), ..self }
    }
}

pub struct Server {
    pub url: String,
    seen: Arc<Mutex<Vec<Request>>>,
}

impl Server {
    pub fn start(answer: impl Fn(&Request) -> Reply + Send + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = Self { url: format!("http://{}", listener.local_addr().unwrap()), seen: Arc::default() };
        let seen = server.seen.clone();
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                // A client that hangs up has its own test to fail.
                let _ = serve(&stream, &seen, &answer);
            }
        });
        server
    }

    pub fn seen(&self) -> Vec<Request> {
        self.seen.lock().unwrap().clone()
    }
}

fn serve(
    mut stream: &TcpStream,
    seen: &Mutex<Vec<Request>>,
    answer: &dyn Fn(&Request) -> Reply,
) -> io::Result<()> {
    let mut reader = BufReader::new(stream);
    let head: Vec<_> =
        (&mut reader).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let Some([method, path, _]) =
        head.first().and_then(|line| <[&str; 3]>::try_from(Vec::from_iter(line.split(' '))).ok())
    else {
        return Ok(());
    };
    let field = |name: &str| head.iter().find_map(|line| line.strip_prefix(name)).map(str::to_owned);
    let length = field("content-length: ").map_or(0, |length| length.parse().unwrap());
    io::copy(&mut io::Read::take(reader, length), &mut io::sink())?;
    let (authorization, range) = (field("authorization: "), field("range: "));
    let request = Request { method: method.into(), path: path.into(), authorization, range };
    seen.lock().unwrap().push(request.clone());
    if method == "CONNECT" {
        stream.write_all(b"HTTP/1.1 200 OK\r\n\r\n")?;
        return serve(stream, seen, answer);
    }
    let Reply { status, header, mut body, cut_at } = answer(&request);
    let header = header.map(|(name, value)| format!("{name}: {value}\r\n")).unwrap_or_default();
    let head =
        format!("HTTP/1.1 {status} -\r\n{header}connection: close\r\ncontent-length: {}\r\n\r\n", body.len());
    body.truncate(cut_at.unwrap_or(usize::MAX));
    stream.write_all(&[head.into_bytes(), body].concat())
}
