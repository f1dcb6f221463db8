//! containerd's `config.toml`. A JSON string is also a TOML string.

use super::runtime::{CNI_TEMPLATE, REGISTRIES};
use crate::host::systemd::WRITTEN_BY;
use crate::record::numbers;
use crate::site::{Machine, Site};
use serde_json::json;
use upshift_protocol::paths;

pub fn text(site: &Site, machine: &Machine) -> String {
    let (version, light) = (numbers(&site.release().containerd), machine.host.light);
    let pause = json!(site.image("pause"));
    // containerd 2 split the CRI plugin in two.
    let (mut text, images, runtime) = if version[0] < 2 {
        let cri = "plugins.\"io.containerd.grpc.v1.cri\"";
        (format!("{WRITTEN_BY}\nversion = 2\n\n[{cri}]\nsandbox_image = {pause}\n"), cri, cri)
    } else {
        let (images, runtime) =
            ("plugins.\"io.containerd.cri.v1.images\"", "plugins.\"io.containerd.cri.v1.runtime\"");
        // The other way, by the transfer service, reads only one directory of registries, and no login.
        let local = if version >= [2, 1, 0] { "use_local_image_pull = true\n" } else { "" };
        let head =
            format!("version = 3\n\n[{images}]\npinned_images.sandbox = {pause}\n{local}\n[{runtime}]\n");
        (format!("{WRITTEN_BY}\n{head}"), images, runtime)
    };
    text += &format!("enable_selinux = {}\n", machine.facts.system.selinux.is_some());
    let weakenings = ["disable_apparmor", "disable_hugetlb_controller", "restrict_oom_score_adj"];
    text.extend(weakenings.iter().filter(|_| light).map(|setting| format!("{setting} = true\n")));

    let plugins =
        if version >= [2, 1, 0] { "bin_dirs = [\"/opt/cni/bin\"]" } else { "bin_dir = \"/opt/cni/bin\"" };
    text += &format!("\n[{runtime}.cni]\n{plugins}\n");
    if site.uses_own_network() {
        text += &format!("conf_template = \"{CNI_TEMPLATE}\"\n");
    }
    text += &format!("\n[{runtime}.containerd.runtimes.runc]\nruntime_type = \"io.containerd.runc.v2\"\n");
    text += &format!(
        "options.BinaryName = \"{}\"\noptions.SystemdCgroup = {}\noptions.NoNewKeyring = {light}\n",
        paths::RUNC,
        !light
    );
    text += &format!(
        "\n[{images}.registry]\nconfig_path = \"{}:{REGISTRIES}\"\n",
        crate::components::registry::HOSTS
    );
    for login in &site.cluster.registries.logins {
        let host = if login.registry == "docker.io" { "registry-1.docker.io" } else { &login.registry };
        let (host, user, password) = (json!(host), json!(login.user), json!(login.password));
        text +=
            &format!("\n[{images}.registry.configs.{host}.auth]\nusername = {user}\npassword = {password}\n");
    }
    text
}
