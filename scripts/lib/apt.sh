# shellcheck shell=bash
# Getting Debian packages: tools are installed, anything with a service is only unpacked.

apt_get() {
	local sudo=()
	((EUID == 0)) || sudo=(sudo)
	"${sudo[@]}" env DEBIAN_FRONTEND=noninteractive \
		timeout 1200 apt-get -qq -o DPkg::Lock::Timeout=300 "$@" </dev/null >&2
}

install_packages() {
	local package missing=()
	for package; do
		[[ $(dpkg-query -Wf '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] ||
			missing+=("$package")
	done
	((${#missing[@]})) || return 0
	echo "Installing ${missing[*]}" >&2
	apt_get update && apt_get install -y --no-install-recommends "${missing[@]}" 2>&1 | tail -n 5 >&2
}

# unpack_packages DIR PACKAGE...: the packages' files, without running their scripts.
unpack_packages() {
	local dir=$1 deb
	shift
	mkdir -p "$dir"
	(($#)) || return 0
	(cd "$dir" && timeout 1200 apt-get -qq -o APT::Sandbox::User=root download "$@" >&2) || return
	for deb in "$dir"/*.deb; do
		dpkg-deb -x "$deb" "$dir" && rm "$deb" || return
	done
}

# Prints what installing the named packages would add to this machine.
packages_lacking() {
	local plan
	plan=$(apt-get --simulate --no-install-recommends install "$@") || return
	awk '$1 == "Inst" { print $2 }' <<<"$plan"
}

# Prints the packages that the named ones depend on.
packages_behind() {
	apt-cache depends "$@" 2>/dev/null | awk '$1 == "Depends:" { print $2 }'
}

# Prints the address of this machine's source for a Debian suite: its mirror, or the security one.
debian_uri() {
	local own=bookworm
	[[ $1 != *-security ]] || own+=-security
	# shellcheck disable=SC2016 # apt fills the field in.
	env -u APT_CONFIG apt-get indextargets --format '$(REPO_URI)' 'Origin: Debian' "Codename: $own" |
		grep -m 1 .
}

# use_foreign_apt ARCH DIR [SUITE]: from here on, this shell's apt sees an empty machine of that
# architecture, whose lists are in DIR. With SUITE it sees only that suite of Debian. This
# machine's dpkg and package sources never learn of it.
use_foreign_apt() {
	local arch=$1 dir=$2 suite=${3:-} uri
	mkdir -p "$dir/lists/partial" && : >"$dir/status" || return
	cat >"$dir/apt.conf" <<-END
		APT::Architecture "$arch";
		APT::Architectures { "$arch"; };
		APT::Sandbox::User "root";
		Dir::State "$dir";
		Dir::State::status "$dir/status";
		Dir::Cache "$dir";
	END
	if [[ -n $suite ]]; then
		uri=$(debian_uri "$suite") || return
		echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $uri $suite main" >"$dir/sources.list"
		cat >>"$dir/apt.conf" <<-END
			Dir::Etc::SourceList "$dir/sources.list";
			Dir::Etc::SourceParts "/dev/null";
		END
	fi
	export APT_CONFIG=$dir/apt.conf
	# Lists older than a day may name files that the mirror has dropped.
	[[ -z $(find "$dir" -maxdepth 1 -name updated -mtime 0) ]] || return 0
	timeout 1200 apt-get -qq update >&2 && touch "$dir/updated"
}
