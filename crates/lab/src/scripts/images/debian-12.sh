# shellcheck shell=sh disable=SC2034
suite=bookworm
packages=$packages,libseccomp2
offered='haproxy chrony nftables iptables ethtool'
source=http://apt.lab.test/like/debian-12/
