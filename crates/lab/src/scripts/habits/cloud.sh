# shellcheck shell=sh
sed -i 's/^hosts:.*/hosts: files myhostname resolve [!UNAVAIL=return] dns/' /etc/nsswitch.conf

# What cloud-init leaves.
mkdir -p /etc/cloud /var/lib/cloud/instance
echo 'manage_etc_hosts: true' >/etc/cloud/cloud.cfg
touch /var/lib/cloud/instance/boot-finished
echo 'PasswordAuthentication no' >/etc/ssh/sshd_config.d/50-cloud-init.conf

# The upgrades after a boot. The lab has none to offer, so apt dawdles with each of its locks instead.
cat >/run/systemd/system/unattended-upgrades.service <<'END'
[Service]
Type=oneshot
ExecStart=apt-get -q -o "APT::Update::Pre-Invoke::=sleep 20" update
ExecStart=apt-get -qy -o "DPkg::Pre-Invoke::=sleep 5" -o DPkg::Lock::Timeout=300 install --reinstall netbase
END
systemctl start --no-block unattended-upgrades
