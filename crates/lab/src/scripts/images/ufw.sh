# shellcheck shell=sh
# Debian 13 with the parts of an Ubuntu server that matter to a cluster.
packages=$packages,systemd-resolved,ufw
