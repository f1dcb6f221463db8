//! One run's conversation, over standard input and output.

use crate::lock::Lock;
use crate::{change, evidence, http, probe, survey, upload, wait};
use anyhow::{Result, ensure};
use serde_json::{Value, to_value};
use std::collections::HashMap;
use std::io::{self, ErrorKind, Read, Write};
use std::sync::Mutex;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::mpsc::{Receiver, sync_channel};
use std::time::{Duration, SystemTime};
use std::{fs, thread};
use upshift_host::command::Failed;
use upshift_protocol::{
    ChangeFailure, FromAgent, HEARTBEAT, HttpCall, Request, SILENCE_LIMIT, ToAgent, frame, paths,
};

static LOCK: Mutex<Option<Lock>> = Mutex::new(None);
/// Heartbeat periods spent in the current read, counted from 1; 0 while the agent is busy elsewhere.
static WAITED: AtomicU32 = AtomicU32::new(0);

/// Standard input, timed only while the agent waits on it: a slow disk is not the operator's silence.
struct Input;

impl Read for Input {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        WAITED.store(1, Ordering::Relaxed);
        let read = io::stdin().read(buffer);
        WAITED.store(0, Ordering::Relaxed);
        read
    }
}

pub fn serve() -> Result<()> {
    thread::spawn(watch_for_silence);
    thread::spawn(|| {
        loop {
            send(&FromAgent::Heartbeat);
            thread::sleep(HEARTBEAT);
        }
    });
    let mut uploads = HashMap::new();
    loop {
        match frame::read(&mut Input) {
            Ok((ToAgent::Heartbeat, _)) => {}
            Ok((ToAgent::Call { id, request }, _)) => {
                let (chunks, body) = sync_channel(8);
                if matches!(request, Request::Upload(_)) {
                    uploads.insert(id, chunks);
                }
                thread::spawn(move || {
                    let result = answer(request, body).map_err(|error| format!("{error:#}"));
                    send(&FromAgent::Reply { id, result });
                });
            }
            Ok((ToAgent::Chunk { id }, chunk)) => {
                // An upload that has failed has said so in its reply; the rest of it is dropped.
                if chunk.is_empty() || uploads.get(&id).is_some_and(|upload| upload.send(chunk).is_err()) {
                    uploads.remove(&id);
                }
            }
            Err(error) if error.kind() == ErrorKind::UnexpectedEof => leave(0),
            Err(error) => {
                crate::log(format!("unreadable message: {error}"));
                leave(1)
            }
        }
    }
}

fn answer(request: Request, body: Receiver<Vec<u8>>) -> Result<Value> {
    let changes_host = match &request {
        Request::Change(_) | Request::Upload(_) | Request::Fetch(_) | Request::Remember(_) => true,
        Request::Http(calls) => !calls.iter().all(HttpCall::only_reads),
        _ => false,
    };
    ensure!(!changes_host || crate::guard(&LOCK).is_some(), "this run does not hold the host's lock");
    Ok(match request {
        Request::Lock { holder } => match Lock::take(&holder)? {
            Ok(lock) => {
                *crate::guard(&LOCK) = Some(lock);
                Value::Null
            }
            Err(other) => other.into(),
        },
        Request::Survey(questions) => to_value(survey::facts(&questions)?)?,
        Request::Clock => (SystemTime::UNIX_EPOCH.elapsed()?.as_millis() as u64).into(),
        Request::Authority => crate::files::read_if_present(paths::AUTHORITY)?.into(),
        Request::Change(changes) => to_value(change::make(&changes).err().map(described))?,
        Request::Upload(target) => to_value(upload::receive(&target, body)?)?,
        Request::Share(offer) => to_value(crate::share::offer(offer)?)?,
        Request::Fetch(fetch) => to_value(crate::share::fetch(&fetch)?)?,
        Request::Http(calls) => to_value(http::call_each(&calls))?,
        Request::Await { conditions, millis } => {
            wait::until(&conditions, Duration::from_millis(millis)).into()
        }
        Request::Evidence { within } => to_value(evidence::gather(within)?)?,
        Request::Read(paths) => to_value(crate::ledger::Ledger::load()?.texts(paths))?,
        Request::History => to_value(crate::history::read())?,
        Request::Remember(runs) => to_value(crate::history::write(&runs)?)?,
        Request::ReadSnapshot { path, offset } => to_value(crate::etcd::snapshots::read(&path, offset)?)?,
        Request::Probe(experiment) => probe::run(experiment)?,
    })
}

fn described(error: anyhow::Error) -> ChangeFailure {
    let command = error.downcast_ref::<Failed>();
    ChangeFailure {
        program: command.and_then(|failed| failed.words.first().cloned()),
        killed: command.is_some_and(|failed| failed.status.code().is_none()),
        message: format!("{error:#}"),
    }
}

fn send(message: &FromAgent) {
    let encoded = frame::encode(message, &[]).or_else(|error| match message {
        FromAgent::Reply { id, .. } => {
            frame::encode(&FromAgent::Reply { id: *id, result: Err(error.to_string()) }, &[])
        }
        FromAgent::Heartbeat => Err(error),
    });
    let mut output = io::stdout().lock();
    if encoded.and_then(|bytes| output.write_all(&bytes)).and_then(|()| output.flush()).is_err() {
        leave(1);
    }
}

fn watch_for_silence() {
    loop {
        thread::sleep(HEARTBEAT);
        let waited = WAITED.fetch_update(Ordering::Relaxed, Ordering::Relaxed, |n| (n > 0).then_some(n + 1));
        if waited.is_ok_and(|periods| HEARTBEAT * periods >= SILENCE_LIMIT) {
            leave(1);
        }
    }
}

/// Ending the process is what stops every step in progress, so the lock goes only with it.
fn leave(code: i32) -> ! {
    let _no_further_writes = http::let_writes_finish();
    let lock = crate::guard(&LOCK);
    if lock.is_some() {
        let _ = fs::remove_file(crate::lock::PATH);
    }
    std::process::exit(code)
}
