# shellcheck shell=sh disable=SC2034,SC2154
# Debian 13 with the programs and habits of RHEL 9. It is not RHEL: every file is Debian's.
packages=$packages,dnf,rpm,createrepo-c,firewalld,nftables,network-manager,fapolicyd,libnss-myhostname
# These become the rpm repository.
packages=$packages,haproxy,iptables,chrony,ethtool
[ -z "$vm" ] || packages=$packages,selinux-policy-default,policycoreutils,auditd

# make_rpm NAME [SCRIPT]: moves the files named on standard input into a package, which runs SCRIPT once installed.
make_rpm() {
  mkdir -p "rpms/$1"
  tee "rpms/$1.files" | sed 's,^/,,' | tar -c --no-recursion --remove-files -T - | tar -xC "rpms/$1"
  cat >"rpms/$1.spec" <<END
Name: $1
Version: 1
Release: 1.el9
Summary: Debian's files under RHEL's name
License: Various
AutoReqProv: no
Provides: /bin/sh
%description
%install
cp -a /rpms/$1/. %{buildroot}
%files -f /rpms/$1.files
%post
${2:-}
END
  chroot . rpmbuild --quiet -bb -D '_topdir /rpms/top' -D '__os_install_post %{nil}' -D '_build_id_links none' \
    -D 'debug_package %{nil}' -D '_binary_payload w1.gzdio' "/rpms/$1.spec"
}

files_of() {
  chroot . dpkg-query --listfiles "$1" | while read -r path; do
    if [ -L ".$path" ] || [ -f ".$path" ]; then echo "$path"; fi
  done | grep -v '^/usr/share/\|^/etc/init.d/'
}

make_repository() {
  mkdir rpms
  reload='systemctl daemon-reload'
  files_of haproxy | make_rpm haproxy "$reload"
  files_of iptables | make_rpm iptables-nft
  files_of ethtool | make_rpm ethtool
  sed '/^Alias=/d' usr/lib/systemd/system/chrony.service >usr/lib/systemd/system/chronyd.service
  rm usr/lib/systemd/system/chrony.service
  { files_of chrony; echo /usr/lib/systemd/system/chronyd.service; } | make_rpm chrony "$reload"
  # Its rules are built into the policy, which an emulated machine would take minutes to compile.
  install -D /dev/null usr/share/selinux/packages/container.pp.bz2
  echo /usr/share/selinux/packages/container.pp.bz2 | make_rpm container-selinux
  chroot . createrepo_c --quiet /rpms/top/RPMS
  cp -r rpms/top/RPMS/. ../apt
  rm -r rpms etc/init.d/haproxy etc/init.d/chrony
}

customise() {
  chroot . systemctl --root=/ disable haproxy.service chrony.service fapolicyd.service
  make_repository
  rm usr/bin/apt usr/bin/apt-get usr/lib/os-release
  printf '%s\n' 'PRETTY_NAME="Debian 13 with the habits of RHEL 9"' ID=upshift-lab 'ID_LIKE="rhel fedora"' \
    VERSION_ID=9.6 >usr/lib/os-release
  mkdir -p etc/yum.repos.d etc/dnf/vars
  echo 9 >etc/dnf/vars/releasever
  printf '[lab]\nname=lab\nbaseurl=http://apt.lab.test/like/rhel/\ngpgcheck=0\n' >etc/yum.repos.d/lab.repo
  sed -i 's/^hosts:.*/hosts: files dns myhostname/' etc/nsswitch.conf
  sed -i 's,secure_path=.*,secure_path=/sbin:/bin:/usr/sbin:/usr/bin,' etc/sudoers
  mkdir etc/fapolicyd/rules.d
  for rules in 10 20 21 30 40 41 42 70 72 90 95; do cp usr/share/fapolicyd/sample-rules/$rules-* etc/fapolicyd/rules.d; done
  # The lab gives the host its address and resolver.
  printf '[main]\nno-auto-default=*\ndns=none\n' >etc/NetworkManager/conf.d/lab.conf
  ln -sf /dev/null etc/systemd/system/NetworkManager-wait-online.service
}

# Debian's policy confines containers, HAProxy and the rest. These rules add what RHEL's container-selinux has:
# a runtime and a kubelet that are known in /usr/local/bin and are unconfined, privileged containers that
# may start from any file, and services that may start with NoNewPrivileges and be answered by firewalld.
add_container_rules() {
  {
    echo '(filecon "/usr/local/bin/(containerd.*|runc)" file (system_u object_r dockerd_exec_t ((s0) (s0))))'
    echo '(filecon "/usr/local/bin/kubelet" file (system_u object_r kubelet_exec_t ((s0) (s0))))'
    echo '(allow spc_t file_type (file (entrypoint)))'
    echo '(allow init_t initrc_t (process2 (nnp_transition nosuid_transition)))'
    echo '(allow firewalld_t unconfined_domain_type (dbus (send_msg)))'
    for domain in dockerd_t kubelet_t; do
      for class in capability capability2 cap_userns; do echo "(allow $domain self ($class (all)))"; done
    done
    for freedom in unconfined_domain_type files_unconfined_type filesystem_unconfined_type devices_unconfined_type \
      corenet_unconfined_type kern_unconfined selinux_unconfined_type storage_unconfined_type dbusd_unconfined \
      can_change_object_identity can_load_kernmodule process_uncond_exempt; do
      echo "(typeattributeset $freedom (dockerd_t kubelet_t))"
    done
  } >tmp/container-selinux.cil
  chroot . semodule --noreload --install /tmp/container-selinux.cil
  rm tmp/container-selinux.cil
}

finish() {
  add_container_rules
  sed -i 's/^SELINUX=.*/SELINUX=enforcing/' etc/selinux/config
  chroot . setfiles -F /etc/selinux/default/contexts/files/file_contexts /
}
