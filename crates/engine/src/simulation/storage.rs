//! GlusterFS's disks and its record of the volume, as far as a plan reads them.

use super::world::World;
use upshift_protocol::Change;
use upshift_protocol::storage::Device;

impl World {
    pub fn change_storage(&mut self, name: &str, change: &Change) {
        match change {
            Change::Format(format) => {
                let storage = &mut self.hosts.get_mut(name).unwrap().facts.storage;
                if storage.devices[&format.device].holds.is_some() {
                    self.broken.push(format!("{} on {name} is formatted again", format.device));
                }
                let (label, uuid, holds) =
                    (format.label.clone(), format.uuid.clone(), Some("XFS".to_owned()));
                let device = Device { label, uuid, holds, busy: true, ..format.seen.clone() };
                storage.devices.insert(format.device.clone(), device.clone());
                storage.labelled.push(device);
            }
            Change::Run(words) => self.run_gluster(&Vec::from_iter(words.iter().map(String::as_str))),
            _ => {}
        }
    }

    fn run_gluster(&mut self, words: &[&str]) {
        let ["gluster", _, "volume", verb, _, rest @ ..] = words else { return };
        let brick = |(position, path): (usize, &&str)| (format!("brick-{position}"), path.replace('/', "-"));
        let entries = match (*verb, rest) {
            ("create", ["replica", _, bricks @ ..]) => bricks.iter().enumerate().map(brick).collect(),
            ("set", [option, value]) => vec![(option.to_string(), value.to_string())],
            ("start", _) => vec![("status".to_owned(), "1".to_owned())],
            _ => return self.broken.push(format!("the volume is rearranged unasked: {words:?}")),
        };
        let servers = self.hosts.values_mut().map(|host| &mut host.facts.storage);
        servers
            .filter(|server| !server.labelled.is_empty())
            .for_each(|server| server.volume.extend(entries.clone()));
    }
}
