# shellcheck shell=sh
# Names go through systemd-resolved's stub, which no pod can reach.
if [ ! -L /etc/resolv.conf ]; then
  mkdir -p /etc/systemd/resolved.conf.d
  printf '[Resolve]\nDNS=%s\nFallbackDNS=\nResolveUnicastSingleLabel=yes\n' "$(cut -d' ' -f2 /etc/resolv.conf)" \
    >/etc/systemd/resolved.conf.d/lab.conf
  ln -sf /run/systemd/resolve/stub-resolv.conf /etc/resolv.conf
  systemctl restart systemd-resolved
fi
# Installers and cloud-init give the host's own name a loopback address.
grep -q ^127.0.1.1 /etc/hosts || echo "127.0.1.1 $(hostname) $(hostname | cut -d. -f1)" >>/etc/hosts
