//! Starts the agent on a host as root, through the system's SSH client.

use super::programs::{Build, HostPrograms, Program};
use super::{Bytes, Link, State, faults, keep_alive};
use crate::guard;
use std::collections::HashMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::process::CommandExt;
use std::process::{ChildStdout, Command, Stdio};
use std::sync::mpsc::{Receiver, Sender, SyncSender, channel, sync_channel};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};
use upshift_cluster::{Connection, Host};
use upshift_findings::Finding;
use upshift_protocol::paths;

/// SSH asks the program itself for a login's password, and this variable is how it knows the answer.
pub const ASKPASS_VARIABLE: &str = "UPSHIFT_SSH_PASSWORD";
const MARK: &str = "UPSHIFT ";
const SUDO_PROMPT: &str = "UPSHIFT-SUDO-PASSWORD";
/// Login banners and shell start-up files may print this much.
const CHATTER_LIMIT: u64 = 1 << 20;
const COMPLAINT_LIMIT: usize = 16 << 10;
const LOGIN_ALLOWANCE: Duration = Duration::from_secs(20);
const UPLOAD_ALLOWANCE: Duration = Duration::from_secs(180);

impl HostPrograms {
    /// Runs the installed agent if it is this one, else a temporary copy that removes itself. Either
    /// is verified in a directory that only root can write to.
    ///
    /// It is one line with no `'`, `!` or `\`, so that csh and fish hand it to `sh` unchanged.
    fn script(&self) -> String {
        let agent = paths::AGENT;
        let choice = |Build { arch, agent: Program { bytes, sha256 }, .. }: &Build| {
            format!("{arch}) n={} s={sha256};; ", bytes.len())
        };
        let choices: String = self.builds.iter().map(choice).collect();
        [
            "PATH=/usr/sbin:/usr/bin:/sbin:/bin; LC_ALL=C; export PATH LC_ALL",
            &format!("say() {{ echo; echo \"{MARK}$*\"; }}"),
            "open() { find -L \"$@\" -maxdepth 0 -not -user root -o -perm /022; }",
            &format!("m=$(uname -m); case $m in {choices}*) say foreign $m; exit;; esac"),
            "good() { [ \"$(sha256sum <$1)\" = \"$s  -\" ]; }",
            "[ $(id -u) = 0 ] || { say not-root $(id -un); exit; }",
            "bad=$(open /usr /usr/local /usr/local/bin); [ -z \"$bad\" ] || { say untrusted $bad; exit; }",
            &format!("if [ -x {agent} ] && [ -z \"$(open {agent})\" ] && good {agent}"),
            &format!("then say ready; exec {agent} session; fi"),
            "t=$(mktemp /usr/local/bin/.upshift-agent.XXXXXX) || { say unwritable; exit; }",
            "trap \"rm -f $t\" EXIT; trap exit HUP INT PIPE TERM",
            "chmod 700 $t; [ -x $t ] || { say noexec $(findmnt -no TARGET -T $t); exit; }",
            "say send $m",
            "dd of=$t bs=256K count=$n iflag=count_bytes,fullblock status=none",
            "good $t || { say unwritable; exit; }",
            // Its usage message, with status 1, shows that it may be run at all.
            "$t 2>/dev/null; [ $? -le 1 ] || { $t; say denied; exit; }",
            "say ready; exec $t session --temporary",
        ]
        .join("; ")
    }
}

fn command(connection: &Connection, script: &str) -> Command {
    let sudo: &[&str] = match &connection.sudo_password {
        _ if !connection.sudo || (!connection.local && connection.user.as_deref() == Some("root")) => &[],
        Some(_) => &["env", "LC_ALL=C", "sudo", "-S", "-p", SUDO_PROMPT],
        None => &["env", "LC_ALL=C", "sudo", "-n"],
    };
    let words = [sudo, &["sh", "-c"]].concat();
    if connection.local {
        let mut local = Command::new(words[0]);
        local.args(&words[1..]).arg(script);
        return local;
    }
    // Of two values for an option, OpenSSH takes the first: the operator's go before the defaults.
    let mut ssh = Command::new(&connection.ssh_program);
    ssh.args(["-o", "ControlMaster=no", "-o", "RemoteCommand=none"]).args(&connection.ssh_args).arg("-T");
    ssh.arg("-o").arg(format!("ConnectTimeout={}", connection.timeout_seconds));
    ssh.args(connection.port.iter().flat_map(|port| ["-p".to_owned(), port.to_string()]));
    ssh.args(connection.user.iter().flat_map(|user| ["-l", user]));
    ssh.args(connection.private_key.iter().flat_map(|key| ["-i".as_ref(), key.as_os_str()]));
    if !connection.check_host_key {
        ssh.args(["-o", "StrictHostKeyChecking=no"]);
    }
    match (&connection.password, std::env::current_exe()) {
        (Some(password), Ok(program)) => {
            ssh.env("SSH_ASKPASS", program)
                .env("SSH_ASKPASS_REQUIRE", "force")
                .env(ASKPASS_VARIABLE, password.expose());
            ssh.args(["-o", "NumberOfPasswordPrompts=1"])
        }
        _ => ssh.args(["-o", "BatchMode=yes"]),
    };
    ssh.arg("--").arg(&connection.address).arg(format!("{} '{script}'", words.join(" ")));
    ssh
}

enum Heard {
    Marker(String),
    Complaint(String),
    /// Standard error has closed, so all complaints are in.
    End,
}

pub fn launch(host: &Host, agent: &HostPrograms) -> Result<Link, Finding> {
    let mut command = command(&host.connection, &agent.script());
    // Ctrl-C reaches upshift alone, which lets the changes in progress finish.
    command.process_group(0);
    let started = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn();
    let mut process = started.map_err(|error| faults::no_client(host, &command, &error))?;
    let pipes = (process.stdin.take(), process.stdout.take(), process.stderr.take());
    let (Some(mut input), Some(output), Some(mut errors)) = pipes else {
        unreachable!("all three are piped")
    };

    let state = Arc::new(State {
        process: Mutex::new(process),
        last_heard: Mutex::new(Instant::now()),
        calls: Mutex::new(Ok(HashMap::new())),
    });
    let (outgoing, queue) = sync_channel::<Bytes>(4);
    let link = Link {
        host: host.name.clone(),
        outgoing,
        state: state.clone(),
        next_id: 0.into(),
        successor: Default::default(),
    };
    let (tell, heard) = channel();
    let complain = tell.clone();
    thread::spawn(move || queue.iter().try_for_each(|bytes| input.write_all(&bytes)));
    thread::spawn(move || listen(output, &tell, &state));
    thread::spawn(move || {
        let mut buffer = [0; 4096];
        while let Ok(length @ 1..) = errors.read(&mut buffer) {
            // After the handshake nobody listens, but the pipe must still be drained.
            let _ = complain.send(Heard::Complaint(String::from_utf8_lossy(&buffer[..length]).into_owned()));
        }
        complain.send(Heard::End)
    });

    handshake(host, agent, &heard, &link.outgoing)?;
    *guard(&link.state.last_heard) = Instant::now();
    let (state, outgoing) = (Arc::downgrade(&link.state), link.outgoing.clone());
    thread::spawn(move || keep_alive(&state, &outgoing));
    Ok(link)
}

fn listen(output: ChildStdout, tell: &Sender<Heard>, state: &State) {
    let mut output = BufReader::new(output);
    for line in output.by_ref().take(CHATTER_LIMIT).split(b'\n').map_while(Result::ok) {
        let Some(marker) = line.strip_prefix(MARK.as_bytes()) else {
            let _ = tell.send(Heard::Complaint(String::from_utf8_lossy(&line).into_owned() + "\n"));
            continue;
        };
        if tell.send(Heard::Marker(String::from_utf8_lossy(marker).into_owned())).is_ok()
            && marker == b"ready"
        {
            return state.read_replies(output);
        }
    }
}

fn handshake(
    host: &Host,
    agent: &HostPrograms,
    heard: &Receiver<Heard>,
    input: &SyncSender<Bytes>,
) -> Result<(), Finding> {
    let mut deadline =
        Instant::now() + Duration::from_secs(host.connection.timeout_seconds.into()) + LOGIN_ALLOWANCE;
    let (mut said, mut password_sent, mut ended) = (String::new(), false, false);
    // A failed write means that the other side has gone, which is heard of next.
    let send = |bytes: Bytes| drop(input.send(bytes));
    while let Ok(news) = heard.recv_timeout(deadline.saturating_duration_since(Instant::now())) {
        match news {
            Heard::Marker(marker) => match marker.split_once(' ').unwrap_or((&marker, "")) {
                ("ready", _) => return Ok(()),
                ("send", arch) if let Some(build) = agent.build_for(arch) => {
                    deadline = Instant::now() + UPLOAD_ALLOWANCE;
                    send(build.agent.bytes.into());
                }
                (word, detail) => return Err(faults::from_script(host, word, detail, &said)),
            },
            Heard::Complaint(text) => {
                said.push_str(&text);
                said.drain(..said.floor_char_boundary(said.len().saturating_sub(COMPLAINT_LIMIT)));
            }
            // Standard output's last marker may still be on its way.
            Heard::End => (ended, deadline) = (true, Instant::now() + Duration::from_secs(1)),
        }
        if let Some(password) = host.connection.sudo_password.as_ref().filter(|_| said.contains(SUDO_PROMPT))
        {
            if password_sent {
                return Err(faults::from_output(host, "sudo: incorrect password attempt"));
            }
            (said, password_sent) = (said.replace(SUDO_PROMPT, ""), true);
            send(format!("{}\n", password.expose()).into_bytes().into());
        }
    }
    Err(if ended { faults::from_output(host, &said) } else { faults::stalled(host, &said) })
}

#[cfg(test)]
mod tests {
    use super::*;
    use upshift_findings::Secret;

    #[test]
    fn the_script_survives_any_login_shells_quoting() {
        assert!(!crate::fixture::programs().script().contains(['\'', '!', '\\', '\n']));
    }

    #[test]
    fn no_password_is_an_argument_and_no_address_is_an_option() {
        let connection = Connection {
            address: "-oProxyCommand=evil".into(),
            ssh_program: "ssh".into(),
            password: Some(Secret::new("hunter2")),
            sudo: true,
            sudo_password: Some(Secret::new("hunter3")),
            check_host_key: true,
            ..Connection::default()
        };
        let command = command(&connection, "true");
        let words: Vec<_> = command.get_args().map(|word| word.to_str().unwrap()).collect();
        assert!(!words.concat().contains("hunter") && !words.concat().contains("StrictHostKeyChecking"));
        assert_eq!(words[words.len() - 3..][..2], ["--", "-oProxyCommand=evil"]);
    }
}
