# shellcheck shell=bash
# Sourced by the other scripts: goes to the checkout's root, and installs what is missing on Debian.

cd "$(dirname "${BASH_SOURCE[0]}")/.." || exit
PATH=$PATH:${CARGO_HOME:-$HOME/.cargo}/bin:/usr/sbin

# The lab needs root to hand out its unprivileged ids. Building does not.
as_root=()
((EUID == 0)) || as_root=(sudo env "PATH=$PATH")

need_packages() {
  local package missing=()
  for package; do
    [[ $(dpkg-query -Wf '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] || missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  # One broken source must not stop the packages that another offers.
  "${as_root[@]}" apt-get -q update || true
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get -qy install --no-install-recommends "${missing[@]}"
}

# Debian starts a server as it installs it. The tests run their own, on loopback.
need_idle_servers() {
  local package
  for package; do
    [[ $(dpkg-query -Wf '${db:Status-Status}' "$package" 2>/dev/null) != installed ]] || continue
    need_packages "$package"
    [[ ! -d /run/systemd/system ]] || "${as_root[@]}" systemctl disable --now "${package/bind9/named}"
  done
}

# The first argument is the directory of a virtual environment, and the others what goes in it.
need_python_packages() {
  [[ ! -e $1/complete ]] || return 0
  need_packages python3-venv
  python3 -m venv "$1"
  "$1/bin/pip" install --quiet "${@:2}"
  touch "$1/complete"
}

need_ansible() {
  need_python_packages target/ansible 'ansible-core==2.19.*'
}

# One lab at a time: a cluster takes every core as it starts.
lab_tests() {
  local runner=() kept=UPSHIFT_SOAK_ROUNDS,UPSHIFT_SOAK_SEED,UPSHIFT_PROGRAM,UPSHIFT_KEEP_LAB,UPSHIFT_TEST_PROGRAMS
  need_packages apache2-utils nftables openssl procps python3
  ((EUID == 0)) || runner=(--config "target.'cfg(unix)'.runner=['sudo', '--preserve-env=$kept', 'env', 'PATH=$PATH']")
  cargo "${runner[@]}" test --locked --workspace --test lab -- --test-threads=1 "$@"
}

need_packages ca-certificates curl debian-archive-keyring gcc iproute2 libc6-dev mmdebstrap openssh-client

# Debian's own Rust is too old.
if ! command -v cargo >/dev/null; then
  curl --proto '=https' -sSf https://sh.rustup.rs | sh -s -- -y --no-modify-path
fi
