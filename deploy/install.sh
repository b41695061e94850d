#!/usr/bin/env bash
# Installs edgepose, its user, its unit and a sample config. Run it again to upgrade: the config is kept.
set -euo pipefail
usage() {
    cat >&2 <<'END'
usage: sudo deploy/install.sh (--gpu-wheel FILE | --cpu) [--wheels FOLDER] [--root FOLDER]
  --gpu-wheel FILE  the onnxruntime-gpu wheel for this JetPack
  --cpu             no GPU
  --wheels FOLDER   from deploy/gather.sh, to install with no network
  --root FOLDER     put every file under this folder, and leave users and systemd alone
END
    exit 2
}
fail() { echo "install.sh: $*" >&2; exit 1; }

gpu_wheel="" cpu="" wheels="" root=""
while [[ $# -gt 0 ]]; do
    case $1 in
        --cpu) cpu=yes; shift; continue ;;
        --gpu-wheel) gpu_wheel=${2:-} ;;
        --wheels) wheels=${2:-} ;;
        --root) root=${2:-} ;;
        *) usage ;;
    esac
    [[ -n ${2:-} ]] || usage
    shift 2
done
[[ -n $gpu_wheel$cpu && (-z $gpu_wheel || -z $cpu) ]] || usage
[[ -z $gpu_wheel || -f $gpu_wheel ]] || fail "$gpu_wheel: no such file"
[[ -z $wheels ]] || compgen -G "$wheels/edgepose-*.whl" >/dev/null || fail "$wheels: holds no edgepose wheel; see gather.sh"
[[ -n $root || $EUID -eq 0 ]] || fail "run it with sudo"

umask 022
deploy=$(cd "$(dirname "$0")" && pwd)
mkdir -p "$root"/{opt/edgepose-releases,etc/edgepose,etc/systemd/system,var/lib/edgepose,var/cache/edgepose}
releases=$(cd "$root/opt/edgepose-releases" && pwd) cache=$root/var/cache/edgepose

# Each install is a new environment, and a link switches to it last. So one that fails leaves the old one working.
release=$(mktemp -d "$releases/$(date +%Y%m%d)-XXXX")
trap 'rm -rf "$release"' EXIT
chmod 755 "$release"
options=(--quiet --disable-pip-version-check)
python=python3  # ONNX Runtime has no build for 3.15.
python3 -c 'import sys; sys.exit(sys.version_info >= (3, 15))' || python=$(command -v python3.14) || fail "needs Python 3.10 to 3.14"
if python3 -c 'import sys; sys.exit(sys.version_info >= (3, 11))'; then options+=(--constraint "$deploy/jetpack6.txt"); fi
if [[ -n $wheels ]]; then
    "$python" -m venv --without-pip "$release"  # A fresh JetPack has no ensurepip.
    options+=(--no-index --find-links "$wheels")
    pips=("$wheels"/pip-*.whl)
    "$release/bin/python" "${pips[0]}/pip" install "${options[@]}" pip "$wheels"/edgepose-*.whl
    if [[ -d $wheels/backbone ]]; then cp -r "$wheels/backbone" "$cache"; fi
else
    "$python" -m venv "$release" || fail "run: apt install python3-venv"
    "$release/bin/pip" install "${options[@]}" "$deploy/..[tools]"
fi
if [[ -n $gpu_wheel ]]; then  # The two wheels share a folder, so the CPU one must go first.
    "$release/bin/pip" uninstall --quiet --yes onnxruntime
    "$release/bin/pip" install "${options[@]}" "$gpu_wheel"
fi
# Nothing is imported before this point: the CPU wheel, above all, can abort on a board with cores offline.
ORT_DISABLE_TELEMETRY=1 "$release/bin/python" -c 'import cv2, numba, onnxruntime, zmq' ||
    fail "the libraries do not load. If it aborted, set a power mode with every core online, as Jetson.md says."
if [[ -z $wheels ]]; then
    EDGEPOSE_CACHE=$cache HF_HOME=$release/downloads "$release/bin/edgepose" models fetch || echo "Only the LiDAR estimator will work." >&2
    rm -rf "$release/downloads"
fi

ln -sfn "$release" "$root/opt/edgepose.new"
mv -T "$root/opt/edgepose.new" "$root/opt/edgepose"
trap - EXIT
install -m 644 "$deploy/edgepose.service" "$root/etc/systemd/system/"
if [[ ! -e $root/etc/edgepose/edgepose.toml ]]; then
    sed "${cpu:+s/\"tensorrt\"/\"cpu\"/; /precision/d}" "$deploy/edgepose.toml" >"$root/etc/edgepose/edgepose.toml"
fi
if [[ -z $root ]]; then
    id edgepose &>/dev/null || useradd --system --user-group --no-create-home --shell /usr/sbin/nologin edgepose
    for group in video render; do groupadd --force --system "$group"; done
    usermod --append --groups video,render edgepose
    chown -R edgepose: "$cache"
    install -d -o edgepose -g edgepose -m 750 /var/lib/edgepose-state
    if [[ -d /run/systemd/system ]]; then systemctl daemon-reload; fi
fi
echo "Installed in $root/opt/edgepose. Edit $root/etc/edgepose/edgepose.toml, then go on with Jetson.md."
