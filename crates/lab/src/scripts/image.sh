#!/bin/sh
# Builds a tree for test hosts in the current directory: root/, and apt/ for the lab to serve.
# MIRROR names a Debian mirror. It may hold a password, so it is never an argument.
#   image.sh VARIANT [VM_SCRIPT]
set -eu
umask 022

# VARIANT, one of images/, may change these.
suite=trixie
packages=systemd,systemd-sysv,dbus,openssh-server,sudo,iproute2,procps,curl,ca-certificates,kmod
offered='' source=http://apt.lab.test/ vm=${2:-}
customise() { :; }
finish() { :; }
eval "$1"
[ -z "$vm" ] || packages=$packages,linux-image-cloud-amd64,udev,e2fsprogs

# An empty status file makes apt fetch every dependency, so the repository serves whatever a test purged.
mkdir -p apt/partial apt/like
# shellcheck disable=SC2016
echo "deb $MIRROR $suite main" | OFFERED=$offered mmdebstrap --mode=root --variant=minbase --include="$packages" \
  --dpkgopt='path-exclude=/usr/share/man/*' --dpkgopt='path-exclude=/usr/share/locale/*' \
  --customize-hook='APT_CONFIG=$MMDEBSTRAP_APT_CONFIG apt-get install --quiet --yes --download-only \
    -o Dir::State::status=/dev/null -o Dir::Cache::archives="$1/../apt" -o APT::Sandbox::User=root $OFFERED' \
  $suite root -

cd apt
rm -rf partial lock
for download in *.deb; do
  [ -e "$download" ] || continue
  # apt writes a version's colon as %3a, which a web server would decode.
  deb=$(printf %s "$download" | tr % _)
  [ "$deb" = "$download" ] || mv "$download" "$deb"
  dpkg-deb --field "$deb"
  printf 'Filename: %s\nSize: %s\nSHA256: %s\n\n' "$deb" "$(stat -c %s "$deb")" "$(sha256sum "$deb" | cut -c -64)"
done >Packages
printf 'Date: %s\nSHA256:\n %s %s Packages\n' \
  "$(LC_ALL=C date -Ru)" "$(sha256sum Packages | cut -c -64)" "$(stat -c %s Packages)" >Release

cd ../root
mount -n -t proc proc proc
mount -n --rbind /dev dev
customise
umount -n --lazy proc dev
rm -f etc/apt/sources.list.d/* etc/ssh/ssh_host_* etc/hostname etc/resolv.conf etc/machine-id var/lib/dbus/machine-id
find dev -mindepth 1 -delete
echo "deb [trusted=yes] $source ./" >etc/apt/sources.list
printf '127.0.0.1 localhost\n::1 localhost\n' >etc/hosts
echo 'A test host made by upshift lab.' >etc/upshift-lab-host
# The journal's directory is made anew, since its ACL names an id that hosts do not have.
rm -r var/log/journal
mkdir -p var/log/journal var/lib/containerd var/lib/kubelet var/lib/etcd etc/systemd/system/service.d etc/systemd/system/ssh.service.d

cat >etc/ssh/sshd_config.d/lab.conf <<END
HostKey /etc/ssh/ssh_host_ed25519_key
AuthorizedKeysFile .ssh/authorized_keys /etc/ssh/lab_authorized_keys
END
# Every connection comes from one address, and tests fail logins on purpose.
[ $suite = bookworm ] || echo 'PerSourcePenalties no' >>etc/ssh/sshd_config.d/lab.conf

[ -n "$vm" ] || cat >etc/systemd/system/service.d/lab.conf <<END
# All test hosts share one user's quota of kernel keys.
[Service]
KeyringMode=inherit
END

# These need a console, devices or the machine's kernel, or would wake an idle host.
for unit in console-getty.service getty.target sys-kernel-debug.mount sys-kernel-config.mount \
  sys-kernel-tracing.mount sys-fs-fuse-connections.mount dev-hugepages.mount e2scrub_reap.service \
  apt-daily.timer apt-daily-upgrade.timer dpkg-db-backup.timer e2scrub_all.timer fstrim.timer; do
  ln -sf /dev/null etc/systemd/system/$unit
done
[ -n "$vm" ] || ln -sf /dev/null etc/systemd/system/modprobe@.service
# Spares each first boot the rebuilding of caches.
[ $suite = bookworm ] || chroot . /usr/lib/systemd/systemd-update-done
eval "$vm"
