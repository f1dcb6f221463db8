# shellcheck shell=sh
if ! grep -q ^ENABLED=yes /etc/ufw/ufw.conf; then
  ufw allow 22/tcp
  ufw --force enable
fi
