# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# Makes Debian systems on the host. Source it after lib.sh.

keyring=/usr/share/keyrings/debian-archive-keyring.gpg
privilege=()

# install_on_host PACKAGE...
install_on_host() {
	(($#)) || return 0
	command -v apt-get >/dev/null || die "please install: $*"
	say "installing on this machine: $*"
	as_root "to refresh the package lists" apt-get -qq update >&2
	as_root "to install them" env DEBIAN_FRONTEND=noninteractive \
		apt-get -qq install --no-install-recommends "$@" >&2
}

# Apart from bootstrap, whose output goes to a log, so that the user sees any question.
prepare_to_bootstrap() {
	local missing=()
	command -v mmdebstrap >/dev/null || missing+=(mmdebstrap)
	command -v newuidmap >/dev/null || missing+=(uidmap)
	[[ -e $keyring ]] || missing+=(debian-archive-keyring)
	install_on_host "${missing[@]}"
	if ((EUID != 0)) && ! mmdebstrap --unshare-helper true 2>/dev/null; then
		as_root "to run mmdebstrap, because user namespaces are restricted" true
		privilege=(sudo)
	fi
}

# Prints the host's Debian mirror. Elsewhere, mmdebstrap's default serves.
host_mirror() {
	# shellcheck disable=SC2016
	apt-get indextargets --format '$(REPO_URI)' 'Origin: Debian' 'Label: Debian' |
		grep -E '^https?:' | head -n 1 || true
}

# bootstrap SUITE ARCHITECTURES MMDEBSTRAP_OPTION...: prints the system as a tar archive.
#
# SUITE is bullseye, bookworm or trixie. ARCHITECTURES are Debian's names, with commas between them
# and the system's own first. Where the host cannot run that one, pass --variant=extract.
bootstrap() {
	local suite=$1 mirror proxy=''
	local options=(--verbose --variant=apt --keyring="$keyring" --architectures="$2")
	shift 2
	mapfile -t mirror < <(host_mirror)
	eval "$(apt-config shell proxy Acquire::http::Proxy)"
	[[ -z $proxy ]] || options+=(--aptopt="Acquire::http::Proxy \"$proxy\"")
	"${privilege[@]}" mmdebstrap "${options[@]}" --dpkgopt=force-unsafe-io "$@" "$suite" - "${mirror[@]}"
}
