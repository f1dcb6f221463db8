---
name: Upstream

"on":
  workflow_dispatch:
  schedule:
    - cron: "17 4 * * 1"

permissions:
  contents: read

jobs:
  install:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
      - name: Let the lab's hosts have user namespaces and a pod network
        run: |
          sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0
          sudo modprobe -a br_netfilter vxlan overlay nf_tables
      - run: rustup update stable
      - run: scripts/test-upstream
