# Sourced by `run` and `test`. Sets $root and $venv, and defines what both install with.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
venv=$root/.venv

# install_system WHAT PACKAGE...: Debian packages, with a word of why. Fails where it cannot.
install_system() {
    local what=$1 as_root=()
    shift
    if ! command -v apt-get >/dev/null; then
        echo "nnapi: please install $what (on Debian: $*)" >&2
        return 1
    fi
    echo "nnapi: installing $what with apt-get: $*" >&2
    [ "$(id -u)" = 0 ] || as_root=(sudo)
    "${as_root[@]}" apt-get update -qq >&2 &&
        "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
            apt-get install -y -qq --no-install-recommends "$@" >/dev/null
}

# Linux needs a Vulkan driver for WebGPU. Without a GPU, Mesa's software one serves.
ensure_vulkan() {
    [ "$(uname)" = Linux ] || return 0
    if compgen -G '/usr/share/vulkan/icd.d/*.json' >/dev/null ||
        compgen -G '/etc/vulkan/icd.d/*.json' >/dev/null; then
        grep -q libvulkan.so.1 <<<"$(/sbin/ldconfig -p)" && return 0
    fi
    install_system "a software Vulkan driver for the WebGPU backend" mesa-vulkan-drivers libvulkan1
}

ensure_venv() {
    [ -x "$venv/bin/pip" ] && return 0
    echo "nnapi: creating $venv" >&2
    "${PYTHON:-python3}" -m venv "$venv"
}
