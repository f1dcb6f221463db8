# shellcheck shell=sh
if ! grep -q umask=077 /etc/pam.d/common-session; then
  echo 'session required pam_umask.so umask=077' | tee -a /etc/pam.d/common-session >>/etc/pam.d/common-session-noninteractive
  echo 'Defaults umask=0077' >/etc/sudoers.d/hardened
  printf 'net.ipv6.conf.%s.disable_ipv6 = 1\n' all default >/etc/sysctl.d/60-hardened.conf
fi
/lib/systemd/systemd-sysctl /etc/sysctl.d/60-hardened.conf
for place in /tmp /var; do
  mountpoint -q $place || mount --rbind $place $place
  findmnt --submounts --list --noheadings --output TARGET $place | while read -r mounted; do
    mount -o remount,bind,noexec "$mounted"
  done
done
