# shellcheck shell=sh
# Debian 13 with systemd-resolved and both of systemd's name modules. It lacks what upshift has to install.
# cloud-init itself is left out, since it would go looking for a metadata service.
packages=$packages,systemd-resolved,libnss-resolve,libnss-myhostname
