# shellcheck shell=sh
# It needs a kernel of its own, so on a light host it is enabled with its rules in place, and never runs.
systemctl enable fapolicyd
fagenrules
systemd-detect-virt --quiet --container || systemctl start fapolicyd
