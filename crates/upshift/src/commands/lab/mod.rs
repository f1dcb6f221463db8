//! `upshift lab`: test hosts on this machine.

mod rewrite;
mod spec;
mod up;

pub use up::{KUBECONFIG, LabArgs, Started, up};

use crate::inventory_args::InventoryArgs;
use crate::report::{Exit, Outcome, Report};
use crate::shell;
use crate::show::Output;
use serde_json::json;
use std::ffi::OsString;
use std::fs::File;
use std::io;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use upshift_findings::{Finding, id};
use upshift_inventory::Inventory;
use upshift_lab::{Error, Lab};

const DEFAULT_INVENTORY: &str = include_str!("default.ini");

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Boot a test host for each host of an inventory, or without -i a balancer, three masters and two nodes
    Up {
        #[command(flatten)]
        lab: Dir,
        #[command(flatten)]
        settings: LabArgs,
        #[command(flatten)]
        inventory: InventoryArgs,
    },
    /// Remove a lab, even one that crashed
    Down(Dir),
    /// Run a command on the lab's network, with upshift, kubectl and the lab's ssh on PATH
    Run {
        #[command(flatten)]
        lab: Dir,
        #[arg(required = true, trailing_var_arg = true)]
        command: Vec<OsString>,
    },
    /// Run a command as root inside a test host
    Exec {
        #[command(flatten)]
        target: Target,
        /// First copy this upshift to the host's /usr/local/bin
        #[arg(long)]
        with_upshift: bool,
        #[arg(required = true, trailing_var_arg = true)]
        command: Vec<OsString>,
    },
    /// Cut a test host's power
    Stop(Target),
    /// Boot a stopped test host
    Start(Target),
    /// Halt every process of a test host, as if it hung
    Freeze(Target),
    /// Let a frozen test host go on
    Thaw(Target),
}

#[derive(clap::Args)]
struct Dir {
    /// The lab's directory
    #[arg(long, value_name = "DIR")]
    dir: PathBuf,
}

#[derive(clap::Args)]
struct Target {
    #[command(flatten)]
    lab: Dir,
    /// The host's name in the inventory
    host: String,
}

impl From<Error> for Report {
    fn from(error: Error) -> Self {
        match error {
            Error::BadInput(finding) => Self::bad_input(finding),
            Error::Refused(findings) => Self::new(Exit::Refused, findings),
            Error::Failed(finding) => Self::failed(finding),
        }
    }
}

impl Args {
    pub fn run(self, output: &Output) -> Outcome {
        match self.action {
            Action::Up { lab, settings, inventory } => {
                let inventory = load(inventory)?;
                let mut started = up(&inventory, &lab.dir, &settings, output)?;
                started.findings.extend_from_slice(inventory.warnings());
                Ok(describe(started))
            }
            Action::Down(lab) => down(&lab.dir),
            Action::Run { lab, command } => hand_over(on_network(&Lab::open(&lab.dir)?)?.args(command)),
            Action::Exec { target, with_upshift, command } => {
                let lab = Lab::open(&target.lab.dir)?;
                if with_upshift {
                    copy_upshift(lab.command_in(&target.host)?)
                        .map_err(failure("copy upshift to the host"))?;
                }
                hand_over(lab.command_in(&target.host)?.args(command).stdin(Stdio::inherit()))
            }
            Action::Stop(target) => target.change(Lab::stop, "stopped"),
            Action::Start(target) => target.change(Lab::start, "running"),
            Action::Freeze(target) => target.change(Lab::freeze, "frozen"),
            Action::Thaw(target) => target.change(Lab::thaw, "running"),
        }
    }
}

impl Target {
    fn change(&self, change: fn(&Lab, &str) -> Result<(), Error>, state: &str) -> Outcome {
        change(&Lab::open(&self.lab.dir)?, &self.host)?;
        Ok(Report::done(format!("{} is {state}.", self.host)))
    }
}

/// Removes the lab in `dir`. It is no error if there is none.
pub fn down(dir: &Path) -> Outcome {
    let existed = Lab::down(dir)?;
    let outcome = if existed { "Removed the lab" } else { "There is no lab" };
    let mut report = Report::done(format!("{outcome} in {}.", dir.display()));
    report.changed = existed.into();
    Ok(report)
}

/// The command line of `lab run`, lacking only the program and its arguments.
pub fn on_network(lab: &Lab) -> Outcome<Command> {
    let mut command = lab.command()?;
    command.env("KUBECONFIG", lab.dir().join(up::KUBECONFIG));
    Ok(command)
}

fn load(mut args: InventoryArgs) -> Outcome<Inventory> {
    if args.limit.is_some() {
        let finding = Finding::error(id::LAB_NO_LIMIT, "a lab holds every host of its inventory");
        return Err(Report::bad_input(finding.fix("Leave out --limit here, and give it to later commands.")));
    }
    if args.is_given() {
        return args.load();
    }
    // A directory of its own, so that no stray group_vars lie beside it.
    let write = || -> io::Result<_> {
        let dir = tempfile::tempdir()?;
        std::fs::write(dir.path().join("hosts"), DEFAULT_INVENTORY)?;
        Ok(dir)
    };
    let dir = write().map_err(failure("write the built-in inventory"))?;
    args.inventory.push(dir.path().join("hosts").display().to_string());
    args.load()
}

fn describe(Started { lab, inventory, findings }: Started) -> Report {
    let width = lab.hosts().iter().map(|host| host.name.len()).max().unwrap_or_default();
    let mut text: String =
        lab.hosts().iter().map(|host| format!("{:width$}  {}\n", host.name, host.address())).collect();
    let (dir, source) = (shell::quote_path(lab.dir()), shell::quote_path(&inventory));
    text += &format!(
        "\nInstall:  upshift lab run --dir {dir} -- upshift apply -i {source}\nRemove:   upshift lab down --dir {dir}"
    );
    let hosts = lab.hosts().iter().map(|host| {
        let addresses: Vec<_> = host.addresses.iter().map(|address| address.addr()).collect();
        json!({"name": host.name, "hostname": host.hostname, "addresses": addresses, "user": host.user, "link": host.link, "vm": host.vm.is_some(), "like": host.like})
    });
    let mut report = Report::new(Exit::Done, upshift_findings::merge(findings)).text(text);
    report.changed = 1;
    report.detail("dir", lab.dir()).detail("inventory", &inventory).detail("hosts", hosts.collect::<Vec<_>>())
}

/// Replaces this process, so that input, output, signals and the exit code are the command's own.
fn hand_over(command: &mut Command) -> Outcome {
    Err(failure("run the command")(command.exec()))
}

fn copy_upshift(mut in_host: Command) -> io::Result<()> {
    in_host.args([
        "sh",
        "-ec",
        "cd /usr/local/bin; cat >.upshift.$$; chmod 755 .upshift.$$; mv .upshift.$$ upshift",
    ]);
    let status = in_host.stdin(File::open("/proc/self/exe")?).status()?;
    if status.success() { Ok(()) } else { Err(io::Error::other(status.to_string())) }
}

fn failure(what: &str) -> impl Fn(io::Error) -> Report {
    move |error| Report::failed(Finding::error(id::LAB_FAILED, format!("cannot {what}: {error}")))
}
